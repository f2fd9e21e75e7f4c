//! The deliveries that a session has not yet settled, in the order that it got them.

use std::sync::Arc;

use crossdock_message::Message;
use crossdock_session::{ConsumerId, DeliveryId, Error, Reach, Settle, Target};

use crate::engine::Core;
use crate::mailbox::Mailbox;
use crate::queue::{ConsumerKey, Entry, Queue};
use crate::resources::shed;
use crate::sparse_deque::{Keyed, SparseDeque};

/// Where deliveries came from. It outlives a cancelled consumer for as long as any of them is held.
pub(super) struct Source {
    pub(super) queue: Arc<Queue>,
    /// None for a fetch.
    pub(super) consumer: Option<ConsumerId>,
    /// Of the consumer, or 0.
    pub(super) serial: u64,
    /// The consumer, if settling gives it credit back.
    pub(super) window: Option<ConsumerKey>,
}

pub(super) struct Held {
    id: DeliveryId,
    pub(super) source: Arc<Source>,
    pub(super) entry: Entry,
}

impl Keyed for Held {
    fn key(&self) -> u64 {
        self.id.0
    }
}

#[derive(Default)]
pub(super) struct Unsettled {
    held: SparseDeque<Held>,
    last_id: u64,
    weight: usize,
}

impl Unsettled {
    pub(super) fn len(&self) -> usize {
        self.held.len()
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn next_id(&mut self) -> DeliveryId {
        self.last_id += 1;
        DeliveryId(self.last_id)
    }

    pub(super) fn hold(&mut self, id: DeliveryId, source: &Arc<Source>, entry: Entry) {
        self.weight += entry.message.weight();
        self.held.push_back(Held { id, source: Arc::clone(source), entry });
    }

    pub(super) fn message(&self, id: DeliveryId) -> Option<&Message> {
        self.held.get(id.0).map(|held| &held.entry.message)
    }

    /// Sheds the bodies from this delivery on, and gives the weight that they have lost.
    pub(super) fn shed_from(&mut self, first: DeliveryId, core: &Core, mailbox: &Arc<Mailbox>) -> usize {
        let lost = shed(core, Some(mailbox), self.held.iter_mut_from(first.0).map(|held| &mut held.entry.message));
        self.weight -= lost;
        lost
    }

    pub(super) fn restore(&mut self, held: impl Iterator<Item = Held>) {
        self.held.restore(held.inspect(|held| self.weight += held.entry.message.weight()));
    }

    /// Removes what a settlement names, oldest first. On an error it removes nothing.
    pub(super) fn remove(&mut self, settle: &Settle, mut removed: impl FnMut(Held)) -> Result<(), Error> {
        let mut weight = 0;
        let outcome = self.take_out(settle, |held| {
            weight += held.entry.message.weight();
            removed(held);
        });
        self.weight -= weight;
        outcome
    }

    fn take_out(&mut self, settle: &Settle, mut removed: impl FnMut(Held)) -> Result<(), Error> {
        let target = match settle.target {
            Target::All => {
                std::mem::take(&mut self.held).into_items().for_each(removed);
                return Ok(());
            }
            Target::Delivery(id) => self.held.get(id.0),
            Target::Message(identity, consumer) => self.held.iter().find(|held| {
                held.entry.message.annotations().identity == identity
                    && (consumer.is_none() || held.source.consumer == consumer)
            }),
        };
        let Some(target) = target else { return self.check_late(settle) };
        let last = target.key();
        match settle.reach {
            Reach::Only => self.held.remove(last).into_iter().for_each(removed),
            Reach::AndEarlierInSession => {
                while self.held.front().is_some_and(|held| held.key() <= last) {
                    self.held.pop_front().into_iter().for_each(&mut removed);
                }
            }
            Reach::AndEarlierOfItsConsumer => {
                let consumer = target.source.consumer;
                let earlier = self.held.iter().take_while(|held| held.key() <= last);
                let keys: Vec<_> = earlier.filter(|held| held.source.consumer == consumer).map(Held::key).collect();
                keys.into_iter().filter_map(|key| self.held.remove(key)).for_each(removed);
            }
        }
        Ok(())
    }

    pub(super) fn remove_where(&mut self, wanted: impl Fn(&Held) -> bool) -> Vec<Held> {
        let keys: Vec<_> = self.held.iter().filter(|held| wanted(held)).map(Held::key).collect();
        let removed = keys.into_iter().filter_map(|key| self.held.remove(key));
        removed.inspect(|held| self.weight -= held.entry.message.weight()).collect()
    }

    fn check_late(&self, settle: &Settle) -> Result<(), Error> {
        let may_have_been_delivered = match settle.target {
            Target::Delivery(DeliveryId(id)) => (1..=self.last_id).contains(&id),
            Target::Message(..) => self.last_id > 0,
            Target::All => return Ok(()),
        };
        if settle.tolerate_late && may_have_been_delivered { Ok(()) } else { Err(settle.target.not_held()) }
    }
}
