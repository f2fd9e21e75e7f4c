//! The store on local disk: a segmented log of checksummed batches, and a checkpoint that stands for its older part.
//!
//! After any failure but want of space, the journal refuses all further work: a retried sync can report success for
//! data that is gone.

mod checkpoint;
pub mod disk;
mod entries;
mod error;
mod folder;
mod format;
mod index;
mod log;
mod marker;
mod notes;
mod plan;
mod reader;
mod recovery;
mod replay;
mod ring;
mod salvage;
mod segment;
mod shelves;
mod upkeep;
mod vault;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::store::{Archive, Holdings, Record, Snapshot, Store, StoreError, Unavailable};

use self::disk::{Disk, LocalDisk, Space};
pub use self::entries::{EntryLog, EntryReader};
pub use self::error::JournalError;
use self::folder::Folder;
use self::log::Log;
pub use self::notes::Notes;
use self::segment::SegmentId;
use self::shelves::Shelves;
pub(crate) use self::vault::SpoolFolder;
use crate::Formats;

type Result<T, E = JournalError> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, Default)]
pub struct DiskSettings {
    /// The bytes that sends must leave free. By default 256 MiB, or a fifth of a smaller file system.
    pub min_free: Option<u64>,
    /// Commit through io_uring, where the system has it.
    pub io_uring: bool,
}

impl DiskSettings {
    fn reserve_in(self, space: Space) -> u64 {
        self.min_free.unwrap_or((space.total / 5).min(256 << 20))
    }

    fn room_in(self, space: Space) -> i64 {
        let signed = |bytes: u64| i64::try_from(bytes).unwrap_or(i64::MAX);
        signed(space.free) - signed(self.reserve_in(space))
    }

    /// Whether the file system that has `path` has less room left than it has in reserve.
    pub fn is_nearly_spent_at(self, path: &Path) -> bool {
        let space = Folder::new(Arc::new(LocalDisk::new(path, false))).space();
        space.free / 2 < self.reserve_in(space)
    }

    /// On the file system that has `path`.
    pub(crate) fn room_at(self, path: &Path) -> i64 {
        self.room_in(Folder::new(Arc::new(LocalDisk::new(path, false))).space())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A segment is sealed once it has reached this size. A batch never spans two.
    pub segment_bytes: u64,
    /// How often a busy journal compares its size with what is live.
    pub review_interval: Duration,
    /// A start checks the segments from before the checkpoint too, if they come to no more than this.
    pub checked_at_start: u64,
}

impl Tuning {
    /// Space comes back a segment at a time, so a small file system gets small segments.
    fn for_space(Space { total, .. }: Space) -> Self {
        let segment_bytes = (total / 32).clamp(1 << 20, 32 << 20);
        Self { segment_bytes, review_interval: Duration::from_secs(1), checked_at_start: 64 << 20 }
    }
}

/// A durable [`Store`] in one folder, which stays locked until the journal is dropped.
pub struct Journal {
    state: State,
    shelves: Arc<Shelves>,
    tuning: Tuning,
}

enum State {
    Opened,
    Running(Box<Log>),
    /// Closed, failed, or only read.
    Stopped,
}

impl Journal {
    /// Locks the folder, making it and an empty journal if need be. [`Store::recover`] reads and checks the data.
    pub fn open(folder: &Path, formats: Formats, settings: DiskSettings) -> Result<Self, JournalError> {
        Self::open_on(Arc::new(LocalDisk::new(folder, settings.io_uring)), formats, settings, None)
    }

    /// Locks a folder that has a journal already. Its [`Store::snapshot`] reads and checks every segment.
    pub fn open_existing(folder: &Path, formats: Formats) -> Result<Self, JournalError> {
        Self::open_existing_on(Arc::new(LocalDisk::new(folder, false)), formats)
    }

    #[doc(hidden)]
    pub fn open_on(
        disk: Arc<dyn Disk>,
        formats: Formats,
        settings: DiskSettings,
        tuning: Option<Tuning>,
    ) -> Result<Self> {
        let folder = Folder::new(disk);
        format::claim(&folder)?;
        let tuning = tuning.unwrap_or_else(|| Tuning::for_space(folder.space()));
        Ok(Self { state: State::Opened, shelves: Shelves::new(folder, formats, settings), tuning })
    }

    #[doc(hidden)]
    pub fn open_existing_on(disk: Arc<dyn Disk>, formats: Formats) -> Result<Self> {
        let folder = Folder::new(disk);
        format::claim_existing(&folder)?;
        let tuning = Tuning::for_space(folder.space());
        Ok(Self { state: State::Opened, shelves: Shelves::new(folder, formats, DiskSettings::default()), tuning })
    }

    /// Whether a file of this name in a journal's folder is a part of the journal.
    pub fn owns_file(name: &str) -> bool {
        [format::FILE, checkpoint::FILE, marker::FILE].contains(&name)
            || SegmentId::from_file_name(name).or_else(|| SegmentId::from_index_name(name)).is_some()
            || vault::number_of(name).is_some()
    }

    /// In place of a recovery: all that can still be read, and a line for each damaged place.
    pub fn salvage(&mut self) -> Result<(Snapshot, Vec<String>), StoreError> {
        self.leave_opened()?;
        Ok(salvage::salvage(&self.shelves)?)
    }

    fn leave_opened(&mut self) -> Result<(), StoreError> {
        let State::Opened = self.state else { return Err(self.out_of_turn()) };
        self.state = State::Stopped;
        Ok(())
    }

    fn run(&mut self, step: impl FnOnce(&mut Log) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let State::Running(log) = &mut self.state else { return Err(self.out_of_turn()) };
        step(log).inspect_err(|error| {
            if error.is::<Unavailable>() {
                self.shelves.folder.set_aside(0);
            } else {
                self.state = State::Stopped;
            }
        })
    }

    fn out_of_turn(&self) -> StoreError {
        JournalError::NotRunning { folder: self.shelves.folder.root().into() }.into()
    }
}

impl Store for Journal {
    fn recover(&mut self) -> Result<Holdings, StoreError> {
        self.leave_opened()?;
        let recovered = recovery::read(&self.shelves.folder, self.tuning.checked_at_start)?;
        recovered.repair(&self.shelves.folder)?;
        recovered.stock(&self.shelves);
        let holdings = recovered.ledger.holdings(recovered.closed_cleanly);
        self.state = State::Running(Box::new(Log::resume(Arc::clone(&self.shelves), self.tuning, recovered)?));
        Ok(holdings)
    }

    fn archive(&self) -> Arc<dyn Archive> {
        Arc::clone(&self.shelves) as _
    }

    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        self.run(|log| log.commit(records))
    }

    fn rest(&mut self) -> Result<(), StoreError> {
        self.run(|log| log.rest().map_err(JournalError::for_engine))
    }

    fn snapshot(&mut self) -> Result<Snapshot, StoreError> {
        if let State::Running(log) = &self.state {
            return Ok(log.snapshot());
        }
        self.leave_opened()?;
        format::check_version(&self.shelves.folder)?;
        let recovered = recovery::read(&self.shelves.folder, u64::MAX)?;
        recovered.stock(&self.shelves);
        Ok(Snapshot { holdings: recovered.ledger.holdings(recovered.closed_cleanly), shelf: self.shelves.pin() })
    }

    fn close(&mut self) -> Result<(), StoreError> {
        self.run(|log| Ok(log.close()?))?;
        self.state = State::Stopped;
        self.shelves.tidy()
    }
}

impl Drop for Journal {
    /// Messages may go on holding the folder's files, but not its lock.
    fn drop(&mut self) {
        self.state = State::Stopped;
        self.shelves.folder.unlock();
    }
}
