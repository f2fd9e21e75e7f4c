//! What each record does to a store, and what a restart gives back.

use bytes::Bytes;
use crossdock_engine::store::{MessageId, ObjectId, Record, Store};
use crossdock_message::{Annotations, BodyBuilder, BodyKind, MAX_NESTING, Message, Table, Value};
use crossdock_session::QueueSpec;
use crossdock_store::MemoryStore;

use crate::fixtures::*;
use crate::simulated::Random;
use crate::subject::Subject;

pub(crate) fn a_new_store_is_empty_and_clean(subject: &mut Subject) {
    let (records, holdings) = subject.restart();
    assert_eq!(records, [""; 0]);
    assert_eq!((holdings.closed_cleanly, holdings.next_object.0, holdings.next_message.get()), (true, 1, 1));
}

pub(crate) fn definitions_come_first_then_progress_then_messages(subject: &mut Subject) {
    subject.commit(&[define(5), enqueue(1, &[5])]);
    subject.commit(&[]);
    subject.commit(&[define(2), enqueue(2, &[2, 5]), enqueue(3, &[2])]);
    subject.commit(&[progress(5, 2, 1, 900)]);
    let messages = [enqueue(1, &[5]), enqueue(2, &[2, 5]), enqueue(3, &[2])];
    subject.assert_replays(&[[define(2), define(5), progress(5, 2, 1, 900)], messages].concat());
}

pub(crate) fn a_message_lives_until_its_last_reference_is_settled(subject: &mut Subject) {
    subject.commit(&[define(1), define(2), enqueue(1, &[1, 2]), progress(1, 1, 3, 0)]);
    subject.commit(&[settle(1, 1), settle(1, 1)]);
    subject.assert_replays(&[define(1), define(2), enqueue(1, &[2])]);
    subject.commit(&[settle(2, 1)]);
    subject.assert_replays(&[define(1), define(2)]);
}

pub(crate) fn removing_a_queue_drops_its_references(subject: &mut Subject) {
    subject.commit(&[define(1), define(2), enqueue(1, &[1]), enqueue(2, &[1, 2]), progress(1, 2, 1, 0)]);
    subject.commit(&[remove(1)]);
    subject.assert_replays(&[define(2), enqueue(2, &[2])]);
}

pub(crate) fn records_that_lost_a_race_change_nothing(subject: &mut Subject) {
    subject.commit(&[define(1), define(2), remove(2), enqueue(1, &[2]), enqueue(2, &[1, 2])]);
    subject.commit(&[remove(2), settle(2, 2), settle(1, 1), progress(1, 1, 1, 0), progress(2, 2, 1, 0)]);
    subject.assert_replays(&[define(1), enqueue(2, &[1])]);
}

pub(crate) fn progress_never_loses_attempts(subject: &mut Subject) {
    subject.commit(&[define(1), enqueue(1, &[1]), progress(1, 1, 2, 500)]);
    subject.commit(&[progress(1, 1, 2, 300), progress(1, 1, 1, 700)]);
    subject.assert_replays(&[define(1), progress(1, 1, 2, 300), enqueue(1, &[1])]);
}

pub(crate) fn ids_stay_used_after_their_objects_are_gone(subject: &mut Subject) {
    let large = u64::from(u32::MAX) + 7;
    subject.commit(&[define(9), define(3), enqueue(large, &[9])]);
    subject.commit(&[remove(9), remove(3)]);
    subject.assert_replays(&[]);
    let (_, recovery) = subject.restart();
    assert_eq!((recovery.next_object, recovery.next_message), (ObjectId(10), MessageId::of(large + 1)));
}

pub(crate) fn only_a_close_makes_the_next_recovery_clean(subject: &mut Subject) {
    subject.commit(&[define(1)]);
    idle(subject.store());
    assert!(!subject.restart().1.closed_cleanly);
    subject.store().close().unwrap();
    assert!(subject.restart().1.closed_cleanly);
    assert!(!subject.restart().1.closed_cleanly, "even though nothing was committed");
}

pub(crate) fn bodies_of_any_size_and_kind_come_back(subject: &mut Subject) {
    let mut chunked = BodyBuilder::default();
    (b'a'..b'f').for_each(|letter| chunked.share(Bytes::from(vec![letter; 1_000_003])));
    let text = Message::from_builder(Annotations::default(), &Opaque, b"", chunked).with_body_kind(BodyKind::Text);
    let records = [define(1), enqueue_sized(1, &[1], 0), enqueue_message(2, &[1], text), enqueue(3, &[1])];
    subject.commit(&records);
    subject.assert_replays(&records);
}

pub(crate) fn the_deepest_and_longest_arguments_come_back(subject: &mut Subject) {
    let leaf = Value::Decimal { digits: -1, scale: 2 };
    let deepest = (0..MAX_NESTING).fold(leaf, |inner, _| Value::Table(Table::from_iter([("inner", inner)])));
    let arguments = [("deep".into(), deepest), ("x".repeat(10_000), Value::F32(f32::NAN))].into_iter().collect();
    let record = [define_as(1, QueueSpec { arguments, ..QueueSpec::default() })];
    subject.commit(&record);
    (1..5).for_each(|id| subject.commit(&[enqueue(id, &[])]));
    subject.assert_replays(&record);
}

pub(crate) fn a_new_definition_keeps_the_messages(subject: &mut Subject) {
    let renamed = define_as(1, QueueSpec { name: "'); DROP TABLE crossdock_objects; --".into(), ..<_>::default() });
    subject.commit(&[define(1), enqueue(1, &[1]), progress(1, 1, u32::MAX, u64::MAX)]);
    subject.commit(std::slice::from_ref(&renamed));
    subject.assert_replays(&[renamed, progress(1, 1, u32::MAX, u64::MAX), enqueue(1, &[1])]);
}

pub(crate) fn a_purge_settles_just_its_messages_in_just_its_queue(subject: &mut Subject) {
    subject.commit(&[define(1), define(2), enqueue(1, &[1]), enqueue(2, &[1, 2]), enqueue(9000, &[1])]);
    subject.commit(&[enqueue(9001, &[1]), progress(1, 2, 1, 0), progress(2, 2, 3, 0), progress(1, 9001, 2, 0)]);
    subject.commit(&[purge(1, 1..=9000), purge(7, [9001])]);
    let rest = [progress(1, 9001, 2, 0), progress(2, 2, 3, 0), enqueue(2, &[2]), enqueue(9001, &[1])];
    subject.assert_replays(&[&[define(1), define(2)][..], &rest].concat());
}

pub(crate) fn reserved_ids_count_as_used_and_never_go_down(subject: &mut Subject) {
    subject.commit(&[reserve(20, 30)]);
    subject.commit(&[reserve(2, 3)]);
    subject.assert_replays(&[]);
    let (_, holdings) = subject.restart();
    assert_eq!((holdings.next_object.0, holdings.next_message.get()), (20, 30));
}

pub(crate) fn random_work_leaves_what_it_leaves_in_memory(subject: &mut Subject) {
    let (mut random, mut model, mut work) = (Random(7), MemoryStore::default(), Work::default());
    for _ in 0..6 {
        for _ in 0..15 {
            let records: Vec<_> = (0..random.below(30)).map(|_| work.invent(&mut random)).collect();
            subject.commit(&records);
            model.commit(&records).unwrap();
        }
        let expected = replay(&mut model).unwrap().0;
        assert_eq!(pictured(&subject.store().snapshot().unwrap()), expected);
        (0..random.below(4)).for_each(|_| subject.store().rest().unwrap());
        assert_eq!(subject.restart().0, expected);
    }
}

/// Some of the queues and references that it names are gone already.
#[derive(Default)]
struct Work {
    last_queue: u64,
    last_message: u64,
    references: Vec<(u64, u64)>,
}

impl Work {
    fn invent(&mut self, random: &mut Random) -> Record {
        let [queue, other] = [(); 2].map(|()| self.last_queue.saturating_sub(random.below(4) as u64).max(1));
        match random.below(100) {
            roll if roll < 2 || self.last_queue == 0 => {
                self.last_queue += 1;
                define(self.last_queue)
            }
            2 => remove(queue),
            3 => purge(queue, self.last_message.saturating_sub(5000).max(1)..self.last_message),
            roll if roll < 55 || self.references.is_empty() => {
                self.last_message += random.pick(&[1, 1, 1, 2, 1500]);
                self.references.extend([(queue, self.last_message), (other, self.last_message)]);
                enqueue_sized(self.last_message, &[queue, other], random.below(3000))
            }
            roll => {
                let (queue, id) = random.pick(&self.references[self.references.len().saturating_sub(40)..]);
                if roll < 70 { progress(queue, id, random.below(4) as u32, random.next()) } else { settle(queue, id) }
            }
        }
    }
}
