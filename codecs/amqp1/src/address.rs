//! Addresses: plain names, destinations as in STOMP, and RabbitMQ's `/queues/Q` and `/exchanges/X/KEY`.

use std::sync::Arc;

use crossdock_message::{MAX_NAME_BYTES, Name};
use crossdock_session::{Command, Destination, QueueSpec};
use percent_encoding::percent_decode_str;

use crate::fault::{Condition, Fault};

/// What a plain name stands for. The numbers are those of the JMS mapping's annotations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Queue = 0,
    Topic = 1,
    TemporaryQueue = 2,
    TemporaryTopic = 3,
}

impl Kind {
    pub(crate) const ALL: [Self; 4] = [Self::Queue, Self::Topic, Self::TemporaryQueue, Self::TemporaryTopic];

    pub(crate) fn capability(self) -> &'static str {
        ["queue", "topic", "temporary-queue", "temporary-topic"][self as usize]
    }

    pub(crate) fn numbered(number: Option<i64>) -> Self {
        Self::ALL.into_iter().find(|kind| Some(*kind as i64) == number).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    /// It is made on first use.
    Queue(Name),
    ExistingQueue(Name),
    /// A caller's, which may have gone.
    ReplyQueue(Name),
    /// A topic is one too. With `reports_unroutable`, as in RabbitMQ, what no queue takes is released.
    Exchange {
        name: Name,
        key: Name,
        reports_unroutable: bool,
    },
}

impl Address {
    pub(crate) fn parse(text: &str, kind: Kind) -> Result<Self, Fault> {
        let invalid = |why: &dyn std::fmt::Display| {
            Condition::INVALID_FIELD.because(format_args!("invalid address: {why}: {text:?}"))
        };
        let checked = |name: &str| match name.len() {
            0..=MAX_NAME_BYTES => Ok(Name::from(name)),
            _ => Err(invalid(&format_args!("a name in it is over {MAX_NAME_BYTES} bytes"))),
        };
        let decoded = |part| checked(&percent_decode_str(part).decode_utf8().map_err(|error| invalid(&error))?);
        if let Some(name) = text.strip_prefix("/queues/") {
            return decoded(name).map(Self::ExistingQueue);
        } else if let Some(rest) = text.strip_prefix("/exchanges/") {
            let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
            return Ok(Self::Exchange { name: decoded(name)?, key: decoded(key)?, reports_unroutable: true });
        } else if text.starts_with('/') {
            return Self::of(text.parse().map_err(|error| invalid(&error))?)
                .ok_or_else(|| invalid(&"ask for a dynamic node"));
        }
        let (kind, name) = match (text.strip_prefix("queue://"), text.strip_prefix("topic://")) {
            (Some(name), _) => (Kind::Queue, name),
            (_, Some(name)) => (Kind::Topic, name),
            _ => (kind, text),
        };
        match (kind, checked(name)?) {
            (_, name) if name.is_empty() => Err(invalid(&"it has no name")),
            (Kind::Topic, key) => Ok(Self::topic(key)),
            // No client can make a queue with such a name.
            (Kind::Queue, name) if !name.starts_with("amq.") => Ok(Self::Queue(name)),
            (_, name) => Ok(Self::ExistingQueue(name)),
        }
    }

    fn topic(key: Name) -> Self {
        Self::Exchange { name: Destination::TOPIC_EXCHANGE.into(), key, reports_unroutable: false }
    }

    /// None for a label that only a STOMP connection could know.
    fn of(destination: Destination) -> Option<Self> {
        Some(match destination {
            Destination::Queue(name) => Self::Queue(name),
            Destination::ExistingQueue(name) => Self::ExistingQueue(name),
            Destination::ReplyQueue(name) => Self::ReplyQueue(name),
            Destination::Topic(key) => Self::topic(key),
            Destination::Exchange { name, key } => Self::Exchange { name, key, reports_unroutable: false },
            Destination::TempQueue(_) | Destination::TempTopic(_) => return None,
        })
    }

    /// As a reply address for other protocols: a queue's bare name, or a destination.
    pub(crate) fn into_neutral(self) -> String {
        match self {
            Self::Queue(name) | Self::ExistingQueue(name) | Self::ReplyQueue(name) => name.into(),
            Self::Exchange { name, key, .. } if name == Destination::TOPIC_EXCHANGE => {
                Destination::Topic(key).to_string()
            }
            Self::Exchange { name, key, .. } => Destination::Exchange { name, key }.to_string(),
        }
    }

    /// The other way. It means the same with its kind or without.
    pub(crate) fn from_neutral(text: &str) -> (String, Kind) {
        let parsed = Destination::has_prefix(text).then(|| text.parse().ok().and_then(Self::of)).flatten();
        match parsed.unwrap_or_else(|| Self::Queue(text.into())) {
            Self::Queue(name) | Self::ExistingQueue(name) | Self::ReplyQueue(name) => Self::of_queue(&name),
            Self::Exchange { key, .. } if key.starts_with(Destination::TEMP_TOPIC_KEY_PREFIX) => {
                (text.into(), Kind::TemporaryTopic)
            }
            Self::Exchange { .. } => (text.into(), Kind::Topic),
        }
    }

    /// Where a message was sent.
    pub(crate) fn of_route(exchange: &Name, key: &Name) -> (String, Kind) {
        match exchange.as_str() {
            "" => Self::of_queue(key),
            Destination::TOPIC_EXCHANGE if !key.starts_with('/') && !key.is_empty() => (key.to_string(), Kind::Topic),
            _ => Self::from_neutral(&Destination::Exchange { name: exchange.clone(), key: key.clone() }.to_string()),
        }
    }

    fn of_queue(name: &str) -> (String, Kind) {
        let kind = if Destination::is_temporary_queue(name) { Kind::TemporaryQueue } else { Kind::Queue };
        let is_plain = !name.starts_with('/') && !name.contains("://");
        (if is_plain { name.into() } else { Destination::ReplyQueue(name.into()).to_string() }, kind)
    }

    /// What shows that a link to it can be of any use.
    pub(crate) fn inspection(&self) -> Command {
        match self {
            Self::ExistingQueue(name) => Command::InspectQueue { name: name.clone(), any_owner: true },
            Self::Exchange { name, .. } if !name.is_empty() => Command::InspectExchange(name.clone()),
            _ => Command::Ping,
        }
    }
}

/// An address in the terms of a send.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) exchange: Name,
    pub(crate) key: Name,
    pub(crate) mandatory: bool,
    pub(crate) create: Option<Arc<QueueSpec>>,
}

impl From<Address> for Route {
    fn from(address: Address) -> Self {
        let to_queue = |key, mandatory, create| Self { exchange: Name::default(), key, mandatory, create };
        match address {
            Address::Queue(name) => to_queue(name.clone(), true, Some(Arc::new(QueueSpec::on_demand(name)))),
            Address::ExistingQueue(name) => to_queue(name, true, None),
            Address::ReplyQueue(name) => to_queue(name, false, None),
            Address::Exchange { name, key, reports_unroutable } => {
                Self { exchange: name, key, mandatory: reports_unroutable, create: None }
            }
        }
    }
}
