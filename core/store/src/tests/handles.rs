//! A journal in a process that has run out of file handles for a while.

use std::ops::Range;

use crossdock_engine::store::{Record, Store, StoreError, Unavailable, unless_passing};
use crossdock_message::{CHUNK_BYTES, Extent};

use super::fixtures::*;
use super::simulated::{Random, SimulatedDisk};
use crate::{MemoryStore, Packer, tools};

fn patiently<T>(mut step: impl FnMut() -> Result<T, StoreError>) -> T {
    let is_final = |outcome: &Result<T, StoreError>| !outcome.as_ref().is_err_and(|error| error.is::<Unavailable>());
    (0..10).map(|_| step()).find(is_final).expect("the shortage has passed").unwrap()
}

/// Seals segments, keeps a large body, compacts and reads back. Gives the numbers of the opens that it took.
fn work_through(shortage: Range<usize>) -> Range<usize> {
    let (disk, mut model) = (SimulatedDisk::default(), MemoryStore::default());
    let mut journal = start(&disk);
    let (archive, first_open) = (journal.archive(), disk.opens());
    disk.lack_handles_for(shortage);

    let (body, file) = (body_of(1, LARGE), archive.create().unwrap());
    (0..).zip(body.chunks(CHUNK_BYTES)).for_each(|(index, chunk)| patiently(|| file.write_chunk(index, chunk)));
    let kept = patiently(|| archive.keep(&Extent::whole(file.clone(), LARGE)));
    patiently(|| journal.commit(&[define(1), enqueue_extent(1, &[1], kept.clone())]));
    model.commit(&[define(1), enqueue_sized(1, &[1], LARGE)]).unwrap();

    for id in 2..30 {
        let settled = Some(settle(1, id)).filter(|_| id % 4 != 0);
        let records: Vec<Record> = [enqueue_sized(id, &[1], 10_000)].into_iter().chain(settled).collect();
        patiently(|| {
            let killed_while_waiting = |_: &StoreError| {
                assert_eq!(restart(&SimulatedDisk::with_files(disk.files())), replay(&mut model).unwrap().0);
            };
            journal.commit(&records).inspect_err(killed_while_waiting)
        });
        model.commit(&records).unwrap();
        if id % 14 == 0 {
            (0..3).for_each(|_| unless_passing(journal.rest().and_then(|()| archive.tidy())).unwrap());
        }
    }
    let snapshot = journal.snapshot().unwrap();
    assert_eq!(patiently(|| tools::check(&snapshot)).messages, 8);

    let opens = first_open..disk.opens();
    disk.lack_handles_for(0..0);
    disk.cut_power(&mut Random(opens.end as u64));
    assert_eq!(restart(&disk), replay(&mut model).unwrap().0);
    opens
}

#[test]
fn a_shortage_of_file_handles_at_any_open_is_waited_out_and_loses_nothing() {
    let opens = work_through(0..0);
    assert!(opens.len() > 30, "{opens:?}");
    for first in opens {
        work_through(first..first + 1);
        work_through(first..first + 5);
    }
}

#[test]
fn records_that_are_packed_through_a_shortage_come_to_the_same_pieces() {
    let disk = SimulatedDisk::default();
    let archive = start(&disk).archive();
    let records = [(1, 100), (2, LARGE), (3, LARGE)].map(|(id, bytes)| enqueue_kept(&*archive, id, &[1], bytes));
    let pack = || {
        let (mut packer, mut pieces) = (Packer::default(), Vec::new());
        let mut keep = |piece| {
            pieces.push(piece);
            Ok(())
        };
        records.iter().for_each(|record| patiently(|| packer.add(record, &mut keep)));
        pieces.push(packer.take());
        pieces
    };
    let (before, undisturbed) = (disk.opens(), pack());
    let opens = disk.opens() - before;
    assert!(opens > 12);
    for nth in 0..opens {
        disk.lack_handles_for(disk.opens() + nth..disk.opens() + nth + 2);
        assert!(pack() == undisturbed, "at open {nth}");
    }
}
