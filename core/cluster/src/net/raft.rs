//! openraft's calls, on their way out.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{Call, Condition, Directory, RaftCall, transfer};
use crate::census::SharedCensus;
use crate::storage::encoding::encode_entry;
use crate::storage::{Failure, Image};
use crate::types::{Member, NodeId, Types, Vote};

type Outcome<T> = Result<T, RPCError<Types>>;

#[derive(Clone)]
pub(crate) struct Network {
    pub(crate) directory: Arc<Directory>,
    pub(crate) kept_from: Arc<AtomicU64>,
    pub(crate) unwilling: Arc<Mutex<BTreeMap<NodeId, Condition>>>,
    pub(crate) census: SharedCensus,
    pub(crate) failure: Failure,
}

pub(crate) struct Client {
    network: Network,
    to: NodeId,
    member: Member,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, to: NodeId, member: &Member) -> Client {
        Client { network: self.clone(), to, member: member.clone() }
    }
}

impl Client {
    async fn call<T: DeserializeOwned + Send + 'static>(&self, call: RaftCall, frames: Vec<[Bytes; 2]>) -> Outcome<T> {
        let answer = self.network.directory.call(&self.member, &Call::Raft { to: self.to, call }, frames).await;
        answer.map_err(|error| Unreachable::new(&error).into())
    }

    async fn send_snapshot(
        &self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Image>,
    ) -> io::Result<SnapshotResponse<Types>> {
        let mut link = self.network.directory.link(&self.member).await?;
        link.send(&Call::Raft { to: self.to, call: RaftCall::Snapshot { vote, meta: snapshot.meta } }).await?;
        transfer::await_consent(&mut link).await?;
        tracing::info!(node = self.member.name, "sending a snapshot to a node that the log cannot bring up to date");
        let outcome = transfer::send(&mut link, snapshot.snapshot, self.network.failure.clone()).await;
        outcome.inspect_err(|error| tracing::warn!(node = self.member.name, %error, "a snapshot did not arrive"))
    }
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        AppendEntriesRequest { vote, prev_log_id: previous, entries, leader_commit: committed }: AppendEntriesRequest<
            Types,
        >,
        _: RPCOption,
    ) -> Outcome<AppendEntriesResponse<Types>> {
        let (kept_from, census) = (self.network.kept_from.load(Ordering::Relaxed), self.network.census.get());
        let call = RaftCall::Append { vote, previous, committed, entries: entries.len(), kept_from, census };
        let (response, condition, census) = self.call(call, entries.iter().map(encode_entry).collect()).await?;
        self.network.census.learn(census);
        let mut unwilling = self.network.unwilling.lock();
        _ = if condition == Condition::Willing {
            unwilling.remove(&self.to)
        } else {
            unwilling.insert(self.to, condition)
        };
        Ok(response)
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Outcome<VoteResponse<Types>> {
        self.call(RaftCall::PreVote(request), Vec::new()).await
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Outcome<VoteResponse<Types>> {
        self.call(RaftCall::Vote(request), Vec::new()).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Outcome<TransferLeaderResponse<Types>> {
        self.call(RaftCall::TakeOver(request), Vec::new()).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = self.send_snapshot(vote, snapshot) => sent.map_err(|error| Unreachable::new(&error).into()),
        }
    }
}
