//! Numbers a session's deliveries from all engines as one series, and finds what a settlement names.

use std::collections::BTreeMap;

use crossdock_message::Identity;
use crossdock_session::{ConsumerId, Delivery, DeliveryId, Error, Reach, Settle, Target};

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

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) last_number: u64,
    held: BTreeMap<u64, Held>,
}

impl Ledger {
    pub(super) fn enter(
        &mut self,
        delivery: &mut Delivery,
        engine: Engine,
        consumer: Option<ConsumerId>,
        auto_accept: bool,
    ) {
        self.last_number += 1;
        let (number, identity) = (self.last_number, delivery.message.annotations().identity);
        let id = std::mem::replace(&mut delivery.id, DeliveryId(number));
        if !auto_accept {
            self.held.insert(number, Held { number, engine, id, consumer, identity });
        }
    }

    /// The oldest first. It goes by the same rules as an engine.
    pub(super) fn find(&self, settle: &Settle) -> Result<Vec<Held>, Error> {
        let (target, may_be_late) = match settle.target {
            Target::All => return Ok(self.held.values().copied().collect()),
            Target::Delivery(DeliveryId(number)) => (self.held.get(&number), (1..=self.last_number).contains(&number)),
            Target::Message(identity, consumer) => {
                let fits = |it: &&Held| it.identity == identity && (consumer.is_none() || it.consumer == consumer);
                (self.held.values().find(fits), self.last_number > 0)
            }
        };
        let Some(target) = target else {
            let is_tolerated = may_be_late && settle.tolerate_late;
            return if is_tolerated { Ok(Vec::new()) } else { Err(settle.target.not_held()) };
        };
        let from = if settle.reach == Reach::Only { target.number } else { 0 };
        let reaches = |it: &Held| settle.reach != Reach::AndEarlierOfItsConsumer || it.consumer == target.consumer;
        Ok(self.held.range(from..=target.number).map(|(_, held)| *held).filter(reaches).collect())
    }

    pub(super) fn remove(&mut self, all: &[Held]) {
        all.iter().for_each(|held| _ = self.held.remove(&held.number));
    }

    pub(super) fn restore(&mut self, all: Vec<Held>) {
        self.held.extend(all.into_iter().map(|held| (held.number, held)));
    }

    pub(super) fn forget_those_of(&mut self, consumer: ConsumerId) {
        self.held.retain(|_, held| held.consumer != Some(consumer));
    }
}
