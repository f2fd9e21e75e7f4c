//! Telling a torn tail, which is erased, from damage to confirmed data, which stops the start.

use std::sync::Arc;

use crossdock_engine::store::{Record, Store};

use super::fixtures::*;
use super::simulated::{Files, SimulatedDisk};
use crate::journal::disk::BLOCK;
use crate::{DiskSettings, Journal, JournalError};

const FIRST: &str = "000000000001-0.segment";

/// Three batches, at blocks 1, 2 and 3 to 5. Nothing vouches for the last.
fn crashed_after(last: Record) -> Files {
    let disk = SimulatedDisk::default();
    let mut journal = start(&disk);
    [define(1), enqueue(1, &[1]), last].into_iter().for_each(|record| journal.commit(&[record]).unwrap());
    disk.files()
}

fn crashed() -> Files {
    crashed_after(enqueue_sized(2, &[1], 10_000))
}

/// A journal at rest, with compacted segments, a checkpoint and a log.
fn seasoned() -> Files {
    let disk = SimulatedDisk::default();
    let mut journal = start(&disk);
    journal.commit(&[define(1)]).unwrap();
    (1..5).for_each(|id| journal.commit(&[enqueue(id, &[1])]).unwrap());
    idle(&mut journal);
    (5..12).for_each(|id| journal.commit(&[enqueue_sized(id, &[1], 14_000)]).unwrap());
    journal.rest().unwrap();
    let files = disk.files();
    assert_eq!(segments(&files).len(), 3, "{:?}", files.keys());
    files
}

fn segments(files: &Files) -> Vec<String> {
    files.keys().filter(|name| name.ends_with(".segment")).cloned().collect()
}

fn edited(files: &Files, name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Files {
    let mut files = files.clone();
    edit(files.get_mut(name).unwrap());
    files
}

/// The file and the offset that the refusal names.
#[track_caller]
fn refusal(files: Files) -> (String, usize) {
    let disk = SimulatedDisk::with_files(files);
    let error = replay(&mut open(&disk).unwrap()).expect_err("it started");
    assert_eq!(disk.steps(), [""; 0], "a refusal changes nothing");
    match *error.downcast().unwrap() {
        JournalError::Corrupt { path, offset, .. } => {
            (path.file_name().unwrap().display().to_string(), offset as usize)
        }
        other => panic!("{other}"),
    }
}

#[track_caller]
fn assert_last_batch_is_erased(files: Files) {
    let disk = SimulatedDisk::with_files(files);
    start(&disk).commit(&[enqueue(2, &[1])]).unwrap();
    assert_eq!(disk.files()[FIRST].len(), 4 * BLOCK);
    assert_eq!(restart(&disk), described(&[define(1), enqueue(1, &[1]), enqueue(2, &[1])]));
}

#[test]
fn a_tail_that_is_cut_short_is_erased() {
    for length in [1, 47, 48, BLOCK, 3 * BLOCK - 1] {
        assert_last_batch_is_erased(edited(&crashed(), FIRST, |bytes| bytes.truncate(3 * BLOCK + length)));
    }
}

#[test]
fn a_tail_with_any_one_sector_astray_is_erased() {
    for sector in (3 * BLOCK..6 * BLOCK).step_by(512) {
        assert_last_batch_is_erased(edited(&crashed(), FIRST, |bytes| bytes[sector..][..512].fill(0xa5)));
    }
}

#[test]
fn a_body_that_holds_another_journal_does_not_pass_for_later_batches() {
    let folder = tempfile::tempdir().unwrap();
    let mut other = Journal::open(folder.path(), FORMATS, DiskSettings::default()).unwrap();
    replay(&mut other).unwrap();
    (1..10).for_each(|id| other.commit(&[define(id)]).unwrap());
    let forged = std::fs::read(folder.path().join(FIRST)).unwrap();

    let plain = crashed();
    let body_offset = plain[FIRST].windows(11).position(|bytes| bytes == b"<message 2>").unwrap() % BLOCK;
    let files = crashed_after(enqueue_body(2, &[1], &forged[body_offset..10 * BLOCK]));
    assert_eq!(files[FIRST][4 * BLOCK..13 * BLOCK], forged[BLOCK..10 * BLOCK], "the copy lies on block boundaries");
    assert_last_batch_is_erased(edited(&files, FIRST, |bytes| bytes[3 * BLOCK..][..512].fill(0)));
}

#[test]
fn a_later_batch_vouches_for_a_damaged_one_even_if_it_is_torn_itself() {
    let files = edited(&crashed(), FIRST, |bytes| {
        bytes[2 * BLOCK..3 * BLOCK].fill(0);
        bytes.truncate(3 * BLOCK + 512);
    });
    assert_eq!(refusal(files), (FIRST.into(), 2 * BLOCK));
}

#[test]
fn a_recovery_vouches_for_the_last_batch() {
    let disk = SimulatedDisk::with_files(crashed());
    restart(&disk);
    assert_eq!(refusal(edited(&disk.files(), FIRST, |bytes| bytes[4 * BLOCK] ^= 1)), (FIRST.into(), 3 * BLOCK));
}

#[test]
fn a_flipped_bit_anywhere_in_a_segment_is_refused() {
    let files = seasoned();
    for name in segments(&files) {
        let headers = (0..40).chain(BLOCK..BLOCK + 48);
        let last = files[&name].iter().rposition(|byte| *byte != 0).unwrap().next_multiple_of(BLOCK) - 1;
        for at in headers.chain((0..last).step_by(1999)).chain([last]) {
            let (file, offset) = refusal(edited(&files, &name, |bytes| bytes[at] ^= 1 << (at % 8)));
            assert_eq!(file, name);
            assert!((offset..offset + 4 * BLOCK).contains(&at), "byte {at} is not in a batch at {offset}");
        }
    }
}

#[test]
fn a_flipped_bit_anywhere_in_the_checkpoint_is_refused() {
    let files = seasoned();
    for at in 0..files["checkpoint"].len() {
        assert_eq!(refusal(edited(&files, "checkpoint", |bytes| bytes[at] ^= 1 << (at % 8))).0, "checkpoint");
    }
}

#[test]
fn a_truncated_or_missing_file_is_refused() {
    let files = seasoned();
    for name in segments(&files).into_iter().chain(["checkpoint".into()]) {
        for length in [0, 100, BLOCK, BLOCK + 100].into_iter().filter(|length| *length < files[&name].len()) {
            assert_eq!(refusal(edited(&files, &name, |bytes| bytes.truncate(length))).0, name);
        }
        let mut without = files.clone();
        without.remove(&name);
        assert_eq!(refusal(without), (name, 0));
    }
}

#[test]
fn a_log_of_several_segments_must_be_whole_even_without_a_rest() {
    let disk = SimulatedDisk::default();
    let mut journal = start(&disk);
    let empty_checkpoint = disk.files()["checkpoint"].clone();
    journal.commit(&[define(1), enqueue_sized(1, &[1], SEGMENT_BYTES)]).unwrap();
    (2..4).for_each(|id| journal.commit(&[enqueue_sized(id, &[1], SEGMENT_BYTES)]).unwrap());
    let files = edited(&disk.files(), "checkpoint", |bytes| *bytes = empty_checkpoint);
    assert_eq!(restart(&SimulatedDisk::with_files(files.clone())).len(), 4);

    assert_eq!(refusal(edited(&files, FIRST, |bytes| bytes.truncate(BLOCK))), (FIRST.into(), BLOCK));
    for name in segments(&files) {
        let mut without = files.clone();
        without.remove(&name);
        assert_eq!(refusal(without), (name, 0));
    }
}

#[test]
fn a_segment_under_the_name_of_another_is_refused() {
    let files = seasoned();
    let names = segments(&files);
    assert_eq!(refusal(edited(&files, &names[1], |bytes| bytes.clone_from(&files[&names[2]]))), (names[1].clone(), 0));
}

#[test]
fn without_its_marker_a_journal_starts_with_everything_that_is_whole() {
    let mut files = seasoned();
    let everything = restart(&SimulatedDisk::with_files(files.clone()));
    assert_eq!(restart(&SimulatedDisk::with_files(edited(&files, "marker", |bytes| bytes[9] ^= 1))), everything);
    files.remove("marker");
    assert_eq!(restart(&SimulatedDisk::with_files(files)), everything);
}

#[test]
fn a_message_in_an_unknown_format_is_refused_rather_than_dropped() {
    let disk = Arc::new(SimulatedDisk::with_files(crashed()));
    let mut journal = Journal::open_on(disk, &[], DiskSettings::default(), Some(SMALL_SEGMENTS)).unwrap();
    let error = replay(&mut journal).unwrap_err().to_string();
    assert!(error.contains(&format!("{FIRST} at offset 8240: the message is in format 200")), "{error}");
}

#[test]
fn an_operator_can_give_up_the_damaged_end_of_the_log() {
    let files = seasoned();
    let newest = segments(&files).pop().unwrap();
    let damaged = edited(&files, &newest, |bytes| {
        let in_last_batch = bytes.windows(12).position(|bytes| bytes == b"<message 11>").unwrap();
        bytes[in_last_batch] ^= 1;
    });
    let (file, offset) = refusal(damaged.clone());

    let mut salvaged = edited(&damaged, &file, |bytes| bytes.truncate(offset));
    salvaged.remove("marker");

    let everything = restart(&SimulatedDisk::with_files(files));
    assert_eq!(restart(&SimulatedDisk::with_files(salvaged)), everything[..everything.len() - 1]);
}
