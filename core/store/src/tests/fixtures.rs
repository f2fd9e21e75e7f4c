//! Short ways to write records, and to compare what stores replay.

use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::store::{Definition, ObjectId, Progress, Record, Recovery, Store, StoreError};
use crossdock_message::{Annotations, Format, FormatTag, Message, Properties, Timestamp};
use crossdock_session::QueueSpec;

use super::simulated::SimulatedDisk;
use crate::journal::Tuning;
use crate::ledger::message_id;
use crate::{Journal, JournalError};

pub(super) const FORMATS: &[&dyn Format] = &[&Opaque];
pub(super) const SEGMENT_BYTES: usize = 64 << 10;
pub(super) const SMALL_SEGMENTS: Tuning =
    Tuning { segment_bytes: SEGMENT_BYTES as u64, review_interval: Duration::ZERO };

#[derive(Debug)]
pub(super) struct Opaque;

impl Format for Opaque {
    fn tag(&self) -> FormatTag {
        FormatTag(200)
    }

    fn decode(&self, _: &[u8]) -> Properties {
        Properties::default()
    }
}

pub(super) fn define(id: u64) -> Record {
    define_as(id, QueueSpec { name: format!("queue-{id}").into(), durable: true, ..QueueSpec::default() })
}

pub(super) fn define_as(id: u64, spec: QueueSpec) -> Record {
    Record::Define { id: ObjectId(id), definition: Arc::new(Definition::Queue { host: "/".into(), spec }) }
}

pub(super) fn remove(id: u64) -> Record {
    Record::Remove { id: ObjectId(id) }
}

pub(super) fn enqueue(id: u64, queues: &[u64]) -> Record {
    enqueue_sized(id, queues, 100)
}

/// The body depends on the id and on the position, so that a mix-up shows.
pub(super) fn enqueue_sized(id: u64, queues: &[u64], bytes: usize) -> Record {
    let pattern = format!("<message {id}>");
    enqueue_body(id, queues, &pattern.repeat(bytes.div_ceil(pattern.len())).as_bytes()[..bytes])
}

pub(super) fn enqueue_body(id: u64, queues: &[u64], body: &[u8]) -> Record {
    enqueue_message(id, queues, Message::new(Annotations::new("", "key"), &Opaque, b"properties", body))
}

pub(super) fn enqueue_message(id: u64, queues: &[u64], message: Message) -> Record {
    Record::Enqueue { id: message_id(id), message, queues: queues.iter().copied().map(ObjectId).collect() }
}

pub(super) fn progress(queue: u64, id: u64, attempts: u32, not_before: u64) -> Record {
    let progress = Progress { attempts, not_before: Timestamp::from_millis(not_before) };
    Record::Progress { queue: ObjectId(queue), id: message_id(id), progress }
}

pub(super) fn settle(queue: u64, id: u64) -> Record {
    Record::Settle { queue: ObjectId(queue), id: message_id(id) }
}

/// A record in a form that can be compared, and printed without its body.
pub(super) fn describe(record: &Record) -> String {
    let Record::Enqueue { id, message, queues } = record else { return format!("{record:?}") };
    let (annotations, properties, body) = (message.annotations(), message.encoded_properties(), message.body());
    let digest = crc32fast::hash(&body.to_vec());
    format!("{id:?} in {queues:?}: {annotations:?} {properties:?} {:?} {} {digest}", body.kind(), body.len())
}

pub(super) fn described(records: &[Record]) -> Vec<String> {
    records.iter().map(describe).collect()
}

pub(super) fn replay(store: &mut dyn Store) -> Result<(Vec<String>, Recovery), StoreError> {
    let mut records = Vec::new();
    let recovery = store.recover(&mut |record| records.push(describe(&record)))?;
    Ok((records, recovery))
}

pub(super) fn open(disk: &SimulatedDisk) -> Result<Journal, JournalError> {
    Journal::open_on(Arc::new(disk.clone()), FORMATS, SMALL_SEGMENTS)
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
pub(super) fn idle(store: &mut dyn Store) {
    (0..3).for_each(|_| store.rest().unwrap());
}

/// SplitMix64, so that a seed means the same everywhere.
pub(super) struct Random(pub(super) u64);

impl Random {
    pub(super) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }
}
