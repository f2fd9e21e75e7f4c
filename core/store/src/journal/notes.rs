//! A locked folder of small files, each of which is checksummed and replaced whole.

use std::path::Path;
use std::sync::Arc;

use super::Result;
use super::disk::LocalDisk;
use super::folder::{DRAFT_SUFFIX, Folder};
use super::format::is_harmless;
use crate::record::{verified, with_checksum};

/// The folder stays locked until this is released or dropped.
pub struct Notes(pub(super) Folder);

impl Notes {
    /// Makes the folder if it is missing.
    pub fn claim(path: &Path) -> Result<Self> {
        let folder = Folder::new(Arc::new(LocalDisk::new(path, false)));
        folder.make()?;
        folder.lock()?;
        Ok(Self(folder))
    }

    pub fn release(&self) {
        self.0.unlock();
    }

    pub fn path(&self) -> &Path {
        self.0.root()
    }

    /// Of all that is in the folder, apart from drafts and what people would not count.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.0.list()?.into_iter().filter(|name| !is_harmless(name) && !name.ends_with(DRAFT_SUFFIX)).collect())
    }

    /// A note that is missing counts as corrupt.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let contents = self.0.read(name)?;
        let intact = verified(&contents).map(<[u8]>::to_vec);
        intact.ok_or_else(|| self.0.corrupt(name, 0, "the file does not match its checksum"))
    }

    pub fn write(&self, name: &str, contents: Vec<u8>) -> Result<()> {
        self.0.publish(name, &with_checksum(contents))
    }
}

impl Drop for Notes {
    fn drop(&mut self) {
        self.release();
    }
}
