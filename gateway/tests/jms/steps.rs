//! What these tests add to the AMQP client: arguments and headers on everything.

use std::time::{Duration, SystemTime};

use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, BasicNackOptions};
use lapin::types::AMQPValue;
use lapin::{BasicProperties, Connection, ConnectionProperties, Consumer};
use tokio::time::timeout;

use crate::client::{Client, next, table};
use crate::support::{Broker, PATIENCE};

pub(crate) type Entries<'a> = &'a [(&'a str, AMQPValue)];

pub(crate) const YES: AMQPValue = AMQPValue::Boolean(true);
pub(crate) const HOUR_MILLIS: i64 = 3_600_000;

impl Client {
    pub(crate) async fn identified(broker: &Broker, id: &str) -> lapin::Result<Self> {
        let properties = ConnectionProperties::default().with_client_property("x-client-id".into(), id.into());
        let connection = Connection::connect(&broker.amqp_url(), properties).await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        Ok(Self { channel, connection })
    }

    /// Sends a persistent message, and waits for its confirm.
    pub(crate) async fn send_via(&self, exchange: &str, key: &str, body: &str, headers: Entries<'_>) {
        let properties = BasicProperties::default().with_delivery_mode(2).with_headers(table(headers));
        let sent =
            self.channel.basic_publish(exchange.into(), key.into(), Default::default(), body.as_bytes(), properties);
        assert!(timeout(PATIENCE, sent.await.unwrap()).await.unwrap().unwrap().is_ack());
    }

    pub(crate) async fn send(&self, queue: &str, body: &str, headers: Entries<'_>) {
        self.send_via("", queue, body, headers).await;
    }

    pub(crate) async fn bind(
        &self,
        queue: &str,
        exchange: &str,
        key: &str,
        arguments: Entries<'_>,
    ) -> lapin::Result<()> {
        self.channel.queue_bind(queue.into(), exchange.into(), key.into(), Default::default(), table(arguments)).await
    }

    pub(crate) async fn consume_with(&self, queue: &str, arguments: Entries<'_>) -> lapin::Result<Consumer> {
        self.channel.basic_consume(queue.into(), "".into(), BasicConsumeOptions::default(), table(arguments)).await
    }

    /// Its answer also shows that the broker has stored all that came before.
    pub(crate) async fn close(self) {
        self.connection.close(200, "".into()).await.unwrap();
    }
}

pub(crate) fn number(number: i64) -> AMQPValue {
    AMQPValue::LongLongInt(number)
}

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn millis_since_1970() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis().try_into().unwrap()
}

pub(crate) fn body(delivery: &Delivery) -> &str {
    str::from_utf8(&delivery.data).unwrap()
}

pub(crate) fn header(delivery: &Delivery, name: &str) -> Option<AMQPValue> {
    delivery.properties.headers().as_ref()?.inner().get(name).cloned()
}

pub(crate) async fn requeue(delivery: &Delivery) {
    delivery.nack(BasicNackOptions { requeue: true, multiple: false }).await.unwrap();
}

/// Takes and acknowledges the next `N`.
pub(crate) async fn bodies<const N: usize>(consumer: &mut Consumer) -> [String; N] {
    let mut bodies = Vec::new();
    for _ in 0..N {
        let delivery = next(consumer).await;
        delivery.ack(Default::default()).await.unwrap();
        bodies.push(body(&delivery).to_owned());
    }
    bodies.try_into().unwrap()
}

/// The code and the text of the close that answered.
pub(crate) fn refusal<T>(result: lapin::Result<T>) -> (u16, String) {
    match result.err().expect("a refusal").kind() {
        lapin::ErrorKind::ProtocolError(error) => (error.get_id(), error.get_message().to_string()),
        other => panic!("expected a close, got {other:?}"),
    }
}
