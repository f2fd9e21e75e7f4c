//! A file that takes its name only once it is whole and durable, so that a failure never spoils an older one.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Only its owner may read it. Dropping it deletes it.
pub(crate) struct WholeFile {
    pub(crate) draft: NamedTempFile,
    path: PathBuf,
}

impl WholeFile {
    pub(crate) fn begin(path: &Path) -> io::Result<Self> {
        // Renaming would replace a device or a pipe, not write to it.
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Err(io::Error::other("it is not a plain file; use - for standard output"));
        }
        let draft = tempfile::Builder::new().prefix("crossdock-").suffix(".partial").tempfile_in(folder_of(path))?;
        Ok(Self { draft, path: path.into() })
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        self.draft.as_file().sync_all()?;
        self.draft.persist(&self.path)?;
        std::fs::File::open(folder_of(&self.path))?.sync_all()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
