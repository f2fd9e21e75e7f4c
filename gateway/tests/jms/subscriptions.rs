//! Topics and their subscriptions, which over AMQP are queues with bindings.

use lapin::options::QueueDeclareOptions;

use crate::client::{Client, reply_code, table, text};
use crate::steps::{YES, bodies, refusal};
use crate::support::Broker;

#[tokio::test]
async fn a_client_id_has_one_holder_at_a_time() {
    let broker = Broker::start();
    let holder = Client::identified(&broker, "ana").await.unwrap();
    let (code, cause) = refusal(Client::identified(&broker, "ana").await);
    assert!(code == 530 && cause.contains("client id 'ana' is in use"), "{cause}");
    holder.close().await;
    assert!(Client::identified(&broker, "ana").await.is_ok());
}

#[tokio::test]
async fn a_durable_subscription_keeps_its_pattern_selector_and_no_local_through_a_crash() {
    let mut broker = Broker::start();
    let ana = Client::identified(&broker, "ana").await.unwrap();
    ana.declare("alerts", &[]).await;
    let filter = [("x-selector", text("level = 'high'")), ("x-no-local", YES)];
    ana.bind("alerts", "amq.topic", "*.alarm.#", &filter).await.unwrap();
    let (high, low) = ([("level", text("high"))], [("level", text("low"))]);
    Client::confirming(&broker).await.send_via("amq.topic", "eu.alarm", "before", &high).await;
    broker.crash_and_restart();

    let (ana, other) = (Client::identified(&broker, "ana").await.unwrap(), Client::confirming(&broker).await);
    ana.send_via("amq.topic", "eu.alarm", "her own", &high).await;
    other.send_via("amq.topic", "eu.alarm", "not selected", &low).await;
    other.send_via("amq.topic", "eu.news", "another topic", &high).await;
    other.send_via("amq.topic", "us.alarm.fire.3", "after", &high).await;
    assert_eq!(ana.drain("alerts").await, ["before", "after"]);
}

#[tokio::test]
async fn a_no_local_consumer_leaves_its_own_messages_to_others() {
    let broker = Broker::start();
    let (me, other) = (Client::confirming(&broker).await, Client::confirming(&broker).await);
    me.declare("q", &[]).await;
    let mut consumer = me.consume_with("q", &[("x-no-local", YES)]).await.unwrap();
    me.publish("q", "mine").await;
    other.publish("q", "theirs").await;
    assert_eq!(bodies(&mut consumer).await, ["theirs"]);
    assert_eq!(other.drain("q").await, ["mine"]);
}

#[tokio::test]
async fn a_shared_subscription_gives_each_message_to_one_of_its_consumers() {
    let broker = Broker::start();
    let clients = [Client::confirming(&broker).await, Client::confirming(&broker).await];
    let mut consumers = Vec::new();
    for client in &clients {
        client.declare("workers", &[]).await;
        client.bind("workers", "amq.topic", "jobs", &[]).await.unwrap();
        consumers.push(client.consume("workers", false).await);
    }
    let mut received = Vec::new();
    for body in ["a", "b"] {
        clients[0].send_via("amq.topic", "jobs", body, &[]).await;
    }
    for consumer in &mut consumers {
        received.extend(bodies::<1>(consumer).await);
    }
    received.sort();
    assert_eq!(received, ["a", "b"]);
}

#[tokio::test]
async fn a_temporary_queue_or_topic_takes_replies_from_anyone_and_goes_with_its_connection() {
    let broker = Broker::start();
    let (caller, server) = (Client::connect(&broker).await, Client::confirming(&broker).await);
    let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
    let queue = caller.channel.queue_declare("".into(), options, table(&[])).await.unwrap();
    let name = queue.name().as_str();
    caller.bind(name, "amq.direct", name, &[]).await.unwrap();
    server.send(name, "as a queue", &[]).await;
    server.send_via("amq.direct", name, "as a topic", &[]).await;
    assert_eq!(caller.drain(name).await, ["as a queue", "as a topic"]);
    caller.close().await;
    assert_eq!(reply_code(server.consume_with(name, &[]).await), Some(404));
}
