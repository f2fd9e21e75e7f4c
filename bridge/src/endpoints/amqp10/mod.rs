//! A broker that speaks AMQP 1.0: Artemis, RabbitMQ 4, ActiveMQ Classic, IBM MQ, Azure Service Bus or Solace.
//!
//! Each source or target is one link on a connection of its own, served by one task that ends when it is dropped.
//!
//! The types are fe2o3's, but not the client. That decodes a message before anyone can check its depth, hides the
//! broker's `open`, refuses EXTERNAL over TLS that it did not set up, and ends a durable subscription when dropped.

mod connection;
mod dialect;
mod inbound;
mod outbound;
mod rabbitmq;
mod reader;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod wire;

use std::time::Duration;

use crate::address::Address;
use crate::{Abilities, BoxFuture, Endpoint, Failure, Source, SourceOptions, Target, TargetOptions};

/// From dialling to an attached link.
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);

struct Amqp10(Address);

pub(crate) fn endpoint(address: Address) -> impl Endpoint {
    Amqp10(address)
}

impl Endpoint for Amqp10 {
    fn describe(&self) -> String {
        self.0.to_string()
    }

    fn addresses(&self) -> Vec<String> {
        vec![self.0.place()]
    }

    fn abilities(&self) -> Abilities {
        let detects_duplicates = self.0.detects_duplicates;
        Abilities { selects: true, subscribes_durably: true, releases: true, detects_duplicates, ..Default::default() }
    }

    fn open_source(&self, options: SourceOptions) -> BoxFuture<'_, Result<Box<dyn Source>, Failure>> {
        Box::pin(async move { Ok(Box::new(in_time(source::open(&self.0, options)).await?) as _) })
    }

    fn open_target(
        &self,
        TargetOptions { destination }: TargetOptions,
    ) -> BoxFuture<'_, Result<Box<dyn Target>, Failure>> {
        Box::pin(async move { Ok(Box::new(in_time(target::open(&self.0, &destination)).await?) as _) })
    }
}

async fn in_time<T>(opening: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| outage(format!("the broker did not attach a link within {OPEN_TIMEOUT:?}"));
    tokio::time::timeout(OPEN_TIMEOUT, opening).await.map_err(late)?
}

fn outage(cause: impl ToString) -> Failure {
    Failure::Outage(cause.to_string())
}
