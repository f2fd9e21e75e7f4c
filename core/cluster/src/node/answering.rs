//! Answers the calls of other nodes and of operators.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::arrival::blocking;
use super::seat::Seat;
use super::{Group, Node, membership};
use crate::census::Census;
use crate::net::{Acquaintance, Answer, Call, Condition, RaftCall, transfer};
use crate::storage::Identity;
use crate::storage::encoding::decode_entry;
use crate::timing::{SILENCE, TICK};
use crate::types::{NodeId, SnapshotMeta, Vote};
use crate::{Io, Lease, Link};

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);
const IDLE_PATIENCE: Duration = Duration::from_secs(60);

/// A link on which another node relays one of its clients.
pub struct Relayed {
    pub link: Link,
    /// The engine that the client is for.
    pub engine: usize,
    from: NodeId,
    unwilling: Arc<Mutex<BTreeMap<NodeId, Condition>>>,
}

impl Relayed {
    /// Completes once the leader has lost touch with that node, which then has let the client go.
    pub fn deserted(&self, lease: Lease) -> impl Future<Output = ()> + use<> {
        let (from, unwilling) = (self.from, Arc::clone(&self.unwilling));
        async move {
            sleep(SILENCE).await;
            while lease.hears(from) && unwilling.lock().get(&from) != Some(&Condition::CutOff) {
                sleep(5 * TICK).await;
            }
        }
    }
}

impl Node {
    /// Serves a stream that has begun with [`MAGIC`](crate::MAGIC), until it ends or turns out to be a relay.
    pub async fn answer(&self, stream: Box<dyn Io>) -> Option<Relayed> {
        let directory = &self.0.first.directory;
        let accepting = timeout(HANDSHAKE_PATIENCE, Link::accept(stream, &directory.secret, &directory.own.name));
        match accepting.await.ok()? {
            Ok(link) => {
                self.take_calls(link).await.inspect_err(|error| tracing::debug!(%error, "a link has ended")).ok()
            }
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied || error.kind() == io::ErrorKind::InvalidData =>
            {
                tracing::warn!(%error, "refused a node");
                None
            }
            Err(_) => None,
        }
    }

    async fn take_calls(&self, mut link: Link) -> io::Result<Relayed> {
        let engine = timeout(HANDSHAKE_PATIENCE, link.receive()).await??;
        let group = self.group(engine).ok_or_else(|| io::Error::other("a link is for an engine that is not here"))?;
        self.converse(&group, link).instrument(group.span()).await
    }

    async fn converse(&self, group: &Group, mut link: Link) -> io::Result<Relayed> {
        loop {
            match timeout(IDLE_PATIENCE, link.receive()).await?? {
                Call::Relay { from } => {
                    let unwilling = Arc::clone(&group.seat().map_err(io::Error::other)?.unwilling);
                    return Ok(Relayed { link, engine: group.engine(), from, unwilling });
                }
                Call::Introduce => link.send(&Answer::Ok(group.introduce())).await?,
                Call::Order(order) => link.send(&self.obey(group, order).await).await?,
                Call::Petition(plea) => link.send(&membership::hear(group, plea).await).await?,
                Call::Raft { to, call } => {
                    let seat = group.seat().ok().filter(|seat| seat.id == to);
                    let seat = seat.ok_or_else(|| io::Error::other("a call is for a node that is not here"))?;
                    let answering = seat.has_ended.run_until_cancelled(group.answer_raft(&seat, &mut link, call));
                    answering.await.ok_or_else(|| io::Error::other("the node is stopping"))??;
                }
            }
        }
    }
}

impl Group {
    fn introduce(&self) -> Acquaintance {
        let identity = self.home.identity();
        Acquaintance {
            name: self.directory.own.name.clone(),
            has_history: *self.is_founding.read() || !identity.is_blank(),
            cluster: identity.id.map(|_| identity.cluster),
            is_established: identity.was_admitted && identity.founders.is_none(),
            members: self.directory.members.clone(),
            leader: self.leader.borrow().as_ref().map(|leader| leader.member.clone()),
        }
    }

    async fn answer_raft(&self, seat: &Seat, link: &mut Link, call: RaftCall) -> io::Result<()> {
        match call {
            RaftCall::Append { vote, previous, committed, entries: count, kept_from, census } => {
                let mut entries = Vec::new();
                for _ in 0..count {
                    entries.push(decode_entry(timeout(IDLE_PATIENCE, link.take_frame()).await??)?);
                }
                self.take_census(census).await?;
                let request = AppendEntriesRequest { vote, prev_log_id: previous, entries, leader_commit: committed };
                let response = seat.raft.append_entries(request).await;
                if response.as_ref().is_ok_and(|it| !matches!(it, AppendEntriesResponse::HigherVote(_))) {
                    *seat.last_word.lock() = Some((vote, Instant::now()));
                    seat.kept_from.store(kept_from, Ordering::Relaxed);
                }
                let is_cut_off = seat.out_of_reach.lock().as_ref().is_some_and(|it| it.term == vote.leader_id.term);
                let condition = match *self.is_draining.borrow() {
                    _ if is_cut_off => Condition::CutOff,
                    true => Condition::Draining,
                    false if self.is_adrift() => Condition::Adrift,
                    false => Condition::Willing,
                };
                reply(link, response.map(|response| (response, condition, self.census.get()))).await
            }
            RaftCall::PreVote(request) => reply(link, seat.raft.pre_vote(request).await).await,
            RaftCall::Vote(request) => reply(link, seat.raft.vote(request).await).await,
            RaftCall::TakeOver(request) => reply(link, seat.raft.handle_transfer_leader(request).await).await,
            RaftCall::Snapshot { vote, meta } => take_snapshot(seat, link, vote, meta).await,
        }
    }

    /// Before a node can have a vote in the first group, its disk must say which engines are not to be founded again.
    async fn take_census(&self, census: Census) -> io::Result<()> {
        self.census.learn(census);
        if self.first.is_none() && !self.home.identity().established.covers(census.established) {
            let note = move |it: &mut Identity| it.established = it.established.with(census.established);
            blocking(&self.home, move |home| home.update(note)).await.map_err(io::Error::other)?;
        }
        Ok(())
    }
}

async fn take_snapshot(seat: &Seat, link: &mut Link, vote: Vote, meta: SnapshotMeta) -> io::Result<()> {
    let Ok(_alone) = seat.intake.try_lock() else {
        return link.send(&Answer::<()>::Err("another snapshot is coming in".into())).await;
    };
    link.send(&Answer::Ok(())).await?;
    tracing::info!("receiving a snapshot");
    let receiving = transfer::receive(link, Arc::clone(&seat.home)).await;
    let snapshot = receiving.inspect_err(|error| {
        tracing::warn!(%error, "a snapshot did not arrive");
        if error.kind() == io::ErrorKind::StorageFull
            && seat.metrics().last_applied.is_some()
            && seat.leader().is_some()
        {
            seat.outgrown.cancel();
        }
    })?;
    reply(link, seat.raft.install_full_snapshot(vote, openraft::Snapshot { meta, snapshot }).await).await
}

async fn reply<T: Serialize + Sync>(link: &mut Link, outcome: Result<T, impl ToString>) -> io::Result<()> {
    let answer = outcome.map_err(|error| error.to_string());
    link.send(&answer).await
}
