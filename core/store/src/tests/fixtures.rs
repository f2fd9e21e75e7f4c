//! Short ways to write records, and to compare what stores replay.

#![allow(dead_code, reason = "the crate's own tests and those of every store each use a part")]

use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::store::{
    Archive, Definition, Holdings, MessageId, ObjectId, Progress, Record, Shelf, Snapshot, Store, StoreError,
};
use crossdock_message::{Annotations, CHUNK_BYTES, Extent, Format, FormatTag, Message, Properties, Timestamp};
use crossdock_session::QueueSpec;

use super::simulated::SimulatedDisk;
use crate::{DiskSettings, Journal, JournalError, Tuning};

pub(crate) const FORMATS: &[&dyn Format] = &[&Opaque];
pub(crate) const SEGMENT_BYTES: usize = 64 << 10;
pub(crate) const SMALL_SEGMENTS: Tuning =
    Tuning { segment_bytes: SEGMENT_BYTES as u64, review_interval: Duration::ZERO, checked_at_start: u64::MAX };
/// Too large to stay within its record anywhere, and not a whole number of chunks.
pub(crate) const LARGE: usize = 5 * CHUNK_BYTES + 17;

#[derive(Debug)]
pub(crate) struct Opaque;

impl Format for Opaque {
    fn tag(&self) -> FormatTag {
        FormatTag(200)
    }

    fn decode(&self, _: &[u8]) -> Properties {
        Properties::default()
    }
}

pub(crate) fn define(id: u64) -> Record {
    define_as(id, QueueSpec { name: format!("queue-{id}").into(), durable: true, ..QueueSpec::default() })
}

pub(crate) fn define_as(id: u64, spec: QueueSpec) -> Record {
    Record::Define { id: ObjectId(id), definition: Arc::new(Definition::Queue { host: "/".into(), spec }) }
}

pub(crate) fn remove(id: u64) -> Record {
    Record::Remove { id: ObjectId(id) }
}

pub(crate) fn enqueue(id: u64, queues: &[u64]) -> Record {
    enqueue_sized(id, queues, 100)
}

/// The body depends on the id and on the position, so that a mix-up shows.
pub(crate) fn enqueue_sized(id: u64, queues: &[u64], bytes: usize) -> Record {
    enqueue_body(id, queues, &body_of(id, bytes))
}

pub(crate) fn body_of(id: u64, bytes: usize) -> Vec<u8> {
    let pattern = format!("<message {id}>");
    pattern.repeat(bytes.div_ceil(pattern.len())).as_bytes()[..bytes].into()
}

pub(crate) fn spool(archive: &dyn Archive, body: &[u8]) -> Extent {
    let file = archive.create().unwrap();
    (0..).zip(body.chunks(CHUNK_BYTES)).for_each(|(index, chunk)| file.write_chunk(index, chunk).unwrap());
    Extent::whole(file, body.len())
}

/// Like [`enqueue_sized`], but the body is spooled and kept, as a broker does with an upload.
pub(crate) fn enqueue_kept(archive: &dyn Archive, id: u64, queues: &[u64], bytes: usize) -> Record {
    enqueue_extent(id, queues, archive.keep(&spool(archive, &body_of(id, bytes))).unwrap())
}

pub(crate) fn enqueue_extent(id: u64, queues: &[u64], body: Extent) -> Record {
    enqueue_message(id, queues, message(b"").with_extent(body))
}

fn message(body: &[u8]) -> Message {
    Message::new(Annotations::new("", "key"), &Opaque, b"properties", body)
}

pub(crate) fn enqueue_body(id: u64, queues: &[u64], body: &[u8]) -> Record {
    enqueue_message(id, queues, message(body))
}

pub(crate) fn enqueue_message(id: u64, queues: &[u64], message: Message) -> Record {
    Record::Enqueue { id: MessageId::of(id), message, queues: queues.iter().copied().map(ObjectId).collect() }
}

pub(crate) fn progress(queue: u64, id: u64, attempts: u32, not_before: u64) -> Record {
    let progress = Progress { attempts, not_before: Timestamp::from_millis(not_before) };
    Record::Progress { queue: ObjectId(queue), id: MessageId::of(id), progress }
}

pub(crate) fn settle(queue: u64, id: u64) -> Record {
    Record::Settle { queue: ObjectId(queue), id: MessageId::of(id) }
}

pub(crate) fn purge(queue: u64, ids: impl IntoIterator<Item = u64>) -> Record {
    Record::Purge { queue: ObjectId(queue), ids: Arc::new(ids.into_iter().collect()) }
}

pub(crate) fn reserve(next_object: u64, next_message: u64) -> Record {
    Record::Reserve { next_object: ObjectId(next_object), next_message: MessageId::of(next_message) }
}

/// A record in a form that can be compared, and printed without its body.
pub(crate) fn describe(record: &Record) -> String {
    let Record::Enqueue { id, message, queues } = record else { return format!("{record:?}") };
    let (annotations, properties, body) = (message.annotations(), message.encoded_properties(), message.body());
    let digest = crc32fast::hash(&body.read(0, usize::MAX).unwrap());
    format!("{id:?} in {queues:?}: {annotations:?} {properties:?} {:?} {} {digest}", body.kind(), body.len())
}

pub(crate) fn described(records: &[Record]) -> Vec<String> {
    records.iter().map(describe).collect()
}

pub(crate) fn replay(store: &mut dyn Store) -> Result<(Vec<String>, Holdings), StoreError> {
    let holdings = store.recover()?;
    Ok((contents(&holdings, &*store.archive())?, holdings))
}

pub(crate) fn pictured(snapshot: &Snapshot) -> Vec<String> {
    contents(&snapshot.holdings, &*snapshot.shelf).unwrap()
}

/// The records that would lead to these holdings: definitions, then progress, then messages.
fn contents(holdings: &Holdings, shelf: &dyn Shelf) -> Result<Vec<String>, StoreError> {
    let objects = || holdings.objects.iter().map(|(id, object)| (*id, object));
    let definitions = objects().map(|(id, object)| Record::Define { id, definition: object.definition.clone() });
    let progress = objects().flat_map(|(queue, object)| {
        object.progress.iter().map(move |(&id, &progress)| Record::Progress { queue, id, progress })
    });
    let mut records: Vec<_> = definitions.chain(progress).map(|record| describe(&record)).collect();
    holdings.read_messages(shelf, &mut |id, queues, message| {
        let message = message.ok_or_else(|| format!("{id:?} is live, and not on the shelf"))?;
        records.push(describe(&Record::Enqueue { id, message, queues: queues.clone() }));
        Ok(())
    })?;
    Ok(records)
}

pub(super) fn open(disk: &SimulatedDisk) -> Result<Journal, JournalError> {
    Journal::open_on(Arc::new(disk.clone()), FORMATS, DiskSettings::default(), Some(SMALL_SEGMENTS))
}

pub(super) fn start(disk: &SimulatedDisk) -> Journal {
    let mut journal = open(disk).unwrap();
    replay(&mut journal).unwrap();
    journal
}

pub(super) fn restart(disk: &SimulatedDisk) -> Vec<String> {
    replay(&mut open(disk).unwrap()).unwrap().0
}

/// Rests for long enough that upkeep starts and ends.
pub(crate) fn idle(store: &mut dyn Store) {
    (0..3).for_each(|_| store.rest().unwrap());
}
