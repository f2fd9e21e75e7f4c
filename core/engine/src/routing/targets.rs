//! The queues that a message goes to.

use std::sync::Arc;

use crossdock_message::Message;
use crossdock_session::Error;

use crate::engine::Core;
use crate::queue::Queue;
use crate::store::{MessageId, ObjectId, Record};
use crate::work::Work;

/// Each queue appears once. Cloning is cheap.
#[derive(Clone)]
pub(crate) struct Targets {
    queues: Arc<[Arc<Queue>]>,
    stores_transient: bool,
    stores_persistent: bool,
    can_refuse: bool,
}

impl Targets {
    pub(crate) fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.queues.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.queues.iter()
    }

    /// A policy can make the same queues start to refuse, and messages then take another way to them.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.queues, &other.queues)
            || (self.can_refuse == other.can_refuse && self.iter().map(Arc::as_ptr).eq(other.iter().map(Arc::as_ptr)))
    }

    pub(crate) fn stores(&self, persistent: bool) -> bool {
        if persistent { self.stores_persistent } else { self.stores_transient }
    }

    /// The queues that store such a message, if any does.
    pub(crate) fn storing(&self, persistent: bool) -> Option<Arc<[ObjectId]>> {
        self.stores(persistent).then(|| self.iter().filter(|q| q.stores(persistent)).map(|queue| queue.id).collect())
    }

    /// Whether a message must be given room, by [`Targets::reserve`], before it is enqueued.
    pub(crate) fn can_refuse(&self) -> bool {
        self.can_refuse
    }

    /// Gives the queues that have made room, and those that are full.
    pub(crate) fn reserve(&self, message: &Message) -> (Self, Vec<(Arc<Queue>, Error)>) {
        let mut full = Vec::new();
        let has_room =
            |queue: &&Arc<Queue>| queue.reserve(message).map_err(|error| full.push((Arc::clone(queue), error))).is_ok();
        (self.iter().filter(has_room).cloned().collect(), full)
    }

    /// Makes room for every message on the disk and in every one of its queues, or for none.
    pub(crate) fn reserve_all(core: &Core, sends: &[(Message, Self)]) -> Result<(), Error> {
        let stored = sends.iter().filter(|(message, targets)| targets.stores(message.annotations().persistent));
        stored.map(|(message, _)| message.weight()).reduce(|a, b| a + b).map_or(Ok(()), |it| core.check_disk(it))?;
        for (index, (message, targets)) in sends.iter().enumerate().filter(|(_, send)| send.1.can_refuse()) {
            let (reserved, full) = targets.reserve(message);
            if let Some((_, error)) = full.into_iter().next() {
                reserved.unreserve(message);
                sends[..index].iter().for_each(|(message, targets)| targets.unreserve(message));
                return Err(error);
            }
        }
        Ok(())
    }

    /// Leaves out the queues that have already taken a message with this one's duplicate id. For the commit thread.
    pub(crate) fn without_duplicates(&self, work: &Work<'_>, message: &Message, records: &mut Vec<Record>) -> Self {
        let is_new = |queue: &&Arc<Queue>| {
            let is_new = queue.claim(work, message.annotations(), records);
            if !is_new {
                queue.unreserve(message);
            }
            is_new
        };
        self.iter().filter(is_new).cloned().collect()
    }

    pub(crate) fn unreserve(&self, message: &Message) {
        self.iter().for_each(|queue| queue.unreserve(message));
    }

    /// Takes one lock on each queue. `first_id` numbers the messages if they have been stored.
    pub(crate) fn enqueue<I>(&self, work: &mut Work<'_>, messages: I, first_id: Option<MessageId>)
    where
        I: Iterator<Item = Message> + AsRef<[Message]>,
    {
        let Some((last, others)) = self.queues.split_last() else { return };
        for queue in others {
            queue.enqueue(work, messages.as_ref().iter().cloned(), first_id);
        }
        last.enqueue(work, messages, first_id);
    }
}

impl FromIterator<Arc<Queue>> for Targets {
    fn from_iter<I: IntoIterator<Item = Arc<Queue>>>(queues: I) -> Self {
        let queues: Arc<[_]> = queues.into_iter().collect();
        Self {
            stores_transient: queues.iter().any(|queue| queue.stores(false)),
            stores_persistent: queues.iter().any(|queue| queue.stores(true)),
            can_refuse: queues.iter().any(|queue| queue.refuses()),
            queues,
        }
    }
}
