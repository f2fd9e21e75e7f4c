//! The latest duplicate ids that a queue has taken.
//!
//! Only the commit thread adds to the window, in log order and in the same commit as the message. So an id is durable
//! exactly if its message is, and a resend is never confirmed ahead of the original.

use std::collections::VecDeque;
use std::sync::Arc;

use crossdock_message::Annotations;
use foldhash::HashSet;

use super::Queue;
use crate::store::{Definition, ObjectId, Record};
use crate::work::Work;

#[derive(Default)]
pub(super) struct Window {
    /// The oldest first, each with the definition that stores it.
    order: VecDeque<(u128, Option<ObjectId>)>,
    ids: HashSet<u128>,
    pub(super) size: usize,
}

impl Window {
    pub(super) fn new(size: usize) -> Self {
        Self { size, ..Self::default() }
    }

    fn add(&mut self, digest: u128, stored_as: Option<ObjectId>) {
        self.ids.insert(digest);
        self.order.push_back((digest, stored_as));
    }

    pub(super) fn trim(&mut self, records: &mut Vec<Record>) {
        while self.order.len() > self.size
            && let Some((digest, stored_as)) = self.order.pop_front()
        {
            self.ids.remove(&digest);
            records.extend(stored_as.map(|id| Record::Remove { id }));
        }
    }

    pub(super) fn close(&mut self, records: &mut Vec<Record>) {
        self.size = 0;
        self.trim(records);
    }
}

impl Queue {
    pub(crate) fn has_seen(&self, digest: u128) -> bool {
        let window = self.window.lock();
        window.size > 0 && window.ids.contains(&digest)
    }

    /// Tells whether the message's id is new to the queue, and if so remembers it in `records`.
    pub(crate) fn claim(&self, work: &Work<'_>, annotations: &Annotations, records: &mut Vec<Record>) -> bool {
        let digest = match &annotations.extras().schedule {
            None => annotations.extras().duplicate_id,
            Some(schedule) => annotations.duplicate_id_with_route().filter(|_| !schedule.is_admitted),
        };
        let Some(digest) = digest else { return true };
        let mut window = self.window.lock();
        if window.size == 0 {
            return true;
        }
        if window.ids.contains(&digest) {
            // The queue's own lock comes before this one.
            drop(window);
            self.note_duplicate(work);
            return false;
        }
        let stored_as = self.stores(annotations.persistent).then(|| work.core.new_object_id());
        let define =
            |id| Record::Define { id, definition: Arc::new(Definition::DuplicateId { queue: self.id.0, digest }) };
        records.extend(stored_as.map(define));
        window.add(digest, stored_as);
        window.trim(records);
        true
    }

    pub(crate) fn note_duplicate(&self, work: &Work<'_>) {
        self.state.lock().totals.duplicates += 1;
        if let Some(total) = self.duplicates.count(work.now) {
            tracing::info!(queue = ?self.name, total, "leaving out duplicates");
        }
    }

    /// The window is trimmed only when recovery ends: a policy that is yet to come may widen it.
    pub(crate) fn restore_duplicate_id(&self, id: ObjectId, digest: u128) {
        self.window.lock().add(digest, Some(id));
    }
}
