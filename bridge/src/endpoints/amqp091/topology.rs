//! Turns destinations into queues, exchanges and bindings, as RabbitMQ's STOMP does.
//!
//! A queue that exists is never declared again, so it may have any type and any arguments.

use crossdock_session::Destination;
use lapin::options::{QueueBindOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::types::{FieldTable, ShortString};
use lapin::{Channel, ErrorKind};

use super::connection::{Link, outage};
use crate::endpoints::parse_destination;
use crate::{Failure, SourceOptions};

/// Where to publish.
#[derive(Clone, Debug)]
pub(super) struct Route {
    pub(super) exchange: ShortString,
    pub(super) key: ShortString,
    /// Whether a message that no queue takes has failed.
    pub(super) mandatory: bool,
}

impl Route {
    pub(super) fn to_queue(name: ShortString) -> Self {
        Self { exchange: ShortString::default(), key: name, mandatory: true }
    }

    /// Makes a `/queue/` that is missing.
    pub(super) async fn prepare(link: &Link, destination: &str) -> Result<Self, Failure> {
        Ok(match parse_destination(destination)? {
            Destination::Queue(name) => Self::to_queue(ensure_queue(link, &name).await?),
            Destination::ExistingQueue(name) => Self::to_queue(short(&name)?),
            Destination::Topic(key) => {
                Self { exchange: Destination::TOPIC_EXCHANGE.into(), key: short(&key)?, mandatory: false }
            }
            Destination::Exchange { name, key } => Self { exchange: short(&name)?, key: short(&key)?, mandatory: true },
            _ => return Err(temporary(destination)),
        })
    }
}

/// The queue to consume, made and bound if need be.
pub(super) async fn source_queue(
    link: &Link,
    channel: &Channel,
    options: &SourceOptions,
) -> Result<ShortString, Failure> {
    let (exchange, key) = match parse_destination(&options.destination)? {
        Destination::Queue(name) => return ensure_queue(link, &name).await,
        Destination::ExistingQueue(name) => return short(&name),
        Destination::Topic(key) => (Destination::TOPIC_EXCHANGE.into(), Destination::pattern(&key).unwrap_or(key)),
        Destination::Exchange { name, .. } if name.is_empty() => {
            return Err(Failure::Unusable("the default exchange has no subscribers; write `/queue/NAME`".into()));
        }
        Destination::Exchange { name, key } => (name, key),
        _ => return Err(temporary(&options.destination)),
    };
    let queue = if let Some(name) = &options.subscription {
        ensure_queue(link, &format!("{}.{name}", options.client_id.as_deref().unwrap_or_default())).await?
    } else {
        let exclusive = QueueDeclareOptions { exclusive: true, ..QueueDeclareOptions::default() };
        declare(channel, &ShortString::default(), exclusive).await.map_err(outage)?
    };
    let (options, arguments) = (QueueBindOptions::default(), FieldTable::default());
    channel.queue_bind(queue.clone(), short(&exchange)?, short(&key)?, options, arguments).await.map_err(outage)?;
    Ok(queue)
}

/// A round trip to the queue itself, behind whatever the channel has sent to it. A failure closes the channel.
pub(super) async fn touch(channel: &Channel, queue: &ShortString) -> lapin::Result<()> {
    declare(channel, queue, QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() }).await.map(drop)
}

async fn ensure_queue(link: &Link, name: &str) -> Result<ShortString, Failure> {
    let name = short(name)?;
    let Err(error) = touch(&link.channel().await?, &name).await else { return Ok(name) };
    match error.kind() {
        ErrorKind::ProtocolError(close) if *close.kind() == AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND) => {
            let durable = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
            declare(&link.channel().await?, &name, durable).await.map_err(outage)
        }
        // A user who may not look at a queue may still be allowed to publish to it.
        _ if error.is_amqp_soft_error() => Ok(name),
        _ => Err(outage(error)),
    }
}

async fn declare(channel: &Channel, name: &ShortString, options: QueueDeclareOptions) -> lapin::Result<ShortString> {
    Ok(channel.queue_declare(name.clone(), options, FieldTable::default()).await?.name().clone())
}

fn short(name: &str) -> Result<ShortString, Failure> {
    ShortString::try_new(name).map_err(|_| Failure::Unusable(format!("the name {name:?} is over AMQP's 255 bytes")))
}

fn temporary(destination: &str) -> Failure {
    Failure::Unusable(format!("the destination {destination:?} does not outlast a connection"))
}
