//! Rebuilds topology, queues and prepared branches from what a store holds.
//!
//! Only the messages that no page's summary stands for are read, so a deep queue starts as soon as a shallow one.

use std::sync::Arc;

use crossdock_message::{Message, Name};
use crossdock_session::{Outcome, ProducerId, Xid};
use foldhash::HashMap;
use roaring::RoaringTreemap;

use crate::engine::Core;
use crate::errands::Desk;
use crate::queue::Queue;
use crate::routing::Targets;
use crate::store::{Definition, Holdings, Mark, MessageId, ObjectId, Progress, Record, StoreError};
use crate::work::Work;
use crate::xa::{BranchWork, Branches};

struct Replay<'a> {
    work: Work<'a>,
    queues: HashMap<ObjectId, Arc<Queue>>,
    branches: HashMap<ObjectId, PreparedBranch>,
    /// The references that a prepared branch has settled.
    in_doubt: HashMap<(ObjectId, MessageId), (ObjectId, Outcome)>,
    /// Their marks can outlast a deleted virtual host, and must not bring it back.
    producers: Vec<(ObjectId, Name, ProducerId, Mark)>,
    crash: Option<(ObjectId, u64)>,
    /// The weight that has been restored since memory was last relieved.
    restored: usize,
}

struct PreparedBranch {
    home: Arc<Branches>,
    xid: Xid,
    user: Name,
    /// For each of its messages that is yet to be replayed.
    targets: std::vec::IntoIter<Targets>,
    work: BranchWork,
}

pub(crate) fn recover(core: &Core, mut holdings: Holdings) -> Result<(), StoreError> {
    if holdings.objects.values().any(|object| matches!(*object.definition, Definition::Import { .. })) {
        return Err("the store holds an import that was cut short; run `crossdock data import` again".into());
    }
    let (queues, branches, in_doubt, producers, crash, restored) = <_>::default();
    let mut replay = Replay { work: Work::new(core), queues, branches, in_doubt, producers, crash, restored };
    holdings.objects.iter().for_each(|(id, object)| replay.define(*id, &object.definition));
    let references: u64 = holdings.objects.values().map(|object| object.messages.len()).sum();
    replay.note_crash(&holdings);
    replay.restore_pages(&mut holdings);
    holdings.read_messages(&*core.archive, &mut |id, holders, message| {
        let missing = || format!("the store lacks message {}; `crossdock data salvage` saves the rest", id.get());
        let progress = |holder: &ObjectId| holdings.objects[holder].progress.get(&id).copied();
        replay.enqueue(id, &message.ok_or_else(missing)?, holders, progress);
        Ok(())
    })?;

    let Replay { mut work, queues, branches, producers, .. } = replay;
    for (id, host, producer, mark) in producers {
        match core.host(&host) {
            Ok(host) => host.producers.restore(work.now, id, producer, mark),
            Err(_) => work.batch.records.push(Record::Remove { id }),
        }
    }
    // By id rather than by hash, so that a simulation can be repeated.
    for queue in holdings.objects.keys().filter_map(|id| queues.get(id)) {
        queue.finish_recovery(&mut work, holdings.next_message);
    }
    for (id, branch) in branches {
        branch.home.restore(&work, id, (&branch.xid, &branch.user), branch.work);
    }
    tracing::info!(queues = queues.len(), messages = references, after_crash = !holdings.closed_cleanly, "recovered");
    Ok(())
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
            Definition::Crash { next_message } => self.crash = Some((id, *next_message)),
            Definition::Page(_) | Definition::Import { .. } | Definition::Replica { .. } => {}
            Definition::Receipt { engine, parcels } => core.parts.restore_receipt(id, *engine, parcels),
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

    /// Recorded, or a clean restart after this one would forget that messages may have been delivered.
    fn note_crash(&mut self, holdings: &Holdings) {
        let (stored_as, mut next_message) = self.crash.unzip();
        if !holdings.closed_cleanly && holdings.objects.values().any(|object| !object.messages.is_empty()) {
            let id = stored_as.unwrap_or_else(|| self.work.core.new_object_id());
            let next_message = *next_message.insert(holdings.next_message.get());
            self.work
                .batch
                .records
                .push(Record::Define { id, definition: Arc::new(Definition::Crash { next_message }) });
        }
        self.queues.values().for_each(|queue| queue.note_crash(next_message.unwrap_or(0)));
    }

    /// Leaves in `holdings` only the messages that have to be read.
    fn restore_pages(&mut self, holdings: &mut Holdings) {
        let mut held = HashMap::<ObjectId, RoaringTreemap>::default();
        self.in_doubt.keys().for_each(|(queue, id)| _ = held.entry(*queue).or_default().insert(id.get()));
        let pages = holdings.objects.iter().filter(|(_, object)| matches!(*object.definition, Definition::Page(_)));
        for (id, definition) in pages.map(|(id, page)| (*id, Arc::clone(&page.definition))).collect::<Vec<_>>() {
            let Definition::Page(summary) = &*definition else { continue };
            let home = ObjectId(summary.queue);
            let found = self.queues.get(&home).zip(holdings.objects.get_mut(&home)).filter(|_| self.work.core.can_page);
            if !found.is_some_and(|(queue, unread)| queue.restore_page(id, summary, unread, held.get(&home))) {
                self.work.batch.records.push(Record::Remove { id });
            }
        }
    }

    fn enqueue(
        &mut self,
        id: MessageId,
        message: &Message,
        holders: &[ObjectId],
        progress: impl Fn(&ObjectId) -> Option<Progress>,
    ) {
        for holder in holders {
            if let Some(queue) = self.queues.get(holder) {
                let in_doubt = self.in_doubt.remove(&(*holder, id));
                let held = queue.restore(&mut self.work, message.clone(), id, progress(holder), in_doubt.is_some());
                if let Some((entry, (branch, outcome))) = held.zip(in_doubt) {
                    let branch = self.branches.get_mut(&branch).expect("its definition put it in doubt");
                    branch.work.settled.push((Arc::clone(queue), entry, outcome));
                }
            } else if let Some(branch) = self.branches.get_mut(holder) {
                branch.work.sends.extend(branch.targets.next().map(|targets| (message.clone(), targets)));
            }
        }
        self.restored += message.weight() * holders.len();
        let core = self.work.core;
        if self.restored > core.memory.sizes().ahead {
            // No pager runs yet.
            core.squeeze();
            while core.errands.step(core, Desk::Writing) {}
            self.restored = 0;
        }
    }
}
