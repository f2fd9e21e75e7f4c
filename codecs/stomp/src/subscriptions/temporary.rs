//! Temporary queues and topics. A label stands for a name that nobody can guess, and only its connection knows which.

use crossdock_message::{Name, Table};
use crossdock_session::{
    Binding, Bound, Command, Consume, ConsumerId, Credit, Destination, IfExists, QueueSpec, unique_name,
};

use super::{Backing, Subscription, Subscriptions};
use crate::deliver::Recipient;
use crate::escape::Version;
use crate::fault::Fault;
use crate::limits::MAX_TEMPORARIES;
use crate::requests::Requests;
use crate::route::Route;
use crate::settle::AckMode;

impl Subscriptions {
    /// For a SEND, whose first mention of a label also subscribes to it.
    pub(crate) fn mention_temporary(
        &mut self,
        destination: &Destination,
        version: Version,
        requests: &mut Requests<'_>,
    ) -> Result<Route, Fault> {
        if let Some(route) = self.temporaries.get(destination) {
            return Ok(route.clone());
        }
        let route = self.temporary(destination, requests)?;
        let queue = if route.exchange.is_empty() { route.key.clone() } else { collect(&route, requests) };
        let id = destination.to_string();
        let label = Some(Name::from(&*id));
        let consumer = self.add(Subscription {
            recipient: Recipient::new(version, AckMode::Auto, Some(&id), &[(destination.clone(), route.clone())]),
            id: id.into(),
            destinations: vec![destination.clone()],
            backing: Backing::Implicit(queue.clone()),
            cancelled: false,
        })?;
        let (credit, arguments) = (Credit::Unlimited, Table::new());
        let consume = Consume {
            consumer,
            label,
            queue,
            auto_accept: true,
            credit,
            exclusive: false,
            arguments,
            further_parts: 0,
        };
        requests.push(Command::Consume(Box::new(consume)));
        Ok(route)
    }

    /// Makes the destination if its label is new.
    pub(super) fn temporary(&mut self, destination: &Destination, requests: &mut Requests<'_>) -> Result<Route, Fault> {
        if let Some(route) = self.temporaries.get(destination) {
            return Ok(route.clone());
        }
        if self.temporaries.len() == MAX_TEMPORARIES {
            let what = "temporary queues and topics on a connection; reuse one";
            return Err(Fault::TooMany { what, limit: MAX_TEMPORARIES });
        }
        let route = if matches!(destination, Destination::TempTopic(_)) {
            Route {
                exchange: Destination::TEMP_TOPIC_EXCHANGE.into(),
                key: unique_name(Destination::TEMP_TOPIC_KEY_PREFIX),
            }
        } else {
            let spec = QueueSpec::temporary();
            let route = Route::to_queue(spec.name.clone());
            requests.push(Command::DeclareQueue(Box::new(spec), IfExists::MustMatch));
            route
        };
        self.temporaries.insert(destination.clone(), route.clone());
        Ok(route)
    }

    /// The consumer and the queue that the mention of a label made, unless a SUBSCRIBE has taken over.
    pub(super) fn implicit_subscription(&self, destination: &Destination) -> Option<(ConsumerId, Name)> {
        let consumer = self.by_id.get(&*destination.to_string())?;
        match &self.by_consumer[consumer].backing {
            Backing::Implicit(queue) => Some((*consumer, queue.clone())),
            _ => None,
        }
    }
}

/// Makes the queue of a temporary topic's implicit subscription.
fn collect(Route { exchange, key }: &Route, requests: &mut Requests<'_>) -> Name {
    let queue = QueueSpec { auto_delete: true, topic: Some(key.clone()), ..QueueSpec::temporary() };
    let name = queue.name.clone();
    let (source, destination) = (exchange.clone(), Bound::Queue(name.clone()));
    let bindings = vec![Binding { source, destination, key: key.clone(), arguments: Table::new() }];
    requests.push(Command::DeclareSubscription(Box::new(crossdock_session::Subscription { queue, bindings })));
    name
}
