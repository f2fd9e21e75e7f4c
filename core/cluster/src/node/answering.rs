//! Answers the calls of other nodes and of operators.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::seat::Seat;
use super::{Node, Shared, membership, office};
use crate::net::{Acquaintance, Answer, Call, RaftCall, transfer};
use crate::storage::encoding::decode_entry;
use crate::timing::{SILENCE, TICK};
use crate::types::{NodeId, SnapshotMeta, Vote};
use crate::{Io, Lease, Link, Order, Status};

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);
const IDLE_PATIENCE: Duration = Duration::from_secs(60);

/// A link on which another node relays one of its clients.
pub struct Relayed {
    pub link: Link,
    from: NodeId,
}

impl Relayed {
    /// Completes once the leader has lost touch with that node, which then has let the client go.
    pub fn deserted(&self, lease: Lease) -> impl Future<Output = ()> + use<> {
        let from = self.from;
        async move {
            sleep(SILENCE).await;
            while lease.hears(from) {
                sleep(5 * TICK).await;
            }
        }
    }
}

impl Node {
    /// Serves a stream that has begun with [`MAGIC`](crate::MAGIC), until it ends or turns out to be a relay.
    pub async fn answer(&self, stream: Box<dyn Io>) -> Option<Relayed> {
        let directory = &self.0.directory;
        let accepting = timeout(HANDSHAKE_PATIENCE, Link::accept(stream, &directory.secret, &directory.own.name));
        match accepting.await.ok()? {
            Ok(link) => {
                self.0.converse(link).await.inspect_err(|error| tracing::debug!(%error, "a link has ended")).ok()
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
}

impl Shared {
    async fn converse(&self, mut link: Link) -> io::Result<Relayed> {
        loop {
            match timeout(IDLE_PATIENCE, link.receive()).await?? {
                Call::Relay { from } => return Ok(Relayed { link, from }),
                Call::Introduce => link.send(&Answer::Ok(self.introduce())).await?,
                Call::Order(order) => link.send(&self.obey(order).await).await?,
                Call::Petition(plea) => {
                    link.send(&async { membership::hear(&*self.seat()?, plea).await }.await).await?
                }
                Call::Raft { to, call } => {
                    let seat = self.seat().ok().filter(|seat| seat.id == to);
                    let seat = seat.ok_or_else(|| io::Error::other("a call is for a node that is not here"))?;
                    let answering = seat.has_ended.run_until_cancelled(self.answer_raft(&seat, &mut link, call));
                    answering.await.ok_or_else(|| io::Error::other("the node is stopping"))??;
                }
            }
        }
    }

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
            RaftCall::Append { vote, previous, committed, entries: count, kept_from } => {
                let mut entries = Vec::new();
                for _ in 0..count {
                    entries.push(decode_entry(timeout(IDLE_PATIENCE, link.take_frame()).await??)?);
                }
                let request = AppendEntriesRequest { vote, prev_log_id: previous, entries, leader_commit: committed };
                let response = seat.raft.append_entries(request).await;
                if response.as_ref().is_ok_and(|it| !matches!(it, AppendEntriesResponse::HigherVote(_))) {
                    *seat.last_word.lock() = Some((vote, Instant::now()));
                    seat.kept_from.store(kept_from, Ordering::Relaxed);
                }
                let is_draining = *self.is_draining.borrow();
                reply(link, response.map(|response| (response, is_draining))).await
            }
            RaftCall::PreVote(request) => reply(link, seat.raft.pre_vote(request).await).await,
            RaftCall::Vote(request) => reply(link, seat.raft.vote(request).await).await,
            RaftCall::TakeOver(request) => reply(link, seat.raft.handle_transfer_leader(request).await).await,
            RaftCall::Snapshot { vote, meta } => take_snapshot(seat, link, vote, meta).await,
        }
    }

    async fn obey(&self, order: Order) -> Answer<Status> {
        match order {
            Order::Report => {}
            Order::Drain | Order::Resume if self.stop.is_cancelled() => return Err("the node is stopping".into()),
            Order::Drain | Order::Resume => {
                tracing::info!("{}", if order == Order::Drain { "draining" } else { "taking clients again" });
                self.is_draining.send_replace(order == Order::Drain);
            }
            Order::Promote { may_lose } => self.promote(may_lose)?,
            Order::Remove { name } if name == self.directory.own.name => {
                // The next leader is asked to do it.
                let seat = self.seat()?;
                membership::check_removal(&seat.metrics(), &name)?;
                office::best_successor(&seat, false)
                    .ok_or("it leads, and no other node is fit and willing to take over")?;
                self.is_draining.send_replace(true);
            }
            Order::Remove { name } => {
                membership::remove(&*self.seat()?, &name).await?;
                let mut status = self.status();
                status.members.retain(|member| member.name != name);
                return Ok(status);
            }
        }
        Ok(self.status())
    }

    fn promote(&self, may_lose: bool) -> Answer<()> {
        let seat = self.seat()?;
        let metrics = seat.metrics();
        if let Some(leader) = seat.leader() {
            let advice = "if a node has only just died, try again in two seconds";
            return Err(format!("node {:?} leads the cluster, which needs no promotion; {advice}", leader.member.name));
        }
        let voters = metrics.membership_config.membership().get_joint_config();
        let is_in_every_majority =
            |voters: &std::collections::BTreeSet<NodeId>| voters.len() <= 2 && voters.contains(&seat.id);
        if !seat.home.identity().was_admitted {
            return Err("this node has not finished joining, so it lacks the cluster's data".into());
        }
        // One that was down does not know whether the other has been promoted meanwhile.
        let has_all = voters.iter().all(is_in_every_majority) && seat.has_known_leader.load(Ordering::Relaxed);
        if !has_all && !may_lose {
            let advice = "if their data is gone for good, add --accept-loss";
            return Err(format!("the others may have confirmed messages that this node lacks; {advice}"));
        }
        seat.promotion.cancel();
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
