//! Records as bytes. Every later release must read these, so a tag is never changed or reused.

use std::num::NonZeroU64;
use std::sync::Arc;

use bytes::{Buf, BufMut, TryGetError};
use crossdock_engine::store::{Definition, MessageId, ObjectId, Progress, Record};
use crossdock_message::{Blob, DecodeError, Extent, Message, Timestamp};
use roaring::RoaringTreemap;

use crate::Formats;

const DEFINE: u8 = 1;
const REMOVE: u8 = 2;
const ENQUEUE: u8 = 3;
const PROGRESS: u8 = 4;
const SETTLE: u8 = 5;
const PURGE: u8 = 6;
const RESERVE: u8 = 7;
const ENQUEUE_APART: u8 = 8;

/// Far beyond what any broker reaches, and so far below the end of `u64` that sums of what has been read cannot overflow.
pub(crate) const MAX_SERIAL: u64 = 1 << 62;
const MAX_BYTE_COUNT: u64 = 1 << 48;

/// Bytes that match their checksum and still make no sense.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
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

/// A record as it has been read. A message stays undecoded, since most of those in a log are dead.
pub(crate) enum Stored<'a> {
    Enqueue(StoredMessage<'a>),
    Other(Record),
}

pub(crate) struct StoredMessage<'a> {
    pub(crate) id: MessageId,
    queues: &'a [u8],
    /// The number and the length of its body, if that is kept apart.
    pub(crate) apart: Option<(u64, u64)>,
    message: &'a [u8],
    /// The whole record.
    pub(crate) record: &'a [u8],
}

impl StoredMessage<'_> {
    pub(crate) fn queues(&self) -> impl Iterator<Item = ObjectId> {
        self.queues.as_chunks().0.iter().map(|id| ObjectId(u64::from_le_bytes(*id)))
    }

    /// Gives nothing if its body is kept apart, and `find_body` finds none.
    pub(crate) fn decode(
        &self,
        formats: Formats,
        find_body: impl FnOnce() -> Option<Arc<dyn Blob>>,
    ) -> Result<Option<Message>, DecodeError> {
        let extent = match self.apart.map(|(_, len)| (find_body(), len)) {
            None => None,
            Some((None, _)) => return Ok(None),
            Some((Some(body), len)) => Some(Extent::whole(body, len as usize)),
        };
        Message::decode_with(&mut { self.message }, formats, extent).map(Some)
    }
}

/// Appends an Enqueue record. The bytes of the body must follow, unless it is kept `apart` under that number.
pub(crate) fn encode_enqueue(
    id: MessageId,
    queues: &[ObjectId],
    message: &Message,
    apart: Option<u64>,
    out: &mut Vec<u8>,
) {
    out.put_u8(if apart.is_some() { ENQUEUE_APART } else { ENQUEUE });
    out.put_u64_le(id.get());
    put_sized(out, 0, |out| queues.iter().for_each(|queue| out.put_u64_le(queue.0)));
    if let Some(number) = apart {
        out.put_u64_le(number);
        out.put_u64_le(message.body().len() as u64);
    }
    put_sized(out, if apart.is_some() { 0 } else { message.body().len() }, |out| message.encode_head(out));
}

/// Appends a whole record. The body of any message must be in memory.
pub(crate) fn encode(record: &Record, out: &mut Vec<u8>) {
    let mut start = |kind, numbers: &[u64]| {
        out.put_u8(kind);
        numbers.iter().for_each(|number| out.put_u64_le(*number));
    };
    match record {
        Record::Define { id, definition } => {
            start(DEFINE, &[id.0]);
            put_definition(out, definition);
        }
        Record::Remove { id } => start(REMOVE, &[id.0]),
        Record::Enqueue { id, message, queues } => {
            encode_enqueue(*id, queues, message, None, out);
            message.body().slices().for_each(|slice| out.put_slice(slice));
        }
        Record::Progress { queue, id, progress } => {
            start(PROGRESS, &[queue.0, id.get()]);
            put_progress(out, *progress);
        }
        Record::Settle { queue, id } => start(SETTLE, &[queue.0, id.get()]),
        Record::Purge { queue, ids } => {
            start(PURGE, &[queue.0]);
            put_ids(out, ids);
        }
        Record::Reserve { next_object, next_message } => start(RESERVE, &[next_object.0, next_message.get()]),
    }
}

/// Takes one record from the front of `input`.
pub(crate) fn decode<'a>(input: &mut &'a [u8]) -> Result<Stored<'a>, Malformed> {
    let start = *input;
    Ok(Stored::Other(match input.try_get_u8()? {
        DEFINE => Record::Define { id: take_object_id(input)?, definition: decode_definition(take_sized(input)?)? },
        REMOVE => Record::Remove { id: take_object_id(input)? },
        kind @ (ENQUEUE | ENQUEUE_APART) => {
            return Ok(Stored::Enqueue(StoredMessage {
                id: take_message_id(input)?,
                queues: take_object_ids(input)?,
                apart: if kind == ENQUEUE { None } else { Some((take_serial(input)?, take_byte_count(input)?)) },
                message: take_sized(input)?,
                record: &start[..start.len() - input.len()],
            }));
        }
        PROGRESS => Record::Progress {
            queue: take_object_id(input)?,
            id: take_message_id(input)?,
            progress: take_progress(input)?,
        },
        SETTLE => Record::Settle { queue: take_object_id(input)?, id: take_message_id(input)? },
        PURGE => Record::Purge { queue: take_object_id(input)?, ids: Arc::new(take_ids(input)?) },
        RESERVE => Record::Reserve { next_object: take_object_id(input)?, next_message: take_message_id(input)? },
        kind => return Err(Malformed::UnknownKind(kind)),
    }))
}

pub(crate) fn put_ids(out: &mut Vec<u8>, ids: &RoaringTreemap) {
    let mut ids = ids.clone();
    ids.optimize();
    put_sized(out, 0, |out| ids.serialize_into(out).expect("a Vec takes every write"));
}

pub(crate) fn take_ids(input: &mut &[u8]) -> Result<RoaringTreemap, Malformed> {
    let ids = RoaringTreemap::deserialize_from(take_sized(input)?).ok();
    ids.filter(|ids| !ids.contains(0) && ids.max() <= Some(MAX_SERIAL)).ok_or(Malformed::Invalid("set of messages"))
}

/// Appends the checksum of what is there.
pub(crate) fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// What was given to [`with_checksum`], if it is intact.
pub(crate) fn verified(bytes: &[u8]) -> Option<&[u8]> {
    let (contents, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(contents) == u32::from_le_bytes(*checksum)).then_some(contents)
}

/// Puts a length, and then what `fill` appends. The length also counts `following` bytes that the caller adds.
pub(crate) fn put_sized(out: &mut Vec<u8>, following: usize, fill: impl FnOnce(&mut Vec<u8>)) {
    out.put_u64_le(0);
    let start = out.len();
    fill(out);
    let length = (out.len() - start + following) as u64;
    out[start - size_of::<u64>()..start].copy_from_slice(&length.to_le_bytes());
}

pub(crate) fn take_sized<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = input.try_get_u64_le()?;
    usize::try_from(length).ok().and_then(|length| input.split_off(..length)).ok_or(Malformed::CutShort)
}

pub(crate) fn put_definition(out: &mut Vec<u8>, definition: &Definition) {
    put_sized(out, 0, |out| ciborium::into_writer(definition, out).expect("a Vec takes every write"));
}

pub(crate) fn decode_definition(encoded: &[u8]) -> Result<Arc<Definition>, Malformed> {
    // ciborium refuses a name that is longer than its scratch space.
    let mut scratch = vec![0; encoded.len()];
    ciborium::from_reader_with_buffer(encoded, &mut scratch).map(Arc::new).map_err(|_| Malformed::Invalid("definition"))
}

pub(crate) fn put_progress(out: &mut Vec<u8>, progress: Progress) {
    out.put_u32_le(progress.attempts);
    out.put_u64_le(progress.not_before.as_millis());
}

pub(crate) fn take_progress(input: &mut &[u8]) -> Result<Progress, Malformed> {
    Ok(Progress { attempts: input.try_get_u32_le()?, not_before: Timestamp::from_millis(input.try_get_u64_le()?) })
}

/// An id, or the number of a segment, a batch or a body.
pub(crate) fn take_serial(input: &mut &[u8]) -> Result<u64, Malformed> {
    Some(input.try_get_u64_le()?).filter(|serial| *serial <= MAX_SERIAL).ok_or(Malformed::Invalid("serial number"))
}

pub(crate) fn take_byte_count(input: &mut &[u8]) -> Result<u64, Malformed> {
    Some(input.try_get_u64_le()?).filter(|bytes| *bytes <= MAX_BYTE_COUNT).ok_or(Malformed::Invalid("size"))
}

pub(crate) fn take_object_id(input: &mut &[u8]) -> Result<ObjectId, Malformed> {
    take_serial(input).map(ObjectId)
}

/// Leaves them encoded.
fn take_object_ids<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let ids = take_sized(input)?;
    ids.chunks(size_of::<u64>()).try_for_each(|mut id| take_serial(&mut id).map(drop)).map(|()| ids)
}

pub(crate) fn take_message_id(input: &mut &[u8]) -> Result<MessageId, Malformed> {
    NonZeroU64::new(take_serial(input)?).map(MessageId).ok_or(Malformed::Invalid("message id"))
}
