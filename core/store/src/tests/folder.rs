//! Which folders on a real disk a journal accepts, and how it keeps them to itself.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crossdock_engine::store::Store;

use super::fixtures::*;
use crate::{DiskSettings, Journal, JournalError};

fn open_folder(folder: &Path) -> Result<Journal, JournalError> {
    Journal::open(folder, FORMATS, DiskSettings::default())
}

#[test]
fn a_missing_folder_is_made_and_is_private() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("var/data");
    open_folder(&folder).unwrap();
    for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).chain([folder.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_folder_serves_one_journal_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let first = open_folder(folder.path()).unwrap();
    assert!(matches!(open_folder(folder.path()), Err(JournalError::Locked { .. })));
    drop(first);
    open_folder(folder.path()).unwrap();
}

#[test]
fn a_folder_of_other_files_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("thesis.txt"), "").unwrap();
    assert!(matches!(open_folder(folder.path()), Err(JournalError::Foreign { entry, .. }) if entry == "thesis.txt"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_fresh_volume_counts_as_empty_and_later_strangers_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("lost+found")).unwrap();
    fs::write(folder.path().join(".DS_Store"), "").unwrap();
    open_folder(folder.path()).unwrap();
    fs::write(folder.path().join("notes.new"), "").unwrap();
    replay(&mut open_folder(folder.path()).unwrap()).unwrap();
    assert!(folder.path().join("notes.new").exists());
}

#[test]
fn a_journal_that_lost_its_format_file_is_not_taken_for_a_new_one() {
    let folder = tempfile::tempdir().unwrap();
    open_folder(folder.path()).unwrap();
    fs::remove_file(folder.path().join("format")).unwrap();
    assert!(matches!(open_folder(folder.path()), Err(JournalError::Foreign { .. })));
}

#[test]
fn a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("format"), "crossdock journal 2\n").unwrap();
    assert!(matches!(open_folder(folder.path()), Err(JournalError::NewerFormat { found: 2, supported: 1, .. })));
}

#[test]
fn a_journal_takes_commits_only_between_recovery_and_close() {
    let folder = tempfile::tempdir().unwrap();
    let mut journal = open_folder(folder.path()).unwrap();
    assert!(journal.commit(&[define(1)]).is_err());
    replay(&mut journal).unwrap();
    journal.close().unwrap();
    assert!(journal.commit(&[define(1)]).is_err());
}
