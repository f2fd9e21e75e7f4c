//! A node's time as the leader that runs the engine.

mod store;

use std::error::Error;
use std::fmt;
use std::time::Duration;

use crossdock_engine::store::Store;
use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::WatchReceiverOf;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::store::ReplicatedStore;
use crate::status::Survey;
use crate::storage::Storage;
use crate::timing::{LEASE, SILENCE};
use crate::types::{Metrics, NodeId, Raft, Types, Vote};

const LAPSE_POLL: Duration = Duration::from_millis(5);

/// Drop it once the engine has stopped. No other begins until then.
pub struct Tenure {
    pub(crate) engine: usize,
    pub(crate) raft: Raft,
    pub(crate) storage: Storage,
    pub(crate) lease: Lease,
    pub(crate) resign: CancellationToken,
    pub(crate) declined: CancellationToken,
    pub(crate) _vacate: DropGuard,
}

impl Tenure {
    /// The number of the engine. The first is 0.
    pub fn engine(&self) -> usize {
        self.engine
    }

    /// Its commits are durable on a majority. Once the lease has ended, they fail with [`Deposed`].
    pub fn store(&self) -> Box<dyn Store> {
        Box::new(ReplicatedStore::new(self.raft.clone(), self.storage.replica.clone(), self.lease.clone()))
    }

    pub fn lease(&self) -> Lease {
        self.lease.clone()
    }

    /// The node means to hand over, so the engine should stop in good order.
    pub async fn asked_to_resign(&self) {
        self.resign.cancelled().await;
    }

    /// The engine cannot start here for now. Another node takes over if one can, or else a new tenure follows.
    pub fn decline(&self) {
        self.declined.cancel();
    }

    /// The engine has failed on this node's data, which ends the node.
    pub fn fail(&self, error: crossdock_engine::store::StoreError) {
        self.storage.failure.report(error);
    }
}

/// The right to speak to clients. While it holds, no other node can have been elected.
#[derive(Clone)]
pub struct Lease {
    vote: Vote,
    metrics: WatchReceiverOf<Types, Metrics>,
    ended: CancellationToken,
}

impl Lease {
    pub(crate) fn new(raft: &Raft, vote: Vote) -> Self {
        Self { vote, metrics: raft.metrics(), ended: CancellationToken::new() }
    }

    /// Waits out a lapse, and tells whether the lease holds again or has ended for good.
    pub async fn holds(&self) -> bool {
        loop {
            match self.unheard_for() {
                _ if self.has_ended() => return false,
                Some(time) if time < LEASE => return true,
                _ => tokio::time::sleep(LAPSE_POLL).await,
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub async fn ended(&self) {
        self.ended.child_token().cancelled().await;
    }

    pub(crate) fn end(&self) {
        self.ended.cancel();
    }

    /// Another leader may have served by now.
    pub(crate) fn is_lost(&self) -> bool {
        self.unheard_for().is_none_or(|time| time > SILENCE)
    }

    pub(crate) fn hears(&self, id: NodeId) -> bool {
        self.metrics.borrow_watched().is_heard(id, SILENCE)
    }

    fn unheard_for(&self) -> Option<Duration> {
        let metrics = self.metrics.borrow_watched();
        metrics.unheard_for().filter(|_| metrics.vote == self.vote)
    }
}

/// This node no longer leads. The commit that was under way may or may not count.
#[derive(Debug)]
pub struct Deposed;

impl fmt::Display for Deposed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this node no longer leads the cluster")
    }
}

impl Error for Deposed {}
