//! Looks at a cluster and gives it orders, as `crossdock cluster` does.

use std::fmt;
use std::sync::Arc;

use crossdock_cluster::{Directory, Order, OrderError, give_order};

use super::dial::directory;
use crate::{ClusterStatus, Config, Error};

/// A cluster, reached through the node that a configuration describes. It needs the secret, and no login or quorum.
///
/// Each order returns once it has taken effect, and tells how the cluster stands then. It needs the feature `cluster`.
#[derive(Clone)]
pub struct Cluster(Arc<Directory>);

impl Cluster {
    /// Reads the secret and any certificates that `config` names, and blocks while it does.
    pub fn of(config: &Config) -> Result<Self, Error> {
        Ok(Self(directory(config)?))
    }

    /// Tells how the cluster stands, and changes nothing.
    pub async fn status(&self) -> Result<ClusterStatus, Error> {
        self.give(Order::Report).await
    }

    /// The node hands over every engine that it leads, and lets its clients go, until it is resumed or restarted. It
    /// keeps its vote.
    pub async fn drain(&self) -> Result<ClusterStatus, Error> {
        self.give(Order::Drain).await
    }

    /// The node takes clients again.
    pub async fn resume(&self) -> Result<ClusterStatus, Error> {
        self.give(Order::Resume).await
    }

    /// The node, one of a pair, goes on alone. The other must be dead, or at least must not be promoted too.
    pub async fn promote(&self) -> Result<ClusterStatus, Error> {
        self.give(Order::Promote { may_lose: false }).await
    }

    /// Like [`Cluster::promote`], in a cluster of any size. Whatever the others confirmed without this node is lost.
    pub async fn promote_accepting_loss(&self) -> Result<ClusterStatus, Error> {
        self.give(Order::Promote { may_lose: true }).await
    }

    /// Takes any member out of the cluster. If it is running, it stops.
    pub async fn remove(&self, name: &str) -> Result<ClusterStatus, Error> {
        self.give(Order::Remove { name: name.into() }).await
    }

    async fn give(&self, order: Order) -> Result<ClusterStatus, Error> {
        give_order(&self.0, order).await.map(ClusterStatus::of).map_err(|error| match error {
            OrderError::Unanswered(cause) => Error::Unreachable { cause },
            OrderError::Denied(cause) => Error::Denied { cause },
            OrderError::Unmet(cause) => Error::Cluster { cause },
        })
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").finish_non_exhaustive()
    }
}
