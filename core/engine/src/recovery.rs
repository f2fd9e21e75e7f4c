//! Rebuilds topology, queues and prepared branches from a store's replay.

use std::sync::Arc;

use crossdock_message::{Message, Name};
use crossdock_session::{Outcome, ProducerId, Xid};
use foldhash::HashMap;

use crate::engine::Core;
use crate::queue::Queue;
use crate::routing::Targets;
use crate::store::{Definition, Mark, MessageId, ObjectId, Progress, Record, Recovery, Store, StoreError};
use crate::work::Work;
use crate::xa::{BranchWork, Branches};

struct Replay<'a> {
    work: Work<'a>,
    queues: HashMap<ObjectId, Arc<Queue>>,
    progress: HashMap<(ObjectId, MessageId), Progress>,
    branches: HashMap<ObjectId, PreparedBranch>,
    /// The references that a prepared branch has settled.
    in_doubt: HashMap<(ObjectId, MessageId), (ObjectId, Outcome)>,
    /// Their marks can outlast a deleted virtual host, and must not bring it back.
    producers: Vec<(ObjectId, Name, ProducerId, Mark)>,
    messages: u64,
}

struct PreparedBranch {
    home: Arc<Branches>,
    xid: Xid,
    user: Name,
    /// For each of its messages that is yet to be replayed.
    targets: std::vec::IntoIter<Targets>,
    work: BranchWork,
}

pub(crate) fn recover(core: &Core, store: &mut dyn Store) -> Result<Recovery, StoreError> {
    let (queues, progress, branches, in_doubt, producers) = <_>::default();
    let mut replay = Replay { work: Work::new(core), queues, progress, branches, in_doubt, producers, messages: 0 };
    let recovery = store.recover(&mut |record| match record {
        Record::Define { id, definition } => replay.define(id, &definition),
        Record::Progress { queue, id, progress } => _ = replay.progress.insert((queue, id), progress),
        Record::Enqueue { id, message, queues } => replay.enqueue(id, &message, &queues),
        Record::Remove { .. } | Record::Settle { .. } => unreachable!("a store replays only what is live"),
    })?;

    let Replay { mut work, queues, branches, producers, messages, .. } = replay;
    for (id, host, producer, mark) in producers {
        match core.host(&host, false) {
            Ok(host) => host.producers.restore(work.now, id, producer, mark),
            Err(_) => work.batch.records.push(Record::Remove { id }),
        }
    }
    for queue in queues.values() {
        queue.finish_recovery(&mut work, recovery.closed_cleanly);
    }
    for (id, branch) in branches {
        branch.home.restore(&work, id, (&branch.xid, &branch.user), branch.work);
    }
    tracing::info!(queues = queues.len(), messages, after_crash = !recovery.closed_cleanly, "recovered");
    Ok(recovery)
}

impl Replay<'_> {
    fn define(&mut self, id: ObjectId, definition: &Definition) {
        let (core, now) = (self.work.core, self.work.now);
        match definition {
            Definition::Exchange { host, spec } => core.add_host(host).restore_exchange(id, spec),
            Definition::Binding { host, binding } => core.add_host(host).restore_binding(id, binding),
            Definition::Queue { host, spec } => {
                self.queues.insert(id, core.add_host(host).restore_queue(&self.work, id, spec));
            }
            Definition::Schedule { host } => _ = self.queues.insert(id, core.add_host(host).restore_schedule(id, now)),
            Definition::DuplicateId { queue, digest } => match self.queues.get(&ObjectId(*queue)) {
                Some(queue) => queue.restore_duplicate_id(id, *digest),
                None => self.work.batch.records.push(Record::Remove { id }),
            },
            Definition::Producer { host, id: producer, mark } => {
                self.producers.push((id, host.clone(), ProducerId(*producer), mark.clone()));
            }
            Definition::Access(stored) => core.access.restore(id, stored),
            Definition::Admin(stored) => crate::admin::restore(&mut self.work, &self.queues, id, stored),
            Definition::Branch { host, xid, user, sends, settled } => {
                let still_there =
                    |ids: &Vec<u64>| ids.iter().filter_map(|id| self.queues.get(&ObjectId(*id))).cloned().collect();
                let targets = sends.iter().map(still_there).collect::<Vec<Targets>>().into_iter();
                let home = Arc::clone(&core.add_host(host).branches);
                self.branches.insert(
                    id,
                    PreparedBranch { home, xid: xid.clone(), user: user.clone(), targets, work: BranchWork::default() },
                );
                self.in_doubt
                    .extend(settled.iter().map(|it| ((ObjectId(it.queue), MessageId(it.message)), (id, it.outcome))));
            }
        }
    }

    fn enqueue(&mut self, id: MessageId, message: &Message, holders: &[ObjectId]) {
        self.messages += 1;
        for holder in holders {
            if let Some(queue) = self.queues.get(holder) {
                let (progress, in_doubt) = (self.progress.remove(&(*holder, id)), self.in_doubt.remove(&(*holder, id)));
                let held = queue.restore(self.work.core, message.clone(), id, progress, in_doubt.is_some());
                if let Some((entry, (branch, outcome))) = held.zip(in_doubt) {
                    let branch = self.branches.get_mut(&branch).expect("its definition put it in doubt");
                    branch.work.settled.push((Arc::clone(queue), entry, outcome));
                }
            } else if let Some(branch) = self.branches.get_mut(holder) {
                branch.work.sends.extend(branch.targets.next().map(|targets| (message.clone(), targets)));
            }
        }
    }
}
