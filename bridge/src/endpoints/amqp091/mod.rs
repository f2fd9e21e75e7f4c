//! AMQP 0-9-1, on lapin: RabbitMQ, and whatever speaks its protocol.
//!
//! lapin's own recovery stays off, since it would replay a channel behind the bridge's back.

mod connection;
mod inbound;
mod properties;
mod publisher;
mod source;
mod topology;
mod transaction;
mod values;
mod wire;

use std::time::Duration;

use futures_util::future::BoxFuture;

use self::connection::Link;
use self::publisher::Publisher;
use self::source::AmqpSource;
use self::topology::Route;
use crate::address::Address;
use crate::{Abilities, Confirmation, Endpoint, Failure, Parcel, Source, SourceOptions, Target, TargetOptions};

/// For the socket, the login and the declarations together.
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) fn endpoint(address: Address) -> impl Endpoint {
    AmqpEndpoint(address)
}

struct AmqpEndpoint(Address);

impl Endpoint for AmqpEndpoint {
    fn describe(&self) -> String {
        self.0.to_string()
    }

    fn addresses(&self) -> Vec<String> {
        vec![self.0.place()]
    }

    fn user(&self) -> Option<&str> {
        self.0.user.as_deref()
    }

    fn abilities(&self) -> Abilities {
        let detects_duplicates = self.0.detects_duplicates;
        Abilities { subscribes_durably: true, transacts: true, detects_duplicates, ..Abilities::default() }
    }

    fn open_source(&self, options: SourceOptions) -> BoxFuture<'_, Result<Box<dyn Source>, Failure>> {
        Box::pin(in_time(async move {
            if options.selector.is_some() {
                return Err(Failure::Unusable("AMQP 0-9-1 has no selectors".into()));
            }
            let client = options.client_id.as_deref().unwrap_or("crossdock bridge");
            let link = Link::open(&self.0, &format!("{client} from {}", options.destination)).await?;
            Ok(Box::new(AmqpSource::open(link, &options).await?) as _)
        }))
    }

    fn open_target(
        &self,
        TargetOptions { destination }: TargetOptions,
    ) -> BoxFuture<'_, Result<Box<dyn Target>, Failure>> {
        Box::pin(in_time(async move {
            let link = Link::open(&self.0, &format!("crossdock bridge to {destination}")).await?;
            if self.0.detects_duplicates && link.is_rabbitmq {
                return Err(super::detects_no_duplicates("RabbitMQ"));
            }
            let route = Route::prepare(&link, &destination).await?;
            Ok(Box::new(AmqpTarget { publisher: Publisher::open(&link, route).await?, link }) as _)
        }))
    }
}

async fn in_time<T>(opening: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let late = |_| Failure::Outage(format!("the broker did not answer within {OPEN_TIMEOUT:?}"));
    tokio::time::timeout(OPEN_TIMEOUT, opening).await.map_err(late)?
}

struct AmqpTarget {
    publisher: Publisher,
    link: Link,
}

impl Target for AmqpTarget {
    fn send<'a>(&'a mut self, parcel: &'a Parcel) -> BoxFuture<'a, Confirmation> {
        Box::pin(self.publisher.send(parcel))
    }

    fn health(&self) -> Result<(), Failure> {
        self.publisher.health().and_then(|()| self.link.health())
    }
}
