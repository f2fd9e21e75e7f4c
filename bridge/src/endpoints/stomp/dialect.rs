//! What the standard leaves to each broker: destinations, prefetch, durable subscriptions and ids.
//!
//! What a broker would ignore is refused here, so no setting is lost without a word.

use std::fmt;

use crossdock_session::Destination;
use crossdock_stomp::client_side::{BrokerFrame, ClientFrame};

use crate::{Failure, SourceOptions};

/// Artemis counts its prefetch in bytes. This many are allowed for each message.
const ARTEMIS_WINDOW_BYTES: usize = 16 * 1024;
/// Less than Artemis charges for the smallest message.
const ARTEMIS_MIN_MESSAGE_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    ActiveMq,
    Artemis,
    RabbitMq,
    Crossdock,
    Other,
}

/// A destination in one broker's spelling.
#[derive(Debug)]
pub(super) struct Route {
    pub(super) destination: String,
    /// Artemis knows `/queue/` and `/topic/` only if it was set up to, but always knows this.
    pub(super) routing_type: Option<&'static str>,
}

impl Dialect {
    pub(super) fn of(server: &str) -> Self {
        let known = [
            ("Artemis", Self::Artemis),
            ("ActiveMQ", Self::ActiveMq),
            ("RabbitMQ", Self::RabbitMq),
            ("Crossdock", Self::Crossdock),
        ];
        known.into_iter().find(|(name, _)| server.contains(name)).map_or(Self::Other, |(_, dialect)| dialect)
    }

    /// Whether AMQP 0-9-1's model is behind it, with exchanges, queue arguments and times in seconds.
    pub(super) fn has_exchanges(self) -> bool {
        matches!(self, Self::RabbitMq | Self::Crossdock)
    }

    pub(super) fn route(self, destination: &Destination) -> Result<Route, Failure> {
        let (destination, routing_type) = match (self, destination) {
            _ if self.has_exchanges() => (destination.to_string(), None),
            (Self::Artemis, Destination::Queue(name)) => (name.to_string(), Some("ANYCAST")),
            (Self::Artemis, Destination::Topic(name)) => (name.to_string(), Some("MULTICAST")),
            (_, Destination::Queue(name)) => ([Destination::QUEUE, name].concat(), None),
            (_, Destination::Topic(name)) => ([Destination::TOPIC, name].concat(), None),
            _ => {
                let written = destination.to_string();
                return Err(Failure::Unusable(format!("{self} has no {written:?}; use /queue/ or /topic/")));
            }
        };
        Ok(Route { destination, routing_type })
    }

    pub(super) fn check_source(self, options: &SourceOptions) -> Result<(), Failure> {
        let cause = match self {
            Self::RabbitMq if options.selector.is_some() => "RabbitMQ ignores selectors; remove `selector`",
            Self::RabbitMq if options.transacted => "RabbitMQ's transactions are not atomic; use at-least-once",
            Self::RabbitMq if options.client_id.is_some() && options.subscription.is_none() => {
                "RabbitMQ has no client ids; remove `client-id`"
            }
            Self::Artemis if options.transacted => {
                "Artemis leaves STOMP's ACKs out of transactions; set `detects-duplicates = true` at both ends"
            }
            Self::Other if options.selector.is_some() || options.subscription.is_some() => {
                tracing::warn!("STOMP has no standard selectors or durable subscriptions; asking as of ActiveMQ");
                return Ok(());
            }
            _ => return Ok(()),
        };
        Err(Failure::Unusable(cause.into()))
    }

    /// The headers of a SUBSCRIBE, but for its id and its mode.
    pub(super) fn subscribe(
        self,
        frame: &mut ClientFrame,
        destination: &Destination,
        options: &SourceOptions,
    ) -> Result<(), Failure> {
        let route = match destination {
            Destination::Topic(name)
                if self == Self::RabbitMq
                    && let Some(pattern) = Destination::pattern(name) =>
            {
                self.route(&Destination::Topic(pattern))
            }
            _ => self.route(destination),
        }?;
        frame.header("destination", &route.destination);
        route.routing_type.inspect(|routing_type| frame.header("subscription-type", routing_type));
        options.selector.as_ref().inspect(|selector| frame.header("selector", selector));

        let prefetch = usize::from(options.prefetch.max(1));
        if self == Self::Artemis {
            frame.header("consumer-window-size", &(prefetch * ARTEMIS_WINDOW_BYTES).to_string());
        }
        if matches!(self, Self::ActiveMq | Self::Other) {
            frame.header("activemq.prefetchSize", &prefetch.to_string());
        }
        if self.has_exchanges() || self == Self::Other {
            frame.header("prefetch-count", &prefetch.to_string());
        }

        match (self, &options.subscription) {
            (Self::RabbitMq, Some(name)) => {
                frame.header("x-queue-name", &format!("{}.{name}", options.client_id.as_deref().unwrap_or_default()));
                frame.header("durable", "true");
                frame.header("auto-delete", "false");
            }
            (Self::RabbitMq, None) if matches!(destination, Destination::Topic(_) | Destination::Exchange { .. }) => {
                frame.header("exclusive", "true");
            }
            (Self::ActiveMq | Self::Other, Some(name)) => frame.header("activemq.subscriptionName", name),
            (Self::Artemis | Self::Crossdock, Some(name)) => frame.header("durable-subscription-name", name),
            (_, None) => {}
        }
        Ok(())
    }

    /// More unread messages than a broker that heeds the prefetch can have sent.
    pub(super) fn inbox_size(self, prefetch: u16) -> usize {
        let prefetch = usize::from(prefetch.max(1));
        match self {
            Self::Artemis => prefetch * (ARTEMIS_WINDOW_BYTES / ARTEMIS_MIN_MESSAGE_BYTES),
            _ => 2 * prefetch + 1024,
        }
    }

    pub(super) fn stable_id(self, message: &BrokerFrame) -> Option<String> {
        let header = |name| message.header(name).filter(|value| !value.is_empty());
        match self {
            Self::ActiveMq => header("message-id").map(str::to_owned),
            // The copies of one send share an id, and dead-lettering can bring several to one queue.
            Self::Crossdock => {
                let deaths = ["x-first-death-queue", "x-last-death-queue"].into_iter().filter_map(header);
                Some(deaths.fold(header("message-id")?.to_owned(), |id, queue| format!("{id}+{queue}")))
            }
            // The consumer's number may come first. A new journal counts from the start again, hence the time.
            Self::Artemis => Some(format!("{}@{}", header("message-id")?.rsplit(',').next()?, header("timestamp")?)),
            // Two binary ids may have become the same text.
            Self::RabbitMq => header("amqp-message-id").filter(|id| !id.contains('\u{fffd}')).map(str::to_owned),
            Self::Other => None,
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ActiveMq => "ActiveMQ",
            Self::Artemis => "Artemis",
            Self::RabbitMq => "RabbitMQ",
            Self::Crossdock => "Crossdock",
            Self::Other => "this STOMP broker",
        })
    }
}
