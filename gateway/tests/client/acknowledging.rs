//! What becomes of a delivery in each mode.

use crossdock_client::{ErrorKind, Mode, Queue};

use crate::fixture::{Transport, counted, counts, failure, next, ready, send, texts, until};

over_every_transport! {
    each_delivery_is_settled_by_itself_from_any_task,
    closing_releases_what_was_prefetched_and_retries_what_was_seen,
    a_session_acknowledges_or_recovers_all_that_it_holds,
    dups_ok_accepts_on_drop_unless_by_a_panic,
    a_standby_takes_over_in_order,
}

async fn each_delivery_is_settled_by_itself_from_any_task(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Client).await;
    session.declare_queue(Queue::new("q").argument("x-dead-letter-queue", "dead")).await.unwrap();
    send(&session, "q", &["held", "ack", "retry", "release", "reject", "drop"]).await;
    let mut consumer = session.consumer("q").await.unwrap();
    let held = next(&mut consumer).await;
    let mut taken = Vec::new();
    for _ in 0..5 {
        taken.push(next(&mut consumer).await);
    }

    let settle = taken.into_iter().map(|delivery| match delivery.as_text().unwrap() {
        "ack" => delivery.ack(),
        "retry" => delivery.retry(),
        "release" => delivery.release(),
        "reject" => delivery.reject(),
        _ => Ok(()),
    });
    tokio::spawn(async { settle.collect::<Result<(), _>>() }).await.unwrap().unwrap();

    assert_eq!(counted(&mut consumer, 3).await, counts(&[("retry", 2), ("release", 1), ("drop", 2)]));
    assert_eq!(texts(&mut session.consumer("dead").await.unwrap(), 1).await, ["reject"]);
    held.retry().unwrap();
    next(&mut consumer).await.ack_durably().await.unwrap();
    consumer.close().await.unwrap();
    assert_eq!(ready(&session, "q").await, 0);
}

async fn closing_releases_what_was_prefetched_and_retries_what_was_seen(transport: Transport) {
    let broker = transport.start().await;
    let (session, auto) = (broker.session(Mode::Client).await, broker.session(Mode::Auto).await);
    send(&session, "q", &["taken", "seen", "unseen"]).await;

    let mut consumer = auto.consumer("q").await.unwrap();
    assert_eq!(failure(next(&mut consumer).await.retry()).0, ErrorKind::InvalidState);
    consumer.close().await.unwrap();
    let mut consumer = session.consumer("q").await.unwrap();
    let seen = next(&mut consumer).await;
    session.close().await.unwrap();

    assert_eq!(failure(seen.ack()).0, ErrorKind::StaleDelivery);
    assert_eq!(failure(consumer.receive().await).0, ErrorKind::Closed);
    assert_eq!(counted(&mut auto.consumer("q").await.unwrap(), 2).await, counts(&[("seen", 2), ("unseen", 1)]));
}

async fn a_session_acknowledges_or_recovers_all_that_it_holds(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Client).await;
    send(&session, "q", &["a", "b", "c"]).await;
    let mut consumer = session.consumer("q").await.unwrap();

    let _first = [next(&mut consumer).await, next(&mut consumer).await];
    session.recover().await.unwrap();
    let again = [next(&mut consumer).await, next(&mut consumer).await];
    assert_eq!(again.each_ref().map(|it| (it.as_text().unwrap(), it.delivery_count())), [("a", 2), ("b", 2)]);
    session.acknowledge().await.unwrap();
    drop(again);

    consumer.close().await.unwrap();
    assert_eq!(counted(&mut session.consumer("q").await.unwrap(), 1).await, counts(&[("c", 1)]));
    assert_eq!(failure(session.commit().await).0, ErrorKind::InvalidState);
}

async fn dups_ok_accepts_on_drop_unless_by_a_panic(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::DupsOk).await;
    send(&session, "q", &["fine", "poison"]).await;
    let mut consumer = session.consumer("q").await.unwrap();

    next(&mut consumer).await;
    let poison = next(&mut consumer).await;
    tokio::spawn(async move { assert_eq!(poison.as_text().unwrap(), "fine") }).await.unwrap_err();

    assert_eq!(counted(&mut consumer, 1).await, counts(&[("poison", 2)]));
    consumer.close().await.unwrap();
    assert_eq!(ready(&session, "q").await, 0);
}

async fn a_standby_takes_over_in_order(transport: Transport) {
    let broker = transport.start().await;
    let (first, second) = (broker.session(Mode::Client).await, broker.session(Mode::Client).await);
    let mut active = first.consumer("q").exclusive().prefetch(2).await.unwrap();
    let mut standby = second.consumer("q").exclusive().await.unwrap();
    send(&second, "q", &["1", "2", "3", "4", "5"]).await;

    assert_eq!(texts(&mut active, 1).await, ["1"]);
    drop((active, first));

    assert_eq!(counted(&mut standby, 4).await, counts(&[("2", 1), ("3", 1), ("4", 1), ("5", 1)]));
    until(async || second.queue_status("q").await.unwrap().consumers == 1).await;
}
