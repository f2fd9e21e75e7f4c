//! A node's part in the Raft group of one engine.
//!
//! The first engine's group says who is in the cluster. The further ones find their peers through it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::RwLock;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::seat::Seat;
use crate::EngineSet;
use crate::census::{Census, SharedCensus};
use crate::net::Call;
use crate::status::Survey;
use crate::storage::Home;
use crate::types::{Member, NodeId};
use crate::{Directory, Link, Status};

/// The leader that a node is in touch with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub(super) id: NodeId,
    pub(super) term: u64,
    pub(super) member: Member,
    pub is_this_node: bool,
}

pub struct Group {
    pub(super) directory: Arc<Directory>,
    pub(super) home: Arc<Home>,
    /// None if this is the first.
    pub(super) first: Option<Arc<Group>>,
    /// None while Raft is not running.
    pub(super) seat: RwLock<Option<Arc<Seat>>>,
    pub(super) is_founding: RwLock<bool>,
    pub(super) leader: watch::Sender<Option<Leader>>,
    /// It has found out whether its data still counts.
    pub(super) has_arrived: CancellationToken,
    /// On arriving, it found that the group had gone on without it.
    pub(super) was_left_behind: AtomicBool,
    pub(super) stop: CancellationToken,
    // These two are the whole node's.
    pub(super) census: SharedCensus,
    pub(super) is_draining: watch::Sender<bool>,
}

impl Group {
    pub(super) fn first(directory: Arc<Directory>, home: Home) -> Self {
        let (seat, is_founding, leader, has_arrived, was_left_behind, stop, census, is_draining) = <_>::default();
        let (home, first) = (Arc::new(home), None);
        Self {
            directory,
            home,
            first,
            seat,
            is_founding,
            leader,
            has_arrived,
            was_left_behind,
            stop,
            census,
            is_draining,
        }
    }

    pub(super) fn further(first: &Arc<Self>, engine: usize, home: Home) -> Self {
        Self {
            first: Some(Arc::clone(first)),
            census: first.census.clone(),
            is_draining: first.is_draining.clone(),
            ..Self::first(first.directory.of_engine(engine), home)
        }
    }

    pub fn engine(&self) -> usize {
        self.directory.engine
    }

    pub fn leader(&self) -> watch::Receiver<Option<Leader>> {
        self.leader.subscribe()
    }

    /// A link that the leader's owner gets from [`Node::answer`](crate::Node::answer).
    pub async fn relay_to(&self, leader: &Leader) -> io::Result<Link> {
        let from = self.seat().map_err(io::Error::other)?.id;
        let mut link = self.directory.link(&leader.member).await?;
        link.send(&Call::Relay { from }).await.map(|()| link)
    }

    pub(super) fn seat(&self) -> Result<Arc<Seat>, String> {
        self.seat.read().clone().ok_or_else(|| "the node has not joined a cluster".into())
    }

    /// A further engine's node that is out of touch with the first engine's leader, which could not gather from it.
    pub(super) fn is_adrift(&self) -> bool {
        self.first.as_ref().is_some_and(|first| first.leader.borrow().is_none())
    }

    pub(super) fn is_led_here(&self) -> bool {
        self.leader.borrow().as_ref().is_some_and(|leader| leader.is_this_node)
    }

    pub(super) fn status(&self) -> Status {
        let (node, leader) = (&self.directory.own.name, self.leader.borrow().as_ref().map(|leader| leader.id));
        match self.seat() {
            Ok(seat) => Status::of(node, leader, &seat.metrics()),
            Err(_) => Status { node: node.clone(), ..Status::default() },
        }
    }

    /// The other nodes that may be in this group.
    pub(super) fn peers(&self) -> Vec<Member> {
        let Some(first) = &self.first else { return self.directory.others().collect() };
        let Ok(metrics) = first.seat().map(|seat| seat.metrics()) else { return Vec::new() };
        let mut nodes: Vec<_> = metrics.membership_config.nodes().collect();
        // A node that is being rebuilt comes last, and so stands for its former self.
        nodes.sort_by_key(|(id, _)| !metrics.is_voter(**id));
        let by_name: BTreeMap<_, _> = nodes.into_iter().map(|(_, member)| (&member.name, member)).collect();
        by_name.into_values().filter(|member| member.name != self.directory.own.name).cloned().collect()
    }

    /// By name. There are none while Raft is not running.
    pub(super) fn voters(&self) -> BTreeSet<String> {
        let Ok(metrics) = self.seat().map(|seat| seat.metrics()) else { return BTreeSet::new() };
        let voters = metrics.membership_config.nodes().filter(|(id, _)| metrics.is_voter(**id));
        voters.map(|(_, member)| member.name.clone()).collect()
    }

    /// Tells the cluster that this engine must not be founded again.
    pub(super) fn note_established(&self) {
        if self.first.is_some() {
            self.census.learn(Census { established: EngineSet::of(self.engine() as u8), ..Census::default() });
        }
    }

    pub(super) fn is_known_as_established(&self) -> bool {
        self.census.get().established.contains(self.engine() as u8)
    }

    pub(super) fn span(&self) -> tracing::Span {
        if self.first.is_some() {
            tracing::error_span!("engine", number = self.engine())
        } else {
            tracing::Span::none()
        }
    }
}
