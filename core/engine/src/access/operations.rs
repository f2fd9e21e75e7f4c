//! Which rights each operation needs.
//!
//! A message must get nowhere that its sender could not write to, and reach nobody who could not read where it was. So
//! whatever sends messages on later, as a binding or a dead-letter argument does, needs both rights when it is made.

use crossdock_message::{Annotations, Table, Value};
use crossdock_session::{Binding, Bound, Destination, Error, ExchangeSpec, QueueSpec, Subscription, argument};

use super::Right::{self, Create, Read, Write};
use super::rights::{Resource, Rights};
use crate::host::{Owner, VirtualHost};
use crate::queue::SCHEDULE;
use crate::routing::ALTERNATE;

/// Someone's rights, with the virtual host that says what each name stands for. No lock of it may be held.
#[derive(Clone, Copy)]
pub(crate) struct May<'a> {
    rights: &'a Rights,
    host: &'a VirtualHost,
}

impl Rights {
    pub(crate) fn within<'a>(&'a self, host: &'a VirtualHost) -> May<'a> {
        May { rights: self, host }
    }
}

impl May<'_> {
    pub(crate) fn send(self, annotations: &Annotations) -> Result<(), Error> {
        annotations.routing_keys().try_for_each(|key| self.send_to(&annotations.exchange, key))
    }

    pub(crate) fn send_to(self, exchange: &str, key: &str) -> Result<(), Error> {
        match exchange {
            "" => self.use_queue(Write, key).or_else(|refusal| self.either(refusal, Write, Resource::DefaultExchange)),
            Destination::TOPIC_EXCHANGE => self.rights.check(Write, Resource::Topic(key)),
            _ => self.rights.check(Write, source(exchange, key)),
        }
    }

    /// With whatever key a message happens to have.
    fn send_anything_to(self, exchange: &str) -> Result<(), Error> {
        self.rights.check(Write, if exchange.is_empty() { Resource::AnyQueue } else { source(exchange, "#") })
    }

    pub(crate) fn use_queue(self, right: Right, name: &str) -> Result<(), Error> {
        if self.rights.limits.is_none() {
            return Ok(());
        }
        let has_temporary_name = Destination::is_temporary_queue(name);
        let is_special = has_temporary_name || Subscription::is_queue_name(name);
        match is_special.then(|| self.host.queue(name).ok()).flatten() {
            Some(queue) if queue.spec.topic.is_some() => {
                self.use_subscription(right, &queue.spec, &self.host.bindings_to(&queue.name))
            }
            Some(queue) => self.rights.check(right, plain(&queue.spec)),
            // A caller may have gone before its reply comes.
            None if has_temporary_name => self.rights.check(right, Resource::TemporaryQueue(name)),
            None if name == SCHEDULE => self.rights.check(right, Resource::Schedule),
            None => self.rights.check(right, Resource::Queue(name)),
        }
    }

    /// Any right to a queue is one to know that it is there.
    pub(crate) fn see_queue(self, name: &str) -> Result<(), Error> {
        self.send_to("", name).or_else(|_| self.use_queue(Create, name)).or_else(|_| self.use_queue(Read, name))
    }

    pub(crate) fn see_exchange(self, name: &str) -> Result<(), Error> {
        let has = |right| self.rights.check(right, Resource::Exchange(name));
        // Every virtual host has the same built-in ones.
        if name.starts_with("amq.") { Ok(()) } else { has(Write).or_else(|_| has(Create)).or_else(|_| has(Read)) }
    }

    pub(crate) fn make_queue(self, spec: &QueueSpec) -> Result<(), Error> {
        self.rights.check(Create, plain(spec))?;
        if self.forward(&spec.arguments)? { self.rights.check(Read, plain(spec)) } else { Ok(()) }
    }

    pub(crate) fn make_exchange(self, spec: &ExchangeSpec) -> Result<(), Error> {
        self.delete_exchange(&spec.name)?;
        if self.forward(&spec.arguments)? { self.rights.check(Read, Resource::Exchange(&spec.name)) } else { Ok(()) }
    }

    pub(crate) fn delete_exchange(self, name: &str) -> Result<(), Error> {
        self.rights.check(Create, Resource::Exchange(name))
    }

    /// Or unbind.
    pub(crate) fn bind(self, binding: &Binding) -> Result<(), Error> {
        match &binding.destination {
            Bound::Queue(name) => self.use_queue(Write, name)?,
            Bound::Exchange(name) => self.send_anything_to(name)?,
        }
        self.rights.check(Read, source(&binding.source, &binding.key))
    }

    /// `replaces` is whether a queue of its name is there with other bindings, and so would be deleted.
    pub(crate) fn subscribe(self, wanted: &Subscription, replaces: bool) -> Result<(), Error> {
        let Subscription { queue: spec, bindings } = wanted;
        if spec.topic.is_none() || !Subscription::is_queue_name(&spec.name) {
            // A native client can give any name, and would get what is sent to it.
            self.make_queue(spec)?;
            bindings.iter().try_for_each(|binding| self.bind(binding))?;
        }
        for binding in bindings {
            match &binding.destination {
                Bound::Queue(name) if *name == spec.name => {
                    self.rights.check(Read, source(&binding.source, &binding.key))
                }
                _ => self.bind(binding),
            }?;
        }
        self.forward(&spec.arguments)?;
        if replaces {
            self.use_queue(Create, &spec.name)?;
        }
        let is_new = replaces || self.host.queue(&spec.name).is_err();
        if is_new && Subscription::is_queue_name(&spec.name) {
            self.use_subscription(Create, spec, bindings)
        } else {
            Ok(())
        }
    }

    /// Its pattern may fit any queue, now or later. An administrator could give itself the right to read those.
    pub(crate) fn set_policy(self, arguments: &Table) -> Result<(), Error> {
        let diverts = self.forward(arguments)? && !self.rights.is_administrator;
        if diverts { self.rights.check(Read, Resource::Everything) } else { Ok(()) }
    }

    /// For an operator, who is no client and so owns no queue.
    pub(crate) fn manage_queue(self, right: Right, name: &str) -> Result<(), Error> {
        self.use_queue(right, name)?;
        match self.host.queue(name) {
            Ok(queue) if !self.rights.is_administrator => queue.check_access(Owner::NOBODY),
            _ => Ok(()),
        }
    }

    /// Checks the places to which arguments send messages on, and tells whether there is any.
    fn forward(self, arguments: &Table) -> Result<bool, Error> {
        let text = |name| arguments.get(name).and_then(Value::as_str);
        match (text(argument::DEAD_LETTER_EXCHANGE), text(argument::DEAD_LETTER_ROUTING_KEY)) {
            (Some(exchange), Some(key)) => self.send_to(exchange, key)?,
            (Some(exchange), None) => self.send_anything_to(exchange)?,
            // The exchange is then someone else's choice, and may be the default one.
            (None, Some(key)) => self.send_to("", key)?,
            (None, None) => {}
        }
        text(ALTERNATE).map_or(Ok(()), |exchange| self.send_anything_to(exchange))?;
        let queues = [argument::DEAD_LETTER_QUEUE, argument::EXPIRY_QUEUE];
        for name in queues.into_iter().filter_map(text) {
            self.send_to("", name)?;
            if self.host.queue(name).is_err() {
                self.rights.check(Create, Resource::Queue(name))?;
            }
        }
        Ok(queues.into_iter().chain([argument::DEAD_LETTER_EXCHANGE, ALTERNATE]).any(|name| text(name).is_some()))
    }

    /// A right to a subscription is that right to all its sources. One that goes with its subscribers is theirs to make.
    fn use_subscription(self, right: Right, spec: &QueueSpec, bindings: &[Binding]) -> Result<(), Error> {
        let is_passing = spec.exclusive || spec.auto_delete;
        let needed = if right == Create && is_passing { Read } else { right };
        let by_sources = match (bindings, &spec.topic) {
            ([], topic) => self.rights.check(needed, Resource::Topics(topic.as_deref().unwrap_or("#"))),
            _ => bindings.iter().try_for_each(|it| self.rights.check(needed, source(&it.source, &it.key))),
        };
        by_sources.or_else(|refusal| self.either(refusal, right, Resource::SubscriptionQueue(&spec.name)))
    }

    /// A second way to be allowed. The first refusal says more.
    fn either(self, refusal: Error, right: Right, resource: Resource<'_>) -> Result<(), Error> {
        self.rights.check(right, resource).map_err(|_| refusal)
    }
}

fn plain(spec: &QueueSpec) -> Resource<'_> {
    let is_temporary = spec.exclusive && Destination::is_temporary_queue(&spec.name);
    if is_temporary { Resource::TemporaryQueue(&spec.name) } else { Resource::Queue(&spec.name) }
}

/// What a binding with that key draws from.
fn source<'a>(exchange: &'a str, key: &'a str) -> Resource<'a> {
    match exchange {
        Destination::TOPIC_EXCHANGE => Resource::Topics(key),
        Destination::TEMP_TOPIC_EXCHANGE if key.starts_with(Destination::TEMP_TOPIC_KEY_PREFIX) => {
            Resource::TemporaryTopic
        }
        _ => Resource::Exchange(exchange),
    }
}
