//! What the log holds, and openraft's types for it.

use std::fmt;

use crossdock_store::Piece;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use serde::{Deserialize, Serialize};

use crate::storage::Replica;

openraft::declare_raft_types!(pub(crate) Types: D = Proposal, R = (), NodeId = NodeId, Node = Member);

/// Names a node together with its data. A node that has lost that gets a new id, since it has forgotten its votes.
pub(crate) type NodeId = u64;
pub(crate) type ClusterId = u64;
pub(crate) type Raft = openraft::Raft<Types, Replica>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;
pub(crate) type Entry = EntryOf<Types>;
pub(crate) type LogId = LogIdOf<Types>;
pub(crate) type Vote = VoteOf<Types>;
pub(crate) type Membership = openraft::Membership<NodeId, Member>;
pub(crate) type StoredMembership = StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = SnapshotMetaOf<Types>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) address: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Proposal {
    /// An engine starts. Any commit that its forerunner has left unfinished is void.
    Open,
    /// An engine has stopped cleanly.
    Close,
    /// Parts are numbered from each `Open`, and count only in turn, so a leader may propose one again.
    ///
    /// openraft asks for serde, but entries are stored and sent in the encoding of `storage::encoding`.
    #[serde(skip)]
    Part { number: u64, piece: Piece, ends_commit: bool },
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Open => f.write_str("open"),
            Self::Close => f.write_str("close"),
            Self::Part { number, piece, .. } => write!(f, "part {number} of {} bytes", piece.bytes().len()),
        }
    }
}

/// About the memory that it takes.
pub(crate) fn weight(entry: &Entry) -> usize {
    size_of::<Entry>()
        + match &entry.payload {
            openraft::EntryPayload::Normal(Proposal::Part { piece, .. }) => piece.bytes().len(),
            _ => 0,
        }
}
