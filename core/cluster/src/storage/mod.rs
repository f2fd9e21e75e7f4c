//! What a node keeps on its disk: who it is, the Raft log, and a journal of all that the log has committed.

pub(crate) mod encoding;
mod failure;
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

use crossdock_engine::store::StoreError;
pub(crate) use failure::{Failure, wait_out_briefly};
pub(crate) use home::{Home, Identity, engine_folder, engines_in, is_corruption};
pub use home::{further_engines_in, journal_in};
pub(crate) use image::{Image, Staged};
pub(crate) use log::LogStore;
pub(crate) use replica::Replica;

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
