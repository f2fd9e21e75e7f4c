//! What applications written for RabbitMQ rely on.

use futures_util::StreamExt;
use lapin::options::{
    BasicNackOptions, BasicQosOptions, BasicRecoverOptions, BasicRejectOptions, ChannelFlowOptions, QueueDeclareOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Confirmation, Connection, ConnectionProperties, ExchangeKind};

use crate::client::{Client, next, reply_code, table, text};
use crate::support::{Broker, PATIENCE};

#[tokio::test]
async fn a_wrong_password_and_an_unknown_virtual_host_get_their_codes() {
    let broker = Broker::start();
    for (right, wrong, code) in [(":guest@", ":wrong@", 403), ("%2F", "nowhere", 530)] {
        let url = broker.amqp_url().replace(right, wrong);
        assert_eq!(reply_code(Connection::connect(&url, ConnectionProperties::default()).await), Some(code));
    }
}

#[tokio::test]
async fn a_message_crosses_a_topic_exchange_unchanged() {
    let broker = Broker::start();
    let client = Client::connect(&broker).await;
    let (channel, none) = (&client.channel, FieldTable::default);
    client.declare("eu", &[]).await;
    channel.exchange_declare("orders".into(), ExchangeKind::Topic, Default::default(), none()).await.unwrap();
    channel.queue_bind("eu".into(), "orders".into(), "eu.#".into(), Default::default(), none()).await.unwrap();

    let headers = table(&[("text", text("żółw")), ("number", AMQPValue::ShortInt(-2))]);
    let properties = BasicProperties::default().with_headers(headers).with_user_id("guest".into()).with_timestamp(9);
    let body: Vec<u8> = (0..1_000_000_u32).map(|index| (index % 251) as u8).collect();
    for key in ["us.new", "eu.new"] {
        let sent = channel.basic_publish("orders".into(), key.into(), Default::default(), &body, properties.clone());
        sent.await.unwrap();
    }

    let delivery = next(&mut client.consume("eu", true).await).await;
    assert_eq!((delivery.routing_key.as_str(), &delivery.properties), ("eu.new", &properties));
    assert!(delivery.data == body);
}

#[tokio::test]
async fn a_publisher_hears_of_acceptance_refusal_and_no_route() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("one", &[("x-max-length", AMQPValue::LongInt(1)), ("x-overflow", text("reject-publish"))]).await;
    assert!(matches!(client.publish("one", "fits").await, Confirmation::Ack(None)));
    assert!(client.publish("one", "does not fit").await.is_nack());
    assert_eq!(client.publish("nowhere", "back").await.take_message().unwrap().reply_code, 312);
}

#[tokio::test]
async fn an_error_closes_only_its_channel() {
    let broker = Broker::start();
    let client = Client::connect(&broker).await;
    let other = client.connection.create_channel().await.unwrap();
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    assert_eq!(reply_code(other.queue_declare("missing".into(), passive, FieldTable::default()).await), Some(404));
    assert_eq!(client.declare("present", &[]).await, 0);
}

#[tokio::test]
async fn prefetch_holds_messages_back_and_a_nack_brings_one_again() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("work", &[]).await;
    for body in ["a", "b"] {
        client.publish("work", body).await;
    }
    client.channel.basic_qos(1, BasicQosOptions::default()).await.unwrap();
    let mut consumer = client.consume("work", false).await;
    let first = next(&mut consumer).await;
    assert_eq!(client.declare("work", &[]).await, 1);

    first.nack(BasicNackOptions { requeue: true, multiple: false }).await.unwrap();
    let again = next(&mut consumer).await;
    assert_eq!((&again.data[..], again.redelivered), (&b"a"[..], true));
    again.ack(Default::default()).await.unwrap();
    assert_eq!(next(&mut consumer).await.data, b"b");
}

#[tokio::test]
async fn recover_requeues_what_is_unacknowledged() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("work", &[]).await;
    client.publish("work", "a").await;
    assert_eq!(client.drain("work").await, ["a"]);
    client.channel.basic_recover(BasicRecoverOptions { requeue: true }).await.unwrap();
    assert!(client.get("work").await.unwrap().redelivered);
}

#[tokio::test]
async fn flow_pauses_and_resumes_deliveries() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("work", &[]).await;
    let mut consumer = client.consume("work", true).await;
    client.channel.channel_flow(ChannelFlowOptions { active: false }).await.unwrap();
    Client::confirming(&broker).await.publish("work", "waits").await;
    assert_eq!(client.declare("work", &[]).await, 1);
    client.channel.channel_flow(ChannelFlowOptions { active: true }).await.unwrap();
    assert_eq!(next(&mut consumer).await.data, b"waits");
}

#[tokio::test]
async fn deleting_a_queue_ends_its_consumer() {
    let broker = Broker::start();
    let client = Client::connect(&broker).await;
    client.declare("work", &[]).await;
    let mut consumer = client.consume("work", true).await;
    client.channel.queue_delete("work".into(), Default::default()).await.unwrap();
    assert!(tokio::time::timeout(PATIENCE, consumer.next()).await.unwrap().is_none());
}

#[tokio::test]
async fn copies_reach_their_queues_and_blind_ones_stay_hidden() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    let keys = |key| AMQPValue::FieldArray(vec![text(key)].into());
    for queue in ["to", "copy", "blind"] {
        client.declare(queue, &[]).await;
    }
    let headers = table(&[("CC", keys("copy")), ("BCC", keys("blind"))]);
    client.publish_with("to", "memo", BasicProperties::default().with_headers(headers)).await;
    for queue in ["to", "copy", "blind"] {
        assert_eq!(client.get(queue).await.unwrap().properties.headers(), &Some(table(&[("CC", keys("copy"))])));
    }
}

#[tokio::test]
async fn a_direct_reply_reaches_its_caller() {
    let broker = Broker::start();
    let (caller, server) = (Client::confirming(&broker).await, Client::confirming(&broker).await);
    server.declare("calls", &[]).await;
    let mut replies = caller.consume("amq.rabbitmq.reply-to", true).await;
    caller
        .publish_with("calls", "ping", BasicProperties::default().with_reply_to("amq.rabbitmq.reply-to".into()))
        .await;

    let reply_to = server.get("calls").await.unwrap().properties.reply_to().clone().unwrap();
    assert_eq!(server.declare(reply_to.as_str(), &[]).await, 0);
    server.publish(reply_to.as_str(), "pong").await;
    assert_eq!(next(&mut replies).await.data, b"pong");
}

#[tokio::test]
async fn death_counts_go_on_when_a_client_publishes_again() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("dead", &[]).await;
    client.declare("work", &[("x-dead-letter-exchange", text("")), ("x-dead-letter-routing-key", text("dead"))]).await;
    let mut dead_letters = client.consume("dead", true).await;

    let mut properties = BasicProperties::default();
    for count in 1..=3 {
        client.publish_with("work", "poison", properties).await;
        client.get("work").await.unwrap().reject(BasicRejectOptions { requeue: false }).await.unwrap();
        properties = next(&mut dead_letters).await.properties;
        let deaths = properties.headers().as_ref().unwrap().inner()["x-death"].as_array().unwrap();
        let [AMQPValue::FieldTable(death)] = deaths.as_slice() else { panic!("{deaths:?}") };
        assert_eq!(death.inner()["count"], AMQPValue::LongLongInt(count));
    }
}

#[tokio::test]
async fn a_connection_goes_on_after_updating_its_secret() {
    let broker = Broker::start();
    let client = Client::connect(&broker).await;
    client.connection.update_secret("guest".into(), "renewed".into()).await.unwrap();
    assert_eq!(client.declare("work", &[]).await, 0);
}
