use std::fs;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use crossdock_engine::store::{Definition, ObjectId, Record};
use crossdock_store::{DiskSettings, Packer, Piece};
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftLogReader, StorageError};
use tempfile::TempDir;

use super::encoding::{LogNote, Position, decode_entry, encode_entry, log_id};
use super::*;
use crate::types::{Entry, Member, Membership, Proposal, SnapshotMeta, StoredMembership, Types, Vote};

fn claim(folder: &Path) -> Arc<Home> {
    Arc::new(Home::claim(folder, "a", false, &[], DiskSettings::default()).unwrap())
}

fn new_node() -> (TempDir, Arc<Home>, Storage) {
    let folder = tempfile::tempdir().unwrap();
    let home = claim(folder.path());
    home.begin(1, 7, None).unwrap();
    let storage = Storage::open(&home).unwrap();
    (folder, home, storage)
}

struct OnDisk;

impl StoreBuilder<Types, LogStore, Replica, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, LogStore, Replica), StorageError<Types>> {
        let (folder, _, Storage { log, replica, .. }) = new_node();
        Ok((folder, log, replica))
    }
}

#[tokio::test]
async fn the_log_and_the_journal_pass_openrafts_suite() {
    Suite::test_all(OnDisk).await.unwrap();
}

fn entry(term: u64, index: u64, proposal: Proposal) -> Entry {
    Entry { log_id: log_id([term, 7, index]), payload: EntryPayload::Normal(proposal) }
}

fn filler(term: u64, index: u64, bytes: usize) -> Entry {
    entry(
        term,
        index,
        Proposal::Part { number: index, piece: Piece::Chunk(vec![index as u8; bytes].into()), ends_commit: false },
    )
}

fn segments(folder: &Path) -> Vec<std::path::PathBuf> {
    let paths = fs::read_dir(folder.join("log")).unwrap().map(|file| file.unwrap().path());
    let mut segments: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "segment")).collect();
    segments.sort();
    segments
}

#[tokio::test]
async fn votes_cuts_and_purges_outlast_a_restart_and_give_the_disk_back() {
    let (folder, home, mut storage) = new_node();
    for index in 0..50 {
        storage.log.blocking_append([filler(1, index, 1 << 20)]).await.unwrap();
    }
    storage.log.truncate_after(Some(log_id([1, 7, 39]))).await.unwrap();
    storage.log.blocking_append([filler(2, 40, 10), filler(2, 41, 10)]).await.unwrap();
    storage.log.save_vote(&Vote::new(3, 9)).await.unwrap();
    let before = segments(folder.path()).len();
    storage.log.purge(log_id([1, 7, 35])).await.unwrap();
    assert!(segments(folder.path()).len() < before - 1);
    storage.close().await;

    let mut log = Storage::open(&home).unwrap().log;
    let state = log.get_log_state().await.unwrap();
    assert_eq!((state.last_purged_log_id, state.last_log_id), (Some(log_id([1, 7, 35])), Some(log_id([2, 7, 41]))));
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new(3, 9)));
    let expected: Vec<_> =
        (36..40).map(|index| filler(1, index, 1 << 20)).chain([filler(2, 40, 10), filler(2, 41, 10)]).collect();
    assert!(log.try_get_log_entries(..).await.unwrap() == expected);
    assert_eq!(log.limited_get_log_entries(36, 42).await.unwrap().len(), 2);
}

#[tokio::test]
async fn damage_to_the_last_synced_entry_is_corruption_and_a_torn_write_after_it_is_not() {
    let (folder, home, mut storage) = new_node();
    storage.log.blocking_append([filler(1, 0, 100)]).await.unwrap();
    storage.close().await;
    let path = segments(folder.path()).remove(0);
    let intact = fs::read(&path).unwrap();

    fs::write(&path, [&intact[..], &[0xAB; 5000]].concat()).unwrap();
    let mut storage = Storage::open(&home).unwrap();
    assert!(storage.log.try_get_log_entries(..).await.unwrap() == [filler(1, 0, 100)]);
    storage.close().await;

    let mut damaged = intact;
    damaged[4096 + 120] ^= 1;
    fs::write(&path, damaged).unwrap();
    assert!(is_corruption(&Storage::open(&home).err().unwrap()));
}

/// A part that defines one object.
fn part(index: u64, number: u64, object: u64, ends_commit: bool) -> Entry {
    let (mut packer, definition) = (Packer::default(), Arc::new(Definition::Crash { next_message: 1 }));
    packer.add(&Record::Define { id: ObjectId(object), definition }, &mut |_| unreachable!()).unwrap();
    entry(1, index, Proposal::Part { number, piece: packer.take(), ends_commit })
}

/// Gives the index that counts as applied, and the objects in the journal.
async fn apply(replica: &mut Replica, entries: Vec<Entry>) -> (u64, Vec<u64>) {
    replica.apply(futures_util::stream::iter(entries.into_iter().map(|entry| Ok((entry, None))))).await.unwrap();
    let objects = replica.ask(|filer| filer.snapshot()).await.unwrap().holdings.objects;
    (replica.applied_state().await.unwrap().0.unwrap().index, objects.keys().map(|id| id.0).collect())
}

#[tokio::test]
async fn a_commit_counts_whole_and_once_however_its_parts_are_repeated_or_cut_short() {
    let (_folder, home, mut storage) = new_node();
    let begun = vec![entry(1, 0, Proposal::Open), part(1, 0, 1, true), part(2, 1, 2, false)];
    assert_eq!(apply(&mut storage.replica, begun).await, (1, vec![1]));
    storage.close().await;

    let mut replica = Storage::open(&home).unwrap().replica;
    let out_of_turn = vec![part(2, 1, 2, false), part(3, 3, 99, true), part(4, 1, 98, false), part(5, 2, 3, true)];
    assert_eq!(apply(&mut replica, out_of_turn).await, (5, vec![1, 2, 3]));
    let abandoned = vec![part(6, 3, 97, false), entry(1, 7, Proposal::Open), part(8, 0, 4, true)];
    assert_eq!(apply(&mut replica, abandoned).await, (8, vec![1, 2, 3, 4]));
}

#[tokio::test]
async fn an_engine_starts_cleanly_only_after_one_that_closed() {
    let (_folder, _, Storage { mut replica, .. }) = new_node();
    for (index, (proposal, is_clean)) in
        (0..).zip([(Proposal::Open, true), (Proposal::Open, false), (Proposal::Close, false), (Proposal::Open, true)])
    {
        apply(&mut replica, vec![entry(1, index, proposal)]).await;
        assert_eq!(replica.ask(|filer| filer.estate()).await.unwrap().holdings.closed_cleanly, is_clean);
    }
}

#[test]
fn a_folder_is_refused_to_another_node_and_a_strangers_folder_to_any() {
    let folder = tempfile::tempdir().unwrap();
    drop(claim(folder.path()));
    let refusal = |path: &Path| Home::claim(path, "b", false, &[], DiskSettings::default()).err().unwrap().to_string();
    assert!(refusal(folder.path()).contains(r#"is that of node "a", not "b""#));
    let strangers = tempfile::tempdir().unwrap();
    fs::create_dir(strangers.path().join("journal-2026")).unwrap();
    assert!(refusal(strangers.path()).contains("choose an empty folder"));
}

/// Every later release must read these bytes.
#[test]
fn the_encodings_stay_as_they_are() {
    let members = [(7, Member { name: "a".into(), address: "h:1".into() })];
    let members = Membership::new(vec![[7].into()], std::collections::BTreeMap::from(members)).unwrap();
    let members_bytes = &b"\x82\x81\x81\x07\xa1\x07\xa2\x64name\x61a\x67address\x63h:1"[..];
    let part = |piece, ends_commit| EntryPayload::Normal(Proposal::Part { number: 5, piece, ends_commit });
    let bytes = || Bytes::from_static(b"xy");
    for (payload, number, kind, rest) in [
        (EntryPayload::Blank, 0, 0, &b""[..]),
        (EntryPayload::Membership(members.clone()), 0, 1, members_bytes),
        (EntryPayload::Normal(Proposal::Open), 0, 2, b""),
        (EntryPayload::Normal(Proposal::Close), 0, 3, b""),
        (part(Piece::Chunk(bytes()), false), 5, 4, b"xy"),
        (part(Piece::Records(bytes()), false), 5, 5, b"xy"),
        (part(Piece::Records(bytes()), true), 5, 6, b"xy"),
    ] {
        let entry = Entry { log_id: log_id([2, 7, 3]), payload };
        let encoded = [[2_u64, 7, 3, number].map(u64::to_le_bytes).as_flattened(), &[kind], rest].concat();
        assert_eq!(encode_entry(&entry).concat(), encoded);
        assert!(decode_entry(encoded.into()).unwrap() == entry);
    }

    let id = Some(log_id([2, 7, 3]));
    let note = LogNote { vote: Some(Vote::new_committed(2, 7)), purged: id };
    assert_eq!(LogNote::decode(b"\xa2\x64vote\x83\x02\x07\xf5\x66purged\x83\x02\x07\x03").unwrap(), note);
    let meta = SnapshotMeta { last_log_id: id, last_membership: StoredMembership::new(None, members) };
    let position = [
        b"\xa5\x67applied\x83\x02\x07\x03\x6amembership",
        members_bytes,
        b"\x70membership_since\xf6\x69next_part\x05\x67is_open\xf5",
    ];
    assert_eq!(Position::decode(&position.concat()).unwrap(), Position { meta, next_part: 5, is_open: true });
}
