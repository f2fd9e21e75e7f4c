//! The contract of a store, checked on each of them.

use bytes::Bytes;
use crossdock_engine::store::{ObjectId, Record, Recovery, Store};
use crossdock_message::{Annotations, BodyBuilder, BodyKind, MAX_NESTING, Message, Table, Value};
use crossdock_session::QueueSpec;

use super::fixtures::*;
use super::simulated::SimulatedDisk;
use crate::ledger::message_id;
use crate::{Journal, MemoryStore};

type Open = Box<dyn Fn() -> Box<dyn Store>>;

struct Subject {
    store: Option<Box<dyn Store>>,
    open: Open,
}

impl Subject {
    /// Abandons the store without closing it, and recovers a new one from what it left.
    fn restart(&mut self) -> (Vec<String>, Recovery) {
        self.store = None;
        replay(self.store.insert((self.open)()).as_mut()).unwrap()
    }

    fn store(&mut self) -> &mut dyn Store {
        if self.store.is_none() {
            self.restart();
        }
        self.store.as_deref_mut().unwrap()
    }

    fn commit(&mut self, records: &[Record]) {
        self.store().commit(records).unwrap();
    }

    /// Both at once, and after the store has had time to forget what is dead.
    #[track_caller]
    fn assert_replays(&mut self, expected: &[Record]) {
        assert_eq!(self.restart().0, described(expected));
        idle(self.store());
        assert_eq!(self.restart().0, described(expected));
    }
}

fn memory() -> Open {
    let store = MemoryStore::default();
    Box::new(move || Box::new(store.clone()))
}

fn journal() -> Open {
    let folder = tempfile::tempdir().unwrap();
    Box::new(move || Box::new(Journal::open(folder.path(), FORMATS).unwrap()))
}

/// Its segments are so small that idling is enough for a checkpoint and a compaction.
fn compacting_journal() -> Open {
    let disk = SimulatedDisk::default();
    Box::new(move || Box::new(open(&disk).unwrap()))
}

macro_rules! on_every_store {
    ($($promise:ident),* $(,)?) => {
        on_every_store!(@ memory: $($promise)*);
        on_every_store!(@ journal: $($promise)*);
        on_every_store!(@ compacting_journal: $($promise)*);
    };
    (@ $store:ident: $($promise:ident)*) => {
        mod $store {
            $(#[test]
            fn $promise() {
                super::$promise(super::Subject { store: None, open: super::$store() });
            })*
        }
    };
}

on_every_store!(
    a_new_store_is_empty_and_clean,
    definitions_come_first_then_progress_then_messages,
    a_message_lives_until_its_last_reference_is_settled,
    removing_a_queue_drops_its_references,
    records_that_lost_a_race_change_nothing,
    progress_never_loses_attempts,
    ids_stay_used_after_their_objects_are_gone,
    only_a_close_makes_the_next_recovery_clean,
    bodies_of_any_size_and_kind_come_back,
    the_deepest_and_longest_arguments_come_back,
);

fn a_new_store_is_empty_and_clean(mut subject: Subject) {
    let recovery = Recovery { closed_cleanly: true, next_object: ObjectId(1), next_message: message_id(1) };
    assert_eq!(subject.restart(), (Vec::new(), recovery));
}

fn definitions_come_first_then_progress_then_messages(mut subject: Subject) {
    subject.commit(&[define(5), enqueue(1, &[5])]);
    subject.commit(&[]);
    subject.commit(&[define(2), enqueue(2, &[2, 5]), enqueue(3, &[2])]);
    subject.commit(&[progress(5, 2, 1, 900)]);
    let messages = [enqueue(1, &[5]), enqueue(2, &[2, 5]), enqueue(3, &[2])];
    subject.assert_replays(&[[define(2), define(5), progress(5, 2, 1, 900)], messages].concat());
}

fn a_message_lives_until_its_last_reference_is_settled(mut subject: Subject) {
    subject.commit(&[define(1), define(2), enqueue(1, &[1, 2]), progress(1, 1, 3, 0)]);
    subject.commit(&[settle(1, 1), settle(1, 1)]);
    subject.assert_replays(&[define(1), define(2), enqueue(1, &[2])]);
    subject.commit(&[settle(2, 1)]);
    subject.assert_replays(&[define(1), define(2)]);
}

fn removing_a_queue_drops_its_references(mut subject: Subject) {
    subject.commit(&[define(1), define(2), enqueue(1, &[1]), enqueue(2, &[1, 2]), progress(1, 2, 1, 0)]);
    subject.commit(&[remove(1)]);
    subject.assert_replays(&[define(2), enqueue(2, &[2])]);
}

fn records_that_lost_a_race_change_nothing(mut subject: Subject) {
    subject.commit(&[define(1), define(2), remove(2), enqueue(1, &[2]), enqueue(2, &[1, 2])]);
    subject.commit(&[remove(2), settle(2, 2), settle(1, 1), progress(1, 1, 1, 0), progress(2, 2, 1, 0)]);
    subject.assert_replays(&[define(1), enqueue(2, &[1])]);
}

fn progress_never_loses_attempts(mut subject: Subject) {
    subject.commit(&[define(1), enqueue(1, &[1]), progress(1, 1, 2, 500)]);
    subject.commit(&[progress(1, 1, 2, 300), progress(1, 1, 1, 700)]);
    subject.assert_replays(&[define(1), progress(1, 1, 2, 300), enqueue(1, &[1])]);
}

fn ids_stay_used_after_their_objects_are_gone(mut subject: Subject) {
    let large = u64::from(u32::MAX) + 7;
    subject.commit(&[define(9), define(3), enqueue(large, &[9])]);
    subject.commit(&[remove(9), remove(3)]);
    subject.assert_replays(&[]);
    let (_, recovery) = subject.restart();
    assert_eq!((recovery.next_object, recovery.next_message), (ObjectId(10), message_id(large + 1)));
}

fn only_a_close_makes_the_next_recovery_clean(mut subject: Subject) {
    subject.commit(&[define(1)]);
    idle(subject.store());
    assert!(!subject.restart().1.closed_cleanly);
    subject.store().close().unwrap();
    assert!(subject.restart().1.closed_cleanly);
    assert!(!subject.restart().1.closed_cleanly, "even though nothing was committed");
}

fn bodies_of_any_size_and_kind_come_back(mut subject: Subject) {
    let mut chunked = BodyBuilder::default();
    (b'a'..b'f').for_each(|letter| chunked.share(Bytes::from(vec![letter; 1_000_003])));
    let text = Message::from_builder(Annotations::default(), &Opaque, b"", chunked).with_body_kind(BodyKind::Text);
    let records = [define(1), enqueue_sized(1, &[1], 0), enqueue_message(2, &[1], text), enqueue(3, &[1])];
    subject.commit(&records);
    subject.assert_replays(&records);
}

fn the_deepest_and_longest_arguments_come_back(mut subject: Subject) {
    let leaf = Value::Decimal { digits: -1, scale: 2 };
    let deepest = (0..MAX_NESTING).fold(leaf, |inner, _| Value::Table(Table::from_iter([("inner", inner)])));
    let arguments = [("deep".into(), deepest), ("x".repeat(10_000), Value::F32(f32::NAN))].into_iter().collect();
    let record = [define_as(1, QueueSpec { arguments, ..QueueSpec::default() })];
    subject.commit(&record);
    (1..5).for_each(|id| subject.commit(&[enqueue(id, &[])]));
    subject.assert_replays(&record);
}
