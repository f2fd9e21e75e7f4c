//! One run of Raft on the node's storage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crossdock_engine::store::StoreError;
use openraft::async_runtime::WatchReceiver;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::{EntryPayload, LogIdOptionExt, RaftLogReader};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::arrival::{blocking, random_id};
use super::{Group, Leader};
use crate::net::{Condition, Network};
use crate::status::Survey;
use crate::storage::encoding::log_id;
use crate::storage::{Home, Storage};
use crate::timing::{SILENCE, raft_config};
use crate::types::{Entry, Member, Membership, Metrics, NodeId, Raft, Vote};

pub(super) struct Seat {
    pub(super) id: NodeId,
    pub(super) raft: Raft,
    pub(super) home: Arc<Home>,
    pub(super) storage: Storage,
    /// The leader has dropped the entries before this one, or is about to.
    pub(super) kept_from: Arc<AtomicU64>,
    /// The last leader to be heard from, and when.
    pub(super) last_word: Mutex<Option<(Vote, Instant)>>,
    /// The followers that have said that they had better not lead, and why.
    pub(super) unwilling: Arc<Mutex<BTreeMap<NodeId, Condition>>>,
    /// The leader that this node hears and cannot call.
    pub(super) out_of_reach: Mutex<Option<Leader>>,
    /// The voter that this node means to hand over to, though it is not draining.
    pub(super) heir: Mutex<Option<NodeId>>,
    /// Shared by the changes of members that are under way.
    pub(super) changing: tokio::sync::RwLock<()>,
    /// Held while a snapshot comes in.
    pub(super) intake: tokio::sync::Mutex<()>,
    pub(super) has_known_leader: AtomicBool,
    pub(super) promotion: CancellationToken,
    /// The disk has no room for a snapshot beside the old journal.
    pub(super) outgrown: CancellationToken,
    pub(super) has_ended: CancellationToken,
}

impl Seat {
    pub(super) async fn take(id: NodeId, group: &Group, storage: Storage) -> Result<Self, StoreError> {
        let (home, directory, census) = (Arc::clone(&group.home), Arc::clone(&group.directory), group.census.clone());
        let (kept_from, unwilling) = <_>::default();
        let network = Network { directory, kept_from, unwilling, census, failure: storage.failure.clone() };
        let Network { kept_from, unwilling, .. } = network.clone();
        let config = Arc::new(raft_config().validate()?);
        let raft = Raft::new(id, config, network, storage.log.clone(), storage.replica.clone()).await?;
        let (last_word, heir, changing, intake, has_known_leader, promotion, outgrown, has_ended) = <_>::default();
        Ok(Self {
            id,
            raft,
            home,
            storage,
            kept_from,
            last_word,
            unwilling,
            out_of_reach: Mutex::default(),
            heir,
            changing,
            intake,
            has_known_leader,
            promotion,
            outgrown,
            has_ended,
        })
    }

    pub(super) fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    /// None unless the two are in touch.
    pub(super) fn leader(&self) -> Option<Leader> {
        self.contact().map(|(leader, _)| leader)
    }

    /// The leader, and for how long the two have not heard from each other. None unless they are in touch.
    pub(super) fn contact(&self) -> Option<(Leader, Duration)> {
        let metrics = self.metrics();
        let id = metrics.current_leader?;
        let silence = match *self.last_word.lock() {
            _ if id == self.id => metrics.unheard_for(),
            word => word.filter(|(vote, _)| *vote == metrics.vote).map(|(_, time)| time.elapsed()),
        };
        let member = metrics.membership_config.membership().get_node(&id)?.clone();
        let leader = Leader { id, term: metrics.current_term, member, is_this_node: id == self.id };
        silence.filter(|time| *time < SILENCE).map(|time| (leader, time))
    }

    /// Writes what a new leader would, had a cluster of just this node elected it. Raft must have stopped.
    pub(super) async fn go_on_alone(&self, own: Member) -> Result<(), StoreError> {
        // Under a new id, so that the old cluster can no longer call it, should that come back.
        let (mut log, id) = (self.storage.log.clone(), random_id()?);
        blocking(&self.home, move |home| home.update(|it| (it.id, it.founders) = (Some(id), None))).await?;
        let term = log.read_vote().await?.map_or(0, |vote| vote.leader_id.term) + 1;
        let index = log.get_log_state().await?.last_log_id.next_index();
        let members = Membership::new(vec![BTreeSet::from([id])], BTreeMap::from([(id, own)]))?;
        log.save_vote(&Vote::new_committed(term, id)).await?;
        let entry = Entry { log_id: log_id([term, id, index]), payload: EntryPayload::Membership(members) };
        Ok(log.blocking_append([entry]).await?)
    }
}
