//! Which of a queue's consumers gets what: selectors, browsers, wildcards, standbys and groups.

use futures_util::StreamExt;
use lapin::BasicProperties;
use lapin::options::BasicConsumeOptions;
use lapin::types::AMQPValue;
use tokio::time::timeout;

use crate::client::{Client, next, reply_code, table, text};
use crate::steps::{YES, bodies, body, number, refusal};
use crate::support::{Broker, PATIENCE};

#[tokio::test]
async fn a_selector_reads_typed_headers_and_jms_fields_and_leaves_the_rest_in_order() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[]).await;
    client.send("q", "light", &[("weight", number(9))]).await;
    client.send("q", "unknown", &[]).await;
    client.send("q", "heavy", &[("weight", AMQPValue::Double(9.5))]).await;
    client.publish_with("q", "boxed", BasicProperties::default().with_type("box".into())).await;

    let selector = ("x-selector", text("NOT (weight <= 9) OR JMSType = 'box'"));
    let mut picky = client.consume_with("q", &[selector]).await.unwrap();
    assert_eq!(bodies(&mut picky).await, ["heavy", "boxed"]);
    assert_eq!(client.drain("q").await, ["light", "unknown"]);
}

#[tokio::test]
async fn an_invalid_or_too_deep_selector_is_refused_with_its_position() {
    let broker = Broker::start();
    let deep = format!("{}a{}", "(".repeat(101), ")".repeat(101));
    for (selector, position) in [("weight > > 1", "10"), (&deep, "101")] {
        let (consumer, binder) = (Client::connect(&broker).await, Client::connect(&broker).await);
        consumer.declare("q", &[]).await;
        let arguments = [("x-selector", text(selector))];
        let consumed = refusal(consumer.consume_with("q", &arguments).await);
        for (code, cause) in [consumed, refusal(binder.bind("q", "amq.topic", "#", &arguments).await)] {
            assert!(code == 406 && cause.contains("invalid selector") && cause.contains(position), "{cause}");
        }
    }
}

#[tokio::test]
async fn a_browser_sees_what_it_selects_then_is_cancelled_and_has_taken_nothing() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[("x-max-delivery-attempts", number(1))]).await;
    for n in 0..3 {
        client.send("q", &n.to_string(), &[("n", number(n))]).await;
    }
    let mut browser = client.consume_with("q", &[("x-browse", YES), ("x-selector", text("n <> 1"))]).await.unwrap();
    assert_eq!([body(&next(&mut browser).await), body(&next(&mut browser).await)], ["0", "2"]);
    assert!(timeout(PATIENCE, browser.next()).await.unwrap().is_none());
    client.close().await;

    let client = Client::connect(&broker).await;
    assert!(!client.get("q").await.unwrap().redelivered);
    assert_eq!(client.drain("q").await, ["1", "2"]);
}

#[tokio::test]
async fn a_wildcard_consumer_takes_from_present_and_future_queues() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("jobs.old", &[]).await;
    client.publish("jobs.old", "old").await;
    let mut consumer = client.consume_with("jobs.*", &[("x-wildcard", YES)]).await.unwrap();
    assert_eq!(bodies(&mut consumer).await, ["old"]);
    for queue in ["jobs.too.deep", "jobs.new"] {
        client.declare(queue, &[]).await;
        client.publish(queue, queue).await;
    }
    assert_eq!(bodies(&mut consumer).await, ["jobs.new"]);
    assert_eq!(client.drain("jobs.too.deep").await, ["jobs.too.deep"]);
}

#[tokio::test]
async fn one_publish_and_one_consumer_can_span_several_queues() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("a", &[]).await;
    client.declare("b", &[]).await;
    let b = AMQPValue::FieldArray(vec![text("b")].into());
    client.send("a", "both", &[("BCC", b.clone())]).await;
    let mut consumer = client.consume_with("a", &[("x-also-from", b)]).await.unwrap();
    assert_eq!(bodies(&mut consumer).await, ["both", "both"]);
}

#[tokio::test]
async fn commas_angles_and_stars_are_literal_unless_an_argument_says_otherwise() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    for queue in ["a.b", "a.c", "a.b,a.c", "a.>", "a.*"] {
        client.declare(queue, &[]).await;
        client.publish(queue, queue).await;
    }
    for queue in ["a.b,a.c", "a.>", "a.*"] {
        assert_eq!(bodies(&mut client.consume(queue, false).await).await, [queue]);
    }
    client.bind("a.b", "amq.topic", "t.>", &[]).await.unwrap();
    for key in ["t.x", "t.>"] {
        client.send_via("amq.topic", key, key, &[]).await;
    }
    assert_eq!(client.drain("a.b").await, ["a.b", "t.>"]);
    assert_eq!(client.drain("a.c").await, ["a.c"]);
}

#[tokio::test]
async fn the_exclusive_flag_still_refuses_a_second_consumer() {
    let broker = Broker::start();
    let (first, second) = (Client::connect(&broker).await, Client::connect(&broker).await);
    first.declare("q", &[]).await;
    let options = BasicConsumeOptions { exclusive: true, ..Default::default() };
    let _sole = first.channel.basic_consume("q".into(), "".into(), options, table(&[])).await.unwrap();
    assert_eq!(reply_code(second.channel.basic_consume("q".into(), "".into(), options, table(&[])).await), Some(403));
}

#[tokio::test]
async fn standbys_take_over_from_an_exclusive_consumer_in_order() {
    let broker = Broker::start();
    let producer = Client::confirming(&broker).await;
    producer.declare("q", &[]).await;
    let mut line = Vec::new();
    for _ in 0..3 {
        let client = Client::connect(&broker).await;
        line.push((client.consume_with("q", &[("x-exclusive-consumer", YES)]).await.unwrap(), client));
    }
    for (mut consumer, client) in line {
        for body in ["a", "b", "c"] {
            producer.publish("q", body).await;
        }
        assert_eq!(bodies(&mut consumer).await, ["a", "b", "c"]);
        client.close().await;
    }
}

#[tokio::test]
async fn a_group_sticks_to_one_consumer_and_moves_when_it_leaves() {
    let broker = Broker::start();
    let (staying, leaving) = (Client::confirming(&broker).await, Client::connect(&broker).await);
    staying.declare("q", &[]).await;
    let (mut stays, mut leaves) = (staying.consume("q", false).await, leaving.consume("q", false).await);
    for body in ["a1", "b1", "b2", "b3", "a2", "a3"] {
        staying.send("q", body, &[("JMSXGroupID", text(&body[..1]))]).await;
    }
    let mut shares = [bodies(&mut stays).await, bodies(&mut leaves).await];
    shares.sort();
    assert_eq!(shares, [["a1", "a2", "a3"], ["b1", "b2", "b3"]]);

    leaving.close().await;
    for group in ["a", "b"] {
        staying.send("q", group, &[("JMSXGroupID", text(group))]).await;
        assert_eq!(bodies(&mut stays).await, [group]);
    }
}
