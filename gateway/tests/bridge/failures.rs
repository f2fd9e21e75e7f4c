//! A refusal costs one message an attempt. An outage or a kill costs none anything.

use std::time::{Duration, Instant};

use crossdock_client::{Binding, Exchange, Queue};
use rustix::process::Signal;

use crate::fixture::*;
use crate::support::{Broker, eventually};

const SMALL_ONLY: &str = "[limits]\nmax-message-size = 100";

fn too_large() -> String {
    "x".repeat(101)
}

#[tokio::test]
async fn a_refused_message_waits_ever_longer_and_is_dead_lettered_while_others_pass() {
    let (source, target) = (Broker::start(), Broker::with_config(SMALL_ONLY));
    let more =
        "redelivery-delay = '800ms'\nredelivery-multiplier = 3\nmax-delivery-attempts = 3\ndead-letter-queue = 'dead'";
    let bridges = Bridges::running(&between(&source, &target, more));
    let (mut arrivals, mut dead, began) =
        (consumer(&target, "in").await, consumer(&source, "dead").await, Instant::now());
    send(&source, "out", ["before".to_owned(), too_large(), "after".to_owned()]).await;

    assert_eq!(texts(&mut arrivals, 2).await, ["before", "after"]);
    assert!(!bridges.log().contains("dead-lettered"));
    let letter = next(&mut dead).await;
    assert!(began.elapsed() >= Duration::from_millis(800 + 2400 - 10));
    assert_eq!(letter.as_text().unwrap(), too_large());
    assert_eq!(letter.property("x-bridge-attempts").unwrap().as_i64(), Some(3));
    assert!(text_property(&letter, "x-bridge-error").contains("max-message-size"));
    bridges.await_status("forwarded=2 refused=3 dead_lettered=1");
}

#[tokio::test]
async fn attempts_outlast_a_kill() {
    let target = Broker::with_config(SMALL_ONLY);
    let more = "redelivery-delay = '6s'\nmax-delivery-attempts = 2";
    let mut source = Broker::with_config(&table("across", &here("out"), &on(&target, "in"), more));
    send(&source, "out", [too_large()]).await;
    eventually(|| source.log().find("refused a message"));
    // The original is acknowledged once its copy is parked, and a later confirm means that this is durable too.
    eventually(|| source.http_get("/v1/vhosts/%2F/queues/out").find(r#""unacknowledged":0"#));
    send(&source, "other", ["later"]).await;
    source.crash_and_restart();

    let letter = next(&mut consumer(&source, "DLQ").await).await;
    assert_eq!(letter.property("x-bridge-attempts").unwrap().as_i64(), Some(2));
    assert!(!source.log().contains("attempts=1"), "the count began again");
}

#[tokio::test]
async fn an_unroutable_message_has_failed_except_on_a_topic() {
    let (source, target) = (Broker::start(), Broker::start());
    session(&target).await.declare_exchange(Exchange::new("unbound", "direct")).await.unwrap();
    let once = |name, to| table(name, &on(&source, name), &on(&target, to), "max-delivery-attempts = 1");
    let bridges = Bridges::start(&(once("a", "/exchange/unbound/key") + &once("b", "/topic/unheard")));
    send(&source, "/queue/a,/queue/b", ["lonely"]).await;

    let letter = next(&mut consumer(&source, "DLQ").await).await;
    assert_eq!(text_property(&letter, "x-bridge-name"), "a");
    assert!(text_property(&letter, "x-bridge-error").contains("no queue took"));
    bridges.await_status("\"b\": state=running forwarded=1 refused=0");
}

#[tokio::test]
async fn strict_order_lets_nothing_pass_a_full_queue() {
    let (source, target) = (Broker::start(), Broker::start());
    declare(&target, Queue::new("in").argument("x-max-length", 2).argument("x-overflow", "reject-publish")).await;
    send(&source, "out", numbers(0..30)).await;
    let more =
        "strict-order = true\nredelivery-delay = '20ms'\nmax-redelivery-delay = '50ms'\nmax-delivery-attempts = -1";
    let bridges = Bridges::start(&between(&source, &target, more));

    bridges.await_log("refused a message");
    assert_eq!(texts(&mut consumer(&target, "in").await, 30).await, numbers(0..30));
}

#[tokio::test]
async fn an_outage_of_the_target_costs_no_attempt_and_keeps_the_order() {
    let source = Broker::with_config("[[queue-settings]]\nmatch = 'out'\nmax-delivery-attempts = 1");
    let mut target = Broker::start();
    send(&source, "out", numbers(0..20_000)).await;
    let bridges = Bridges::start(&between(&source, &target, "max-delivery-attempts = 1\nquality = 'exactly-once'"));
    await_depth(&target, "in", |ready| ready > 0).await;
    target.kill();
    bridges.await_log("not connected");
    send(&source, "out", numbers(20_000..20_100)).await;
    target.start_again_on_same_ports();

    assert_eq!(texts(&mut consumer(&target, "in").await, 20_100).await, numbers(0..20_100));
    bridges.await_status("refused=0 dead_lettered=0");
}

#[tokio::test]
async fn a_polite_stop_gives_messages_back_without_costing_an_attempt() {
    let (source, target) = (Broker::start(), Broker::start());
    let mut bridges = Bridges::running(&between(&source, &target, "batch-time = '1h'"));
    send(&source, "out", numbers(0..10)).await;
    bridges.await_status("held=10");
    bridges.signal(Signal::TERM);
    assert!(bridges.wait().success());

    let mut left = consumer(&source, "out").await;
    for number in numbers(0..10) {
        let delivery = left.receive().await.unwrap();
        assert_eq!((delivery.as_text().unwrap(), delivery.delivery_count()), (number.as_str(), 1));
    }
}

#[tokio::test]
async fn exactly_once_neither_loses_nor_doubles_under_kills() {
    const COUNT: u32 = 30_000;
    let (mut source, mut target) = (Broker::start(), Broker::start());
    send(&source, "out", numbers(0..COUNT)).await;
    let mut bridges = Bridges::start(&between(&source, &target, "quality = 'exactly-once'\nbatch-size = 50"));
    for round in 0..6 {
        await_depth(&target, "in", |ready| ready > round * u64::from(COUNT) / 8).await;
        match round % 3 {
            0 => {
                bridges.kill();
                // Until then the source has not taken back what the bridge held, and later messages would overtake it.
                eventually(|| source.http_get("/v1/vhosts/%2F/queues/out").find(r#""consumers":0"#));
                bridges.start_again();
            }
            1 => source.crash_and_restart_on_same_ports(),
            _ => target.crash_and_restart_on_same_ports(),
        }
    }

    let mut arrivals = consumer(&target, "in").await;
    assert_eq!(texts(&mut arrivals, COUNT as usize).await, numbers(0..COUNT));
    await_depth(&source, "out", |ready| ready == 0).await;
    assert_quiet(&mut arrivals).await;
}

#[tokio::test]
async fn exactly_once_tells_apart_the_dead_letters_of_one_send() {
    let source = Broker::with_config("[[queue-settings]]\nmatch = 'brief.*'\nexpiry-queue = 'out'");
    let target = Broker::start();
    for name in ["brief.a", "brief.b"] {
        declare(&source, Queue::new(name).argument("x-message-ttl", 1)).await;
    }
    let producer = session(&source).await;
    producer.declare_exchange(Exchange::new("both", "fanout")).await.unwrap();
    for name in ["brief.a", "brief.b"] {
        producer.bind(Binding::to_queue("both", "", name)).await.unwrap();
    }
    send(&source, "/exchange/both", ["twin"]).await;

    let _bridges = Bridges::start(&between(&source, &target, "quality = 'exactly-once'"));
    assert_eq!(texts(&mut consumer(&target, "in").await, 2).await, ["twin", "twin"]);
}

#[tokio::test]
async fn at_most_once_never_doubles_when_the_source_is_killed() {
    let (mut source, target) = (Broker::start(), Broker::start());
    send(&source, "out", numbers(0..5000)).await;
    let _bridges = Bridges::start(&between(&source, &target, "quality = 'at-most-once'\nbatch-size = 50"));
    for round in 0..3 {
        await_depth(&target, "in", |ready| ready > round * 1000).await;
        source.crash_and_restart_on_same_ports();
    }
    send(&source, "out", ["5000"]).await;

    let (mut arrivals, mut last) = (consumer(&target, "in").await, -1);
    while last < 5000 {
        let number: i32 = next(&mut arrivals).await.as_text().unwrap().parse().unwrap();
        assert!(number > last, "{number} came after {last}");
        last = number;
    }
}
