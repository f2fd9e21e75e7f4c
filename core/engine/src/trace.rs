//! Logs the messages of chosen destinations, and is switched on while the broker runs.
//!
//! It sits beside the interceptors, but after routing, so that a queue's trace has what any exchange sends there.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossdock_message::{Message, Name};
use crossdock_session::{Destination, Error, ErrorKind};

use crate::locks::RwLock;
use crate::routing::Targets;
use crate::wildcard::covers;
use crate::{Caller, Engine};

const MAX_TRACES: usize = 100;
const EXCERPT_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    pub host: Name,
    /// `/queue/Q`, `/topic/T` or `/exchange/X`. `T` may have wildcards.
    pub destination: String,
}

#[derive(Default)]
pub(crate) struct Tracer {
    is_on: AtomicBool,
    traced: RwLock<Vec<(Name, Destination)>>,
}

impl Tracer {
    #[inline]
    pub(crate) fn on_send(&self, caller: &Caller, message: &Message, targets: &Targets) {
        if self.is_on.load(Relaxed) {
            let queues: Vec<_> = targets.iter().map(|queue| queue.name.as_str()).collect();
            self.log("sent", caller, message, &queues);
        }
    }

    #[inline]
    pub(crate) fn on_deliver(&self, caller: &Caller, queue: &str, message: &Message) {
        if self.is_on.load(Relaxed) {
            self.log("delivered", caller, message, &[queue]);
        }
    }

    #[cold]
    fn log(&self, what: &str, caller: &Caller, message: &Message, queues: &[&str]) {
        let annotations = message.annotations();
        let (exchange, key) = (&annotations.exchange, &annotations.routing_key);
        let fits = |destination: &Destination| match destination {
            Destination::Topic(pattern) => exchange == Destination::TOPIC_EXCHANGE && covers(pattern, key),
            Destination::Exchange { name, key: wanted } => name == exchange && (wanted.is_empty() || wanted == key),
            Destination::Queue(name) => queues.contains(&name.as_str()) || (exchange.is_empty() && key == name),
            _ => false,
        };
        if !self.traced.read().iter().any(|(host, destination)| *host == caller.virtual_host && fits(destination)) {
            return;
        }
        // A body that is on the disk is not waited for.
        let body = Some(message.body()).filter(|body| body.extent().is_none());
        let excerpt = body.and_then(|body| body.read(0, EXCERPT_BYTES).ok()).unwrap_or_default();
        tracing::info!(
            target: "trace",
            id = %annotations.identity,
            user = ?caller.user,
            vhost = ?caller.virtual_host,
            ?exchange,
            ?key,
            ?queues,
            bytes = message.body().len(),
            body = ?String::from_utf8_lossy(&excerpt),
            "a message is {what}",
        );
    }
}

impl Engine {
    pub fn traces(&self) -> Vec<Trace> {
        let traced = self.0.tracer.traced.read();
        traced
            .iter()
            .map(|(host, destination)| Trace { host: host.clone(), destination: destination.to_string() })
            .collect()
    }

    /// Tells whether that changed anything. A trace lasts until the broker stops.
    pub fn set_trace(&self, Trace { host, destination }: Trace, on: bool) -> Result<bool, Error> {
        let wanted = match destination.parse() {
            Ok(Destination::Topic(key)) => Destination::Topic(Destination::pattern(&key).unwrap_or(key)),
            Ok(Destination::Queue(name) | Destination::ExistingQueue(name)) => Destination::Queue(name),
            Ok(exchange @ Destination::Exchange { .. }) => exchange,
            _ => {
                let cause = format!("cannot trace '{destination}'; give /queue/Q, /topic/T or /exchange/X");
                return Err(Error::new(ErrorKind::InvalidArgument, cause));
            }
        };
        if on {
            self.0.host(&host)?;
        }
        let (wanted, mut traced) = ((host, wanted), self.0.tracer.traced.write());
        match traced.iter().position(|known| *known == wanted) {
            None if on && traced.len() == MAX_TRACES => {
                return Err(Error::new(
                    ErrorKind::LimitExceeded,
                    format!("{MAX_TRACES} traces are on; stop one first"),
                ));
            }
            None if on => traced.push(wanted),
            Some(index) if !on => drop(traced.remove(index)),
            _ => return Ok(false),
        }
        self.0.tracer.is_on.store(!traced.is_empty(), Relaxed);
        Ok(true)
    }
}
