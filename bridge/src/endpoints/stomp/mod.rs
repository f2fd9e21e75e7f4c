//! A broker that speaks STOMP: ActiveMQ Classic, Artemis, RabbitMQ, Crossdock, or another that keeps to the standard.
//!
//! Which it is shows only in CONNECTED, so what a broker cannot do is refused on connecting, and not before.

mod connection;
mod dialect;
mod driver;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod translate;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crossdock_session::Destination;
use futures_util::future::BoxFuture;

use self::connection::Connection;
use self::dialect::Dialect;
use self::driver::HangUps;
use self::source::StompSource;
use self::target::StompTarget;
use crate::address::Address;
use crate::endpoints::parse_destination;
use crate::{Abilities, Endpoint, Failure, Source, SourceOptions, Target, TargetOptions};

pub(crate) fn endpoint(address: Address) -> impl Endpoint {
    StompEndpoint { address, hang_ups: Mutex::default() }
}

struct StompEndpoint {
    address: Address,
    /// By destination.
    hang_ups: Mutex<HashMap<String, HangUps>>,
}

impl Endpoint for StompEndpoint {
    fn describe(&self) -> String {
        self.address.to_string()
    }

    fn addresses(&self) -> Vec<String> {
        vec![self.address.place()]
    }

    fn user(&self) -> Option<&str> {
        self.address.user.as_deref()
    }

    fn abilities(&self) -> Abilities {
        let detects_duplicates = self.address.detects_duplicates;
        // Duplicate ids are the only way to exactly-once on Artemis, which leaves ACKs out of its transactions.
        let transacts = !detects_duplicates;
        Abilities { selects: true, subscribes_durably: true, detects_duplicates, transacts, ..Abilities::default() }
    }

    fn open_source(&self, options: SourceOptions) -> BoxFuture<'_, Result<Box<dyn Source>, Failure>> {
        Box::pin(async move {
            let mut destination = parse_destination(&options.destination)?;
            let connection = self.connect(&options.destination, Some(&options)).await?;
            connection.dialect.check_source(&options)?;
            if let (Dialect::RabbitMq, Destination::Queue(name)) = (connection.dialect, &destination)
                && self.rabbitmq_has_queue(name).await? == Some(true)
            {
                destination = Destination::ExistingQueue(name.clone());
            }
            let as_xml = connection.dialect == Dialect::ActiveMq;
            let mut subscribed = StompSource::subscribe(connection, &destination, &options, as_xml).await;
            if as_xml && matches!(subscribed, Err(Failure::Outage(_))) {
                let connection = self.connect(&options.destination, Some(&options)).await?;
                subscribed = StompSource::subscribe(connection, &destination, &options, true).await;
            }
            let source = match subscribed {
                // One that lacks XStream, as Debian's does, hangs up each time that it is asked for XML.
                Err(Failure::Outage(_)) if as_xml => {
                    let connection = self.connect(&options.destination, Some(&options)).await?;
                    let source = StompSource::subscribe(connection, &destination, &options, false).await?;
                    tracing::warn!("this ActiveMQ lacks XStream, so it sends map and object messages with no body");
                    source
                }
                subscribed => subscribed?,
            };
            Ok(Box::new(source) as _)
        })
    }

    fn open_target(
        &self,
        TargetOptions { destination: written }: TargetOptions,
    ) -> BoxFuture<'_, Result<Box<dyn Target>, Failure>> {
        Box::pin(async move {
            let mut destination = parse_destination(&written)?;
            let connection = self.connect(&written, None).await?;
            let dialect = connection.dialect;
            if self.address.detects_duplicates && matches!(dialect, Dialect::ActiveMq | Dialect::RabbitMq) {
                return Err(super::detects_no_duplicates(dialect));
            }
            let mut refusal = None;
            match (dialect, &destination) {
                (Dialect::RabbitMq, Destination::Queue(name)) if self.rabbitmq_has_queue(name).await? == Some(true) => {
                    destination = Destination::ExistingQueue(name.clone());
                }
                (Dialect::RabbitMq, Destination::ExistingQueue(name)) => match self.rabbitmq_has_queue(name).await? {
                    Some(true) => {}
                    Some(false) => refusal = Some(format!("there is no queue {name:?}; declare it, or use /queue/")),
                    None => {
                        let way_out = "let the user read it, or use an amqp:// URL";
                        return Err(Failure::Outage(format!(
                            "RabbitMQ does not say whether {written:?} exists; {way_out}"
                        )));
                    }
                },
                (Dialect::RabbitMq | Dialect::Crossdock, Destination::Exchange { .. }) => {
                    tracing::warn!(
                        ?written,
                        "over STOMP an exchange confirms even what no queue takes; amqp:// can tell"
                    );
                }
                _ => {}
            }
            if dialect == Dialect::RabbitMq && matches!(destination, Destination::ExistingQueue(_)) {
                tracing::warn!(
                    ?written,
                    "if this queue is deleted, RabbitMQ's STOMP confirms and drops; amqp:// can tell"
                );
            }
            Ok(Box::new(StompTarget::new(connection, dialect.route(&destination)?, refusal)) as _)
        })
    }
}

impl StompEndpoint {
    async fn connect(&self, destination: &str, source: Option<&SourceOptions>) -> Result<Connection, Failure> {
        let hang_ups =
            self.hang_ups.lock().unwrap_or_else(PoisonError::into_inner).entry(destination.into()).or_default().clone();
        Connection::open(&self.address, source, hang_ups).await
    }

    /// There `/queue/` fails on a queue with arguments, and `/amq/queue/` drops what is sent to a missing one.
    ///
    /// The question is a subscription that only a stream accepts, so that no message is taken. None if RabbitMQ does
    /// not say, as to a user who may not read the queue.
    async fn rabbitmq_has_queue(&self, name: &str) -> Result<Option<bool>, Failure> {
        let mut connection = Connection::open(&self.address, None, HangUps::default()).await?;
        let destination = Destination::ExistingQueue(name.into()).to_string();
        let headers = [("id", "probe"), ("ack", "client"), ("prefetch-count", "1"), ("x-stream-offset", "next")];
        let mut frame = connection.frame("SUBSCRIBE");
        frame.header("destination", &destination);
        headers.iter().for_each(|(name, value)| frame.header(name, value));
        let Err(failure) = connection.call(frame).await else { return Ok(Some(true)) };
        match failure.to_string() {
            cause if cause.contains("PRECONDITION_FAILED - ") || cause.contains("RESOURCE_LOCKED - ") => Ok(Some(true)),
            cause if cause.contains("NOT_FOUND - no queue") => Ok(Some(false)),
            cause if cause.contains("ACCESS_REFUSED - ") => Ok(None),
            cause => Err(Failure::Outage(cause)),
        }
    }
}
