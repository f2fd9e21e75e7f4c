//! The store that a leader's engine runs on: commits go through Raft, and reads go to this node's journal.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crossdock_engine::store::{
    Archive, Holdings, MessageId, NoRoom, Record, Shelf, Snapshot, SpoolFile, Store, StoreError, Unavailable,
};
use crossdock_message::{Extent, Message};
use crossdock_store::Packer;
use futures_executor::block_on;
use openraft::impls::ProgressResponder;
use openraft::raft::ClientWriteResult;

use super::{Deposed, Lease};
use crate::storage::{Replica, wait_out_briefly};
use crate::types::{Proposal, Raft, Types};

/// How many parts of a commit may be on their way.
const WINDOW: usize = 16;
const RETRY_AFTER: Duration = Duration::from_millis(10);

type Receipt = openraft::type_config::alias::OneshotReceiverOf<Types, ClientWriteResult<Types>>;

pub(super) struct ReplicatedStore {
    raft: Raft,
    replica: Replica,
    lease: Lease,
    next_part: u64,
    on_their_way: VecDeque<(Proposal, Receipt)>,
    archive: Option<Arc<dyn Archive>>,
}

impl ReplicatedStore {
    pub(super) fn new(raft: Raft, replica: Replica, lease: Lease) -> Self {
        Self { raft, replica, lease, next_part: 0, on_their_way: VecDeque::new(), archive: None }
    }

    fn propose(&mut self, proposal: Proposal) -> Result<(), Deposed> {
        let (responder, receipt) = ProgressResponder::complete_only();
        let writing = self.raft.write(proposal.clone()).with_leader(self.lease.vote.leader_id).responder(responder);
        wait(&self.lease, writing.into_future())?.map_err(|_| Deposed)?;
        self.on_their_way.push_back((proposal, receipt));
        Ok(())
    }

    /// Waits until all but the `newest` proposals are committed.
    fn settle(&mut self, newest: usize) -> Result<(), Deposed> {
        while self.on_their_way.len() > newest {
            if let Ok(Ok(_)) = wait(&self.lease, &mut self.on_their_way[0].1)? {
                self.on_their_way.pop_front();
                continue;
            }
            // A leader refuses proposals while it has not heard from a majority, which may pass.
            std::thread::sleep(RETRY_AFTER);
            std::mem::take(&mut self.on_their_way).into_iter().try_for_each(|(again, _)| self.propose(again))?;
        }
        Ok(())
    }

    fn agree_on(&mut self, proposal: Proposal) -> Result<(), StoreError> {
        Ok(self.propose(proposal).and_then(|()| self.settle(0))?)
    }

    fn part(&mut self, piece: crossdock_store::Piece, ends_commit: bool) -> Proposal {
        self.next_part += 1;
        Proposal::Part { number: self.next_part - 1, piece, ends_commit }
    }
}

/// Blocks.
fn wait<T>(lease: &Lease, work: impl Future<Output = T>) -> Result<T, Deposed> {
    block_on(lease.ended.run_until_cancelled(work)).ok_or(Deposed)
}

impl Store for ReplicatedStore {
    fn recover(&mut self) -> Result<Holdings, StoreError> {
        // Once this is applied, so is all that any earlier leader has confirmed.
        self.agree_on(Proposal::Open)?;
        let estate = wait(&self.lease, self.replica.ask(|filer| filer.estate()))?.map_err(|_| Deposed)?;
        let (replica, lease) = (self.replica.clone(), self.lease.clone());
        self.archive = Some(Arc::new(Filed { journal: estate.archive, next_filed: estate.next_filed, replica, lease }));
        Ok(estate.holdings)
    }

    fn archive(&self) -> Arc<dyn Archive> {
        self.archive.clone().expect("an engine recovers its store first")
    }

    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let mut packer = Packer::default();
        let mut send = |piece| {
            let part = self.part(piece, false);
            Ok(self.propose(part).and_then(|()| self.settle(WINDOW))?)
        };
        // Half a commit cannot be tried again. The next engine's start makes it void.
        let for_good = |error: StoreError| if error.is::<Unavailable>() { Deposed.into() } else { error };
        records.iter().try_for_each(|record| wait_out_briefly(|| packer.add(record, &mut send))).map_err(for_good)?;
        let last = self.part(packer.take(), true);
        self.agree_on(last)
    }

    fn rest(&mut self) -> Result<(), StoreError> {
        if self.lease.has_ended() { Err(Deposed.into()) } else { Ok(()) }
    }

    fn snapshot(&mut self) -> Result<Snapshot, StoreError> {
        Ok(wait(&self.lease, self.replica.ask(|filer| filer.snapshot()))??)
    }

    fn close(&mut self) -> Result<(), StoreError> {
        self.agree_on(Proposal::Close)
    }
}

/// The node's journal, which runs a little behind the log.
struct Filed {
    journal: Arc<dyn Archive>,
    next_filed: Arc<AtomicU64>,
    replica: Replica,
    lease: Lease,
}

impl Shelf for Filed {
    fn read(&self, ids: &[MessageId], visit: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError> {
        if ids.last().is_some_and(|last| last.get() >= self.next_filed.load(Ordering::Acquire)) {
            wait(&self.lease, self.replica.ask(|_| Ok(())))?.map_err(|_| Deposed)?;
        }
        self.journal.read(ids, visit)
    }
}

impl Archive for Filed {
    fn can_spool(&self) -> bool {
        true
    }

    fn create(&self) -> Result<Arc<dyn SpoolFile>, StoreError> {
        self.journal.create()
    }

    /// It becomes durable with its commit, which copies it to the log and from there to the journal.
    fn keep(&self, body: &Extent) -> Result<Extent, StoreError> {
        let has_room = self.journal.room() >= i64::try_from(body.len).unwrap_or(i64::MAX).saturating_mul(2);
        if has_room { Ok(body.clone()) } else { Err(NoRoom.into()) }
    }

    fn room(&self) -> i64 {
        self.journal.room()
    }

    fn reserve(&self) -> u64 {
        self.journal.reserve()
    }

    /// The filer does that, on every node.
    fn tidy(&self) -> Result<(), StoreError> {
        Ok(())
    }
}
