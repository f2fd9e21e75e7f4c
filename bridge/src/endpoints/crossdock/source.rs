//! Consumes from Crossdock. Each delivery is acknowledged or released, since dropping one would cost it an attempt.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};

use crossdock_client::{Consumer, Delivery, Error, Message, Session};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use sha2::{Digest, Sha256};

use super::outage;
use crate::{Failure, Parcel, Received, Source, SourceOptions, Token, Value};

pub(super) struct CrossdockSource {
    session: Session,
    /// Taken to stop deliveries before the held ones are released.
    consumer: Option<Consumer>,
    /// In the order of their tokens.
    held: VecDeque<(Token, Delivery)>,
    received: u64,
    /// The latest acknowledgement of a persistent message, if [`Source::flush`] is to wait until it is on disk. The
    /// broker's log is in order, so that one speaks for all before it.
    last_stored: Option<BoxFuture<'static, Result<(), Error>>>,
    is_flushed: bool,
}

impl CrossdockSource {
    pub(super) async fn open(session: Session, options: &SourceOptions) -> Result<Self, Error> {
        let mut consumer = session.consumer(&options.destination).prefetch(options.prefetch.into());
        if let Some(selector) = &options.selector {
            consumer = consumer.selector(selector);
        }
        if let Some(name) = &options.subscription {
            consumer = consumer.durable(name);
        }
        let (consumer, is_flushed) = (Some(consumer.await?), options.flushed);
        Ok(Self { consumer, session, held: VecDeque::new(), received: 0, last_stored: None, is_flushed })
    }

    fn take(&mut self, token: Token) -> Option<Delivery> {
        let oldest = self.held.pop_front_if(|(oldest, _)| *oldest == token);
        let found = oldest.or_else(|| self.held.remove(self.held.binary_search_by_key(&token, |held| held.0).ok()?));
        found.map(|(_, delivery)| delivery)
    }

    fn acknowledge_for_flush(&mut self, tokens: &[Token]) -> Result<(), Error> {
        let mut deliveries: Vec<_> = tokens.iter().filter_map(|token| self.take(*token)).collect();
        let last = deliveries.iter().rposition(|it| it.is_persistent()).map(|index| deliveries.remove(index));
        deliveries.into_iter().try_for_each(Delivery::ack)?;
        let Some(mut stored) = last.map(|delivery| delivery.ack_durably().boxed()) else { return Ok(()) };
        // The first poll sends it.
        (&mut stored).now_or_never().unwrap_or_else(|| {
            self.last_stored = Some(stored);
            Ok(())
        })
    }
}

impl Source for CrossdockSource {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<Received, Failure>> {
        let next = ready!(self.consumer.as_mut().map_or(Poll::Ready(None), |consumer| consumer.poll_next_unpin(cx)));
        let delivery = next.ok_or_else(|| Failure::Outage("the consumer has ended".into()))?.map_err(outage)?;
        self.received += 1;
        let parcel = parcel_of(&delivery);
        let stable_id = delivery.broker_id().map(|id| with_deaths(id, &parcel));
        let received = Received::new(Token(self.received), parcel, stable_id);
        self.held.push_back((received.token, delivery));
        Poll::Ready(Ok(received))
    }

    fn acknowledge<'a>(&'a mut self, tokens: &'a [Token]) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            let acknowledged = if self.is_flushed {
                self.acknowledge_for_flush(tokens)
            } else {
                tokens.iter().filter_map(|token| self.take(*token)).try_for_each(Delivery::ack)
            };
            // After a break, the session knows the cause.
            self.session.check_open().and(acknowledged).map_err(outage)
        })
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            if let Some(stored) = self.last_stored.take() {
                stored.await.map_err(outage)?;
            }
            self.session.flush().await.map_err(outage)
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        let session = self.session.clone();
        drop(self);
        Box::pin(async move {
            if let Err(error) = session.client().close().await {
                tracing::debug!(%error, "the source did not close cleanly");
            }
        })
    }
}

impl Drop for CrossdockSource {
    fn drop(&mut self) {
        self.consumer = None;
        // It fails only if the broker has taken the message back already.
        self.held.drain(..).for_each(|(_, delivery)| _ = delivery.release());
    }
}

/// The copies of one send share the broker's id, and dead-lettering can bring several to one queue. How each got there
/// tells them apart.
fn with_deaths(id: String, parcel: &Parcel) -> String {
    let Some(Value::List(deaths)) = parcel.header("x-death") else { return id };
    let mut digest = Sha256::new();
    for death in deaths {
        let Value::Map(death) = death else { continue };
        let text = |name| death.get(name).and_then(Value::as_str).unwrap_or_default();
        let count = death.get("count").and_then(Value::as_i64).unwrap_or_default();
        digest.update(format!("{}\0{}\0{count}\0", text("queue"), text("reason")));
    }
    format!("{id}+{}", hex::encode(&digest.finalize()[..8]))
}

fn parcel_of(message: &Message) -> Parcel {
    let mut parts = message.to_parts();
    // A negative delay is the broker's note that this delivery has waited.
    parts.properties.retain(|(name, value)| name != "x-delay" || value.as_i64().is_none_or(|delay| delay >= 0));
    Parcel {
        body: parts.body,
        kind: parts.kind,
        persistent: parts.persistent,
        priority: parts.priority,
        expires_at: message.expires_at(),
        message_id: parts.id,
        correlation_id: parts.correlation_id,
        reply_to: parts.reply_to,
        content_type: parts.content_type,
        content_encoding: parts.content_encoding,
        message_type: parts.message_type,
        app_id: parts.app_id,
        timestamp: parts.timestamp,
        headers: parts.properties,
    }
}
