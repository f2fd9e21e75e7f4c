//! lapin, with the defaults that these tests share.

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, BasicGetOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, Consumer, ErrorKind};
use tokio::time::timeout;

use crate::support::{Broker, PATIENCE};

pub(crate) struct Client {
    pub(crate) channel: Channel,
    pub(crate) connection: Connection,
}

impl Client {
    pub(crate) async fn connect(broker: &Broker) -> Self {
        let connection = Connection::connect(&broker.amqp_url(), ConnectionProperties::default()).await.unwrap();
        Self { channel: connection.create_channel().await.unwrap(), connection }
    }

    pub(crate) async fn confirming(broker: &Broker) -> Self {
        let client = Self::connect(broker).await;
        client.channel.confirm_select(Default::default()).await.unwrap();
        client
    }

    /// Declares a durable queue, and gives its depth.
    pub(crate) async fn declare(&self, queue: &str, arguments: &[(&str, AMQPValue)]) -> u32 {
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        self.channel.queue_declare(queue.into(), options, table(arguments)).await.unwrap().message_count()
    }

    pub(crate) async fn publish(&self, queue: &str, body: &str) -> Confirmation {
        self.publish_with(queue, body, BasicProperties::default().with_delivery_mode(2)).await
    }

    pub(crate) async fn publish_with(&self, queue: &str, body: &str, properties: BasicProperties) -> Confirmation {
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let sent = self.channel.basic_publish("".into(), queue.into(), options, body.as_bytes(), properties).await;
        timeout(PATIENCE, sent.unwrap()).await.unwrap().unwrap()
    }

    pub(crate) async fn consume(&self, queue: &str, no_ack: bool) -> Consumer {
        let options = BasicConsumeOptions { no_ack, ..Default::default() };
        self.channel.basic_consume(queue.into(), "".into(), options, FieldTable::default()).await.unwrap()
    }

    pub(crate) async fn get(&self, queue: &str) -> Option<Delivery> {
        self.channel.basic_get(queue.into(), BasicGetOptions::default()).await.unwrap().map(|got| got.delivery)
    }

    /// Takes every ready message, without acknowledging.
    pub(crate) async fn drain(&self, queue: &str) -> Vec<String> {
        let mut bodies = Vec::new();
        while let Some(delivery) = self.get(queue).await {
            bodies.push(String::from_utf8(delivery.data).unwrap());
        }
        bodies
    }
}

pub(crate) async fn next(consumer: &mut Consumer) -> Delivery {
    timeout(PATIENCE, consumer.next()).await.unwrap().unwrap().unwrap()
}

pub(crate) fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub(crate) fn table(entries: &[(&str, AMQPValue)]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert((*name).into(), value.clone());
    }
    table
}

pub(crate) fn reply_code<T>(result: lapin::Result<T>) -> Option<u16> {
    match result.err()?.kind() {
        ErrorKind::ProtocolError(error) => Some(error.get_id()),
        other => panic!("expected a close, got {other:?}"),
    }
}
