//! The work of one XA branch, and the three things that can become of it.

use std::sync::Arc;

use crossdock_message::{Message, Name};
use crossdock_session::{Error, Outcome, Xid};

use crate::engine::Core;
use crate::log::Batch;
use crate::queue::{Entry, Queue};
use crate::routing::Targets;
use crate::store::{Definition, ObjectId, Record, Settlement};
use crate::work::Work;

#[derive(Default)]
pub(crate) struct BranchWork {
    pub(crate) sends: Vec<(Message, Targets)>,
    /// No session holds these any more, and their queues still count them as delivered.
    pub(crate) settled: Vec<(Arc<Queue>, Entry, Outcome)>,
}

impl BranchWork {
    pub(super) fn is_empty(&self) -> bool {
        self.sends.is_empty() && self.settled.is_empty()
    }

    /// What the sends add to the memory that queues account for.
    pub(super) fn weight(&self) -> usize {
        self.sends.iter().map(|(message, _)| message.weight()).sum()
    }

    pub(super) fn append(&mut self, mut more: Self) {
        self.sends.append(&mut more.sends);
        self.settled.append(&mut more.settled);
    }

    pub(super) fn reserve(&self, core: &Core) -> Result<(), Error> {
        Targets::reserve_all(core, &self.sends)
    }

    pub(super) fn unreserve(&self) {
        self.sends.iter().for_each(|(message, targets)| targets.unreserve(message));
    }

    /// Stores the messages under the branch's own id, in the order in which its definition lists their queues.
    pub(super) fn store(&self, batch: &mut Batch, id: ObjectId, host: &Name, xid: &Xid, user: &Name) {
        let mut sends = Vec::new();
        for (message, targets) in &self.sends {
            if let Some(queues) = targets.storing(message.annotations().persistent) {
                sends.push(queues.iter().map(|queue| queue.0).collect());
                batch.kept.push((id, message.clone()));
            }
        }
        let stored = |(queue, entry, outcome): &(Arc<Queue>, Entry, Outcome)| {
            Some(Settlement { queue: queue.id.0, message: entry.stored?.0, outcome: *outcome })
        };
        let settled = self.settled.iter().filter_map(stored).collect();
        let definition =
            Arc::new(Definition::Branch { host: host.clone(), xid: xid.clone(), user: user.clone(), sends, settled });
        batch.records.push(Record::Define { id, definition });
    }

    /// Room must have been reserved.
    pub(super) fn commit(self, work: &mut Work<'_>) {
        for (mut message, targets) in self.sends {
            message.annotations_mut().received_at = work.now;
            work.batch.enqueue(&targets, message);
        }
        settle(work, self.settled);
    }

    pub(super) fn roll_back(mut self, work: &mut Work<'_>) {
        let outcome = work.core.abandonment();
        self.settled.iter_mut().for_each(|settled| settled.2 = outcome);
        settle(work, self.settled);
    }
}

/// One visit to each queue, so that what goes back is in order before anyone is served.
fn settle(work: &mut Work<'_>, mut settled: Vec<(Arc<Queue>, Entry, Outcome)>) {
    settled.sort_by_key(|(queue, ..)| queue.id);
    while let Some((queue, ..)) = settled.last() {
        let queue = Arc::clone(queue);
        let first = settled.partition_point(|(other, ..)| other.id < queue.id);
        queue.settle(work, None, settled.drain(first..).map(|(_, entry, outcome)| (entry, outcome)));
    }
}
