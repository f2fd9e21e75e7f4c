//! Sends to Crossdock. A failure costs a message an attempt only if it is about that message.

use std::future::ready;

use crossdock_client::{Error, ErrorKind, Message, MessageParts, Producer, Session};
use crossdock_session::Destination;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use super::outage;
use crate::{Confirmation, Failure, Parcel, Target};

pub(super) struct CrossdockTarget {
    session: Session,
    producer: Producer,
}

impl CrossdockTarget {
    pub(super) async fn open(session: Session, destination: &str) -> Result<Self, Error> {
        let producer = session.producer(destination).await?;
        let may_go_unheard = destination.starts_with(Destination::TOPIC);
        Ok(Self { session, producer: if may_go_unheard { producer } else { producer.mandatory() } })
    }
}

impl Target for CrossdockTarget {
    fn send<'a>(&'a mut self, parcel: &'a Parcel) -> BoxFuture<'a, Confirmation> {
        Box::pin(self.producer.send(message_of(parcel.clone())).map(|queued| match queued {
            Ok(confirmation) => confirmation.map_err(sending_failure).boxed(),
            Err(error) => ready(self.health().and(Err(sending_failure(error)))).boxed(),
        }))
    }

    fn health(&self) -> Result<(), Failure> {
        self.session.check_open().map_err(outage)
    }
}

fn sending_failure(error: Error) -> Failure {
    use ErrorKind::*;
    match error.kind() {
        QueueFull | NotFound | LimitExceeded | AccessRefused | InvalidArgument | Locked | Conflict => {
            Failure::Refused(error.to_string())
        }
        _ => outage(error),
    }
}

fn message_of(parcel: Parcel) -> Message {
    let lifetime = parcel.remaining_lifetime();
    let message = Message::from(MessageParts {
        body: parcel.body,
        kind: parcel.kind,
        persistent: parcel.persistent,
        priority: parcel.priority,
        id: parcel.message_id,
        correlation_id: parcel.correlation_id,
        reply_to: parcel.reply_to,
        content_type: parcel.content_type,
        content_encoding: parcel.content_encoding,
        message_type: parcel.message_type,
        app_id: parcel.app_id,
        timestamp: parcel.timestamp,
        properties: parcel.headers,
    });
    lifetime.into_iter().fold(message, Message::with_time_to_live)
}
