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
    let mut parts = MessageParts::new(parcel.body);
    parts.kind = parcel.kind;
    parts.persistent = parcel.persistent;
    parts.priority = parcel.priority;
    parts.id = parcel.message_id;
    parts.correlation_id = parcel.correlation_id;
    parts.reply_to = parcel.reply_to;
    parts.content_type = parcel.content_type;
    parts.content_encoding = parcel.content_encoding;
    parts.message_type = parcel.message_type;
    parts.app_id = parcel.app_id;
    parts.timestamp = parcel.timestamp;
    parts.properties = parcel.headers;
    lifetime.into_iter().fold(parts.into(), Message::with_time_to_live)
}
