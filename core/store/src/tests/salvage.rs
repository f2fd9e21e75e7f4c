//! Checking a damaged journal, and salvaging it: what is whole is saved, and what is not is reported.

use std::sync::Arc;

use crossdock_engine::store::{Definition, ObjectId, Record, Store, StoreError};
use crossdock_session::Xid;

use super::fixtures::*;
use super::simulated::{Files, SimulatedDisk};
use crate::journal::disk::BLOCK;
use crate::record::{verified, with_checksum};
use crate::tools::{self, Summary};
use crate::{DiskSettings, Journal, MemoryStore, Tuning};

const BYTES: usize = 20_000;
const OLD: &str = "000000000001-0.segment";
const LOG: &str = "000000000002-0.segment";

fn message(id: u64) -> Record {
    enqueue_sized(id, &[1], BYTES)
}

/// Messages 1 to 4 are from before the checkpoint, and 5 to 7 in the log. The last has its body apart.
fn files() -> Files {
    let disk = SimulatedDisk::default();
    let mut journal = start(&disk);
    journal.commit(&[define(1)]).unwrap();
    journal.commit(&[message(1), message(2), message(3), message(4)]).unwrap();
    (5..=6).for_each(|id| journal.commit(&[message(id)]).unwrap());
    journal.commit(&[enqueue_kept(&*journal.archive(), 7, &[1], BYTES)]).unwrap();
    journal.close().unwrap();
    disk.files()
}

fn flipped_in(id: u64, mut files: Files) -> Files {
    let pattern = format!("<message {id}>").into_bytes();
    let find = |bytes: &[u8]| bytes.windows(pattern.len()).position(|window| window == pattern);
    let (at, bytes) = files.values_mut().find_map(|bytes| Some((find(bytes)?, bytes))).unwrap();
    bytes[at] ^= 1;
    files
}

fn without(name: &str, mut files: Files) -> Files {
    files.remove(name).unwrap();
    files
}

fn check(files: Files) -> Result<Summary, StoreError> {
    tools::check(&Journal::open_existing_on(Arc::new(SimulatedDisk::with_files(files)), FORMATS)?.snapshot()?)
}

/// What is saved, and the report. The damage must be such that a check fails.
#[track_caller]
fn salvaged(files: Files) -> (Vec<String>, String) {
    check(files.clone()).expect_err("the check has passed");
    let (disk, mut target) = (SimulatedDisk::with_files(files), MemoryStore::default());
    let (snapshot, findings) = Journal::open_existing_on(Arc::new(disk.clone()), FORMATS).unwrap().salvage().unwrap();
    let (_, losses) = tools::salvage(snapshot, &mut target).unwrap();
    assert_eq!(disk.steps(), [""; 0], "a salvage changes nothing");
    let (records, holdings) = replay(&mut target).unwrap();
    assert!(!holdings.closed_cleanly);
    (records, findings.into_iter().chain(losses.iter().map(ToString::to_string)).collect::<Vec<_>>().join("\n"))
}

#[track_caller]
fn assert_salvages(files: Files, ids: &[u64], reported: &str) {
    let (records, report) = salvaged(files);
    assert_eq!(
        records,
        described(&[define(1)].into_iter().chain(ids.iter().copied().map(message)).collect::<Vec<_>>())
    );
    assert!(report.contains(reported), "{report}");
}

#[test]
fn a_whole_journal_passes_a_check_and_a_salvage_reports_nothing() {
    let summary = Summary { queues: 1, messages: 7, body_bytes: 7 * BYTES as u64 };
    assert_eq!(check(files()).unwrap(), summary);
    let mut journal = Journal::open_existing_on(Arc::new(SimulatedDisk::with_files(files())), FORMATS).unwrap();
    let (snapshot, findings) = journal.salvage().unwrap();
    assert_eq!(findings, [""; 0]);
    assert_eq!(tools::salvage(snapshot, &mut MemoryStore::default()).unwrap(), (summary, Vec::new()));
}

#[test]
fn a_flip_in_an_old_segment_costs_a_message_or_without_the_index_a_batch() {
    assert_salvages(flipped_in(2, files()), &[1, 3, 4, 5, 6, 7], r#"queue "queue-1" in vhost "/" has lost 1 of"#);
    assert_salvages(flipped_in(2, without("000000000001-0.index", files())), &[5, 6, 7], "has lost 4 of");
}

#[test]
fn a_flip_in_the_log_costs_its_commit() {
    assert_salvages(flipped_in(5, files()), &[1, 2, 3, 4, 6, 7], &format!("{LOG} at offset 4096"));
}

#[test]
fn a_damaged_or_missing_body_costs_its_message() {
    for files in [flipped_in(7, files()), without("000000000001.body", files())] {
        assert_salvages(files, &[1, 2, 3, 4, 5, 6], "has lost 1 of");
    }
}

#[test]
fn a_missing_segment_costs_what_it_held() {
    assert_salvages(without(OLD, files()), &[5, 6, 7], "has lost 4 of");
    assert_salvages(without(LOG, files()), &[1, 2, 3, 4], &format!("{LOG} at offset 0: the file is missing"));
}

#[test]
fn a_segment_that_is_cut_off_costs_its_end() {
    for (name, length, ids, reported) in
        [(OLD, 13 * BLOCK, &[1, 2, 5, 6, 7][..], "has lost 2 of"), (LOG, 6 * BLOCK, &[1, 2, 3, 4, 5], "is cut off")]
    {
        let mut files = files();
        files.get_mut(name).unwrap().truncate(length);
        assert_salvages(files, ids, reported);
    }
}

#[test]
fn a_damaged_header_or_format_file_costs_nothing_and_is_reported() {
    for name in [OLD, LOG, "format"] {
        let mut files = files();
        files.get_mut(name).unwrap()[3] ^= 1;
        assert_salvages(files, &[1, 2, 3, 4, 5, 6, 7], &format!("{name} at offset 0"));
    }
    assert_salvages(without("format", files()), &[1, 2, 3, 4, 5, 6, 7], "format at offset 0: the file is missing");
}

#[test]
fn without_the_checkpoint_the_segments_are_replayed() {
    assert_salvages(without("checkpoint", files()), &[1, 2, 3, 4, 5, 6, 7], "acknowledged messages may come back");
}

#[test]
fn messages_whose_queue_has_lost_its_definition_get_a_new_one() {
    let (records, report) = salvaged(without("checkpoint", without(OLD, files())));
    assert!(records[0].contains("salvaged.1") && report.contains("'salvaged.1'"), "{records:?} {report}");
    assert_eq!(records[1..], described(&[message(5), message(6), message(7)]));
}

#[test]
fn a_prepared_branch_keeps_its_other_messages_bound_for_their_own_queues() {
    let branch = |sends| {
        let xid = Xid { format: 1, global: vec![2], branch: vec![3] };
        let definition = Definition::Branch { host: "/".into(), xid, user: "ana".into(), sends, settled: Vec::new() };
        Record::Define { id: ObjectId(1), definition: Arc::new(definition) }
    };
    let disk = SimulatedDisk::default();
    let mut journal = start(&disk);
    let apart = enqueue_kept(&*journal.archive(), 2, &[1], BYTES);
    journal.commit(&[branch(vec![vec![7], vec![8], vec![9]]), message(1), apart, message(3)]).unwrap();
    let (records, report) = salvaged(flipped_in(2, disk.files()));
    assert_eq!(records, described(&[branch(vec![vec![7], vec![9]]), message(1), message(3)]));
    assert!(report.contains("XA branch"), "{report}");
}

#[test]
fn damage_that_a_start_does_not_look_for_is_found_when_the_message_is_read() {
    let (disk, tuning) =
        (SimulatedDisk::with_files(flipped_in(2, files())), Tuning { checked_at_start: 0, ..SMALL_SEGMENTS });
    let mut journal = Journal::open_on(Arc::new(disk), FORMATS, DiskSettings::default(), Some(tuning)).unwrap();
    let holdings = journal.recover().unwrap();
    let error = holdings.read_messages(&*journal.archive(), &mut |_, _, _| Ok(())).unwrap_err().to_string();
    assert!(error.contains("the journal is corrupt") && error.contains(OLD), "{error}");
}

#[test]
fn a_damaged_or_missing_index_is_made_again() {
    let mut damaged = files();
    damaged.get_mut("000000000001-0.index").unwrap()[20] ^= 1;
    for files in [damaged, without("000000000001-0.index", files())] {
        assert_eq!(check(files).unwrap().messages, 7);
    }
}

#[test]
fn a_stray_segment_with_a_far_higher_number_is_reported_in_a_few_lines() {
    let mut files = files();
    files.insert("999999999999-0.segment".into(), Vec::new());
    let (records, report) = salvaged(files);
    assert_eq!(records.len(), 8);
    assert!(report.contains("as are all before segment 999999999999") && report.lines().count() < 5, "{report}");
}

#[test]
fn no_number_that_matches_its_checksum_causes_a_panic() {
    let whole = files();
    for (name, extreme) in
        ["checkpoint", "marker", "000000000001-0.index"].map(|name| [(name, 0), (name, 0xff)]).concat()
    {
        let contents = verified(&whole[name]).unwrap();
        for start in 0..=contents.len() - size_of::<u64>() {
            let (mut files, mut contents) = (whole.clone(), contents.to_vec());
            contents[start..][..size_of::<u64>()].fill(extreme);
            files.insert(name.into(), with_checksum(contents));
            let open =
                || Journal::open_existing_on(Arc::new(SimulatedDisk::with_files(files.clone())), FORMATS).unwrap();
            if replay(&mut open()).is_err() {
                let (snapshot, _) = open().salvage().unwrap();
                let (summary, _) = tools::salvage(snapshot, &mut MemoryStore::default()).unwrap();
                assert!(summary.messages <= 7, "{name} at {start}");
            }
        }
    }
}

#[test]
fn an_id_that_leaves_no_room_for_the_next_is_damage() {
    for record in [remove(u64::MAX), enqueue(8, &[u64::MAX])] {
        let disk = SimulatedDisk::with_files(files());
        start(&disk).commit(&[record]).unwrap();
        assert_salvages(disk.files(), &[1, 2, 3, 4, 5, 6, 7], "there is an invalid serial number");
    }
}
