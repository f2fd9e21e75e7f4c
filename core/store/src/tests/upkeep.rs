//! What a running journal writes, and how much disk it keeps.

use crossdock_engine::store::Store;

use super::fixtures::*;
use super::simulated::{Fault, SimulatedDisk};
use crate::Journal;
use crate::journal::disk::BLOCK;

fn with_queue(disk: &SimulatedDisk) -> Journal {
    let mut journal = start(disk);
    journal.commit(&[define(1)]).unwrap();
    journal
}

fn steps_during(disk: &SimulatedDisk, work: impl FnOnce()) -> Vec<String> {
    let before = disk.steps().len();
    work();
    disk.steps().split_off(before)
}

#[test]
fn a_commit_is_one_write_and_one_sync() {
    let disk = SimulatedDisk::default();
    let mut journal = with_queue(&disk);
    for id in 1..10 {
        let steps = steps_during(&disk, || journal.commit(&[enqueue(id, &[1]), settle(1, id)]).unwrap());
        assert_eq!(steps, ["write 000000000001-0.segment", "sync 000000000001-0.segment"]);
    }
}

#[test]
fn a_run_of_small_commits_mostly_overwrites() {
    let disk = SimulatedDisk::default();
    let mut journal = with_queue(&disk);
    let mut sizes = Vec::new();
    for id in 1..13 {
        journal.commit(&[enqueue(id, &[1])]).unwrap();
        sizes.push(disk.bytes_used());
    }
    sizes.dedup();
    assert!(sizes.len() <= 4, "{sizes:?}");
}

#[test]
fn batches_that_end_around_the_edge_of_the_write_buffer_come_back() {
    let probe = SimulatedDisk::default();
    with_queue(&probe).commit(&[enqueue(1, &[1])]).unwrap();
    let segment = &probe.files()["000000000001-0.segment"];
    let overhead = segment.windows(9).position(|bytes| bytes == b"<message ").unwrap() % BLOCK;
    for batch_bytes in [BLOCK, BLOCK + 1, 2 << 20, (2 << 20) + 1, 4 << 20] {
        let disk = SimulatedDisk::default();
        let record = enqueue_sized(1, &[1], batch_bytes - overhead);
        with_queue(&disk).commit(std::slice::from_ref(&record)).unwrap();
        assert_eq!(restart(&disk), described(&[define(1), record]));
    }
}

#[test]
fn a_body_is_written_once_however_many_queues_hold_it() {
    let disk = SimulatedDisk::default();
    let mut journal = start(&disk);
    let queues: Vec<_> = (1..=50).collect();
    journal.commit(&queues.iter().copied().map(define).collect::<Vec<_>>()).unwrap();
    let before = disk.bytes_used();
    journal.commit(&[enqueue_sized(1, &queues, 30_000)]).unwrap();
    assert_eq!(disk.bytes_used() - before, 8 * BLOCK);
}

#[test]
fn an_idle_journal_stops_writing() {
    let disk = SimulatedDisk::default();
    let mut journal = with_queue(&disk);
    assert_eq!(steps_during(&disk, || journal.rest().unwrap()), ["write marker", "sync marker"]);
    (1..40).for_each(|id| journal.commit(&[enqueue(id, &[1])]).unwrap());
    idle(&mut journal);
    assert_eq!(steps_during(&disk, || idle(&mut journal)), [""; 0]);
}

#[test]
fn a_flowing_queue_is_never_copied() {
    let disk = SimulatedDisk::default();
    let mut journal = with_queue(&disk);
    for id in 2..200 {
        journal.commit(&[enqueue_sized(id, &[1], 3000), settle(1, id - 1)]).unwrap();
        // The newest segment, the one before it and a spare, each with the batch that took it past its size.
        assert!(disk.bytes_used() < 3 * (SEGMENT_BYTES + 4 * BLOCK), "{}", disk.bytes_used());
    }
    assert!(disk.steps().iter().all(|step| !step.ends_with("-1.segment")));
}

#[test]
fn parked_messages_pin_neither_segments_nor_files() {
    let disk = SimulatedDisk::default();
    let mut journal = with_queue(&disk);
    let mut parked = vec![define(1)];
    for id in (1..600).step_by(2) {
        parked.push(enqueue(id, &[1]));
        journal.commit(&[enqueue(id, &[1]), enqueue_sized(id + 1, &[1], 20_000), settle(1, id + 1)]).unwrap();
        let (indexes, others): (Vec<_>, Vec<_>) = disk.files().into_keys().partition(|name| name.ends_with(".index"));
        assert!(indexes.iter().all(|index| others.contains(&index.replace(".index", ".segment"))), "{indexes:?}");
        let (live, files) = (200 * parked.len(), others.len());
        assert!(disk.bytes_used() < 2 * live + 4 * SEGMENT_BYTES && files < 25, "{} in {files}", disk.bytes_used());
    }
    assert_eq!(restart(&disk), described(&parked));
}

#[test]
fn one_dead_giant_among_many_live_messages_is_noticed() {
    let disk = SimulatedDisk::default();
    let mut journal = with_queue(&disk);
    let small = (1..100).map(|id| enqueue(id, &[1]));
    journal.commit(&small.chain([enqueue_sized(100, &[1], 500_000)]).collect::<Vec<_>>()).unwrap();
    journal.commit(&[settle(1, 100)]).unwrap();
    idle(&mut journal);
    assert!(disk.bytes_used() < 40_000, "{}", disk.bytes_used());
    assert_eq!(restart(&disk).len(), 100);
}

#[test]
fn a_purge_gives_disk_back_under_the_lightest_traffic_and_all_of_it_when_idle() {
    let disk = SimulatedDisk::default();
    let mut journal = with_queue(&disk);
    (1..50).for_each(|id| journal.commit(&[enqueue_sized(id, &[1], 20_000)]).unwrap());
    assert!(disk.bytes_used() > 1_000_000);
    journal.commit(&[remove(1)]).unwrap();
    (2..6).for_each(|id| journal.commit(&[define(id)]).unwrap());
    assert!(disk.bytes_used() < SEGMENT_BYTES, "{}", disk.bytes_used());
    idle(&mut journal);
    assert!(disk.bytes_used() < 2 * BLOCK, "{}", disk.bytes_used());
}

#[test]
fn a_failure_of_upkeep_stops_the_journal() {
    let prepared = |disk: &SimulatedDisk| {
        let mut journal = with_queue(disk);
        journal.commit(&[enqueue_sized(1, &[], 30_000)]).unwrap();
        journal.rest().unwrap();
        journal
    };
    let rehearsal = SimulatedDisk::default();
    let mut journal = prepared(&rehearsal);
    let steps = steps_during(&rehearsal, || journal.rest().unwrap());

    let disk = SimulatedDisk::default();
    let mut journal = prepared(&disk);
    disk.fail_after(steps.iter().position(|step| step == "sync checkpoint.new").unwrap(), Fault::Glitch);
    journal.rest().unwrap();
    let error = journal.commit(&[define(2)]).unwrap_err().to_string();
    assert!(error.starts_with("cannot sync simulated/checkpoint.new: fault"), "{error}");
    assert!(journal.rest().is_err() && journal.close().is_err());
}

#[test]
fn a_parked_queue_pins_neither_the_segments_nor_the_large_bodies_of_a_busy_one() {
    let disk = SimulatedDisk::default();
    let mut journal = with_queue(&disk);
    journal.commit(&[define(2)]).unwrap();
    let mut parked = vec![define(1), define(2)];
    for id in (10..1000).step_by(10) {
        let large = enqueue_kept(&*journal.archive(), id + 2, &[2], 50_000);
        parked.push(enqueue_sized(id, &[1], 2000));
        journal.commit(&[enqueue_sized(id, &[1, 2], 2000), enqueue_sized(id + 1, &[2], 40_000), large]).unwrap();
        journal.commit(&[purge(2, id..id + 3)]).unwrap();
        journal.archive().tidy().unwrap();
        assert!(disk.bytes_used() < 2 * 2100 * parked.len() + 5 * SEGMENT_BYTES, "{} at {id}", disk.bytes_used());
    }
    idle(&mut journal);
    assert!(disk.bytes_used() < 2 * 2100 * parked.len(), "{}", disk.bytes_used());
    assert_eq!(restart(&disk), described(&parked));
}
