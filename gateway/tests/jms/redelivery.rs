//! Messages that come back: their delays, their counts, and where they end up.

use std::time::Instant;

use lapin::options::BasicRejectOptions;
use lapin::types::AMQPValue;

use crate::client::{Client, next, text};
use crate::steps::{Entries, HOUR_MILLIS, bodies, body, header, millis, number, requeue};
use crate::support::Broker;

/// Gives a message back once for each of `delays`, and expects it to stay away for at least that long.
async fn assert_delays(arguments: Entries<'_>, delays: &[u64]) {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", arguments).await;
    client.publish("q", "again").await;
    let mut consumer = client.consume("q", false).await;
    let mut delivery = next(&mut consumer).await;
    for (count, delay) in (1..).zip(delays) {
        let start = Instant::now();
        requeue(&delivery).await;
        delivery = next(&mut consumer).await;
        assert!(start.elapsed() >= millis(delay - 10), "attempt {count} took {:?}", start.elapsed());
        assert_eq!(header(&delivery, "x-delivery-count"), Some(number(count)));
    }
}

#[tokio::test]
async fn the_delay_is_multiplied_up_to_its_cap() {
    let growth = ("x-redelivery-multiplier", AMQPValue::Double(1000.0));
    let arguments = [("x-redelivery-delay", number(100)), growth, ("x-max-redelivery-delay", number(400))];
    assert_delays(&arguments, &[100, 400, 400]).await;
}

#[tokio::test]
async fn jitter_shortens_a_delay_by_no_more_than_its_fraction() {
    let arguments = [("x-redelivery-delay", number(200)), ("x-redelivery-jitter", AMQPValue::Double(0.5))];
    assert_delays(&arguments, &[100; 4]).await;
}

#[tokio::test]
async fn rabbitmqs_delay_grows_with_the_count() {
    let [min, max] = [("x-delayed-retry-min", number(100)), ("x-delayed-retry-max", number(250))];
    assert_delays(&[("x-delayed-retry-type", text("all")), min, max], &[100, 200, 250]).await;
}

#[tokio::test]
async fn rabbitmqs_retry_type_says_which_returns_are_delayed() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    let kinds: [(_, &[&str]); 4] =
        [("disabled", &["nacked", "rejected"]), ("returned", &["rejected"]), ("failed", &[]), ("all", &[])];
    for (kind, ready_at_once) in kinds {
        client
            .declare(kind, &[("x-delayed-retry-type", text(kind)), ("x-delayed-retry-min", number(HOUR_MILLIS))])
            .await;
        client.publish(kind, "nacked").await;
        client.publish(kind, "rejected").await;
        let (nacked, rejected) = (client.get(kind).await.unwrap(), client.get(kind).await.unwrap());
        requeue(&nacked).await;
        rejected.reject(BasicRejectOptions { requeue: true }).await.unwrap();
        assert_eq!(client.drain(kind).await, ready_at_once, "{kind}");
    }
}

#[tokio::test]
async fn a_nack_a_reject_and_a_lost_consumer_use_up_the_attempts_and_the_dead_letter_says_so() {
    let broker = Broker::start();
    let (client, lost) = (Client::confirming(&broker).await, Client::connect(&broker).await);
    client.declare("q", &[("x-max-delivery-attempts", number(3))]).await;
    client.publish("q", "poison").await;
    requeue(&lost.get("q").await.unwrap()).await;
    lost.get("q").await.unwrap().reject(BasicRejectOptions { requeue: true }).await.unwrap();
    assert_eq!(header(&lost.get("q").await.unwrap(), "x-delivery-count"), Some(number(2)));
    lost.close().await;

    let dead = client.get("DLQ").await.unwrap();
    let origin = ["x-first-death-queue", "x-first-death-reason"].map(|name| header(&dead, name).unwrap());
    assert_eq!((body(&dead), origin), ("poison", [text("q"), text("delivery_limit")]));
    assert!(client.get("q").await.is_none());
}

#[tokio::test]
async fn without_a_limit_redelivery_goes_on() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[]).await;
    client.publish("q", "again").await;
    for _ in 0..50 {
        requeue(&client.get("q").await.unwrap()).await;
    }
    assert_eq!(client.drain("q").await, ["again"]);
}

#[tokio::test]
async fn dead_letters_and_expired_messages_go_to_separate_queues_that_nobody_declared() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[("x-dead-letter-queue", text("gone.dead")), ("x-expiry-queue", text("gone.stale"))]).await;
    let mut gone = client.consume_with("gone.*", &[("x-wildcard", AMQPValue::Boolean(true))]).await.unwrap();
    client.publish("q", "refused").await;
    client.get("q").await.unwrap().reject(BasicRejectOptions { requeue: false }).await.unwrap();
    let dead = next(&mut gone).await;
    client.publish_with("q", "late", lapin::BasicProperties::default().with_expiration("1".into())).await;
    let stale = next(&mut gone).await;
    for (delivery, queue, reason) in [(dead, "gone.dead", "rejected"), (stale, "gone.stale", "expired")] {
        assert_eq!(delivery.routing_key.as_str(), queue);
        assert_eq!(header(&delivery, "x-first-death-reason"), Some(text(reason)));
    }
}

#[tokio::test]
async fn a_crash_keeps_the_delay_the_count_and_the_order_of_a_group() {
    let mut broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[("x-redelivery-delay", number(8000))]).await;
    for body in ["a1", "a2", "b1"] {
        client.send("q", body, &[("JMSXGroupID", text(&body[..1]))]).await;
    }
    let first = client.get("q").await.unwrap();
    let start = Instant::now();
    requeue(&first).await;
    client.close().await;
    broker.crash_and_restart();

    let client = Client::connect(&broker).await;
    let mut consumer = client.consume("q", false).await;
    assert_eq!(bodies(&mut consumer).await, ["b1"]);
    let again = next(&mut consumer).await;
    assert_eq!((body(&again), header(&again, "x-delivery-count")), ("a1", Some(number(1))));
    assert!(start.elapsed() >= millis(7990));
    again.ack(Default::default()).await.unwrap();
    assert_eq!(bodies(&mut consumer).await, ["a2"]);
}

#[tokio::test]
async fn queue_settings_merge_by_wildcard_and_a_queues_own_arguments_win() {
    let broker = Broker::with_config(
        r#"
        [[queue-settings]]
        match = "orders.*.rush"
        max-delivery-attempts = 1

        [[queue-settings]]
        match = "orders.#"
        max-delivery-attempts = 2
        dead-letter-queue = "dead"
        "#,
    );
    let client = Client::confirming(&broker).await;
    let own = [("x-max-delivery-attempts", number(3))];
    for (queue, arguments, attempts) in
        [("orders.eu", &[][..], 2), ("orders.eu.rush", &[], 1), ("orders.us.rush", &own, 3)]
    {
        client.declare(queue, arguments).await;
        client.publish(queue, queue).await;
        for _ in 0..attempts {
            requeue(&client.get(queue).await.unwrap()).await;
        }
        assert!(client.get(queue).await.is_none(), "{queue}");
    }
    assert_eq!(
        bodies(&mut client.consume("dead", false).await).await,
        ["orders.eu", "orders.eu.rush", "orders.us.rush"]
    );
}
