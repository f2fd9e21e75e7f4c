//! Numbers a session's deliveries from all engines as one series.

use crossdock_engine::{Delivered, Deliveries};
use crossdock_message::Identity;
use crossdock_session::{ConsumerId, Delivery, DeliveryId, Error, Settle};

use super::legs::Engine;

#[derive(Clone, Copy)]
pub(super) struct Held {
    /// As the client knows it.
    pub(super) number: u64,
    pub(super) engine: Engine,
    /// As its engine knows it.
    pub(super) id: DeliveryId,
    /// None for a fetch.
    pub(super) consumer: Option<ConsumerId>,
    identity: Identity,
}

impl Delivered for Held {
    fn id(&self) -> DeliveryId {
        DeliveryId(self.number)
    }

    fn consumer(&self) -> Option<ConsumerId> {
        self.consumer
    }

    fn identity(&self) -> Identity {
        self.identity
    }
}

#[derive(Default)]
pub(super) struct Ledger(Deliveries<Held>);

impl Ledger {
    pub(super) fn last_number(&self) -> u64 {
        self.0.issued()
    }

    pub(super) fn enter(
        &mut self,
        delivery: &mut Delivery,
        engine: Engine,
        consumer: Option<ConsumerId>,
        auto_accept: bool,
    ) {
        let (DeliveryId(number), identity) = (self.0.next_id(), delivery.message.annotations().identity);
        let id = std::mem::replace(&mut delivery.id, DeliveryId(number));
        if !auto_accept {
            self.0.hold(Held { number, engine, id, consumer, identity });
        }
    }

    /// Gives what the settlement names, the oldest first.
    pub(super) fn remove(&mut self, settle: &Settle) -> Result<Vec<Held>, Error> {
        let mut all = Vec::new();
        self.0.remove(settle, |held| all.push(held)).map(|()| all)
    }

    pub(super) fn restore(&mut self, all: Vec<Held>) {
        self.0.restore(all);
    }

    pub(super) fn forget_those_of(&mut self, consumer: ConsumerId) {
        self.0.remove_where(|held| held.consumer == Some(consumer));
    }
}
