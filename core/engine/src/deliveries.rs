//! Numbers a session's deliveries, keeps those that are unsettled in order, and finds what a settlement names.

use crossdock_message::Identity;
use crossdock_session::{ConsumerId, DeliveryId, Error, Reach, Settle, Target};

use crate::sparse_deque::{Keyed, SparseDeque};

/// What a settlement can name a delivery by.
pub trait Delivered {
    fn id(&self) -> DeliveryId;

    /// None for a fetch.
    fn consumer(&self) -> Option<ConsumerId>;

    fn identity(&self) -> Identity;
}

impl<T: Delivered> Keyed for T {
    fn key(&self) -> u64 {
        self.id().0
    }
}

/// An engine's session has one, and so has a cluster's node for a session that spans engines.
pub struct Deliveries<T> {
    held: SparseDeque<T>,
    last_id: u64,
}

impl<T> Default for Deliveries<T> {
    fn default() -> Self {
        Self { held: SparseDeque::default(), last_id: 0 }
    }
}

impl<T: Delivered> Deliveries<T> {
    pub(crate) fn len(&self) -> usize {
        self.held.len()
    }

    /// How many ids have been given out.
    pub fn issued(&self) -> u64 {
        self.last_id
    }

    pub fn next_id(&mut self) -> DeliveryId {
        self.last_id += 1;
        DeliveryId(self.last_id)
    }

    /// Its id must be the latest.
    pub fn hold(&mut self, delivery: T) {
        self.held.push_back(delivery);
    }

    pub(crate) fn get(&self, id: DeliveryId) -> Option<&T> {
        self.held.get(id.0)
    }

    pub(crate) fn iter_mut_from(&mut self, first: DeliveryId) -> impl Iterator<Item = &mut T> {
        self.held.iter_mut_from(first.0)
    }

    /// Puts back those that were removed, in any order.
    pub fn restore(&mut self, deliveries: impl IntoIterator<Item = T>) {
        self.held.restore(deliveries.into_iter());
    }

    /// Removes what a settlement names, oldest first. On an error it removes nothing.
    pub fn remove(&mut self, settle: &Settle, mut removed: impl FnMut(T)) -> Result<(), Error> {
        let (target, may_have_been_delivered) = match settle.target {
            Target::All => {
                std::mem::take(&mut self.held).into_items().for_each(removed);
                return Ok(());
            }
            Target::Delivery(DeliveryId(id)) => (self.held.get(id), (1..=self.last_id).contains(&id)),
            Target::Message(identity, consumer) => {
                let fits = |it: &&T| it.identity() == identity && (consumer.is_none() || it.consumer() == consumer);
                (self.held.iter().find(fits), self.last_id > 0)
            }
        };
        let Some(target) = target else {
            let is_tolerated = settle.tolerate_late && may_have_been_delivered;
            return if is_tolerated { Ok(()) } else { Err(settle.target.not_held()) };
        };
        let last = target.key();
        match settle.reach {
            Reach::Only => self.held.remove(last).into_iter().for_each(removed),
            Reach::AndEarlierInSession => {
                while self.held.front().is_some_and(|held| held.key() <= last) {
                    self.held.pop_front().into_iter().for_each(&mut removed);
                }
            }
            Reach::AndEarlierOfItsConsumer => {
                let consumer = target.consumer();
                let earlier = self.held.iter().take_while(|held| held.key() <= last);
                let keys: Vec<_> = earlier.filter(|held| held.consumer() == consumer).map(T::key).collect();
                keys.into_iter().filter_map(|key| self.held.remove(key)).for_each(removed);
            }
        }
        Ok(())
    }

    pub fn remove_where(&mut self, wanted: impl Fn(&T) -> bool) -> Vec<T> {
        let keys: Vec<_> = self.held.iter().filter(|held| wanted(held)).map(T::key).collect();
        keys.into_iter().filter_map(|key| self.held.remove(key)).collect()
    }
}
