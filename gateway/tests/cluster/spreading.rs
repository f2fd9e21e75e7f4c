//! Clustered queues, whose parts are led on three nodes.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicNackOptions, BasicRejectOptions};
use lapin::{BasicProperties, Consumer};
use tokio::time::timeout;

use crate::fixture::{in_time, ready, texts, until};
use crate::nodes::{NAMES, Nodes, order};
use crate::support::eventually;
use crate::{amqp, stomp};

const SETTINGS: &str = "[[queue-settings]]\nmatch = 'jobs.#'\nclustered = true\ndead-letter-queue = 'dead'\n";

/// Also gives each engine's leader.
fn spread_nodes() -> (Nodes, [usize; 3]) {
    let nodes = Nodes::start_with(3, SETTINGS);
    let leaders = eventually(|| {
        let status = order(&nodes[0], &["status"]).ok()?;
        let leader = |engine: usize| NAMES.iter().position(|name| status["engines"][engine]["leader"] == *name);
        Some([leader(0)?, leader(1)?, leader(2)?]).filter(|all| BTreeSet::from(*all).len() == 3)
    });
    (nodes, leaders)
}

/// Sends so many messages through each node, named for it.
async fn fill(nodes: &Nodes, queue: &str, count: usize) -> BTreeSet<String> {
    let mut sent = BTreeSet::new();
    for (node, name) in NAMES[..3].iter().enumerate() {
        let client = amqp::Client::confirming(&nodes[node]).await;
        client.declare(queue, &[]).await;
        for body in (0..count).map(|number| format!("{name}{number:03}")) {
            assert!(client.publish(queue, &body).await.is_ack());
            sent.insert(body);
        }
    }
    sent
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_amqp1_drain_gathers_every_part() {
    let (nodes, leaders) = spread_nodes();
    let sent = fill(&nodes, "jobs.a", 5).await;
    let drained = crate::peer::Peer::tcp(&nodes[leaders[1]]).empty("jobs.a");
    assert_eq!(drained.split(' ').map(String::from).collect::<BTreeSet<_>>(), sent);
}

fn body(delivery: &lapin::message::Delivery) -> String {
    String::from_utf8(delivery.data.clone()).unwrap()
}

async fn is_quiet(consumer: &mut Consumer) -> bool {
    timeout(Duration::from_millis(300), consumer.next()).await.is_err()
}

fn assert_whole_and_in_each_producers_order(got: &[String], sent: &BTreeSet<String>) {
    let mut by_producer = got.to_vec();
    by_producer.sort_by_key(|body| body.as_bytes()[0]);
    assert_eq!(by_producer, Vec::from_iter(sent.iter().cloned()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_kind_of_consumer_on_one_node_gets_what_was_sent_through_all() {
    let (nodes, [_, near, _]) = spread_nodes();

    for prefetch in [1, 7, 0] {
        let (queue, client) = (format!("jobs.{prefetch}"), amqp::Client::connect(&nodes[near]).await);
        let sent = fill(&nodes, &queue, 14).await;
        assert_eq!(client.declare(&queue, &[]).await, 42);
        client.channel.basic_qos(prefetch, Default::default()).await.unwrap();
        let (mut consumer, mut got) = (client.consume(&queue, false).await, Vec::new());
        while got.len() < 42 {
            let delivery = amqp::next(&mut consumer).await;
            got.push(body(&delivery));
            assert_eq!(delivery.delivery_tag, got.len() as u64);
            if got.len() == usize::from(prefetch) {
                assert!(is_quiet(&mut consumer).await, "more than the prefetch has come");
            }
            if got.len() % usize::from(prefetch.max(1)) == 0 {
                delivery.ack(BasicAckOptions { multiple: true }).await.unwrap();
            }
        }
        assert_whole_and_in_each_producers_order(&got, &sent);
        client.channel.close(200, "".into()).await.unwrap();
        assert_eq!(amqp::Client::connect(&nodes[0]).await.declare(&queue, &[]).await, 0);
    }

    let sent = fill(&nodes, "jobs.get", 2).await;
    assert_whole_and_in_each_producers_order(&amqp::Client::connect(&nodes[near]).await.drain("jobs.get").await, &sent);
    let sent = fill(&nodes, "jobs.native", 2).await;
    let mut native = nodes.session(near).await.consumer("jobs.native").await.unwrap();
    assert_whole_and_in_each_producers_order(&texts(&mut native, 6).await, &sent);
    for ack in ["auto", "client"] {
        let (sent, mut client) = (fill(&nodes, &format!("jobs.{ack}"), 2).await, stomp::Client::tcp(&nodes[near]));
        client.subscribe(&format!("/queue/jobs.{ack}"), ack);
        assert_whole_and_in_each_producers_order(&client.texts::<6>(), &sent);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn selectors_dead_letters_transactions_and_deletion_reach_every_part() {
    let (nodes, [first, near, far]) = spread_nodes();
    let client = amqp::Client::connect(&nodes[near]).await;
    client.declare("jobs.q", &[]).await;
    client.channel.basic_qos(1, Default::default()).await.unwrap();
    let red = amqp::table(&[("x-selector", amqp::text("colour = 'red'"))]);
    let consuming = client.channel.basic_consume("jobs.q".into(), "".into(), BasicConsumeOptions::default(), red);
    let mut consumer = consuming.await.unwrap();
    let mut sender = stomp::Client::tcp(&nodes[far]);
    for colour in ["blue", "red"] {
        sender.call(&format!("SEND\ndestination:/queue/jobs.q\npersistent:true\ncolour:{colour}"), colour);
    }

    amqp::next(&mut consumer).await.nack(BasicNackOptions { multiple: false, requeue: true }).await.unwrap();
    let again = amqp::next(&mut consumer).await;
    assert_eq!((body(&again), again.redelivered), ("red".into(), true));
    again.reject(BasicRejectOptions { requeue: false }).await.unwrap();
    let session = nodes.session(first).await;
    assert_eq!(texts(&mut session.consumer("dead").await.unwrap(), 1).await, ["red"]);

    let transacted = amqp::Client::connect(&nodes[far]).await;
    transacted.channel.tx_select().await.unwrap();
    amqp::next(&mut transacted.consume("jobs.q", false).await).await.ack(Default::default()).await.unwrap();
    transacted.channel.tx_commit().await.unwrap();
    transacted.channel.close(200, "".into()).await.unwrap();
    assert_eq!(ready(&session, "jobs.q").await, 0);

    sender.call("SEND\ndestination:/queue/jobs.q\ncolour:red", "too late");
    let delivery = amqp::next(&mut consumer).await;
    client.channel.tx_select().await.unwrap();
    delivery.ack(Default::default()).await.unwrap();
    assert_eq!(amqp::reply_code(in_time(consumer.next()).await.unwrap()), Some(406));
    until(async || ready(&session, "jobs.q").await == 1).await;

    let watcher = amqp::Client::connect(&nodes[near]).await;
    let mut consumer = watcher.consume("jobs.q", true).await;
    assert_eq!(body(&amqp::next(&mut consumer).await), "too late");
    session.delete_queue("jobs.q").await.unwrap();
    assert!(in_time(consumer.next()).await.is_none());
    sender.send("/queue/jobs.q", "anew");
    assert_eq!(watcher.drain("jobs.q").await, ["anew"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_consumer_stays_connected_and_misses_nothing_when_any_engines_leader_dies() {
    for engine in [0, 2] {
        let (mut nodes, leaders) = spread_nodes();
        let mut missing = fill(&nodes, "jobs.q", 10).await;
        let client = amqp::Client::confirming(&nodes[leaders[1]]).await;
        client.channel.basic_qos(25, Default::default()).await.unwrap();
        let (mut consumer, mut held) = (client.consume("jobs.q", false).await, Vec::new());
        for _ in 0..25 {
            held.push(amqp::next(&mut consumer).await);
        }
        assert!(is_quiet(&mut consumer).await);
        // A first send asks engine 0 where the queue is, and a connection ends if it loses an answer.
        assert!(client.publish_with("jobs.q", "sooner", BasicProperties::default()).await.is_ack());
        missing.insert("sooner".into());

        nodes[leaders[engine]].kill();

        for delivery in held {
            missing.remove(&body(&delivery));
            delivery.ack(Default::default()).await.unwrap();
        }
        assert!(client.publish_with("jobs.q", "later", BasicProperties::default()).await.is_ack());
        missing.insert("later".into());
        while !missing.is_empty() {
            let delivery = amqp::next(&mut consumer).await;
            missing.remove(&body(&delivery));
            delivery.ack(Default::default()).await.unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_further_engine_takes_nothing_from_a_user_without_the_right() {
    let rules = "[[users]]\nname = 'guest'\npassword = 'guest'\nroles = ['reader']\n\
                 [[security]]\nmatch = '#'\ncreate = ['reader']\nread = ['reader']\nwrite = []\n";
    let nodes = Nodes::start_with(3, &format!("{SETTINGS}{rules}"));

    for node in &nodes.all {
        let client = amqp::Client::confirming(node).await;
        client.declare("jobs.q", &[]).await;
        let sending = client.channel.basic_publish("".into(), "jobs.q".into(), <_>::default(), b"", <_>::default());
        assert_eq!(amqp::reply_code(sending.await.unwrap().await), Some(403));
    }
}
