//! All that the journal asks of the operating system, as a trait so that a faulty disk can stand in.
//!
//! A file's contents are durable only after [`DiskFile::sync`], and its name only after [`Disk::sync`].

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::file_lock::FileLock;

/// The unit of writing. No sector is larger, so a torn write cannot reach into a neighbouring batch.
pub const BLOCK: usize = 4096;
pub(crate) const LOCK_FILE: &str = "lock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Makes the file if it is missing.
    Write,
    /// Every write is of whole blocks, aligned in the file and in memory.
    WriteBlocks,
}

/// Of the file system, in bytes.
#[derive(Clone, Copy)]
pub struct Space {
    pub free: u64,
    pub total: u64,
}

/// One flat folder.
pub trait Disk: Send + Sync {
    fn root(&self) -> &Path;
    /// Makes the folder, durably, if it is missing.
    fn make(&self) -> io::Result<()>;
    /// Holds the folder until it is unlocked or this is dropped, or fails with `WouldBlock`.
    fn lock(&self) -> io::Result<()>;
    fn unlock(&self);
    fn space(&self) -> io::Result<Space>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Keeps this much of the free space from other programs, if it can, until it is asked to keep none.
    fn set_aside(&self, _bytes: u64) {}
    /// A number that no client can guess.
    fn salt(&self) -> u64;
    fn spawn(&self, work: Box<dyn FnOnce() + Send>) -> io::Result<()>;
}

pub trait DiskFile: Send {
    fn size(&self) -> io::Result<u64>;
    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;

    /// Makes reads give what is on the disk or on its way there. After a failed sync, the cache may hold what is neither.
    fn drop_cache(&self) {}

    /// The outer result is the write's, and the inner the sync's.
    fn write_and_sync(&mut self, offset: u64, bytes: &[u8]) -> io::Result<io::Result<()>> {
        self.write(offset, bytes).map(|()| self.sync())
    }
}

pub(crate) struct LocalDisk {
    root: PathBuf,
    uses_ring: bool,
    /// The lock, and the folder itself: a sync that found no file handle could not be tried again.
    held: Mutex<Option<(FileLock, Arc<File>)>>,
    /// What is set aside, with its size. It has no name, so it goes with the process.
    ballast: Mutex<Option<(File, u64)>>,
}

impl LocalDisk {
    pub(crate) fn new(root: &Path, io_uring: bool) -> Self {
        let uses_ring = io_uring && super::ring::is_available();
        Self { root: root.into(), uses_ring, held: Mutex::default(), ballast: Mutex::default() }
    }
}

impl Disk for LocalDisk {
    fn root(&self) -> &Path {
        &self.root
    }

    fn make(&self) -> io::Result<()> {
        let root = std::path::absolute(&self.root)?;
        let missing = root.ancestors().take_while(|folder| !folder.exists()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(&root)?;
        root.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
    }

    fn lock(&self) -> io::Result<()> {
        let lock = FileLock::try_new(writable().open(self.root.join(LOCK_FILE))?)?;
        *self.held.lock() = Some((lock, Arc::new(File::open(&self.root)?)));
        Ok(())
    }

    fn unlock(&self) {
        self.set_aside(0);
        self.held.lock().take();
    }

    fn space(&self) -> io::Result<Space> {
        let found = rustix::fs::statvfs(&self.root)?;
        // Some file systems give no size, and then nothing is known to be short.
        let bytes = |blocks: u64| if found.f_blocks == 0 { u64::MAX } else { blocks.saturating_mul(found.f_frsize) };
        let set_aside = self.ballast.lock().as_ref().map_or(0, |(_, bytes)| *bytes);
        Ok(Space { free: bytes(found.f_bavail).saturating_add(set_aside), total: bytes(found.f_blocks) })
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.root)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let path = self.root.join(name);
        Ok(Box::new(match access {
            Access::Read => File::open(path)?,
            Access::Write => writable().open(path)?,
            Access::WriteBlocks if self.uses_ring => return Ok(super::ring::writing_to(open_uncached(&path)?)),
            Access::WriteBlocks => open_uncached(&path)?,
        }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.root.join(from), self.root.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.root.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        let folder = self.held.lock().as_ref().map(|(_, folder)| Arc::clone(folder));
        folder.map_or_else(|| File::open(&self.root)?.sync_all(), |folder| folder.sync_all())
    }

    fn set_aside(&self, bytes: u64) {
        if bytes == 0 {
            self.ballast.lock().take();
        } else if self.ballast.lock().is_none() {
            let file = allocate_unnamed(&self.root, bytes).ok();
            *self.ballast.lock() = file.map(|file| (file, bytes));
        }
    }

    fn salt(&self) -> u64 {
        // The standard library keys this hash from the system's random source.
        RandomState::new().hash_one(&self.root)
    }

    fn spawn(&self, work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        std::thread::Builder::new().name("journal-upkeep".into()).spawn(work).map(drop)
    }
}

fn writable() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o600);
    options
}

#[cfg(target_os = "linux")]
fn allocate_unnamed(folder: &Path, bytes: u64) -> io::Result<File> {
    use rustix::fs::{FallocateFlags, Mode, OFlags};
    let file = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR)?;
    rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, bytes)?;
    Ok(file.into())
}

#[cfg(not(target_os = "linux"))]
fn allocate_unnamed(_: &Path, _: u64) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Going past the page cache takes a third of the CPU time, and most of what is written is never read.
fn open_uncached(path: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    match writable().custom_flags(rustix::fs::OFlags::DIRECT.bits().cast_signed()).open(path) {
        // This file system has no direct I/O.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
        opened => return opened,
    }
    writable().open(path)
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(into, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn drop_cache(&self) {
        // A file system that refuses the advice has no such cache.
        let _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed);
    }
}
