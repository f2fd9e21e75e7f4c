//! What a node knows of the cluster's engines. Nodes tell each other with every append, and it only ever grows.

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::EngineSet;

/// The most engines that a cluster can have.
pub const MAX_ENGINES: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Census {
    pub(crate) engines: usize,
    /// The further engines whose groups may have confirmed something.
    pub(crate) established: EngineSet,
}

/// One for all of a node's groups.
#[derive(Clone, Default)]
pub(crate) struct SharedCensus(watch::Sender<Census>);

impl SharedCensus {
    pub(crate) fn get(&self) -> Census {
        *self.0.borrow()
    }

    pub(crate) fn watch(&self) -> watch::Receiver<Census> {
        self.0.subscribe()
    }

    pub(crate) fn learn(&self, news: Census) {
        self.0.send_if_modified(|known| {
            let engines = known.engines.max(news.engines.min(MAX_ENGINES));
            let merged = Census { engines, established: known.established.with(news.established) };
            std::mem::replace(known, merged) != merged
        });
    }
}
