//! Entries, votes and positions as bytes. Every later release must read these, so none of it is left to openraft.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use bytes::{Buf, BufMut, Bytes};
use crossdock_store::Piece;
use openraft::EntryPayload;
use openraft::impls::leader_id_adv::LeaderId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::types::{Entry, LogId, Member, Membership, NodeId, Proposal, SnapshotMeta, StoredMembership, Vote};

const BLANK: u8 = 0;
const MEMBERSHIP: u8 = 1;
const OPEN: u8 = 2;
const CLOSE: u8 = 3;
const CHUNK: u8 = 4;
const RECORDS: u8 = 5;
const LAST_RECORDS: u8 = 6;

/// A term, the id of its leader, and an index.
type PlainLogId = [u64; 3];
/// The sets of voters, of which there are two during a change, and all the members.
type PlainMembership = (Vec<BTreeSet<NodeId>>, BTreeMap<NodeId, Member>);

pub(crate) fn log_id([term, node_id, index]: PlainLogId) -> LogId {
    LogId::new(LeaderId { term, node_id }, index)
}

fn plain_id(id: &LogId) -> PlainLogId {
    [id.leader_id.term, id.leader_id.node_id, id.index]
}

fn plain_membership(membership: &Membership) -> PlainMembership {
    (membership.get_joint_config().clone(), membership.nodes().map(|(id, member)| (*id, member.clone())).collect())
}

fn membership((voters, members): PlainMembership) -> io::Result<Membership> {
    if members.is_empty() { Ok(Membership::default()) } else { Membership::new(voters, members).map_err(invalid) }
}

pub(crate) fn to_cbor(value: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    ciborium::into_writer(value, &mut out).expect("a Vec takes every write");
    out
}

pub(crate) fn from_cbor<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    ciborium::from_reader(bytes).map_err(invalid)
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// In two parts, so that a piece is not copied.
pub(crate) fn encode_entry(entry: &Entry) -> [Bytes; 2] {
    let (kind, number, rest) = match &entry.payload {
        EntryPayload::Blank => (BLANK, 0, Bytes::new()),
        EntryPayload::Membership(members) => (MEMBERSHIP, 0, to_cbor(&plain_membership(members)).into()),
        EntryPayload::Normal(Proposal::Open) => (OPEN, 0, Bytes::new()),
        EntryPayload::Normal(Proposal::Close) => (CLOSE, 0, Bytes::new()),
        EntryPayload::Normal(Proposal::Part { number, piece, ends_commit }) => match piece {
            Piece::Chunk(bytes) => (CHUNK, *number, bytes.clone()),
            Piece::Records(bytes) => (if *ends_commit { LAST_RECORDS } else { RECORDS }, *number, bytes.clone()),
        },
    };
    let mut front = Vec::with_capacity(4 * 8 + 1);
    plain_id(&entry.log_id).into_iter().chain([number]).for_each(|field| front.put_u64_le(field));
    front.put_u8(kind);
    [front.into(), rest]
}

pub(crate) fn decode_entry(mut bytes: Bytes) -> io::Result<Entry> {
    let id = log_id([bytes.try_get_u64_le()?, bytes.try_get_u64_le()?, bytes.try_get_u64_le()?]);
    let number = bytes.try_get_u64_le()?;
    let part = |piece, ends_commit| EntryPayload::Normal(Proposal::Part { number, piece, ends_commit });
    let payload = match bytes.try_get_u8()? {
        BLANK => EntryPayload::Blank,
        MEMBERSHIP => EntryPayload::Membership(membership(from_cbor(&bytes)?)?),
        OPEN => EntryPayload::Normal(Proposal::Open),
        CLOSE => EntryPayload::Normal(Proposal::Close),
        CHUNK => part(Piece::Chunk(bytes), false),
        RECORDS => part(Piece::Records(bytes), false),
        LAST_RECORDS => part(Piece::Records(bytes), true),
        kind => return Err(invalid(format!("there is no entry of kind {kind}; run a newer Crossdock"))),
    };
    Ok(Entry { log_id: id, payload })
}

/// What the log keeps beside its entries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct LogNote {
    pub(super) vote: Option<Vote>,
    pub(super) purged: Option<LogId>,
}

#[derive(Serialize, Deserialize)]
struct PlainNote {
    /// A term, the candidate, and whether it has won.
    vote: Option<(u64, NodeId, bool)>,
    purged: Option<PlainLogId>,
}

impl LogNote {
    pub(super) fn encode(&self) -> Vec<u8> {
        let vote = self.vote.as_ref().map(|vote| (vote.leader_id.term, vote.leader_id.node_id, vote.committed));
        to_cbor(&PlainNote { vote, purged: self.purged.as_ref().map(plain_id) })
    }

    pub(super) fn decode(bytes: &[u8]) -> io::Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let PlainNote { vote, purged } = from_cbor(bytes)?;
        let vote = vote.map(|(term, node_id, committed)| Vote { leader_id: LeaderId { term, node_id }, committed });
        Ok(Self { vote, purged: purged.map(log_id) })
    }
}

/// How far the log has been applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    pub(super) meta: SnapshotMeta,
    pub(super) next_part: u64,
    /// An engine has opened and not closed, so any message may have been delivered.
    pub(super) is_open: bool,
}

#[derive(Serialize, Deserialize)]
struct PlainPosition {
    applied: Option<PlainLogId>,
    membership: PlainMembership,
    membership_since: Option<PlainLogId>,
    next_part: u64,
    is_open: bool,
}

impl Position {
    pub(super) fn encode(&self) -> Vec<u8> {
        let SnapshotMeta { last_log_id, last_membership } = &self.meta;
        to_cbor(&PlainPosition {
            applied: last_log_id.as_ref().map(plain_id),
            membership: plain_membership(last_membership.membership()),
            membership_since: last_membership.log_id().as_ref().map(plain_id),
            next_part: self.next_part,
            is_open: self.is_open,
        })
    }

    pub(super) fn decode(bytes: &[u8]) -> io::Result<Self> {
        let plain: PlainPosition = from_cbor(bytes)?;
        let last_membership = StoredMembership::new(plain.membership_since.map(log_id), membership(plain.membership)?);
        let meta = SnapshotMeta { last_log_id: plain.applied.map(log_id), last_membership };
        Ok(Self { meta, next_part: plain.next_part, is_open: plain.is_open })
    }
}
