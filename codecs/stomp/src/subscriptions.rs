//! SUBSCRIBE, UNSUBSCRIBE and temporary queues.
//!
//! A subscription gives up its id at UNSUBSCRIBE, but stays known by its consumer until the engine has answered:
//! deliveries may be on their way, and in `auto` mode they exist nowhere else.

use crossdock_message::{Name, Table};
use crossdock_session::{
    Binding, Bound, Command, Consume, ConsumerId, Credit, Delivery, Destination, IfExists, QueueSpec, Wire,
};
use foldhash::HashMap;

use crate::deliver::Recipient;
use crate::escape::Version;
use crate::fault::{Fault, quote};
use crate::frame::Head;
use crate::header::Key;
use crate::limits::{MAX_SUBSCRIPTIONS, MAX_TEMP_QUEUES};
use crate::queues;
use crate::requests::Requests;
use crate::settle::AckMode;

#[derive(Debug, Default)]
pub(crate) struct Subscriptions {
    by_id: HashMap<Box<str>, ConsumerId>,
    by_consumer: HashMap<ConsumerId, Subscription>,
    /// From the client's label to the queue's name.
    temp_queues: HashMap<Name, Name>,
    last_consumer: u32,
    /// How many subscriptions in `by_id` have each [`AckMode`].
    mode_counts: [usize; 3],
}

#[derive(Debug)]
struct Subscription {
    id: Box<str>,
    destination: Destination,
    queue: Name,
    recipient: Recipient,
    /// Made for a `reply-to`, not by SUBSCRIBE.
    implicit: bool,
    cancelled: bool,
}

impl Subscriptions {
    pub(crate) fn subscribe(&mut self, head: &Head<'_>, requests: &mut Requests<'_>) -> Result<(), Fault> {
        let destination = head.destination(Key::Destination)?;
        let id = head.id(id_key(head))?;
        let mode = AckMode::of(head)?;
        let credit = match head.number(Key::PrefetchCount)?.or(head.number(Key::PrefetchSize)?) {
            None | Some(0) => Credit::Unlimited,
            Some(count) => Credit::Window(count.try_into().unwrap_or(u32::MAX)),
        };
        let queue = self.prepare_queue(head, &destination, requests)?;
        let recipient = Recipient::new(head.version, mode, head.has(Key::Id).then_some(&id), &destination, &queue);
        let subscription =
            Subscription { id: id.into(), destination, queue, recipient, implicit: false, cancelled: false };
        self.start(subscription, credit, queues::consumer_arguments(head), requests)
    }

    /// Declares and binds whatever the destination implies, and names the queue to consume from.
    fn prepare_queue(
        &mut self,
        head: &Head<'_>,
        destination: &Destination,
        requests: &mut Requests<'_>,
    ) -> Result<Name, Fault> {
        let (source, key) = match destination {
            Destination::ExistingQueue(name) | Destination::ReplyQueue(name) => return Ok(name.clone()),
            Destination::Queue(name) => {
                return Ok(declare(queues::named(name.clone(), head), queues::if_exists(head), requests));
            }
            Destination::TempQueue(label) => {
                if let Some(consumer) = self.implicit_consumer(destination) {
                    self.cancel(consumer, requests);
                }
                return match self.temp_queues.get(label) {
                    Some(queue) => Ok(queue.clone()),
                    None => self.declare_temp_queue(label, requests),
                };
            }
            Destination::Topic(pattern) => (Destination::TOPIC_EXCHANGE.into(), topic_pattern(pattern)),
            Destination::Exchange { name, key } => {
                // Or a mistake in the name would leave a durable queue behind.
                requests.push(Command::InspectExchange(name.clone()));
                (name.clone(), key.clone())
            }
        };
        let queue = declare(queues::for_subscription(head, destination)?, queues::if_exists(head), requests);
        let binding = Binding { source, destination: Bound::Queue(queue.clone()), key, arguments: Table::new() };
        requests.push(Command::Bind(Box::new(binding)));
        Ok(queue)
    }

    /// The queue behind a label. The first mention makes it and subscribes to it.
    pub(crate) fn temp_queue(
        &mut self,
        label: &Name,
        version: Version,
        requests: &mut Requests<'_>,
    ) -> Result<Name, Fault> {
        if let Some(queue) = self.temp_queues.get(label) {
            return Ok(queue.clone());
        }
        let queue = self.declare_temp_queue(label, requests)?;
        let destination = Destination::TempQueue(label.clone());
        let id = destination.to_string();
        let recipient = Recipient::new(version, AckMode::Auto, Some(&id), &destination, &queue);
        let subscription = Subscription {
            id: id.into(),
            destination,
            queue: queue.clone(),
            recipient,
            implicit: true,
            cancelled: false,
        };
        self.start(subscription, Credit::Unlimited, Table::new(), requests)?;
        Ok(queue)
    }

    fn declare_temp_queue(&mut self, label: &Name, requests: &mut Requests<'_>) -> Result<Name, Fault> {
        if self.temp_queues.len() == MAX_TEMP_QUEUES {
            return Err(Fault::TooMany { what: "temporary queues on a connection; reuse one", limit: MAX_TEMP_QUEUES });
        }
        let queue = declare(queues::temporary(), IfExists::MustMatch, requests);
        self.temp_queues.insert(label.clone(), queue.clone());
        Ok(queue)
    }

    fn implicit_consumer(&self, destination: &Destination) -> Option<ConsumerId> {
        self.by_id.get(&*destination.to_string()).copied().filter(|consumer| self.by_consumer[consumer].implicit)
    }

    fn start(
        &mut self,
        subscription: Subscription,
        credit: Credit,
        arguments: Table,
        requests: &mut Requests<'_>,
    ) -> Result<(), Fault> {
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
        let mode = subscription.recipient.mode();
        let (queue, auto_accept) = (subscription.queue.clone(), mode == AckMode::Auto);
        let consume = Consume { consumer, queue, auto_accept, credit, exclusive: false, arguments };
        requests.push(Command::Consume(Box::new(consume)));
        self.mode_counts[mode as usize] += 1;
        self.by_id.insert(subscription.id.clone(), consumer);
        self.by_consumer.insert(consumer, subscription);
        Ok(())
    }

    pub(crate) fn unsubscribe(&mut self, head: &Head<'_>, requests: &mut Requests<'_>) -> Result<(), Fault> {
        let id = head.require(id_key(head))?;
        let consumers = match self.by_id.get(&*id) {
            Some(consumer) => vec![*consumer],
            None if head.has(Key::Id) => Vec::new(),
            None => self.consumers_of(&head.destination(Key::Destination)?),
        };
        if consumers.is_empty() {
            let queue = absent_durable_queue(head)?.ok_or_else(|| Fault::UnknownSubscription(quote(&*id)))?;
            delete(queue, requests);
        }
        for consumer in consumers {
            self.cancel(consumer, requests);
            let Subscription { destination, queue, implicit, .. } = &self.by_consumer[&consumer];
            match destination {
                Destination::Topic(_) | Destination::Exchange { .. } if queues::is_durable(head) => {
                    delete(queue.clone(), requests);
                }
                Destination::TempQueue(label) if *implicit => {
                    self.temp_queues.remove(label);
                    delete(queue.clone(), requests);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn consumers_of(&self, destination: &Destination) -> Vec<ConsumerId> {
        self.by_id.values().copied().filter(|consumer| self.by_consumer[consumer].destination == *destination).collect()
    }

    fn cancel(&mut self, consumer: ConsumerId, requests: &mut Requests<'_>) {
        let subscription = self.by_consumer.get_mut(&consumer).expect("every id has its subscription");
        subscription.cancelled = true;
        self.mode_counts[subscription.recipient.mode() as usize] -= 1;
        self.by_id.remove(&subscription.id);
        requests.cancel(consumer);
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

/// In 1.0, a subscription without an id goes by its destination.
fn id_key(head: &Head<'_>) -> Key {
    if head.version == Version::V1_0 && !head.has(Key::Id) { Key::Destination } else { Key::Id }
}

/// ActiveMQ writes "any further words" as a final `>`.
fn topic_pattern(pattern: &Name) -> Name {
    match pattern.strip_suffix('>') {
        Some(start) if start.is_empty() || start.ends_with('.') => format!("{start}#").into(),
        _ => pattern.clone(),
    }
}

/// The queue of a durable subscription that the client removes without having resumed it.
fn absent_durable_queue(head: &Head<'_>) -> Result<Option<Name>, Fault> {
    if !queues::is_durable(head) {
        Ok(None)
    } else if head.has(Key::Destination) {
        queues::durable_name(head, &head.destination(Key::Destination)?).map(Some)
    } else {
        queues::given_name(head)
    }
}

fn declare(spec: QueueSpec, if_exists: IfExists, requests: &mut Requests<'_>) -> Name {
    let name = spec.name.clone();
    requests.push(Command::DeclareQueue(Box::new(spec), if_exists));
    name
}

fn delete(name: Name, requests: &mut Requests<'_>) {
    requests.push(Command::DeleteQueue { name, if_unused: false, if_empty: false });
}
