//! Bodies as files: each chunk is followed by a checksum that also covers the body's number and the chunk's.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use crossdock_engine::store::StoreError;
use crossdock_message::CHUNK_BYTES;

use super::disk::{Access, LocalDisk};
use super::folder::Folder;
use super::{DiskSettings, JournalError, Result};
use crate::bodies::{Bodies, Vault};

const SUFFIX: &str = ".body";
const STRIDE: u64 = (CHUNK_BYTES + size_of::<u32>()) as u64;

pub(super) struct FileVault(pub(super) Folder);

pub(super) fn file_name(body: u64) -> String {
    format!("{body:012}{SUFFIX}")
}

pub(super) fn number_of(name: &str) -> Option<u64> {
    name.strip_suffix(SUFFIX)?.parse().ok().filter(|number| file_name(*number) == name)
}

fn checksum(body: u64, index: u64, chunk: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update([body, index].map(u64::to_le_bytes).as_flattened());
    hasher.update(chunk);
    hasher.finalize().to_le_bytes()
}

impl FileVault {
    fn write(&self, body: u64, index: u64, chunk: &[u8]) -> Result<()> {
        let file = self.0.open(&file_name(body), Access::Write)?;
        file.write(index * STRIDE, chunk)?;
        file.write(index * STRIDE + chunk.len() as u64, &checksum(body, index, chunk))
    }

    fn read(&self, body: u64, index: u64) -> Result<Bytes> {
        let (file, offset) = (self.0.open(&file_name(body), Access::Read)?, index * STRIDE);
        let mut bytes = vec![0; file.size()?.saturating_sub(offset).min(STRIDE) as usize];
        if !bytes.is_empty() {
            file.read(offset, &mut bytes)?;
        }
        let intact = bytes.split_last_chunk().filter(|(chunk, found)| checksum(body, index, chunk) == **found);
        let (chunk, _) = intact.ok_or_else(|| file.corrupt(offset, "a chunk of the body is damaged or cut off"))?;
        let len = chunk.len();
        Ok(Bytes::from(bytes).slice(..len))
    }
}

impl Vault for FileVault {
    fn write_chunk(&self, body: u64, index: u64, chunk: &[u8]) -> Result<(), StoreError> {
        self.write(body, index, chunk).map_err(JournalError::for_engine)
    }

    fn read_chunk(&self, body: u64, index: u64) -> Result<Bytes, StoreError> {
        self.read(body, index).map_err(JournalError::for_engine)
    }

    fn seal(&self, body: u64) -> Result<(), StoreError> {
        let synced = self.0.open(&file_name(body), Access::Write).and_then(|file| file.sync());
        synced.and_then(|()| self.0.sync()).map_err(JournalError::for_engine)
    }

    fn delete(&self, body: u64) -> Result<(), StoreError> {
        self.0.remove(&file_name(body)).map_err(JournalError::for_engine)
    }
}

/// A folder for the spool of a store that keeps its own data elsewhere. Nothing in it outlives a start.
pub(crate) struct SpoolFolder {
    folder: Folder,
    pub(crate) settings: DiskSettings,
    pub(crate) files: Bodies,
}

impl SpoolFolder {
    /// Touches nothing yet.
    pub(crate) fn new(path: &Path, settings: DiskSettings) -> Self {
        let folder = Folder::new(Arc::new(LocalDisk::new(path, false)));
        Self { files: Bodies::new(FileVault(folder.clone())), folder, settings }
    }

    pub(crate) fn claim(&self) -> Result<()> {
        self.folder.make()?;
        self.folder.lock()?;
        self.folder
            .list()?
            .iter()
            .filter(|name| number_of(name).is_some())
            .try_for_each(|name| self.folder.remove(name))
    }

    pub(crate) fn release(&self) {
        self.folder.unlock();
    }

    pub(crate) fn reserve(&self) -> u64 {
        self.settings.reserve_in(self.folder.space())
    }

    pub(crate) fn room(&self) -> i64 {
        self.settings.room_in(self.folder.space())
    }
}
