//! Looks at a cluster and gives it orders, as `crossdock cluster` does.

use std::fmt;
use std::sync::Arc;

use crossdock_cluster::{Directory, MemberStatus, Order, Status, give_order};
use serde::Serialize;
use utoipa::ToSchema;

use super::directory;
use crate::{Config, Error};

/// A cluster, reached through the node that a configuration describes. It needs the secret, and no login or quorum.
///
/// Each order returns once it has taken effect, and tells how the cluster stands then.
#[derive(Clone)]
pub struct Cluster(Arc<Directory>);

/// How a cluster stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// The node that has answered.
    pub node: Option<String>,
    /// The leader that it is in touch with.
    pub leader: Option<String>,
    /// Rises with each election.
    pub term: u64,
    /// By name.
    pub members: Vec<Member>,
}

/// One node of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Member {
    /// As in its `cluster.node`.
    pub name: String,
    /// Where the other nodes reach it.
    pub address: String,
    /// `leader`, `follower`, or `joining` while it is brought up to date and has no vote.
    pub role: String,
    /// Whether the leader has heard from it in the last two seconds. Unknown while there is no leader.
    pub reachable: Option<bool>,
    /// How many of the log's entries it lacks. Unknown while there is no leader.
    pub lag: Option<u64>,
}

impl ClusterStatus {
    pub(crate) fn of(Status { node, leader, term, members }: Status) -> Self {
        let member = |MemberStatus { name, address, role, reachable, lag }| Member {
            name,
            address,
            role: role.name().into(),
            reachable,
            lag,
        };
        Self { node: Some(node), leader, term, members: members.into_iter().map(member).collect() }
    }
}

impl Cluster {
    /// Reads the secret and any certificates that `config` names, and blocks while it does.
    pub fn of(config: &Config) -> Result<Self, Error> {
        Ok(Self(directory(config)?))
    }

    /// Changes nothing.
    pub async fn status(&self) -> Result<ClusterStatus, Error> {
        self.give(Order::Report).await
    }

    /// The node hands leadership over and lets its clients go, until it is resumed or restarted. It keeps its vote.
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
        give_order(&self.0, order).await.map(ClusterStatus::of).map_err(Error::Cluster)
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").finish_non_exhaustive()
    }
}
