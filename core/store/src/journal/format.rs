//! Claims a folder: checks that it is ours and in a known format, locks it, and lays out an empty journal in a new one.
//!
//! The format file is drafted first and adopted last. With it every other file must exist; with only its draft, the
//! folder is ours and has never held data.

use super::checkpoint::Checkpoint;
use super::disk::LOCK_FILE;
use super::folder::{DRAFT_SUFFIX, Folder};
use super::marker::{Marker, MarkerFile};
use super::segment::{SegmentHeader, SegmentId};
use super::{JournalError, Result};

pub(super) const FILE: &str = "format";
const PREFIX: &str = "crossdock journal ";
const VERSION: u32 = 1;

pub(super) fn claim(folder: &Folder) -> Result<()> {
    folder.make()?;
    // Before locking, so that no lock file is left in a stranger's folder; and after, for the answer that counts.
    holds_journal(folder)?;
    folder.lock()?;
    if holds_journal(folder)? { Ok(()) } else { lay_out(folder) }
}

/// For a tool, which must not make a journal where someone has mistyped a name.
pub(super) fn claim_existing(folder: &Folder) -> Result<()> {
    let is_ours = |name: &String| name == FILE || SegmentId::from_file_name(name).is_some();
    if !folder.list().is_ok_and(|names| names.iter().any(is_ours)) {
        return Err(JournalError::Absent { folder: folder.root().into() });
    }
    folder.lock()?;
    match check_version(folder) {
        // What is in the other files is checked as they are read, and there may be much to salvage.
        Err(JournalError::Corrupt { .. }) => Ok(()),
        outcome => outcome,
    }
}

fn holds_journal(folder: &Folder) -> Result<bool> {
    let names = folder.list()?;
    if names.iter().any(|name| name == FILE) {
        return check_version(folder).map(|()| true);
    }
    let interrupted = names.iter().any(|name| name.strip_suffix(DRAFT_SUFFIX) == Some(FILE));
    match names.into_iter().filter(|name| !is_harmless(name)).min() {
        Some(entry) if !interrupted => Err(JournalError::Foreign { folder: folder.root().into(), entry }),
        _ => Ok(false),
    }
}

/// What file systems and file managers leave in a folder that people would call empty.
pub(super) fn is_harmless(name: &str) -> bool {
    name.starts_with('.') || [LOCK_FILE, "lost+found"].contains(&name)
}

pub(super) fn check_version(folder: &Folder) -> Result<()> {
    let contents = folder.read(FILE)?;
    match String::from_utf8_lossy(&contents).strip_prefix(PREFIX).and_then(|rest| rest.trim_end().parse().ok()) {
        Some(VERSION) => Ok(()),
        Some(found) if found > VERSION => {
            Err(JournalError::NewerFormat { folder: folder.root().into(), found, supported: VERSION })
        }
        _ => Err(folder.corrupt(FILE, 0, "the file does not name a Crossdock format")),
    }
}

fn lay_out(folder: &Folder) -> Result<()> {
    folder.draft(FILE, format!("{PREFIX}{VERSION}\n").as_bytes())?;
    folder.sync()?;
    let first = SegmentHeader::publish(folder, SegmentId::in_log(1), 1)?;
    MarkerFile::open(folder)?.write(Marker { segment: first.id.number, synced: 0, closed: true })?;
    Checkpoint { log_start: first.id.number, next_index: first.first_index, ..Checkpoint::default() }.write(folder)?;
    folder.adopt_draft(FILE)
}
