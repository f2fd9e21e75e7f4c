//! The bridge's promises, between brokers in memory and on a clock that the tests own.

mod mock;

use std::sync::Arc;
use std::time::Duration;

use crossdock_bridge::*;
use mock::Broker;
use tokio::time::{Instant, sleep};

const OUT: &str = "/queue/out";
const IN: &str = "/queue/in";
const DLQ: &str = "/queue/DLQ";

fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn between(source: &Broker, from: &str, target: &Broker, to: &str) -> BridgeBuilder {
    Bridge::builder("test", Arc::new(source.clone()), from, Arc::new(target.clone()), to)
}

fn setup(bodies: &str) -> (Broker, Broker, BridgeBuilder) {
    let (source, target) = (Broker::new("source"), Broker::new("target"));
    source.fill(OUT, bodies);
    let builder = between(&source, OUT, &target, IN).max_delivery_attempts(Some(3));
    (source, target, builder)
}

fn object_to(target: &Broker, unwanted: &'static str, failure: fn(String) -> Failure) {
    let judge = move |body: &str| if body == unwanted { Err(failure("too large".into())) } else { Ok(()) };
    target.lock().judge = Some(Box::new(judge));
}

async fn run_for(builder: BridgeBuilder, seconds: u64) -> Status {
    let bridge = builder.build().unwrap().start();
    sleep(secs(seconds)).await;
    bridge.stop().await;
    bridge.status()
}

fn header(parcel: &Parcel, name: &str) -> String {
    parcel.header(name).and_then(Value::as_str).unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_refused_message_waits_ever_longer_holds_up_no_other_and_is_dead_lettered_with_its_cause() {
    for failure in [Failure::Refused, Failure::Suspected] {
        let ((source, target, builder), start) = (setup("a bad b c"), Instant::now());
        object_to(&target, "bad", failure);
        let status = run_for(builder, 60).await;

        assert_eq!([source.bodies(OUT), target.bodies(IN), source.bodies(DLQ)], ["", "a b c", "bad"]);
        assert_eq!(header(&source.parcels(DLQ)[0], "x-bridge-error"), "too large");
        assert_eq!((status.forwarded, status.refused, status.dead_lettered, status.outages), (3, 3, 1, 0));
        let times = |wanted: &str| {
            let attempts = target.lock().attempts.clone().into_iter().filter(|(body, _)| body == wanted);
            let mut seconds: Vec<_> = attempts.map(|(_, at)| (at - start).as_secs()).collect();
            seconds.dedup();
            seconds
        };
        assert_eq!((times("bad"), times("c")), (vec![0, 1, 3], vec![0]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_the_retry_queue_refuses_is_tried_again_from_the_bridge() {
    let (mut source, target) = (Broker::new("source"), Broker::new("target"));
    source.abilities.schedules = true;
    source.fill(OUT, "bad");
    object_to(&source, "bad", Failure::Refused);
    object_to(&target, "bad", Failure::Refused);
    let bridge = between(&source, OUT, &target, IN).build().unwrap().start();
    sleep(secs(6)).await;
    assert_eq!(bridge.status().refused, 2, "the third attempt waits out its delay");
    target.lock().judge = None;
    sleep(secs(60)).await;
    assert_eq!([source.bodies(OUT), target.bodies(IN)], ["", "bad"]);
}

#[tokio::test(start_paused = true)]
async fn under_strict_order_nothing_passes_a_refused_message() {
    let (_source, target, builder) = setup("a bad b");
    object_to(&target, "bad", Failure::Refused);
    let _bridge = builder.strict_order(true).build().unwrap().start();
    sleep(secs(2)).await;
    assert_eq!(target.bodies(IN), "a");
    target.lock().judge = None;
    sleep(secs(2)).await;
    assert_eq!(target.bodies(IN), "a bad b");
}

#[tokio::test(start_paused = true)]
async fn outages_keep_the_order_and_the_source_and_cost_no_attempt() {
    let (source, target, builder) = setup("a b c d");
    let mut outages = 0..20;
    let judge = move |body: &str| {
        if body == "b" && outages.next().is_some() { Err(Failure::Outage("gone".into())) } else { Ok(()) }
    };
    target.lock().judge = Some(Box::new(judge));
    let status = run_for(builder, 200).await;
    assert_eq!([target.bodies(IN), source.bodies(DLQ)], ["a b c d", ""]);
    assert_eq!((status.refused, status.outages, source.lock().sources_opened), (0, 20, 1));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_reconnects_does_not_reset_a_count() {
    let (source, target, builder) = setup("anonymous");
    object_to(&target, "anonymous", Failure::Refused);
    let bridge = builder.redelivery_delay(secs(10)).build().unwrap().start();
    for _ in 0..6 {
        sleep(secs(7)).await;
        source.break_connections();
    }
    assert_eq!((bridge.status().refused, source.bodies(DLQ).as_str()), (3, "anonymous"));
}

#[tokio::test(start_paused = true)]
async fn reconnection_backs_off_to_its_cap_gives_up_at_its_limit_and_can_be_resumed() {
    let (source, target, builder) = setup("a");
    target.lock().is_down = true;
    let bridge = builder.reconnect_interval(secs(1)).max_reconnect_attempts(Some(5)).build().unwrap().start();
    let status = bridge.wait_for(|status| status.state == State::Failed).await;
    let gaps: Vec<_> = target.lock().dials.windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).collect();
    assert_eq!((gaps, source.bodies(OUT).as_str()), (vec![1, 2, 4, 5, 5], "a"));
    assert_eq!(status.last_error.unwrap(), "the target target: connection refused");

    target.lock().is_down = false;
    bridge.resume();
    bridge.wait_for(|status| status.forwarded == 1).await;
}

#[tokio::test(start_paused = true)]
async fn at_most_once_sends_nothing_twice_and_counts_what_it_may_have_lost() {
    let (source, target, builder) = setup("a cut c");
    object_to(&target, "cut", Failure::Outage);
    let status = run_for(builder.quality(Quality::AtMostOnce), 10).await;
    assert_eq!((source.bodies(OUT), target.bodies(IN), status.possibly_lost), ("".into(), "a".into(), 2));
}

#[tokio::test(start_paused = true)]
async fn exactly_once_gives_each_message_a_duplicate_id_and_dead_letters_one_that_has_no_id() {
    let (source, target, builder) = setup("a anonymous");
    run_for(builder.quality(Quality::ExactlyOnce), 1).await;
    assert_eq!(header(&target.parcels(IN)[0], "_AMQ_DUPL_ID"), "test/a");
    assert!(header(&source.parcels(DLQ)[0], "x-bridge-error").contains("no message id"));
}

#[tokio::test(start_paused = true)]
async fn a_batch_waits_to_fill_for_no_longer_than_its_time() {
    let (source, target, builder) = setup("a");
    let _bridge = builder.batch_size(3).batch_time(secs(10)).build().unwrap().start();
    sleep(secs(9)).await;
    assert_eq!(target.bodies(IN), "");
    sleep(secs(2)).await;
    source.fill(OUT, "b c d e");
    sleep(secs(1)).await;
    assert_eq!(target.bodies(IN), "a b c d");
}

#[tokio::test(start_paused = true)]
async fn a_paused_bridge_sends_nothing_until_it_resumes() {
    let (source, target, builder) = setup("");
    let bridge = builder.build().unwrap().start();
    bridge.wait_for(|status| status.state == State::Running).await;
    bridge.pause();
    bridge.wait_for(|status| status.state == State::Paused).await;
    source.fill(OUT, "a");
    sleep(secs(60)).await;
    assert_eq!(target.bodies(IN), "");
    bridge.resume();
    bridge.wait_for(|status| status.forwarded == 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_chain_lists_the_ids_hop_by_hop_and_a_ring_of_topics_ends_where_it_began() {
    let brokers = ["a", "b", "c"].map(Broker::new);
    let topic = "/topic/t";
    brokers[0].fill(topic, "news");
    let hop = |from: usize| between(&brokers[from], topic, &brokers[(from + 1) % 3], topic);
    for from in 0..2 {
        run_for(hop(from), 1).await;
    }
    assert_eq!(header(&brokers[2].parcels(topic)[0], "AMQ_BRIDGE_MSG_ID_LIST"), "news,news");
    let status = run_for(hop(2), 1).await;
    assert_eq!((status.forwarded, status.looped), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn at_most_once_leaves_a_backlog_at_the_source_while_the_target_refuses() {
    let (source, target, builder) = setup(&"bad ".repeat(100));
    object_to(&target, "bad", Failure::Refused);
    let bridge =
        builder.quality(Quality::AtMostOnce).batch_size(5).max_delivery_attempts(None).build().unwrap().start();
    sleep(secs(60)).await;
    assert_eq!((bridge.status().held, source.parcels(OUT).len()), (10, 90));
}

#[tokio::test(start_paused = true)]
async fn at_most_once_loses_one_batch_at_most_to_a_target_that_always_hangs_up() {
    let (source, target, builder) = setup(&"bad ".repeat(100));
    object_to(&target, "bad", Failure::Suspected);
    let status = run_for(builder.quality(Quality::AtMostOnce).batch_size(5), 600).await;
    assert_eq!((status.possibly_lost, source.parcels(DLQ).len()), (5, 95));
}

#[tokio::test(start_paused = true)]
async fn messages_that_look_alike_have_their_own_counts() {
    let (source, target, builder) = setup("anonymous");
    object_to(&target, "anonymous", Failure::Refused);
    let bridge = builder.redelivery_delay(secs(10)).build().unwrap().start();
    sleep(secs(15)).await;
    source.fill(OUT, "anonymous");
    sleep(secs(1)).await;
    source.break_connections();
    sleep(secs(100)).await;
    assert_eq!((bridge.status().refused, bridge.status().dead_lettered), (6, 2));
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_queue_that_cannot_be_reached_is_not_dialled_for_each_message() {
    let (source, target, builder) = setup(&"bad ".repeat(50));
    object_to(&target, "bad", Failure::Refused);
    let bridge = builder.max_delivery_attempts(Some(2)).build().unwrap().start();
    bridge.wait_for(|status| status.refused == 50).await;
    source.lock().is_down = true;
    sleep(secs(20)).await;
    assert!(source.lock().dials.len() <= 6);
    source.lock().is_down = false;
    sleep(secs(6)).await;
    assert_eq!(source.parcels(DLQ).len(), 50);
}

#[tokio::test(start_paused = true)]
async fn messages_go_back_only_if_loops_are_allowed() {
    for (prevent, expected) in [(true, ["", "a"]), (false, ["a", ""])] {
        let (source, target, builder) = setup("a");
        run_for(builder, 1).await;
        run_for(between(&target, IN, &source, OUT).prevent_loops(prevent), 1).await;
        assert_eq!([source.bodies(OUT), target.bodies(DLQ)], expected);
    }
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    let setting = |change: fn(BridgeBuilder) -> BridgeBuilder| change(setup("").2).build().unwrap_err().setting();
    assert_eq!(setting(|it| it.selector("a = ")), "selector");
    assert_eq!(setting(|it| it.selector("a = 1")), "selector");
    assert_eq!(setting(|it| it.durable_subscription("s")), "durable-subscription");
    assert_eq!(setting(|it| it.batch_size(0)), "batch-size");
    assert_eq!(setting(|it| it.dead_letter_queue("out")), "dead-letter-queue");
    assert_eq!(setting(|it| it.dead_letter_queue("/amq/queue/out")), "dead-letter-queue");
    assert_eq!(setting(|it| it.dead_letter_queue("/topic/dead")), "dead-letter-queue");
    assert_eq!(setting(|it| it.redelivery_delay(Duration::MAX)), "redelivery-delay");

    let rabbit = Remote::new("amqp://127.0.0.1").unwrap().into_endpoint().unwrap();
    let builder = Bridge::builder("b", Arc::new(Broker::new("source")), OUT, rabbit, IN).quality(Quality::ExactlyOnce);
    assert!(builder.build().unwrap_err().to_string().contains("not known to detect duplicates"));
}
