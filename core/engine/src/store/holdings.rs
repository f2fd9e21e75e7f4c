//! What is live in a store, apart from the messages themselves, and how to go through those in bounded memory.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use crossdock_message::Message;
use roaring::RoaringTreemap;

use super::{Definition, MessageId, ObjectId, Progress, Shelf, StoreError};

/// Messages are asked for in parts that should come to about this weight, and of at most this many.
const PART_WEIGHT: usize = 1 << 20;
const MAX_PART: usize = 4096;

#[derive(Clone, Debug)]
pub struct Holdings {
    pub objects: BTreeMap<ObjectId, Object>,
    /// The store is new, or the last thing done to it was [`Store::close`](super::Store::close). If not, deliveries may
    /// have gone out that no record tells of, so this is false until the next `close`, even with no commit in between.
    pub closed_cleanly: bool,
    /// Above every id that was ever committed, even if its object is long gone.
    pub next_object: ObjectId,
    pub next_message: MessageId,
}

/// Stores do not read definitions, so every object may hold messages.
#[derive(Clone, Debug)]
pub struct Object {
    pub definition: Arc<Definition>,
    pub messages: RoaringTreemap,
    pub progress: BTreeMap<MessageId, Progress>,
}

/// A store as it was at one moment.
pub struct Snapshot {
    pub holdings: Holdings,
    pub shelf: Arc<dyn Shelf>,
}

/// Takes a message's id, the objects that refer to it, and the message unless the store lacks it.
pub type Visitor<'a> = dyn FnMut(MessageId, &Arc<[ObjectId]>, Option<Message>) -> Result<(), StoreError> + 'a;

impl Holdings {
    /// Visits each message that anything refers to, by id.
    pub fn read_messages(&self, shelf: &dyn Shelf, visit: &mut Visitor<'_>) -> Result<(), StoreError> {
        let (mut holders, mut count) = (self.holders(), 1);
        loop {
            let part: Vec<_> = holders.by_ref().take(count).collect();
            if part.is_empty() {
                return Ok(());
            }
            let ids: Vec<_> = part.iter().map(|(id, _)| *id).collect();
            let (mut part, mut weight, mut outcome) = (part.into_iter().peekable(), 1, Ok(()));
            shelf.read(&ids, &mut |found, message| {
                weight += message.weight();
                let mut message = Some(message);
                while let Some((id, queues)) = part.next_if(|(id, _)| *id <= found && outcome.is_ok()) {
                    outcome = visit(id, &queues, message.take_if(|_| id == found));
                }
            })?;
            outcome?;
            part.try_for_each(|(id, queues)| visit(id, &queues, None))?;
            count = (count * PART_WEIGHT / weight).clamp(1, MAX_PART.min(4 * count));
        }
    }

    /// A merge, so that idle queues cost nothing.
    fn holders(&self) -> impl Iterator<Item = (MessageId, Arc<[ObjectId]>)> {
        let holding = self.objects.iter().filter(|(_, object)| !object.messages.is_empty());
        let mut cursors: Vec<_> = holding.map(|(&id, object)| (id, object.messages.iter())).collect();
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
            Some((MessageId::of(id), shared.clone()))
        })
    }
}
