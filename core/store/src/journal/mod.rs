//! The store on local disk: a segmented log of checksummed batches, and a checkpoint that stands for its older part.
//!
//! After any failure the journal refuses all further work: a retried sync can report success for data that is gone.

mod checkpoint;
pub(crate) mod disk;
mod error;
mod folder;
mod format;
mod log;
mod marker;
mod plan;
mod reader;
mod record;
mod recovery;
mod segment;
mod upkeep;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::store::{Record, Recovery, Store, StoreError};
use crossdock_message::Format;

use self::disk::{Disk, LocalDisk};
pub use self::error::JournalError;
use self::folder::Folder;
use self::log::Log;

type Result<T, E = JournalError> = std::result::Result<T, E>;
type Formats = &'static [&'static dyn Format];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// A segment is sealed once it has reached this size. A batch never spans two.
    pub(crate) segment_bytes: u64,
    /// How often a busy journal compares its size with what is live.
    pub(crate) review_interval: Duration,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { segment_bytes: 32 << 20, review_interval: Duration::from_secs(1) }
    }
}

/// A durable [`Store`] in one folder, which stays locked until the journal is dropped.
pub struct Journal {
    state: State,
    folder: Folder,
    formats: Formats,
    tuning: Tuning,
}

enum State {
    Opened,
    Running(Box<Log>),
    /// Closed, or failed.
    Stopped,
}

impl Journal {
    /// Locks the folder, making it and an empty journal if need be. [`Store::recover`] reads and checks the data.
    pub fn open(folder: &Path, formats: &'static [&'static dyn Format]) -> Result<Self, JournalError> {
        Self::open_on(Arc::new(LocalDisk::new(folder)), formats, Tuning::default())
    }

    pub(crate) fn open_on(disk: Arc<dyn Disk>, formats: Formats, tuning: Tuning) -> Result<Self> {
        let folder = Folder::new(disk);
        format::claim(&folder)?;
        Ok(Self { state: State::Opened, folder, formats, tuning })
    }

    fn run(&mut self, step: impl FnOnce(&mut Log) -> Result<()>) -> Result<(), StoreError> {
        let State::Running(log) = &mut self.state else { return Err(self.out_of_turn()) };
        step(log).map_err(|error| {
            self.state = State::Stopped;
            error.into()
        })
    }

    fn out_of_turn(&self) -> StoreError {
        JournalError::NotRunning { folder: self.folder.root().into() }.into()
    }
}

impl Store for Journal {
    fn recover(&mut self, apply: &mut dyn FnMut(Record)) -> Result<Recovery, StoreError> {
        let State::Opened = self.state else { return Err(self.out_of_turn()) };
        self.state = State::Stopped;
        let recovered = recovery::recover(&self.folder, self.formats, apply)?;
        let recovery = recovered.ledger.recovery(recovered.closed_cleanly);
        self.state = State::Running(Box::new(Log::resume(self.folder.clone(), self.tuning, recovered)?));
        Ok(recovery)
    }

    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        self.run(|log| log.commit(records))
    }

    fn rest(&mut self) -> Result<(), StoreError> {
        self.run(Log::rest)
    }

    fn close(&mut self) -> Result<(), StoreError> {
        self.run(Log::close)?;
        self.state = State::Stopped;
        Ok(())
    }
}
