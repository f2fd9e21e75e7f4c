//! A session's latest routes. Sending by one of them again takes no lock on the topology, which all sessions share.

use std::sync::Arc;

use crossdock_message::{Message, Name};
use crossdock_session::{Error, ErrorKind};

use super::client::Client;
use crate::errors::check_name_length;
use crate::routing::{MAX_ROUTING_KEYS, Query, Targets, Traffic};

/// Few enough that looking through them in vain costs less than routing does.
const MAX_EARLIER: usize = 7;

pub(super) struct Route {
    exchange: Name,
    routing_key: Name,
    /// Of the topology and the rights. There is none if the route holds for one message only.
    version: Option<u64>,
    pub(super) targets: Targets,
    pub(super) traffic: Arc<Traffic>,
}

#[derive(Default)]
pub(super) struct Routes {
    current: Option<Route>,
    /// The least recently used first.
    earlier: Vec<Route>,
}

impl Routes {
    /// Of the current route.
    pub(super) fn targets(&self) -> &Targets {
        &self.current.as_ref().expect("a message has been routed").targets
    }

    /// Whether one of them shows that the queue is there.
    #[inline]
    pub(super) fn vouch_for(&self, queue: &Name, version: u64) -> bool {
        let mut holding = self.current.iter().chain(&self.earlier).filter(|route| route.version == Some(version));
        holding.any(|route| route.targets.iter().next().is_some_and(|first| first.name == *queue))
    }

    #[inline(always)]
    pub(super) fn is_current(&self, client: &Client, message: &Message) -> bool {
        self.current.as_ref().is_some_and(|route| route.fits(client, message))
    }

    /// Gives the route to [follow](Routes::follow), for a message that does not go by the current one.
    pub(super) fn next(&mut self, client: &Client, message: &Message) -> Result<Route, Error> {
        match self.earlier.iter().position(|route| route.fits(client, message)) {
            Some(index) => Ok(self.earlier.remove(index)),
            None => Route::work_out(client, message, has_one_key(message).then(|| client.routing_version())),
        }
    }

    pub(super) fn follow(&mut self, route: Route) {
        let version = route.version;
        self.earlier.extend(self.current.replace(route).filter(|last| last.version.is_some()));
        // An outdated route may be all that holds a deleted queue.
        self.earlier.retain(|route| route.version >= version);
        if self.earlier.len() > MAX_EARLIER {
            self.earlier.remove(0);
        }
    }

    /// Sends the current message elsewhere.
    pub(super) fn divert(&mut self, targets: Targets) {
        self.current = self.current.take().map(|route| Route { version: None, targets, ..route });
    }
}

impl Route {
    #[inline(always)]
    fn fits(&self, client: &Client, message: &Message) -> bool {
        self.version == Some(client.routing_version())
            && self.routing_key == message.annotations().routing_key
            && self.exchange == message.annotations().exchange
            && has_one_key(message)
    }

    fn work_out(client: &Client, message: &Message, version: Option<u64>) -> Result<Self, Error> {
        let annotations = message.annotations();
        if annotations.routing_keys().count() > MAX_ROUTING_KEYS {
            let cause = format!("a message may have {MAX_ROUTING_KEYS} routing keys, with those in CC and BCC");
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        annotations.routing_keys().try_for_each(|key| check_name_length("routing key", key))?;
        client.may().send(annotations)?;
        let query = Query::new(message, &client.sender);
        let (targets, traffic) = client.host.route(&query)?;
        let (exchange, routing_key) = (annotations.exchange.clone(), annotations.routing_key.clone());
        Ok(Self { exchange, routing_key, version: version.filter(|_| !query.was_opened()), targets, traffic })
    }
}

#[inline(always)]
fn has_one_key(message: &Message) -> bool {
    message.annotations().extras.is_none() || message.annotations().routing_keys().count() == 1
}
