//! Messages that wait for their time. A test shows that none is early; how late one is depends on the machine.

use std::time::Instant;

use lapin::ExchangeKind;
use lapin::options::ExchangeDeclareOptions;

use crate::client::{Client, next, table, text};
use crate::steps::{HOUR_MILLIS, bodies, body, header, millis, millis_since_1970, number};
use crate::support::Broker;

#[tokio::test]
async fn each_spelling_of_a_delay_or_a_time_holds_a_message_back() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[]).await;
    let mut consumer = client.consume("q", false).await;
    for name in ["x-delay", "AMQ_SCHEDULED_DELAY", "x-delivery-time", "AMQ_SCHEDULED_TIME", "_AMQ_SCHED_DELIVERY"] {
        let now = millis_since_1970();
        let base = if matches!(name, "x-delay" | "AMQ_SCHEDULED_DELAY") { 0 } else { now };
        client.send("q", "in an hour", &[(name, number(base + HOUR_MILLIS))]).await;
        client.send("q", name, &[(name, number(base + 200))]).await;
        assert_eq!(bodies(&mut consumer).await, [name]);
        assert!(millis_since_1970() >= now + 190, "{name}");
    }
}

#[tokio::test]
async fn a_delayed_message_exchange_routes_as_its_inner_type_and_negates_the_delay() {
    let mut broker = Broker::start();
    let client = Client::confirming(&broker).await;
    let (kind, arguments) = (ExchangeKind::Custom("x-delayed-message".into()), [("x-delayed-type", text("topic"))]);
    let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
    client.channel.exchange_declare("later".into(), kind, durable, table(&arguments)).await.unwrap();
    client.declare("q", &[]).await;
    client.bind("q", "later", "eu.*", &[]).await.unwrap();
    broker.crash_and_restart();

    let client = Client::confirming(&broker).await;
    let start = Instant::now();
    for key in ["us.new", "eu.new"] {
        client.send_via("later", key, key, &[("x-delay", number(300))]).await;
    }
    let delivery = next(&mut client.consume("q", false).await).await;
    assert_eq!((body(&delivery), header(&delivery, "x-delay")), ("eu.new", Some(number(-300))));
    assert!(start.elapsed() >= millis(290));
}

#[tokio::test]
async fn a_message_repeats_as_often_as_it_says_and_arrives_without_its_schedule() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[]).await;
    let mut consumer = client.consume("q", false).await;
    let headers = [("AMQ_SCHEDULED_PERIOD", number(50)), ("AMQ_SCHEDULED_REPEAT", number(2)), ("kept", number(1))];
    client.send("q", "tick", &headers).await;
    for _ in 0..3 {
        assert_eq!(next(&mut consumer).await.properties.headers(), &Some(table(&headers[2..])));
    }
    client.send("q", "end", &[("x-delay", number(200))]).await;
    assert_eq!(bodies(&mut consumer).await, ["end"]);
}

#[tokio::test]
async fn a_cron_message_comes_at_each_of_its_times_and_goes_on_after_a_crash() {
    let mut broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[]).await;
    client.send("q", "tick", &[("AMQ_SCHEDULED_CRON", text("* * * * * *"))]).await;
    broker.crash_and_restart();

    let client = Client::connect(&broker).await;
    client.channel.queue_purge("q".into(), Default::default()).await.unwrap();
    assert_eq!(bodies(&mut client.consume("q", false).await).await, ["tick", "tick"]);
}

#[tokio::test]
async fn a_crash_keeps_each_scheduled_message_and_its_time() {
    let mut broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[]).await;
    let start = Instant::now();
    client.send("q", "in an hour", &[("x-delay", number(HOUR_MILLIS))]).await;
    client.send("q", "soon", &[("x-delay", number(1500))]).await;
    broker.crash_and_restart();

    let client = Client::confirming(&broker).await;
    let mut consumer = client.consume("q", false).await;
    assert_eq!(bodies(&mut consumer).await, ["soon"]);
    assert!(start.elapsed() >= millis(1490));
    client.publish("q", "end").await;
    assert_eq!(bodies(&mut consumer).await, ["end"]);
}
