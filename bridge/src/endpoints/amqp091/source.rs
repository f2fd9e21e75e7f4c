//! Consumes a queue, and acknowledges in as few frames as it can.
//!
//! A token is a delivery tag. `multiple` covers a tag only when every older one that is still held is due as well.

use std::collections::BTreeMap;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::types::{FieldTable, ShortString};
use lapin::{Channel, Consumer};

use super::connection::{CLOSE_TIMEOUT, Link, outage};
use super::transaction::{self, Path};
use super::{properties, topology};
use crate::{Failure, Parcel, Received, Source, SourceOptions, Token, Value};

pub(super) struct AmqpSource {
    consumer: Consumer,
    pub(super) channel: Channel,
    pub(super) queue: ShortString,
    /// What is not yet acknowledged; when transacted, with each message as it came.
    pub(super) held: BTreeMap<Token, Option<Box<Parcel>>>,
    /// The destinations that transactions have been to.
    pub(super) paths: BTreeMap<String, Path>,
    transacted: bool,
    pub(super) link: Link,
}

impl AmqpSource {
    pub(super) async fn open(link: Link, options: &SourceOptions) -> Result<Self, Failure> {
        let channel = link.channel().await?;
        let queue = topology::source_queue(&link, &channel, options).await?;
        channel.basic_qos(options.prefetch, BasicQosOptions::default()).await.map_err(outage)?;
        if options.transacted {
            channel.tx_select().await.map_err(outage)?;
        }
        let (tag, arguments) = (ShortString::default(), FieldTable::default());
        let consumer = channel.basic_consume(queue.clone(), tag, BasicConsumeOptions::default(), arguments);
        let consumer = consumer.await.map_err(outage)?;
        let (held, paths) = Default::default();
        Ok(Self { consumer, channel, queue, held, paths, transacted: options.transacted, link })
    }

    /// Why the channel was closed, if it was. Deliveries that were not yet given out are void by then.
    pub(super) fn closing_error(&mut self) -> Option<lapin::Error> {
        if self.channel.status().connected() {
            return None;
        }
        std::iter::from_fn(|| self.consumer.next().now_or_never().flatten()).find_map(Result::err)
    }

    /// Puts the acknowledgements in line for the socket.
    pub(super) fn send_acks(&mut self, tokens: &[Token]) -> Result<(), Failure> {
        for (Token(tag), multiple) in coalesce(&mut self.held, tokens) {
            // The first poll queues the frame. If it is never written, the consumer fails too.
            self.channel.basic_ack(tag, BasicAckOptions { multiple }).now_or_never().transpose().map_err(outage)?;
        }
        Ok(())
    }
}

/// Takes `tokens` out of `held`, and gives the tag and `multiple` of each acknowledgement to send.
fn coalesce<T>(held: &mut BTreeMap<Token, T>, tokens: &[Token]) -> Vec<(Token, bool)> {
    let due: Vec<_> = tokens.iter().copied().filter(|token| held.remove(token).is_some()).collect();
    let is_clear = |token: &Token| held.first_key_value().is_none_or(|(oldest, _)| token < oldest);
    let run = due.iter().copied().filter(is_clear).max().map(|last| (last, true));
    run.into_iter().chain(due.iter().filter(|token| !is_clear(token)).map(|token| (*token, false))).collect()
}

impl Source for AmqpSource {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<Received, Failure>> {
        let Some(delivery) = ready!(self.consumer.poll_next_unpin(cx)).transpose().map_err(outage)? else {
            self.link.health()?;
            let cause = format!("the broker cancelled the consumer of {:?}, which may be deleted", self.queue.as_str());
            return Poll::Ready(Err(Failure::Outage(cause)));
        };
        let (token, parcel) = (Token(delivery.delivery_tag), properties::decode(&delivery.properties, delivery.data));
        let stable_id = parcel.message_id.as_ref().and_then(stable_id);
        self.held.insert(token, self.transacted.then(|| Box::new(parcel.clone())));
        Poll::Ready(Ok(Received::new(token, parcel, stable_id)))
    }

    fn acknowledge<'a>(&'a mut self, tokens: &'a [Token]) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            self.send_acks(tokens)?;
            if self.transacted && !tokens.is_empty() {
                self.channel.tx_commit().await.map_err(outage)?;
            }
            Ok(())
        })
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { topology::touch(&self.channel, &self.queue).await.map_err(outage) })
    }

    fn forward<'a>(
        &'a mut self,
        batch: &'a [(Token, Parcel)],
        destination: &'a str,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            if !self.transacted {
                return Err(Failure::Unusable("this source was not opened for transactions".into()));
            }
            transaction::forward(self, batch, destination).await
        })
    }

    fn close(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            // An acknowledgement that is lost here means a redelivery, as after any break.
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.flush()).await;
            self.link.close().await;
        })
    }
}

fn stable_id(message_id: &Value) -> Option<String> {
    match message_id {
        Value::String(id) => (!id.is_empty()).then(|| id.clone()),
        Value::Bytes(id) => Some(id.escape_ascii().to_string()),
        other => other.as_i64().map(|number| number.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn multiple_never_covers_a_message_that_is_still_held() {
        let mut held: BTreeMap<_, _> = (1..=7).map(|tag| (Token(tag), ())).collect();
        let mut acks = |tags: &[u64]| {
            let tokens: Vec<_> = tags.iter().copied().map(Token).collect();
            coalesce(&mut held, &tokens).into_iter().map(|(token, multiple)| (token.0, multiple)).collect::<Vec<_>>()
        };
        assert_eq!(acks(&[2, 1, 5, 4]), [(2, true), (5, false), (4, false)]);
        assert_eq!(acks(&[4]), []);
        assert_eq!(acks(&[6, 3]), [(6, true)]);
    }
}
