//! What is live after a log of records: definitions, and each queue's references. It holds no message.
//!
//! Only a defined object has references, and only a reference has progress.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};
use std::num::NonZeroU64;
use std::sync::Arc;

use crossdock_engine::store::{Definition, MessageId, ObjectId, Progress, Record, Recovery};
use roaring::{MultiOps, RoaringTreemap};

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    pub(crate) objects: BTreeMap<ObjectId, Object>,
    /// The highest ids ever seen, or 0.
    pub(crate) last_object: u64,
    pub(crate) last_message: u64,
}

/// Stores do not read definitions, so every object may hold messages.
#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) definition: Arc<Definition>,
    pub(crate) messages: RoaringTreemap,
    pub(crate) progress: BTreeMap<MessageId, Progress>,
}

impl Ledger {
    pub(crate) fn define(&mut self, id: ObjectId, definition: Arc<Definition>) {
        self.last_object = self.last_object.max(id.0);
        let object = self.objects.entry(id).or_insert_with(|| Object {
            definition: definition.clone(),
            messages: RoaringTreemap::new(),
            progress: BTreeMap::new(),
        });
        object.definition = definition;
    }

    /// Returns the messages that each lost a reference.
    pub(crate) fn remove(&mut self, id: ObjectId) -> RoaringTreemap {
        self.last_object = self.last_object.max(id.0);
        self.objects.remove(&id).map(|object| object.messages).unwrap_or_default()
    }

    /// Returns how many references that made.
    pub(crate) fn enqueue(&mut self, id: MessageId, queues: impl IntoIterator<Item = ObjectId>) -> usize {
        self.last_message = self.last_message.max(id.0.get());
        let refer = |queue: &ObjectId| self.objects.get_mut(queue).is_some_and(|it| it.messages.insert(id.0.get()));
        queues.into_iter().filter(refer).count()
    }

    pub(crate) fn progress(&mut self, queue: ObjectId, id: MessageId, progress: Progress) {
        if let Some(object) = self.objects.get_mut(&queue).filter(|object| object.messages.contains(id.0.get())) {
            let known = object.progress.entry(id).or_default();
            if known.attempts <= progress.attempts {
                *known = progress;
            }
        }
    }

    /// Returns whether there was such a reference.
    pub(crate) fn settle(&mut self, queue: ObjectId, id: MessageId) -> bool {
        self.objects.get_mut(&queue).is_some_and(|object| {
            object.progress.remove(&id);
            object.messages.remove(id.0.get())
        })
    }

    pub(crate) fn live_messages(&self) -> RoaringTreemap {
        self.objects.values().map(|object| &object.messages).union()
    }

    /// Replays all that comes before the messages in a recovery.
    pub(crate) fn replay_objects(&self, apply: &mut dyn FnMut(Record)) {
        for (&id, object) in &self.objects {
            apply(Record::Define { id, definition: object.definition.clone() });
        }
        for (&queue, object) in &self.objects {
            for (&id, &progress) in &object.progress {
                apply(Record::Progress { queue, id, progress });
            }
        }
    }

    /// Each live message in order, with the queues that refer to it. A merge, so that idle queues cost nothing.
    pub(crate) fn holders(&self) -> impl Iterator<Item = (MessageId, Arc<[ObjectId]>)> {
        let mut cursors: Vec<_> = self.objects.iter().map(|(&id, object)| (id, object.messages.iter())).collect();
        let mut fronts: BinaryHeap<_> =
            cursors.iter_mut().enumerate().filter_map(|(at, (_, ids))| Some(Reverse((ids.next()?, at)))).collect();
        let mut queues = Vec::new();
        let mut shared: Arc<[ObjectId]> = Arc::default();
        std::iter::from_fn(move || {
            let Reverse((id, _)) = *fronts.peek()?;
            queues.clear();
            while let Some(mut front) = fronts.peek_mut().filter(|front| front.0.0 == id) {
                let (queue, ids) = &mut cursors[front.0.1];
                queues.push(*queue);
                match ids.next() {
                    Some(next) => front.0.0 = next,
                    None => drop(PeekMut::pop(front)),
                }
            }
            if *shared != *queues {
                shared = queues.as_slice().into();
            }
            Some((message_id(id), shared.clone()))
        })
    }

    pub(crate) fn recovery(&self, closed_cleanly: bool) -> Recovery {
        Recovery {
            closed_cleanly,
            next_object: ObjectId(self.last_object + 1),
            next_message: message_id(self.last_message + 1),
        }
    }
}

pub(crate) fn message_id(number: u64) -> MessageId {
    MessageId(NonZeroU64::new(number).expect("messages are numbered from 1"))
}
