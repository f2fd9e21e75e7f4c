//! Connections that break at the worst moment, under a broker that stays up.

use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use crossdock_client::{Binding, Client, ClientBuilder, ErrorKind, Mode, Queue, Retry, Session};
use futures_util::FutureExt;
use futures_util::task::{ArcWake, waker};
use tokio::time::sleep;

use crate::fixture::{Transport, counted, counts, failure, in_time, next, ready, send, texts, until};
use crate::relay::{Fault, Relay};
use crate::support::Broker;

/// The session reaches the broker directly.
async fn start() -> (Broker, Session, Relay, ClientBuilder) {
    let broker = Broker::start();
    let direct = Client::builder().url(Transport::Tcp.url(&broker)).credentials("guest", "guest");
    let observer = direct.connect().await.unwrap().session(Mode::Auto).await.unwrap();
    let (relay, builder) = Relay::to(broker.native);
    (broker, observer, relay, builder)
}

#[tokio::test]
async fn sends_whose_answers_were_lost_are_not_stored_twice() {
    let (_broker, observer, relay, builder) = start().await;
    let session = builder.connect().await.unwrap().session(Mode::Auto).await.unwrap();
    send(&session, "a,b", &["0"]).await;

    relay.set(Fault::Deaf);
    session.send("a", "1").await.unwrap();
    let refused = session.send("/amq/queue/absent", "lost").await.unwrap();
    session.send("a", "2").await.unwrap();
    session.send("a,b", "3").await.unwrap();
    session.send("a", "4").await.unwrap();
    until(async || ready(&observer, "a").await == 3).await;
    relay.set(Fault::Cut);

    assert_eq!(failure(in_time(refused).await).0, ErrorKind::NotFound);
    in_time(session.flush()).await.unwrap();
    assert_eq!((ready(&observer, "a").await, ready(&observer, "b").await), (5, 2));
    assert_eq!(texts(&mut observer.consumer("a").await.unwrap(), 5).await, ["0", "1", "2", "3", "4"]);
}

#[tokio::test]
async fn a_send_that_only_some_queues_took_is_not_repeated() {
    let (_broker, observer, relay, builder) = start().await;
    let session = builder.connect().await.unwrap().session(Mode::Auto).await.unwrap();
    let full = Queue::new("full").argument("x-max-length", 0).argument("x-overflow", "reject-publish");
    for (name, queue) in [("full", full), ("roomy", Queue::new("roomy"))] {
        session.declare_queue(queue).await.unwrap();
        session.bind(Binding::to_queue("amq.topic", "news", name)).await.unwrap();
    }

    relay.set(Fault::Deaf);
    let confirmation = session.send("/topic/news", "once").await.unwrap();
    until(async || ready(&observer, "roomy").await == 1).await;
    relay.set(Fault::Cut);

    assert_eq!(failure(in_time(confirmation).await).1, Retry::OutcomeUnknown);
    assert_eq!(ready(&observer, "roomy").await, 1);
}

#[tokio::test]
async fn a_commit_in_flight_is_reported_as_it_turned_out() {
    let (_broker, observer, relay, builder) = start().await;
    let session = builder.connect().await.unwrap().session(Mode::Transacted).await.unwrap();
    send(&observer, "in", &["1", "2"]).await;
    let mut consumer = session.consumer("in").await.unwrap();

    for (fault, outcome) in [(Fault::Deaf, None), (Fault::Silent, Some(ErrorKind::TransactionCutOff))] {
        next(&mut consumer).await;
        send(&session, "out", &["done"]).await;
        relay.set(fault);
        let (committed, ()) = tokio::join!(in_time(session.commit()), async {
            until(async || ready(&observer, "out").await == 1).await;
            sleep(Duration::from_millis(50)).await;
            relay.set(Fault::Cut);
        });
        assert_eq!(committed.err().map(|error| error.kind()), outcome);
    }

    assert_eq!(ready(&observer, "out").await, 1);
    assert_eq!(texts(&mut consumer, 1).await, ["2"]);
}

#[tokio::test]
async fn a_call_that_cannot_be_repeated_says_that_its_outcome_is_unknown() {
    let (_broker, observer, relay, builder) = start().await;
    let session = builder.connect().await.unwrap().session(Mode::Auto).await.unwrap();
    send(&session, "q", &["purged"]).await;

    relay.set(Fault::Deaf);
    let (purged, status, ()) = tokio::join!(session.purge_queue("q"), in_time(session.queue_status("q")), async {
        until(async || ready(&observer, "q").await == 0).await;
        relay.set(Fault::Cut);
    });

    assert_eq!(failure(purged), (ErrorKind::ConnectionLost, Retry::OutcomeUnknown));
    assert_eq!(status.unwrap().ready, 0);
}

#[tokio::test]
async fn consumers_return_while_the_broker_believes_in_the_old_connection() {
    let (_broker, observer, relay, builder) = start().await;
    let session = builder.client_id("ana").connect().await.unwrap().session(Mode::Client).await.unwrap();
    let mut durable = session.consumer("/topic/news").durable("mine").await.unwrap();
    let mut private = session.consumer("/topic/news").no_local().await.unwrap();
    send(&observer, "/topic/news", &["before"]).await;
    let stale = next(&mut durable).await;
    assert_eq!(texts(&mut private, 1).await, ["before"]);
    session.flush().await.unwrap();

    relay.set(Fault::HalfOpen(Duration::from_secs(1)));
    for _ in 0..3 {
        in_time(session.flush()).await.unwrap();
    }
    send(&session, "/topic/news", &["ours"]).await;
    send(&observer, "/topic/news", &["after"]).await;

    assert_eq!(counted(&mut private, 1).await, counts(&[("after", 1)]));
    assert_eq!(texts(&mut durable, 3).await, ["before", "ours", "after"]);
    assert_eq!(failure(stale.ack()).0, ErrorKind::StaleDelivery);
}

#[tokio::test]
async fn silence_counts_as_a_break_and_idleness_does_not() {
    let (_broker, observer, relay, builder) = start().await;
    let client = builder.heartbeat(Duration::from_millis(1500)).connect().await.unwrap();
    let session = client.session(Mode::Client).await.unwrap();
    send(&session, "q", &["held"]).await;
    let held = next(&mut session.consumer("q").await.unwrap()).await;

    // Each end gives up after three beats.
    sleep(Duration::from_secs(7)).await;
    held.ack_durably().await.unwrap();
    relay.set(Fault::Silent);

    in_time(send(&session, "q", &["resent"])).await;
    assert_eq!(ready(&observer, "q").await, 1);
}

#[tokio::test]
async fn work_is_done_exactly_once_through_many_cuts() {
    const COUNT: usize = 400;
    let (_broker, observer, relay, builder) = start().await;
    let pause = Duration::from_millis(1);
    let client = builder.reconnect_back_off(pause, pause).connect().await.unwrap();
    let (sender, mover) = (client.session(Mode::Auto).await.unwrap(), client.session(Mode::Transacted).await.unwrap());
    let mut consumer = mover.consumer("in").prefetch(7).await.unwrap();

    let sending = async {
        for index in 0..COUNT {
            sender.send(["in", "in,copy"][usize::from(index % 10 == 0)], index.to_string()).await.unwrap();
            sleep(pause).await;
        }
        sender.flush().await.unwrap();
    };
    let moving = async {
        let mut moved = 0;
        while moved < COUNT {
            _ = mover.send("out", next(&mut consumer).await.message().clone()).await;
            match mover.commit().await {
                Ok(()) => moved += 1,
                Err(error) => assert_eq!(error.kind(), ErrorKind::TransactionCutOff, "{error}"),
            }
        }
    };
    let cutting = async {
        for round in 0..40 {
            sleep(pause * (5 + round % 7)).await;
            relay.set([Fault::Deaf, Fault::Silent][round as usize % 2]);
            sleep(pause * (round % 3)).await;
            relay.set(Fault::Cut);
        }
    };
    in_time(async { tokio::join!(sending, moving, cutting) }).await;

    assert!(consumer.receive().now_or_never().is_none());
    assert_eq!((ready(&observer, "out").await, ready(&observer, "copy").await), (COUNT as u64, COUNT as u64 / 10));
    let mut moved = texts(&mut observer.consumer("out").await.unwrap(), COUNT).await;
    moved.sort_by_key(|text| text.parse::<usize>().unwrap());
    assert!(moved.into_iter().eq((0..COUNT).map(|index| index.to_string())));
}

#[tokio::test]
async fn a_send_that_is_given_up_in_an_outage_lets_go_of_its_task() {
    struct Task;
    impl ArcWake for Task {
        fn wake_by_ref(_: &Arc<Self>) {}
    }

    let (_broker, _, relay, builder) = start().await;
    let session = builder.connect().await.unwrap().session(Mode::Auto).await.unwrap();
    let producer = session.producer("q").await.unwrap();
    relay.set(Fault::Silent);
    while producer.send(vec![0; 100_000]).now_or_never().is_some() {}

    let task = Arc::new(Task);
    let mut sending = Box::pin(producer.send(vec![0; 100_000]));
    assert!(sending.as_mut().poll(&mut Context::from_waker(&waker(Arc::clone(&task)))).is_pending());
    assert_eq!(Arc::strong_count(&task), 2);
    drop(sending);
    assert_eq!(Arc::strong_count(&task), 1);
}
