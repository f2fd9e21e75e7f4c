//! A busy journal overwrites the files of dead segments, and nothing of those comes back.

use std::sync::Arc;

use crossdock_engine::store::{Record, Store};

use super::fixtures::*;
use super::simulated::{Fault, Files, Random, SimulatedDisk};
use crate::journal::disk::BLOCK;
use crate::{DiskSettings, Journal};

/// Four batches of this fill a segment.
const BODY_BYTES: usize = 4 * BLOCK - 500;

fn message(id: u64) -> Record {
    enqueue_sized(id, &[1], BODY_BYTES)
}

/// Passes messages through a queue, of which only the last stays.
fn flow(journal: &mut Journal, ids: impl IntoIterator<Item = u64>) {
    ids.into_iter().for_each(|id| journal.commit(&[message(id), settle(1, id - 1)]).unwrap());
}

/// Its newest segment is in a reused file and has one batch, with message 18. It has a spare too.
fn busy(disk: &SimulatedDisk) -> Journal {
    let mut journal = start(disk);
    journal.commit(&[define(1)]).unwrap();
    flow(&mut journal, 2..=18);
    assert!(newest(&disk.files()).1.len() >= SEGMENT_BYTES);
    journal
}

fn newest(files: &Files) -> (&String, &Vec<u8>) {
    files.iter().rfind(|(name, _)| name.ends_with(".segment")).unwrap()
}

fn segment_count(disk: &SimulatedDisk) -> usize {
    disk.files().keys().filter(|name| name.ends_with(".segment")).count()
}

#[test]
fn a_flowing_queue_makes_no_more_files() {
    let disk = SimulatedDisk::default();
    let mut journal = busy(&disk);
    let before = disk.steps().len();
    flow(&mut journal, 19..100);
    let made = disk.steps().into_iter().skip(before).find(|it| it.starts_with("create") && it.contains(".segment"));
    assert_eq!((made, segment_count(&disk)), (None, 3));
    assert_eq!(restart(&disk), described(&[define(1), message(99)]));
}

#[test]
fn a_crash_at_any_point_of_a_reused_file_brings_back_nothing_stale() {
    let disk = SimulatedDisk::default();
    let mut journal = busy(&disk);
    for id in 19..30 {
        flow(&mut journal, [id]);
        assert_eq!(restart(&SimulatedDisk::with_files(disk.files())), described(&[define(1), message(id)]));
        let (snapshot, findings) = open(&SimulatedDisk::with_files(disk.files())).unwrap().salvage().unwrap();
        assert_eq!((pictured(&snapshot), findings), (described(&[define(1), message(id)]), vec![]));
    }
}

#[test]
fn a_block_of_zeros_parts_the_log_from_what_is_stale() {
    let disk = SimulatedDisk::default();
    let _journal = busy(&disk);
    let files = disk.files();
    let blocks = newest(&files).1.chunks(BLOCK).map(|block| block.iter().any(|byte| *byte != 0));
    assert_eq!(Vec::from_iter(blocks.take(7)), [true, true, true, true, true, false, true]);
}

#[test]
fn a_segment_that_a_snapshot_holds_is_not_overwritten() {
    let disk = SimulatedDisk::default();
    let mut journal = busy(&disk);
    let snapshot = journal.snapshot().unwrap();
    flow(&mut journal, 19..100);
    assert_eq!(pictured(&snapshot), described(&[define(1), message(18)]));
}

#[test]
fn an_idle_or_closed_journal_keeps_nothing_to_overwrite() {
    for stop in [|journal: &mut Journal| idle(journal), |journal: &mut Journal| journal.close().unwrap()] {
        let disk = SimulatedDisk::default();
        let mut journal = busy(&disk);
        stop(&mut journal);
        assert!(segment_count(&disk) <= 2 && newest(&disk.files()).1.len() <= 5 * BLOCK, "{:?}", disk.files().keys());
        assert_eq!(restart(&disk), described(&[define(1), message(18)]));
    }
}

#[test]
fn a_nearly_full_disk_gets_the_spare_back() {
    let disk = SimulatedDisk::default();
    let mut journal = busy(&disk);
    disk.set_capacity(Some(disk.bytes_used() + 2 * BLOCK));
    for id in 19..60 {
        flow(&mut journal, [id]);
        assert!(segment_count(&disk) <= 2, "{:?}", disk.files().keys());
    }
}

#[test]
fn a_fault_at_any_step_of_a_reuse_loses_nothing_that_was_confirmed() {
    let rehearsal = SimulatedDisk::default();
    let mut journal = busy(&rehearsal);
    let before = rehearsal.step_count();
    flow(&mut journal, 19..27);
    let steps = rehearsal.steps().split_off(before);
    assert_eq!(steps.iter().filter(|step| step.starts_with("rename") && step.ends_with(".segment")).count(), 2);

    for (step, name) in steps.iter().enumerate() {
        for (seed, fault) in (0..).zip([Fault::Crash, Fault::Glitch, Fault::FailedSync].repeat(6)) {
            let disk = SimulatedDisk::default();
            let mut journal = busy(&disk);
            disk.fail_after(step, fault);
            let failed = (19..30).find(|id| journal.commit(&[message(*id), settle(1, id - 1)]).is_err()).unwrap();
            drop(journal);
            disk.repair();
            disk.cut_power(&mut Random(seed));

            let found = restart(&disk);
            let is_whole = [failed - 1, failed].iter().any(|id| found == described(&[define(1), message(*id)]));
            assert!(is_whole, "{fault:?} at step {step}, {name}, with seed {seed}: {found:?}");
        }
    }
}

#[test]
fn a_reuse_that_finds_no_file_handle_is_tried_again() {
    for open in 0..20 {
        let disk = SimulatedDisk::default();
        let mut journal = busy(&disk);
        disk.lack_handles_for(disk.opens() + open..disk.opens() + open + 1);
        for id in 19..60 {
            let records = [message(id), settle(1, id - 1)];
            journal.commit(&records).or_else(|_| journal.commit(&records)).unwrap();
        }
        assert_eq!(segment_count(&disk), 3, "{:?}", disk.files().keys());
        assert_eq!(restart(&disk), described(&[define(1), message(59)]));
    }
}

#[test]
fn no_amount_of_room_makes_the_spare_a_reason_to_copy_a_flowing_queue() {
    for capacity in (4 * SEGMENT_BYTES..8 * SEGMENT_BYTES).step_by(2 * BLOCK) {
        let disk = SimulatedDisk::default();
        disk.set_capacity(Some(capacity));
        let settings = DiskSettings { min_free: Some(0), ..DiskSettings::default() };
        let mut journal = Journal::open_on(Arc::new(disk.clone()), FORMATS, settings, Some(SMALL_SEGMENTS)).unwrap();
        replay(&mut journal).unwrap();
        journal.commit(&[define(1)]).unwrap();
        flow(&mut journal, 2..60);
        assert!(disk.steps().iter().all(|step| !step.ends_with("-1.segment")), "in {capacity} bytes");
    }
}
