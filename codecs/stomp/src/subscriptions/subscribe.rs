//! SUBSCRIBE: declares and binds what its destinations imply, and starts one consumer for them all.
//!
//! Topics and exchanges feed one queue, the collector, so a message that several of them take arrives once.

use crossdock_message::{Name, Value};
use crossdock_session::{Binding, Bound, Command, Consume, ConsumerId, Destination, QueueSpec, argument};

use super::jms_name::JmsName;
use super::options::Options;
use super::{Backing, Subscription, Subscriptions, id_key};
use crate::deliver::Recipient;
use crate::fault::{Fault, quote};
use crate::frame::Head;
use crate::header::Key;
use crate::queues;
use crate::requests::Requests;
use crate::route::Route;
use crate::settle::AckMode;

/// A subscription's destinations, sorted by how they are consumed.
#[derive(Default)]
struct Sources {
    all: Vec<(Destination, Route)>,
    queues: Vec<Name>,
    queue_patterns: Vec<Name>,
    to_collect: Vec<Route>,
    /// The implicit subscriptions that this one takes over from, and their queues.
    replaced: Vec<(ConsumerId, Name)>,
}

impl Subscriptions {
    pub(crate) fn subscribe(&mut self, head: &Head<'_>, requests: &mut Requests<'_>) -> Result<(), Fault> {
        let destinations = head.destinations()?;
        let (id, mode, options) = (head.id(id_key(head))?, AckMode::of(head)?, Options::of(head)?);
        let jms_name = JmsName::of(head, self.client_id.as_deref())?;
        let sources = self.prepare_sources(head, &destinations, requests)?;
        self.check(head, &options, jms_name.as_ref(), &sources)?;

        let backing = match (&jms_name, &sources.replaced[..]) {
            _ if sources.to_collect.is_empty() => Backing::None,
            (Some(name), _) => Backing::Named(collect(head, name.queue_spec(head)?, &sources, &options, requests)),
            // Replies may be waiting in it.
            (None, [(_, queue)]) if destinations.len() == 1 && is_plain(head, &options) => {
                Backing::Collector(queue.clone())
            }
            (None, _) => {
                let spec = queues::for_subscription(head, &destinations)?;
                Backing::Collector(collect(head, spec, &sources, &options, requests))
            }
        };

        let Options { credit, filter, mut arguments, .. } = options;
        let Sources { all, mut queues, queue_patterns, replaced, .. } = sources;
        if !queues.is_empty() || !queue_patterns.is_empty() {
            filter.into_iter().for_each(|(name, value)| arguments.set(name, value));
        }
        if let Backing::Collector(queue) | Backing::Named(queue) = &backing {
            queues.push(queue.clone());
        }
        if !queue_patterns.is_empty() {
            if let Some(literal) = queues.iter().find(|name| Destination::pattern(name).is_some()) {
                return Err(Fault::LiteralAmongWildcards(quote(literal.as_str())));
            }
            arguments.set(argument::WILDCARD, true);
            queues.extend(queue_patterns);
        }
        let queue = queues.remove(0);
        if !queues.is_empty() {
            arguments.set(argument::ALSO_FROM, Value::List(queues.iter().map(|name| name.as_str().into()).collect()));
        }

        // Any ACK may come in a transaction.
        if mode != AckMode::Auto && arguments.get(argument::GATHER).is_none() {
            arguments.set(argument::GATHER, true);
        }

        replaced.iter().for_each(|(consumer, _)| self.retire(*consumer));
        let recipient = Recipient::new(head.version, mode, head.has(Key::Id).then_some(&id), &all);
        let label = Some(Name::from(&*id));
        let consumer = self.add(Subscription { id: id.into(), destinations, backing, recipient, cancelled: false })?;
        let (auto_accept, exclusive) = (mode == AckMode::Auto, jms_name.is_some_and(|name| !name.shared));
        let consume = Consume { consumer, label, queue, auto_accept, credit, exclusive, arguments, further_parts: 0 };
        requests.push(Command::Consume(Box::new(consume)));
        // Only now, or an inherited collector would go with its last consumer.
        replaced.into_iter().for_each(|(consumer, _)| requests.cancel(consumer));
        Ok(())
    }

    /// Declares the queues that are destinations themselves.
    fn prepare_sources(
        &mut self,
        head: &Head<'_>,
        destinations: &[Destination],
        requests: &mut Requests<'_>,
    ) -> Result<Sources, Fault> {
        let mut sources = Sources::default();
        for destination in destinations {
            let route = match Route::of(destination) {
                Some(route) => route,
                None => {
                    sources.replaced.extend(self.implicit_subscription(destination));
                    self.temporary(destination, requests)?
                }
            };
            match destination {
                Destination::Queue(name) if let Some(pattern) = Destination::pattern(name) => {
                    if queues::is_shaped_by(head) {
                        tracing::warn!(?pattern, "a wildcard declares no queue, so flags and arguments shape none");
                    }
                    sources.queue_patterns.push(pattern);
                }
                Destination::Queue(name) => {
                    let spec = Box::new(queues::named(name.clone(), head));
                    requests.push(Command::DeclareQueue(spec, queues::if_exists(head)));
                    sources.queues.push(name.clone());
                }
                Destination::ExistingQueue(_) | Destination::ReplyQueue(_) | Destination::TempQueue(_) => {
                    sources.queues.push(route.key.clone());
                }
                Destination::Topic(name) if let Some(key) = Destination::pattern(name) => {
                    sources.to_collect.push(Route { key, ..route.clone() });
                }
                Destination::Topic(_) | Destination::TempTopic(_) | Destination::Exchange { .. } => {
                    sources.to_collect.push(route.clone());
                }
            }
            sources.all.push((destination.clone(), route));
        }
        Ok(sources)
    }

    /// Refuses what could not do as the client means.
    fn check(
        &self,
        head: &Head<'_>,
        options: &Options,
        name: Option<&JmsName>,
        sources: &Sources,
    ) -> Result<(), Fault> {
        let misplaced = |key: Key, circumstance| Err(Fault::Misplaced { header: key.name(), circumstance });
        let collects = !sources.to_collect.is_empty();
        let is_durable = collects && name.map_or_else(|| queues::is_durable(head), |name| name.durable);
        match (name, options.browse, options.no_local) {
            (Some(name), ..) if sources.to_collect.len() < sources.all.len() => Err(name.misplaced("with a queue")),
            (_, Some(key), _) if collects => misplaced(key, "with a topic or an exchange"),
            (Some(name), _, Some(key)) if name.shared => misplaced(key, "with a shared subscription"),
            // The binding would leave out only a connection that has gone, and each return would replace it.
            (.., Some(key)) if is_durable && self.client_id.is_none() => {
                misplaced(key, "with a durable subscription, unless CONNECT has a `client-id`")
            }
            _ if is_durable && sources.all.iter().any(|(source, _)| matches!(source, Destination::TempTopic(_))) => {
                misplaced(name.map_or(Key::Durable, |name| name.key), "to outlast a temporary topic")
            }
            _ => Ok(()),
        }
    }
}

/// Whether any collector of the right topic would do.
fn is_plain(head: &Head<'_>, options: &Options) -> bool {
    options.filter.is_empty() && !queues::is_shaped_by(head) && !head.has(Key::QueueName)
}

/// Declares and binds the collector, and gives its name.
fn collect(
    head: &Head<'_>,
    spec: QueueSpec,
    sources: &Sources,
    options: &Options,
    requests: &mut Requests<'_>,
) -> Name {
    let name = spec.name.clone();
    let bindings = sources.to_collect.iter().map(|Route { exchange, key }| Binding {
        source: exchange.clone(),
        destination: Bound::Queue(name.clone()),
        key: key.clone(),
        arguments: options.filter.clone(),
    });
    if head.raw(Key::QueueName).is_some_and(|given| !given.is_empty()) {
        // As on RabbitMQ, each SUBSCRIBE adds to the bindings. A mistaken exchange must not leave the queue behind.
        sources.to_collect.iter().for_each(|route| requests.push(Command::InspectExchange(route.exchange.clone())));
        requests.push(Command::DeclareQueue(Box::new(spec), queues::if_exists(head)));
        bindings.for_each(|binding| requests.push(Command::Bind(Box::new(binding))));
    } else {
        let queue = QueueSpec { topic: sources.to_collect.first().map(|route| route.key.clone()), ..spec };
        let subscription = crossdock_session::Subscription { queue, bindings: bindings.collect() };
        requests.push(Command::DeclareSubscription(Box::new(subscription)));
    }
    name
}
