//! Why a journal does not start, or stops. Each message stands alone, with the file and the way out.

use std::io;
use std::path::PathBuf;

use crossdock_engine::store::{StoreError, Unavailable};
use rustix::io::Errno;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("cannot {action} {}: {cause}; check the disk, its free space and the folder's permissions", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    #[error("there is no journal in {}; check --data-dir", folder.display())]
    Absent { folder: PathBuf },

    #[error(
        "the data folder {} is in use by another broker; stop that one, or choose another --data-dir",
        folder.display()
    )]
    Locked { folder: PathBuf },

    #[error(
        "the data folder {} holds {entry:?} but no Crossdock `format` file; choose an empty folder as --data-dir",
        folder.display()
    )]
    Foreign { folder: PathBuf, entry: String },

    #[error(
        "the data folder {} is in format {found}, but this release reads format {supported}; run a newer Crossdock",
        folder.display()
    )]
    NewerFormat { folder: PathBuf, found: u32, supported: u32 },

    #[error(
        "the journal is corrupt: {} at offset {offset}: {cause}; restore a backup, or run `crossdock data salvage`: see \
         \"Corruption\" in docs/storage.md",
        path.display()
    )]
    Corrupt { path: PathBuf, offset: u64, cause: String },

    #[error("the journal in {} has failed, is closed or has not been recovered; restart the broker", folder.display())]
    NotRunning { folder: PathBuf },
}

impl JournalError {
    /// Whether the step found no space or no file handle, and may be tried again. A sync never may: a second one can
    /// report success for data that the system has dropped.
    pub(crate) fn may_pass(&self) -> bool {
        let Self::Io { action, cause, .. } = self else { return false };
        let is_full = matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        *action != "sync" && (is_full || matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE)))
    }

    /// One that may pass becomes [`Unavailable`].
    pub fn for_engine(self) -> StoreError {
        if self.may_pass() { Unavailable(self.to_string()).into() } else { self.into() }
    }
}
