//! What one node asks of another. Each call has one [`Answer`], and then the link is free for the next.
//!
//! A link's first frame is the number of the engine whose group its calls are for.

use std::collections::BTreeMap;

use openraft::raft::{TransferLeaderRequest, VoteRequest};
use serde::{Deserialize, Serialize};

use crate::Order;
use crate::census::Census;
use crate::types::{ClusterId, LogId, Member, NodeId, SnapshotMeta, Types, Vote};

pub(crate) type Answer<T> = Result<T, String>;

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    /// Gives an [`Acquaintance`].
    Introduce,
    /// Gives a [`Standing`], from the leader alone.
    Petition(Petition),
    /// Only the node with that id answers, and never one that has taken its place.
    Raft { to: NodeId, call: RaftCall },
    /// Gives the node's status in each engine's group.
    Order(Order),
    /// Has no answer: the link is the gateways' from here on.
    Relay { from: NodeId },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum RaftCall {
    /// The entries follow, a frame each. The leader has dropped the entries before `kept_from`. The answer also says
    /// the follower's [`Condition`], and gives its census.
    Append {
        vote: Vote,
        previous: Option<LogId>,
        committed: Option<LogId>,
        entries: usize,
        kept_from: u64,
        census: Census,
    },
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    TakeOver(TransferLeaderRequest<Types>),
    /// A first answer says whether to go on. Then an export follows in frames, and an empty frame.
    Snapshot {
        vote: Vote,
        meta: SnapshotMeta,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Condition {
    Willing,
    Draining,
    /// For a further engine: it is out of touch with the first engine's leader.
    Adrift,
    /// The leader's calls reach it, but its own do not reach the leader. So it has let its clients go.
    CutOff,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Acquaintance {
    pub(crate) name: String,
    /// It has been in a cluster, or is about to found one.
    pub(crate) has_history: bool,
    pub(crate) cluster: Option<ClusterId>,
    /// Its cluster has been founded to the end, and so may have confirmed something.
    pub(crate) is_established: bool,
    /// As in its settings.
    pub(crate) members: BTreeMap<String, String>,
    pub(crate) leader: Option<Member>,
}

/// From a node that hears from no leader.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Petition {
    pub(crate) cluster: ClusterId,
    pub(crate) id: NodeId,
    pub(crate) member: Member,
    /// If not, it asks to be.
    pub(crate) was_listed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Member,
    Removed,
}
