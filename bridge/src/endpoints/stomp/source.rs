//! One subscription, whose messages are acknowledged one by one.
//!
//! COMMIT is written only once every frame of its transaction has been answered: after an ERROR, ActiveMQ would commit
//! the rest.

use std::collections::HashMap;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::BytesMut;
use crossdock_session::Destination;
use crossdock_stomp::client_side::{ClientFrame, Version};
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::connection::Connection;
use super::dialect::Dialect;
use super::{target, translate};
use crate::endpoints::parse_destination;
use crate::{Confirmation, Failure, Parcel, Received, Source, SourceOptions, Token};

const SUBSCRIPTION: &str = "bridge";
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct StompSource {
    connection: Connection,
    prefetch: usize,
    /// What the broker calls each message that has been given out.
    held: HashMap<Token, String>,
    /// Waits for `held` to shrink, since not every broker counts its prefetch in messages.
    waker: Option<Waker>,
    deliveries: u64,
    transactions: u64,
    /// The receipt for the latest ACK, which the broker acts on after the earlier ones.
    acknowledged: Option<Confirmation>,
}

impl StompSource {
    /// Without `as_xml`, ActiveMQ sends a map or an object with an empty body.
    pub(super) async fn subscribe(
        mut connection: Connection,
        destination: &Destination,
        options: &SourceOptions,
        as_xml: bool,
    ) -> Result<Self, Failure> {
        if connection.version == Version::V1_0 && connection.dialect == Dialect::Other {
            tracing::warn!("this broker speaks only STOMP 1.0; messages are safe only if it knows `client-individual`");
        }
        let mut frame = connection.frame("SUBSCRIBE");
        frame.header("id", SUBSCRIPTION);
        frame.header("ack", "client-individual");
        connection.dialect.subscribe(&mut frame, destination, options)?;
        if as_xml {
            frame.header("transformation", "jms-xml");
        }
        connection.call(frame).await?;
        let (prefetch, held) = (options.prefetch.max(1).into(), HashMap::new());
        Ok(Self { connection, prefetch, held, waker: None, deliveries: 0, transactions: 0, acknowledged: None })
    }

    /// Writes the ACKs in one piece, and asks for a receipt for the last.
    async fn write_acks(&mut self, tokens: &[Token], transaction: Option<&str>) -> Result<(), Failure> {
        let (mut earlier, mut last) = (BytesMut::new(), None::<ClientFrame>);
        for id in tokens.iter().filter_map(|token| self.held.remove(token)) {
            let mut frame = ClientFrame::ack(self.connection.version, &id, SUBSCRIPTION);
            transaction.inspect(|transaction| frame.header("transaction", transaction));
            earlier.extend_from_slice(&last.replace(frame).map(ClientFrame::finish).unwrap_or_default());
        }
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
        if let Some(last) = last {
            let all = |last: ClientFrame| {
                earlier.extend_from_slice(&last.finish());
                earlier.freeze()
            };
            self.acknowledged = Some(self.connection.request(last, false, all).await);
        }
        self.connection.health()
    }

    fn transaction_frame(&self, command: &'static str, transaction: &str) -> ClientFrame {
        let mut frame = self.connection.frame(command);
        frame.header("transaction", transaction);
        frame
    }
}

impl Source for StompSource {
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<Received, Failure>> {
        if self.held.len() >= self.prefetch {
            self.connection.health()?;
            self.waker = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let message = ready!(self.connection.poll_message(cx))?;
        let ack = message.header("ack").filter(|_| self.connection.version == Version::V1_2);
        let unnamed = || Failure::Outage("the broker sent a message with no id to acknowledge it by".into());
        let id = ack.or(message.header("message-id")).ok_or_else(unnamed)?;
        self.deliveries += 1;
        let (token, dialect) = (Token(self.deliveries), self.connection.dialect);
        self.held.insert(token, id.to_owned());
        let stable_id = dialect.stable_id(&message);
        Poll::Ready(Ok(Received::new(token, translate::parcel(message, dialect), stable_id)))
    }

    fn acknowledge<'a>(&'a mut self, tokens: &'a [Token]) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(self.write_acks(tokens, None))
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            // Awaited in place, so that a flush that is cancelled leaves it for the next.
            let Some(receipt) = &mut self.acknowledged else { return self.connection.health() };
            let flushed = receipt.await;
            self.acknowledged = None;
            flushed
        })
    }

    fn forward<'a>(
        &'a mut self,
        batch: &'a [(Token, Parcel)],
        destination: &'a str,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            let route = self.connection.dialect.route(&parse_destination(destination)?)?;
            self.transactions += 1;
            let transaction = &format!("bridge-{}", self.transactions);
            self.connection.write(self.transaction_frame("BEGIN", transaction).finish()).await?;
            let mut receipts = Vec::with_capacity(batch.len());
            for (_, parcel) in batch {
                receipts.push(target::send(&mut self.connection, &route, Some(transaction), parcel).await);
            }
            let mut failures = Vec::new();
            for receipt in receipts {
                failures.extend(receipt.await.err());
            }
            if let Some(failure) = failures.into_iter().min_by_key(|failure| matches!(failure, Failure::Outage(_))) {
                // If this cannot be written, the connection's end has done the same.
                self.connection.write(self.transaction_frame("ABORT", transaction).finish()).await.ok();
                return Err(failure);
            }

            let tokens: Vec<_> = batch.iter().map(|(token, _)| *token).collect();
            self.write_acks(&tokens, Some(transaction)).await?;
            self.flush().await?;
            let commit = self.transaction_frame("COMMIT", transaction);
            let committed = self.connection.request(commit, true, ClientFrame::finish).await.await;
            // Their ids are spent, so only a new connection can settle these messages.
            committed.inspect_err(|failure| self.connection.abandon(&failure.to_string()))
        })
    }

    fn close(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let goodbye = async {
                self.flush().await?;
                self.connection.call(self.connection.frame("DISCONNECT")).await
            };
            if !matches!(timeout(CLOSE_TIMEOUT, goodbye).await, Ok(Ok(()))) {
                tracing::debug!("the STOMP broker did not answer DISCONNECT");
            }
        })
    }
}
