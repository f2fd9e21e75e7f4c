//! How each broker spells a destination, which AMQP 1.0 leaves open.
//!
//! A broker that is not known gets JMS's spelling: the plain name, with a capability that says what kind it is.

use crossdock_session::Destination;
use fe2o3_amqp_types::performatives::Open;
use fe2o3_amqp_types::primitives::{Array, Symbol, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Failure;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Jms,
    /// It overlooks capabilities, and wants `topic://`.
    ActiveMqClassic,
    RabbitMq,
}

impl Dialect {
    pub(super) fn of(open: &Open) -> Result<Self, Failure> {
        let property = |name: &str| match open.properties.as_ref().and_then(|it| it.get(&Symbol::from(name))) {
            Some(Value::String(text)) => text.as_str(),
            _ => "",
        };
        match property("product") {
            "RabbitMQ" if property("version").starts_with("3.") => {
                Err(Failure::Unusable("RabbitMQ 3 lacks the AMQP 1.0 addresses of RabbitMQ 4; write `amqp://`".into()))
            }
            "RabbitMQ" => Ok(Self::RabbitMq),
            "ActiveMQ" => Ok(Self::ActiveMqClassic),
            _ => Ok(Self::Jms),
        }
    }

    pub(super) fn address(self, destination: &Destination) -> Result<String, Failure> {
        let exchange = |name: &str, key: &str| match key {
            "" => format!("/exchanges/{}", escape(name)),
            key => format!("/exchanges/{}/{}", escape(name), escape(key)),
        };
        Ok(match (self, destination) {
            (Self::RabbitMq, Destination::Queue(name) | Destination::ExistingQueue(name)) => queue_address(name),
            (Self::RabbitMq, Destination::Topic(key)) => exchange(Destination::TOPIC_EXCHANGE, key),
            (Self::RabbitMq, Destination::Exchange { name, key }) => exchange(name, key),
            (Self::ActiveMqClassic, Destination::Topic(name)) => format!("topic://{name}"),
            (_, Destination::Queue(name) | Destination::ExistingQueue(name) | Destination::Topic(name)) => {
                name.to_string()
            }
            _ => return Err(Failure::Unusable(format!("the broker has only queues and topics, so no {destination}"))),
        })
    }

    /// An address as a parcel's `reply_to` has it.
    pub(super) fn reply_to(self, address: String, is_topic: bool) -> String {
        let unescape = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        if self == Self::RabbitMq {
            if let Some(name) = address.strip_prefix("/queues/") {
                return unescape(name);
            }
            if let Some(path) = address.strip_prefix("/exchanges/") {
                let (name, key) = path.split_once('/').unwrap_or((path, ""));
                return match (unescape(name), unescape(key).into()) {
                    (name, key) if name == Destination::TOPIC_EXCHANGE => Destination::Topic(key).to_string(),
                    (name, key) => Destination::Exchange { name: name.into(), key }.to_string(),
                };
            }
        }
        match address.strip_prefix("topic://").or(is_topic.then_some(&address)) {
            Some(name) => Destination::Topic(name.into()).to_string(),
            None => address.strip_prefix("queue://").unwrap_or(&address).to_owned(),
        }
    }
}

/// IBM MQ and Artemis take a name for a topic's unless they are told.
pub(super) fn capabilities(destination: &Destination) -> Option<Array<Symbol>> {
    let is_queue = matches!(destination, Destination::Queue(_) | Destination::ExistingQueue(_));
    Some(vec![Symbol::from(if is_queue { "queue" } else { "topic" })].into())
}

/// RabbitMQ's.
pub(super) fn queue_address(name: &str) -> String {
    format!("/queues/{}", escape(name))
}

fn escape(name: &str) -> String {
    utf8_percent_encode(name, RESERVED).to_string()
}
