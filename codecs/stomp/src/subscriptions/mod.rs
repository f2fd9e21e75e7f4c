//! A connection's subscriptions, by the client's ids and by the engine's consumers.
//!
//! A subscription gives up its id at UNSUBSCRIBE, but stays known by its consumer until the engine has answered:
//! deliveries may be on their way, and in `auto` mode they exist nowhere else.

mod jms_name;
mod options;
mod subscribe;
mod temporary;
mod unsubscribe;

use crossdock_message::Name;
use crossdock_session::{ConsumerId, Delivery, Destination, Wire};
use foldhash::HashMap;

use crate::deliver::Recipient;
use crate::fault::{Fault, quote};
use crate::frame::Head;
use crate::header::Key;
use crate::limits::MAX_SUBSCRIPTIONS;
use crate::route::Route;
use crate::settle::AckMode;

#[derive(Debug, Default)]
pub(crate) struct Subscriptions {
    pub(crate) client_id: Option<Name>,
    by_id: HashMap<Box<str>, ConsumerId>,
    by_consumer: HashMap<ConsumerId, Subscription>,
    temporaries: HashMap<Destination, Route>,
    last_consumer: u32,
    /// How many subscriptions in `by_id` have each [`AckMode`].
    mode_counts: [usize; 3],
}

#[derive(Debug)]
struct Subscription {
    id: Box<str>,
    destinations: Vec<Destination>,
    backing: Backing,
    recipient: Recipient,
    cancelled: bool,
}

/// The queue that exists for a subscription's sake.
#[derive(Debug, PartialEq, Eq)]
enum Backing {
    /// It takes only from queues that are destinations themselves.
    None,
    /// Made by the mention of a temporary destination, not by SUBSCRIBE.
    Implicit(Name),
    /// Collects from topics and exchanges.
    Collector(Name),
    /// A collector that only its JMS name can remove.
    Named(Name),
}

impl Subscriptions {
    /// Gives the consumer that the caller must start.
    fn add(&mut self, subscription: Subscription) -> Result<ConsumerId, Fault> {
        if self.by_id.contains_key(&subscription.id) {
            return Err(Fault::DuplicateSubscription(quote(&*subscription.id)));
        }
        if self.by_id.len() == MAX_SUBSCRIPTIONS {
            return Err(Fault::TooMany { what: "subscriptions on a connection", limit: MAX_SUBSCRIPTIONS });
        }
        let consumer = loop {
            self.last_consumer = self.last_consumer.wrapping_add(1);
            if !self.by_consumer.contains_key(&ConsumerId(self.last_consumer)) {
                break ConsumerId(self.last_consumer);
            }
        };
        self.mode_counts[subscription.recipient.mode() as usize] += 1;
        self.by_id.insert(subscription.id.clone(), consumer);
        self.by_consumer.insert(consumer, subscription);
        Ok(consumer)
    }

    /// Frees the id. The caller must cancel the consumer.
    fn retire(&mut self, consumer: ConsumerId) {
        let subscription = self.by_consumer.get_mut(&consumer).expect("every id has its subscription");
        subscription.cancelled = true;
        self.mode_counts[subscription.recipient.mode() as usize] -= 1;
        self.by_id.remove(&subscription.id);
    }

    /// The engine has answered the cancellation.
    pub(crate) fn forget(&mut self, consumer: ConsumerId) {
        self.by_consumer.remove(&consumer);
    }

    /// So many cancellations await their answers that reading should pause.
    pub(crate) fn is_backlogged(&self) -> bool {
        self.by_consumer.len() - self.by_id.len() >= MAX_SUBSCRIPTIONS
    }

    pub(crate) fn deliver(&self, consumer: ConsumerId, delivery: &Delivery, wire: &mut Wire) {
        let Subscription { recipient, cancelled, .. } = &self.by_consumer[&consumer];
        // The cancellation requeues whatever awaits an acknowledgement.
        if !cancelled || recipient.mode() == AckMode::Auto {
            recipient.write_message(delivery, wire);
        }
    }

    /// The subscription keeps its id, because ActiveMQ's clients go on to UNSUBSCRIBE.
    pub(crate) fn end_browsing(&self, consumer: ConsumerId, wire: &mut Wire) {
        if let Some(subscription) = self.by_consumer.get(&consumer).filter(|subscription| !subscription.cancelled) {
            subscription.recipient.write_end_of_browsing(wire);
        }
    }

    /// None once the client has unsubscribed.
    pub(crate) fn id_of(&self, consumer: ConsumerId) -> Option<&str> {
        self.by_consumer.get(&consumer).filter(|subscription| !subscription.cancelled).map(|found| &*found.id)
    }

    pub(crate) fn find(&self, id: &str) -> Option<(ConsumerId, AckMode)> {
        self.by_id.get(id).map(|consumer| (*consumer, self.by_consumer[consumer].recipient.mode()))
    }

    /// The mode of an acknowledgement that does not say which subscription it is for.
    pub(crate) fn common_ack_mode(&self) -> AckMode {
        let is_used = |mode: AckMode| self.mode_counts[mode as usize] > 0;
        if is_used(AckMode::Cumulative) && !is_used(AckMode::Individual) {
            AckMode::Cumulative
        } else {
            AckMode::Individual
        }
    }
}

/// A subscription without an id goes by its destination: in 1.0, and on RabbitMQ in every version.
fn id_key(head: &Head<'_>) -> Key {
    head.spelling(&[Key::Id, Key::Destination]).unwrap_or(Key::Id)
}
