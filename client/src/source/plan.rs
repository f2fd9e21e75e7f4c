//! Works out the queues and bindings that a consumer implies.
//!
//! Topics and exchanges feed one queue, so a message that several of them take arrives once. The names of queues are
//! those that STOMP gives, so a subscription can be resumed over either.

use crossdock_message::{self as wire, Name};
use crossdock_session::{Binding, Bound, Destination as Part, QueueSpec, Subscription, argument};

use super::{ConsumerBuilder, Named};
use crate::channel::{Declaration, Plan, Purpose};
use crate::destination::route_of;
use crate::value::{check_arguments, checked_name};
use crate::{Error, Result, Session};

impl ConsumerBuilder {
    pub(super) fn plan(&self, purpose: Purpose) -> Result<Plan> {
        let (mut queues, mut patterns, mut routes, mut declarations) = (vec![], vec![], vec![], vec![]);
        for part in &self.source.as_ref().map_err(Error::clone)?.parts {
            let (exchange, key) = route_of(part)?;
            match (part, Part::pattern(&key)) {
                (Part::Queue(_), Some(pattern)) => patterns.push(pattern),
                (Part::Topic(_), Some(pattern)) => routes.push((exchange, pattern)),
                _ if !exchange.is_empty() => routes.push((exchange, key)),
                (Part::Queue(_), None) => {
                    let arguments = self.queue_arguments.clone();
                    declarations.push(Declaration::Queue(QueueSpec { arguments, ..QueueSpec::on_demand(key.clone()) }));
                    queues.push(key);
                }
                _ => queues.push(key),
            }
        }
        let has_queues = !queues.is_empty() || !patterns.is_empty();
        self.check(purpose, has_queues, !routes.is_empty(), !declarations.is_empty())?;

        let (mut arguments, mut private_queue) = (self.arguments.clone(), None);
        if has_queues {
            self.filter.iter().for_each(|(name, value)| arguments.set(name.clone(), value.clone()));
        }
        if !routes.is_empty() {
            let subscription = self.subscription(routes)?;
            let name = subscription.queue.name.clone();
            private_queue = (!has_queues && self.subscription.is_none()).then(|| name.clone());
            queues.push(name);
            declarations.push(Declaration::Subscription(subscription));
        }
        if !patterns.is_empty() {
            if let Some(name) = queues.iter().find(|name| Part::pattern(name).is_some()) {
                return Err(Error::invalid(format_args!(
                    "beside a wildcard, the queue {name:?} would be taken for one"
                )));
            }
            arguments.set(argument::WILDCARD, true);
            queues.extend(patterns);
        }
        let queue = queues.remove(0);
        if !queues.is_empty() {
            arguments.set(argument::ALSO_FROM, wire::Value::List(queues.iter().map(|it| it.as_str().into()).collect()));
        }
        if purpose == Purpose::Browsing {
            arguments.set(argument::BROWSE, true);
        }
        [&arguments, &self.filter, &self.queue_arguments].into_iter().try_for_each(check_arguments)?;
        let sole = self.subscription.as_ref().is_some_and(|named| !named.shared);
        Ok(Plan { declarations, queue, sole, private_queue, arguments, prefetch: self.prefetch, purpose })
    }

    /// Refuses what could not do as the application means.
    fn check(&self, purpose: Purpose, has_queues: bool, has_topics: bool, makes_queues: bool) -> Result<()> {
        let (no_local, has_id) =
            (self.filter.get(argument::NO_LOCAL).is_some(), self.session.client().client_id().is_some());
        Err(Error::invalid(match &self.subscription {
            _ if self.prefetch == 0 => "the prefetch must be at least 1",
            _ if purpose == Purpose::Browsing && has_topics => "only queues can be browsed",
            _ if !self.queue_arguments.is_empty() && !has_topics && !makes_queues => {
                "this consumer makes no queue, so queue arguments would shape none"
            }
            None if !has_queues && !self.arguments.is_empty() => {
                "each consumer of a topic gets its own copy, so none can be exclusive or have a priority; \
                 share a subscription"
            }
            Some(_) if has_queues => "only topics and exchanges have subscriptions",
            Some(named) if named.name.is_empty() => "a subscription's name must not be empty",
            Some(named) if named.shared && no_local => "a shared subscription cannot be no-local",
            Some(named) if !named.shared && !has_id => {
                "a durable subscription needs `ClientBuilder::client_id`, unless it is shared"
            }
            _ => return Ok(()),
        }))
    }

    fn subscription(&self, routes: Vec<(Name, Name)>) -> Result<Subscription> {
        let queue = match &self.subscription {
            Some(Named { name, durable, .. }) => QueueSpec {
                generated_name: true,
                durable: *durable,
                auto_delete: !durable,
                ..QueueSpec::on_demand(subscription_queue(&self.session, name, *durable)?)
            },
            None => QueueSpec { auto_delete: true, ..QueueSpec::temporary() },
        };
        let queue = QueueSpec { topic: Some(routes[0].1.clone()), arguments: self.queue_arguments.clone(), ..queue };
        let bind = |(source, key)| Binding {
            source,
            destination: Bound::Queue(queue.name.clone()),
            key,
            arguments: self.filter.clone(),
        };
        Ok(Subscription { bindings: routes.into_iter().map(bind).collect(), queue })
    }
}

pub(crate) fn subscription_queue(session: &Session, name: &str, durable: bool) -> Result<Name> {
    let queue = Subscription::queue_name(session.client().client_id(), name, durable);
    checked_name("the name of a subscription's queue, which includes the client id,", &queue)
}
