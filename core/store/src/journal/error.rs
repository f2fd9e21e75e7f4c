//! Why a journal does not start, or stops. Each message stands alone, with the file and the way out.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("cannot {action} {}: {cause}; check the disk, its free space and the folder's permissions", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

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
        "the journal is corrupt: {} at offset {offset}: {cause}; restore the data folder from a backup, or see \
         \"Corruption\" in docs/storage.md",
        path.display()
    )]
    Corrupt { path: PathBuf, offset: u64, cause: String },

    #[error("the journal in {} has failed, is closed or has not been recovered; restart the broker", folder.display())]
    NotRunning { folder: PathBuf },
}
