//! How a cluster stands. The HTTP API gives it in every build, with no members for a lone broker.

use serde::Serialize;
use utoipa::ToSchema;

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
    /// `leader`, `follower`, or `joining` until it can stand in for another voter in every engine.
    #[schema(value_type = String)]
    pub role: MemberRole,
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

/// What a [`Member`] does in the first engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum MemberRole {
    /// It runs the engine.
    Leader,
    /// It keeps a copy, and votes.
    Follower,
    /// It is being brought up to date, and in some engine cannot stand in for another voter yet.
    Joining,
}
