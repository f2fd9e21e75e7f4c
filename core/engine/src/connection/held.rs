//! The messages that a session has been given and not yet settled, and the memory that they take.

use std::sync::Arc;

use crossdock_message::{Identity, Message};
use crossdock_session::{ConsumerId, DeliveryId, Error, Settle};

use crate::deliveries::{Delivered, Deliveries};
use crate::engine::Core;
use crate::mailbox::Mailbox;
use crate::queue::{ConsumerKey, Entry, Queue};
use crate::resources::shed;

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

impl Delivered for Held {
    fn id(&self) -> DeliveryId {
        self.id
    }

    fn consumer(&self) -> Option<ConsumerId> {
        self.source.consumer
    }

    fn identity(&self) -> Identity {
        self.entry.message.annotations().identity
    }
}

#[derive(Default)]
pub(super) struct Unsettled {
    held: Deliveries<Held>,
    /// How many an open transaction has settled. Until it ends, the session has them in memory just the same.
    pledged: usize,
    /// With those.
    weight: usize,
}

impl Unsettled {
    pub(super) fn len(&self) -> usize {
        self.held.len()
    }

    pub(super) fn len_with_pledged(&self) -> usize {
        self.held.len() + self.pledged
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn next_id(&mut self) -> DeliveryId {
        self.held.next_id()
    }

    pub(super) fn hold(&mut self, id: DeliveryId, source: &Arc<Source>, entry: Entry) {
        self.weight += entry.message.weight();
        self.held.hold(Held { id, source: Arc::clone(source), entry });
    }

    pub(super) fn message(&self, id: DeliveryId) -> Option<&Message> {
        self.held.get(id).map(|held| &held.entry.message)
    }

    /// Sheds the bodies from this delivery on, and gives the weight that they have lost.
    pub(super) fn shed_from(&mut self, first: DeliveryId, core: &Core, mailbox: &Arc<Mailbox>) -> usize {
        let lost = shed(core, Some(mailbox), self.held.iter_mut_from(first).map(|held| &mut held.entry.message));
        self.weight -= lost;
        lost
    }

    pub(super) fn restore(&mut self, held: impl Iterator<Item = Held>) {
        self.held.restore(held.inspect(|held| self.weight += held.entry.message.weight()));
    }

    /// Removes what a settlement names, oldest first. On an error it removes nothing.
    pub(super) fn remove(&mut self, settle: &Settle, mut removed: impl FnMut(Held)) -> Result<(), Error> {
        self.held.remove(settle, |held| {
            self.weight -= held.entry.message.weight();
            removed(held);
        })
    }

    /// Like [`Unsettled::remove`], for a transaction. Each goes on counting until it is [redeemed](Unsettled::redeem).
    pub(super) fn pledge(&mut self, settle: &Settle, mut removed: impl FnMut(Held)) -> Result<(), Error> {
        self.held.remove(settle, |held| {
            self.pledged += 1;
            removed(held);
        })
    }

    pub(super) fn redeem(&mut self, held: &Held) {
        self.pledged -= 1;
        self.weight -= held.entry.message.weight();
    }

    pub(super) fn remove_where(&mut self, wanted: impl Fn(&Held) -> bool) -> Vec<Held> {
        let removed = self.held.remove_where(wanted);
        self.weight -= removed.iter().map(|held| held.entry.message.weight()).sum::<usize>();
        removed
    }
}
