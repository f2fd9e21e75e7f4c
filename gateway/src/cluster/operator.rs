//! Looks at a cluster and gives it orders, as `crossdock cluster` does.

use std::fmt;
use std::sync::Arc;

use crossdock_cluster::{Directory, MemberStatus, Order, Role, Status, give_order};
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
    /// The leader that it is in touch with. With several engines, this and the term are the first one's.
    pub leader: Option<String>,
    /// Rises with each election.
    pub term: u64,
    /// By name.
    pub members: Vec<Member>,
    /// Each engine, from the first. Empty unless there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub engines: Vec<EngineStatus>,
}

/// One of a cluster's engines. Each has a leader and a log of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct EngineStatus {
    /// The first is 0.
    pub number: usize,
    /// The node that runs it.
    pub leader: Option<String>,
    /// Rises with each of its elections.
    pub term: u64,
}

/// One node of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[non_exhaustive]
pub struct Member {
    /// As in its `cluster.node`.
    pub name: String,
    /// Where the other nodes reach it.
    pub address: String,
    /// `leader`, `follower`, or `joining` while it is brought up to date and lacks a vote in some engine.
    pub role: String,
    /// Whether the leader has heard from it in the last two seconds. Unknown while there is no leader.
    pub reachable: Option<bool>,
    /// How many of the log's entries it lacks, in the engine where that is most. Unknown while one has no leader.
    pub lag: Option<u64>,
    /// The numbers of the engines that it leads, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leads: Option<Vec<usize>>,
    /// Its lag in each engine, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lags: Option<Vec<Option<u64>>>,
}

impl ClusterStatus {
    /// From the status of each engine's group.
    pub(crate) fn of(groups: Vec<Status>) -> Self {
        let Some(first) = groups.first() else { return Self::default() };
        let engine =
            |(number, group): (usize, &Status)| EngineStatus { number, leader: group.leader.clone(), term: group.term };
        Self {
            node: Some(first.node.clone()),
            leader: first.leader.clone(),
            term: first.term,
            members: first.members.iter().map(|member| Member::of(member, &groups)).collect(),
            engines: groups.iter().enumerate().filter(|_| groups.len() > 1).map(engine).collect(),
        }
    }
}

impl Member {
    fn of(MemberStatus { name, address, role, reachable, .. }: &MemberStatus, groups: &[Status]) -> Self {
        let places: Vec<_> = groups.iter().map(|group| group.members.iter().find(|it| it.name == *name)).collect();
        let lags: Vec<_> = places.iter().map(|place| place.and_then(|it| it.lag)).collect();
        let leads = (0..groups.len()).filter(|engine| groups[*engine].leader.as_ref() == Some(name)).collect();
        let lacks_a_vote = places
            .iter()
            .zip(groups)
            .any(|(place, group)| place.map_or(group.leader.is_some(), |it| it.role == Role::Joining));
        let role = if *role == Role::Follower && lacks_a_vote { Role::Joining } else { *role };
        Self {
            name: name.clone(),
            address: address.clone(),
            role: role.name().into(),
            reachable: *reachable,
            lag: lags.iter().try_fold(0, |most, lag| lag.map(|lag| lag.max(most))),
            leads: (groups.len() > 1).then_some(leads),
            lags: (groups.len() > 1).then_some(lags),
        }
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

    /// The node hands over every engine that it leads, and lets its clients go, until it is resumed or restarted. It keeps its vote.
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
