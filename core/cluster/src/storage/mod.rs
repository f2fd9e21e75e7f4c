//! What a node keeps on its disk: who it is, the Raft log, and a journal of all that the log has committed.

pub(crate) mod encoding;
mod filer;
mod home;
mod image;
mod log;
mod replica;
mod seed;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::store::{StoreError, Unavailable};
pub(crate) use home::{Home, Identity, engine_folder, engines_in, is_corruption};
pub use home::{further_engines_in, journal_in};
pub(crate) use image::{Image, Staged};
pub(crate) use log::LogStore;
use parking_lot::Mutex;
pub(crate) use replica::Replica;
use tokio_util::sync::CancellationToken;

const RETRY_AFTER: Duration = Duration::from_millis(250);

/// The first failure of the disk, which ends the node. openraft would keep only its text.
#[derive(Clone, Default)]
pub(crate) struct Failure {
    first: Arc<Mutex<Option<StoreError>>>,
    has_happened: CancellationToken,
    is_stopping: CancellationToken,
}

impl Failure {
    pub(crate) fn report(&self, error: impl Into<StoreError>) -> io::Error {
        let error = error.into();
        let for_openraft = io::Error::other(error.to_string());
        self.first.lock().get_or_insert(error);
        self.has_happened.cancel();
        for_openraft
    }

    /// Tries `work` again for as long as it finds no space or no file handle. It blocks.
    fn wait_out<T>(&self, mut work: impl FnMut() -> Result<T, StoreError>) -> Result<T, StoreError> {
        let mut has_failed = false;
        loop {
            match work() {
                Err(error) if error.is::<Unavailable>() && !self.is_stopping.is_cancelled() => {
                    if !std::mem::replace(&mut has_failed, true) {
                        tracing::error!(%error, "this node stores nothing until that has passed");
                    }
                    std::thread::sleep(RETRY_AFTER);
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn stop_waiting(&self) {
        self.is_stopping.cancel();
    }

    pub(crate) async fn happened(&self) {
        self.has_happened.cancelled().await;
    }

    pub(crate) fn take(&self) -> Option<StoreError> {
        self.first.lock().take()
    }
}

#[derive(Clone)]
pub(crate) struct Storage {
    pub(crate) log: LogStore,
    pub(crate) replica: Replica,
    pub(crate) failure: Failure,
}

impl Storage {
    /// Blocks.
    pub(crate) fn open(home: &Arc<Home>) -> Result<Self, StoreError> {
        let failure = Failure::default();
        let (entries, journal) = (home.open_log()?, home.open_journal()?);
        let log = LogStore::read(entries, failure.clone())?;
        let replica = Replica::start(Arc::clone(home), journal, failure.clone())?;
        Ok(Self { log: log.start()?, replica, failure })
    }

    /// Returns once all is written and the folders are free.
    pub(crate) async fn close(&self) {
        self.failure.stop_waiting();
        self.replica.close().await;
        self.log.close().await;
    }
}

fn closed() -> io::Error {
    io::Error::other("the node's storage has failed or is closed")
}
