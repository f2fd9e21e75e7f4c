//! The data folder and its files, with errors that name them.
//!
//! A file made by [`Folder::publish`] is, after any crash, either whole or as it was before.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Access, Disk, DiskFile, Space};
use super::{JournalError, Result};

/// Ends the name of a file that is not yet whole.
pub(super) const DRAFT_SUFFIX: &str = ".new";

#[derive(Clone)]
pub(super) struct Folder(Arc<dyn Disk>);

pub(super) struct File {
    path: PathBuf,
    inner: Box<dyn DiskFile>,
}

fn failed<'a>(action: &'static str, path: &'a Path) -> impl FnOnce(io::Error) -> JournalError + 'a {
    move |cause| JournalError::Io { action, path: path.into(), cause }
}

impl Folder {
    pub(super) fn new(disk: Arc<dyn Disk>) -> Self {
        Self(disk)
    }

    pub(super) fn root(&self) -> &Path {
        self.0.root()
    }

    pub(super) fn make(&self) -> Result<()> {
        self.0.make().map_err(failed("make the data folder", self.root()))
    }

    pub(super) fn lock(&self) -> Result<()> {
        self.0.lock().map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => JournalError::Locked { folder: self.root().into() },
            _ => failed("lock", self.root())(error),
        })
    }

    pub(super) fn unlock(&self) {
        self.0.unlock();
    }

    /// If the system will not say, nothing is known to be short.
    pub(super) fn space(&self) -> Space {
        self.0.space().unwrap_or(Space { free: u64::MAX, total: u64::MAX })
    }

    pub(super) fn set_aside(&self, bytes: u64) {
        self.0.set_aside(bytes);
    }

    pub(super) fn list(&self) -> Result<Vec<String>> {
        self.0.list().map_err(failed("list", self.root()))
    }

    /// The journal reads only files that it knows it made, so a missing one is corruption.
    pub(super) fn open(&self, name: &str, access: Access) -> Result<File> {
        let path = self.root().join(name);
        match self.0.open(name, access) {
            Ok(inner) => Ok(File { path, inner }),
            Err(error) if access == Access::Read && error.kind() == io::ErrorKind::NotFound => {
                Err(self.corrupt(name, 0, "the file is missing"))
            }
            Err(error) => Err(failed("open", &path)(error)),
        }
    }

    pub(super) fn read(&self, name: &str) -> Result<Vec<u8>> {
        let file = self.open(name, Access::Read)?;
        let mut contents = vec![0; file.size()? as usize];
        file.read(0, &mut contents)?;
        Ok(contents)
    }

    /// Makes or replaces a file, atomically and durably.
    pub(super) fn publish(&self, name: &str, contents: &[u8]) -> Result<()> {
        self.draft(name, contents)?;
        self.adopt_draft(name)
    }

    pub(super) fn draft(&self, name: &str, contents: &[u8]) -> Result<()> {
        let file = self.open(&format!("{name}{DRAFT_SUFFIX}"), Access::Write)?;
        file.truncate(0)?;
        file.write(0, contents)?;
        file.sync()
    }

    pub(super) fn adopt_draft(&self, name: &str) -> Result<()> {
        self.rename(&format!("{name}{DRAFT_SUFFIX}"), name)
    }

    /// Atomically and durably.
    pub(super) fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.0.rename(from, to).map_err(failed("replace", &self.root().join(to)))?;
        self.sync()
    }

    /// Succeeds if there is no such file.
    pub(super) fn remove(&self, name: &str) -> Result<()> {
        match self.0.remove(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(failed("delete", &self.root().join(name))),
        }
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.0.sync().map_err(failed("sync", self.root()))
    }

    pub(super) fn salt(&self) -> u64 {
        self.0.salt()
    }

    pub(super) fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        self.0.spawn(Box::new(work)).map_err(failed("start a thread for the upkeep of", self.root()))
    }

    pub(super) fn corrupt(&self, name: &str, offset: u64, cause: impl ToString) -> JournalError {
        JournalError::Corrupt { path: self.root().join(name), offset, cause: cause.to_string() }
    }
}

impl File {
    pub(super) fn size(&self) -> Result<u64> {
        self.inner.size().map_err(failed("read", &self.path))
    }

    pub(super) fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.inner.read(offset, into).map_err(failed("read", &self.path))
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.inner.write(offset, bytes).map_err(failed("write to", &self.path))
    }

    pub(super) fn truncate(&self, size: u64) -> Result<()> {
        self.inner.truncate(size).map_err(failed("truncate", &self.path))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.inner.sync().map_err(failed("sync", &self.path))
    }

    pub(super) fn drop_cache(&self) {
        self.inner.drop_cache();
    }

    pub(super) fn write_and_sync(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let synced = self.inner.write_and_sync(offset, bytes).map_err(failed("write to", &self.path))?;
        synced.map_err(failed("sync", &self.path))
    }

    pub(super) fn corrupt(&self, offset: u64, cause: impl ToString) -> JournalError {
        JournalError::Corrupt { path: self.path.clone(), offset, cause: cause.to_string() }
    }
}
