//! Checking a store, and moving its data to another through an export.

use crossdock_engine::store::{Definition, Record, Store};
use crossdock_store::MemoryStore;
use crossdock_store::tools::{self, Summary};

use crate::fixtures::*;
use crate::subject::Subject;

const SUMMARY: Summary = Summary { queues: 2, messages: 4, body_bytes: 2 * LARGE as u64 + 100 };

fn sample() -> Vec<Record> {
    let large = |id| enqueue_sized(id, &[5], LARGE);
    vec![
        define(2),
        define(5),
        progress(5, 3, 2, 900),
        enqueue(3, &[2, 5]),
        large(4),
        large(8),
        enqueue_sized(9, &[2], 0),
    ]
}

fn export_of(store: &mut dyn Store) -> Vec<u8> {
    let mut file = Vec::new();
    tools::export(&store.snapshot().unwrap(), &mut file).unwrap();
    file
}

fn exported(records: &[Record]) -> Vec<u8> {
    let mut store = MemoryStore::default();
    store.commit(records).unwrap();
    export_of(&mut store)
}

/// Every store is filled from a journal and emptied into one, so data can go between any two.
pub(crate) fn an_export_goes_in_from_a_journal_and_out_to_another(subject: &mut Subject) {
    let (mut first, mut last) = (Subject::journal(), Subject::journal());
    first.commit(&sample());
    first.commit(&[progress(5, 3, 2, 900), define(6), enqueue(10, &[6]), remove(6)]);
    first.store().close().unwrap();

    let file = export_of(&mut *first.reopen());
    assert_eq!(tools::import(&mut &file[..], &mut *subject.reopen(), FORMATS).unwrap(), SUMMARY);
    assert_eq!(tools::check(&subject.reopen().snapshot().unwrap()).unwrap(), SUMMARY);
    let file = export_of(&mut *subject.reopen());
    assert_eq!(tools::import(&mut &file[..], &mut *last.reopen(), FORMATS).unwrap(), SUMMARY);

    for copy in [subject, &mut last] {
        let (records, holdings) = copy.restart();
        assert_eq!(records, described(&sample()));
        assert!(holdings.closed_cleanly && holdings.next_object.0 > 6 && holdings.next_message.get() == 11);
        copy.assert_bodies_apart(2);
    }
}

pub(crate) fn a_backup_is_restored_as_after_a_crash(subject: &mut Subject) {
    subject.commit(&[define(1), enqueue(1, &[1])]);
    let (file, mut copy) = (export_of(subject.store()), Subject::memory());
    tools::import(&mut &file[..], &mut *copy.reopen(), FORMATS).unwrap();
    let (records, holdings) = copy.restart();
    assert_eq!((records, holdings.closed_cleanly), (described(&[define(1), enqueue(1, &[1])]), false));
}

pub(crate) fn a_store_that_has_been_used_refuses_an_import(subject: &mut Subject) {
    subject.commit(&[define(1)]);
    subject.store().close().unwrap();
    let error = tools::import(&mut &exported(&[define(2)])[..], &mut *subject.reopen(), FORMATS).unwrap_err();
    assert!(error.to_string().contains("has been used"), "{error}");
    let (records, holdings) = subject.restart();
    assert_eq!((records, holdings.closed_cleanly), (described(&[define(1)]), true));
}

pub(crate) fn an_interrupted_import_is_marked_and_can_be_finished(subject: &mut Subject) {
    let records: Vec<_> = [define(1)].into_iter().chain((1..=11).map(|id| enqueue_sized(id, &[1], 900_000))).collect();
    let file = exported(&records);
    assert!(tools::import(&mut &file[..file.len() - 100_000], &mut *subject.reopen(), FORMATS).is_err());
    let objects = subject.reopen().snapshot().unwrap().holdings.objects;
    assert!(objects.values().any(|object| matches!(*object.definition, Definition::Import { .. })));

    assert!(tools::import(&mut &exported(&[define(1)])[..], &mut *subject.reopen(), FORMATS).is_err());
    tools::import(&mut &file[..], &mut *subject.reopen(), FORMATS).unwrap();
    assert_eq!(subject.restart().0, described(&records));
}

#[track_caller]
fn assert_refused(file: &[u8]) {
    let mut store = MemoryStore::default();
    assert!(tools::verify(&mut &file[..]).is_err());
    assert!(tools::import(&mut &file[..], &mut store, FORMATS).is_err());
    assert_eq!(replay(&mut store).unwrap().0, [""; 0]);
}

#[test]
fn an_export_that_is_cut_short_or_flipped_anywhere_is_refused() {
    let file = exported(&[define(1), enqueue(1, &[1]), progress(1, 1, 1, 0)]);
    tools::verify(&mut &file[..]).unwrap();
    for at in 0..file.len() {
        assert_refused(&file[..at]);
        let mut flipped = file.clone();
        flipped[at] ^= 1 << (at % 8);
        assert_refused(&flipped);
    }
}

#[test]
fn an_export_that_lacks_a_chunk_or_has_more_after_its_end_is_refused() {
    let file = exported(&[define(1), enqueue_sized(1, &[1], LARGE)]);
    let chunk = file.windows(11).position(|bytes| bytes == b"<message 1>").unwrap() - 9;
    assert_refused(&[&file[..chunk], &file[chunk + 9 + crossdock_message::CHUNK_BYTES + 4..]].concat());
    assert_refused(&file.repeat(2));
}

#[test]
fn an_export_in_a_newer_format_says_so() {
    let error = tools::verify(&mut &b"crossdock export 2\n"[..]).unwrap_err();
    assert!(error.to_string().contains("newer format"), "{error}");
}
