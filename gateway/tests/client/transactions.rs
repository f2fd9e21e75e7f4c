//! Transacted sessions.

use crossdock_client::{ErrorKind, Mode, Queue};

use crate::fixture::{Transport, counted, counts, failure, next, ready, send, texts};

over_every_transport! {
    sends_and_receipts_take_effect_at_the_commit,
    a_rollback_brings_back_what_was_received_in_order,
    a_failed_send_or_a_full_queue_rolls_everything_back,
    a_message_for_a_missing_queue_rolls_everything_back,
}

async fn sends_and_receipts_take_effect_at_the_commit(transport: Transport) {
    let broker = transport.start().await;
    let (session, observer) = (broker.session(Mode::Transacted).await, broker.session(Mode::Auto).await);
    send(&observer, "in", &["1", "2", "3", "4", "5"]).await;
    let mut consumer = session.consumer("in").prefetch(2).await.unwrap();

    for _ in 0..5 {
        session.send("out", next(&mut consumer).await.message().clone()).await.unwrap().await.unwrap();
    }
    assert_eq!(ready(&observer, "out").await, 0);
    session.commit().await.unwrap();
    session.send("out", "never committed").await.unwrap();
    session.close().await.unwrap();

    assert_eq!((ready(&observer, "in").await, ready(&observer, "out").await), (0, 5));
}

async fn a_rollback_brings_back_what_was_received_in_order(transport: Transport) {
    let broker = transport.start().await;
    let (session, observer) = (broker.session(Mode::Transacted).await, broker.session(Mode::Auto).await);
    send(&observer, "in", &["1", "2", "3", "4", "5"]).await;
    let mut consumer = session.consumer("in").prefetch(2).await.unwrap();

    for attempt in 1..=3 {
        assert_eq!(counted(&mut consumer, 1).await, counts(&[("1", attempt)]));
        next(&mut consumer).await;
        send(&session, "out", &["discarded"]).await;
        session.rollback().await.unwrap();
    }

    assert_eq!(counted(&mut consumer, 5).await, counts(&[("1", 4), ("2", 4), ("3", 1), ("4", 1), ("5", 1)]));
    session.commit().await.unwrap();
    session.close().await.unwrap();
    assert_eq!((ready(&observer, "in").await, ready(&observer, "out").await), (0, 0));
}

async fn a_failed_send_or_a_full_queue_rolls_everything_back(transport: Transport) {
    let broker = transport.start().await;
    let (session, observer) = (broker.session(Mode::Transacted).await, broker.session(Mode::Auto).await);
    let full = Queue::new("full").argument("x-max-length", 1).argument("x-overflow", "reject-publish");
    observer.declare_queue(full).await.unwrap();
    send(&observer, "in,full", &["job"]).await;
    let mut consumer = session.consumer("in").await.unwrap();

    for (attempt, to, kind) in [(1, "/exchange/absent/key", ErrorKind::NotFound), (2, "full", ErrorKind::QueueFull)] {
        assert_eq!(counted(&mut consumer, 1).await, counts(&[("job", attempt)]));
        session.send("out", "lost").await.unwrap();
        session.send(to, "fails").await.unwrap();
        assert_eq!(failure(session.commit().await).0, kind);
    }

    next(&mut consumer).await;
    session.send("out", "kept").await.unwrap();
    session.commit().await.unwrap();
    assert_eq!(ready(&observer, "out").await, 1);
    assert_eq!(texts(&mut observer.consumer("out").await.unwrap(), 1).await, ["kept"]);
}

async fn a_message_for_a_missing_queue_rolls_everything_back(transport: Transport) {
    let broker = transport.start().await;
    let (session, observer) = (broker.session(Mode::Transacted).await, broker.session(Mode::Auto).await);
    send(&observer, "in", &["job"]).await;
    let mut consumer = session.consumer("in").await.unwrap();

    next(&mut consumer).await;
    send(&session, "out,/amq/queue/absent", &["lost"]).await;
    assert_eq!(failure(session.commit().await).0, ErrorKind::NotFound);
    let composite = observer.send("out,/amq/queue/absent", "lost").await.unwrap();
    assert_eq!(failure(composite.await).0, ErrorKind::NotFound);

    assert_eq!(ready(&observer, "out").await, 0);
    assert_eq!(counted(&mut consumer, 1).await, counts(&[("job", 2)]));
}
