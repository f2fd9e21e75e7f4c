//! Records as bytes. Every later release must read these, so a tag is never changed or reused.

use std::num::NonZeroU64;
use std::sync::Arc;

use bytes::{Buf, BufMut, TryGetError};
use crossdock_engine::store::{Definition, MessageId, ObjectId, Progress, Record};
use crossdock_message::Timestamp;

const DEFINE: u8 = 1;
const REMOVE: u8 = 2;
const ENQUEUE: u8 = 3;
const PROGRESS: u8 = 4;
const SETTLE: u8 = 5;

/// Bytes that match their checksum and still make no sense.
#[derive(Debug, thiserror::Error)]
pub(super) enum Malformed {
    #[error("a field is cut short")]
    CutShort,
    #[error("there is no record of kind {0}")]
    UnknownKind(u8),
    #[error("there is an invalid {0}")]
    Invalid(&'static str),
}

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self::CutShort
    }
}

/// A [`Record`] that borrows its larger parts undecoded, since most of those in a log are dead.
pub(super) enum Stored<'a> {
    Define { id: ObjectId, definition: &'a [u8] },
    Remove { id: ObjectId },
    Enqueue(StoredMessage<'a>),
    Progress { queue: ObjectId, id: MessageId, progress: Progress },
    Settle { queue: ObjectId, id: MessageId },
}

pub(super) struct StoredMessage<'a> {
    pub(super) id: MessageId,
    queues: &'a [u8],
    pub(super) message: &'a [u8],
    /// The whole record.
    pub(super) record: &'a [u8],
}

impl StoredMessage<'_> {
    pub(super) fn queues(&self) -> impl Iterator<Item = ObjectId> {
        self.queues.as_chunks().0.iter().map(|id| ObjectId(u64::from_le_bytes(*id)))
    }
}

/// Appends the record, except for a message's body, whose bytes must follow.
pub(super) fn encode_head(record: &Record, out: &mut Vec<u8>) {
    match record {
        Record::Define { id, definition } => {
            out.put_u8(DEFINE);
            out.put_u64_le(id.0);
            put_definition(out, definition);
        }
        Record::Remove { id } => {
            out.put_u8(REMOVE);
            out.put_u64_le(id.0);
        }
        Record::Enqueue { id, message, queues } => {
            out.put_u8(ENQUEUE);
            out.put_u64_le(id.0.get());
            put_sized(out, 0, |out| queues.iter().for_each(|queue| out.put_u64_le(queue.0)));
            put_sized(out, message.body().len(), |out| message.encode_head(out));
        }
        Record::Progress { queue, id, progress } => {
            out.put_u8(PROGRESS);
            out.put_u64_le(queue.0);
            out.put_u64_le(id.0.get());
            put_progress(out, *progress);
        }
        Record::Settle { queue, id } => {
            out.put_u8(SETTLE);
            out.put_u64_le(queue.0);
            out.put_u64_le(id.0.get());
        }
    }
}

/// Takes one record from the front of `input`.
pub(super) fn decode<'a>(input: &mut &'a [u8]) -> Result<Stored<'a>, Malformed> {
    let start = *input;
    Ok(match input.try_get_u8()? {
        DEFINE => Stored::Define { id: take_object_id(input)?, definition: take_sized(input)? },
        REMOVE => Stored::Remove { id: take_object_id(input)? },
        ENQUEUE => Stored::Enqueue(StoredMessage {
            id: take_message_id(input)?,
            queues: take_sized(input)?,
            message: take_sized(input)?,
            record: &start[..start.len() - input.len()],
        }),
        PROGRESS => Stored::Progress {
            queue: take_object_id(input)?,
            id: take_message_id(input)?,
            progress: take_progress(input)?,
        },
        SETTLE => Stored::Settle { queue: take_object_id(input)?, id: take_message_id(input)? },
        kind => return Err(Malformed::UnknownKind(kind)),
    })
}

/// Puts a length, and then what `fill` appends. The length also counts `following` bytes that the caller adds.
pub(super) fn put_sized(out: &mut Vec<u8>, following: usize, fill: impl FnOnce(&mut Vec<u8>)) {
    out.put_u64_le(0);
    let start = out.len();
    fill(out);
    let length = (out.len() - start + following) as u64;
    out[start - size_of::<u64>()..start].copy_from_slice(&length.to_le_bytes());
}

pub(super) fn take_sized<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = input.try_get_u64_le()?;
    usize::try_from(length).ok().and_then(|length| input.split_off(..length)).ok_or(Malformed::CutShort)
}

pub(super) fn put_definition(out: &mut Vec<u8>, definition: &Definition) {
    put_sized(out, 0, |out| ciborium::into_writer(definition, out).expect("a Vec takes every write"));
}

pub(super) fn decode_definition(encoded: &[u8]) -> Result<Arc<Definition>, Malformed> {
    // ciborium refuses a name that is longer than its scratch space.
    let mut scratch = vec![0; encoded.len()];
    ciborium::from_reader_with_buffer(encoded, &mut scratch).map(Arc::new).map_err(|_| Malformed::Invalid("definition"))
}

pub(super) fn put_progress(out: &mut Vec<u8>, progress: Progress) {
    out.put_u32_le(progress.attempts);
    out.put_u64_le(progress.not_before.as_millis());
}

pub(super) fn take_progress(input: &mut &[u8]) -> Result<Progress, Malformed> {
    Ok(Progress { attempts: input.try_get_u32_le()?, not_before: Timestamp::from_millis(input.try_get_u64_le()?) })
}

pub(super) fn take_object_id(input: &mut &[u8]) -> Result<ObjectId, Malformed> {
    Ok(ObjectId(input.try_get_u64_le()?))
}

pub(super) fn take_message_id(input: &mut &[u8]) -> Result<MessageId, Malformed> {
    NonZeroU64::new(input.try_get_u64_le()?).map(MessageId).ok_or(Malformed::Invalid("message id"))
}
