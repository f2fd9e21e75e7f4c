//! Reading messages back, as paging does, and from snapshots, as backups do.

use std::sync::atomic::{AtomicU64, Ordering};

use crossdock_engine::store::{MessageId, Shelf};

use crate::fixtures::*;
use crate::subject::Subject;

/// The ids that it visits, each of which has had its own body.
fn read(shelf: &dyn Shelf, ids: &[u64]) -> Vec<u64> {
    let (ids, mut found): (Vec<_>, _) = (ids.iter().copied().map(MessageId::of).collect(), Vec::new());
    let mut visit = |id: MessageId, message: crossdock_message::Message| {
        assert_eq!(message.body().read(0, usize::MAX).unwrap(), body_of(id.get(), 100));
        found.push(id.get());
    };
    shelf.read(&ids, &mut visit).unwrap();
    found
}

pub(crate) fn any_choice_of_messages_is_read_in_order(subject: &mut Subject) {
    let all: Vec<_> = (1..=5000).collect();
    subject.commit(&[define(1)]);
    all.chunks(1300).for_each(|ids| subject.commit(&ids.iter().map(|id| enqueue(*id, &[1])).collect::<Vec<_>>()));
    for _ in 0..2 {
        let archive = subject.archive();
        for ids in [&[][..], &[1], &[5000], &[1300, 1301, 4095, 4096], &all, &Vec::from_iter((2..5000).step_by(3))] {
            assert_eq!(read(&*archive, ids), ids);
        }
        assert_eq!(read(&*archive, &[4999, 5001, 1 << 40]), [4999]);
        subject.tidy();
        subject.restart();
    }
}

pub(crate) fn the_living_are_read_from_among_the_dead(subject: &mut Subject) {
    let (all, living) = (Vec::from_iter(1..=2000), Vec::from_iter((100..=2000).step_by(100)));
    subject.commit(&[define(1)]);
    subject.commit(&all.iter().map(|id| enqueue(*id, &[1])).collect::<Vec<_>>());
    subject.commit(&[purge(1, all.iter().copied().filter(|id| !living.contains(id)))]);
    for _ in 0..2 {
        let mut found = read(&*subject.archive(), &all);
        found.retain(|id| living.contains(id));
        assert_eq!(found, living);
        subject.tidy();
    }
}

pub(crate) fn reads_go_on_beside_commits_and_upkeep(subject: &mut Subject) {
    subject.commit(&[define(1), enqueue(2, &[1])]);
    let (archive, committed) = (subject.archive(), AtomicU64::new(2));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for id in (4..=80).step_by(2) {
                subject.commit(&[enqueue_sized(id - 1, &[1], 60_000), enqueue(id, &[1]), settle(1, id - 3)]);
                committed.store(id, Ordering::SeqCst);
                if id % 20 == 0 {
                    subject.tidy();
                }
            }
        });
        for is_last in std::iter::repeat_with(|| writer.is_finished()) {
            let ids = Vec::from_iter((2..=committed.load(Ordering::SeqCst)).step_by(2));
            assert_eq!(read(&*archive, &ids), ids);
            if is_last {
                break;
            }
        }
    });
}

pub(crate) fn later_commits_leave_a_snapshot_as_it_is(subject: &mut Subject) {
    let archive = subject.archive();
    subject.commit(&[define(1), define(2), enqueue_sized(1, &[1, 2], 200_000), progress(1, 1, 1, 0)]);
    subject.commit(&[enqueue_kept(&*archive, 2, &[1], LARGE)]);
    let snapshot = subject.store().snapshot().unwrap();

    subject.commit(&[remove(2), purge(1, 1..=2), define(3), enqueue(3, &[1])]);
    subject.assert_bodies_apart(1);

    let messages = [enqueue_sized(1, &[1, 2], 200_000), enqueue_sized(2, &[1], LARGE)];
    assert_eq!(
        pictured(&snapshot),
        described(&[&[define(1), define(2), progress(1, 1, 1, 0)][..], &messages].concat())
    );
    assert!(!snapshot.holdings.closed_cleanly);
    drop(snapshot);
    subject.assert_bodies_apart(0);
    subject.assert_replays(&[define(1), define(3), enqueue(3, &[1])]);
}

pub(crate) fn a_snapshot_before_a_recovery_changes_nothing(subject: &mut Subject) {
    let records = [define(1), enqueue_kept(&*subject.archive(), 1, &[1], LARGE), enqueue(2, &[1])];
    let expected = described(&records);
    subject.commit(&records);
    subject.store().close().unwrap();

    let mut store = subject.reopen();
    let snapshot = store.snapshot().unwrap();
    assert_eq!((pictured(&snapshot), snapshot.holdings.closed_cleanly), (expected.clone(), true));
    drop((snapshot, store));

    let (records, holdings) = subject.restart();
    assert_eq!((records, holdings.closed_cleanly), (expected, true));
}
