//! What is live after a log of records: definitions, and each queue's references. It holds no message.
//!
//! Only a defined object has references, and only a reference has progress.

use std::collections::{BTreeMap, BTreeSet};

use crossdock_engine::store::{Holdings, MessageId, Object, ObjectId, Progress, Record};
use roaring::{MultiOps, RoaringTreemap};

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    objects: BTreeMap<ObjectId, Object>,
    /// Includes every object that has references. Most definitions never do.
    holders: BTreeSet<ObjectId>,
    /// The highest ids ever seen, or 0.
    pub(crate) last_object: u64,
    pub(crate) last_message: u64,
}

impl Ledger {
    pub(crate) fn new(objects: BTreeMap<ObjectId, Object>, last_object: u64, last_message: u64) -> Self {
        let holders = objects.iter().filter(|(_, object)| !object.messages.is_empty()).map(|(id, _)| *id).collect();
        Self { objects, holders, last_object, last_message }
    }

    pub(crate) fn objects(&self) -> &BTreeMap<ObjectId, Object> {
        &self.objects
    }

    /// Tells `release` of each message that loses a reference.
    pub(crate) fn apply(&mut self, record: &Record, mut release: impl FnMut(u64)) {
        match record {
            Record::Define { id, definition } => {
                self.last_object = self.last_object.max(id.0);
                let (messages, progress) = <_>::default();
                let new = Object { definition: definition.clone(), messages, progress };
                self.objects.entry(*id).or_insert(new).definition = definition.clone();
            }
            Record::Remove { id } => {
                self.last_object = self.last_object.max(id.0);
                self.holders.remove(id);
                self.objects.remove(id).iter().flat_map(|object| &object.messages).for_each(release);
            }
            Record::Enqueue { id, queues, .. } => _ = self.enqueue(*id, queues.iter().copied()),
            Record::Progress { queue, id, progress } => self.progress(*queue, *id, *progress),
            Record::Settle { queue, id } => {
                if let Some(object) = self.objects.get_mut(queue)
                    && object.messages.remove(id.get())
                {
                    object.progress.remove(id);
                    release(id.get());
                }
            }
            Record::Purge { queue, ids } => {
                if let Some(object) = self.objects.get_mut(queue) {
                    (&object.messages & &**ids).iter().for_each(release);
                    object.messages -= &**ids;
                    object.progress.retain(|id, _| !ids.contains(id.get()));
                }
            }
            Record::Reserve { next_object, next_message } => {
                self.last_object = self.last_object.max(next_object.0.saturating_sub(1));
                self.last_message = self.last_message.max(next_message.get() - 1);
            }
        }
    }

    /// Returns how many references that made.
    pub(crate) fn enqueue(&mut self, id: MessageId, queues: impl IntoIterator<Item = ObjectId>) -> usize {
        self.last_message = self.last_message.max(id.get());
        let refer = |queue: &ObjectId| {
            let Some(object) = self.objects.get_mut(queue) else { return false };
            if object.messages.is_empty() {
                self.holders.insert(*queue);
            }
            object.messages.insert(id.get())
        };
        queues.into_iter().filter(refer).count()
    }

    fn progress(&mut self, queue: ObjectId, id: MessageId, progress: Progress) {
        if let Some(object) = self.objects.get_mut(&queue).filter(|object| object.messages.contains(id.get())) {
            let known = object.progress.entry(id).or_default();
            if known.attempts <= progress.attempts {
                *known = progress;
            }
        }
    }

    pub(crate) fn live_messages(&self) -> RoaringTreemap {
        self.holders.iter().map(|id| &self.objects[id].messages).union()
    }

    /// Those of `ids` that nothing refers to.
    pub(crate) fn dead_among(&mut self, mut ids: RoaringTreemap) -> RoaringTreemap {
        if !ids.is_empty() {
            self.holders.retain(|holder| {
                let messages = &self.objects[holder].messages;
                ids -= messages;
                !messages.is_empty()
            });
        }
        ids
    }

    pub(crate) fn holdings(&self, closed_cleanly: bool) -> Holdings {
        Holdings {
            objects: self.objects.clone(),
            closed_cleanly,
            next_object: ObjectId(self.last_object + 1),
            next_message: MessageId::of(self.last_message + 1),
        }
    }
}
