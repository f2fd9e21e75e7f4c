//! Sessions that share connections.

use std::time::Duration;

use crossdock_client::{ErrorKind, Message, Mode};
use futures_util::future::try_join_all;
use tokio::time::timeout;

use crate::fixture::{Transport, next, ready, send, texts, until};

over_every_transport! {
    sessions_fill_one_connection_before_another_is_opened,
    a_dedicated_session_has_a_connection_for_as_long_as_it_lasts,
    a_session_that_the_broker_refuses_takes_no_room_and_harms_no_other,
    a_slow_consumer_does_not_stall_its_neighbours,
    a_blocked_producer_does_not_stall_its_neighbours,
}

async fn sessions_fill_one_connection_before_another_is_opened(transport: Transport) {
    let broker = transport.start().await;
    for (builder, count, connections) in [
        (broker.builder(), 10, 1),
        (broker.builder(), 20, 2),
        (broker.builder().spare_sessions(50), 21, 3),
        (broker.builder().sessions_per_connection(1), 3, 3),
    ] {
        let client = builder.connect().await.unwrap();
        for _ in 0..3 {
            let sessions = try_join_all((0..count).map(|_| client.session(Mode::Auto))).await.unwrap();
            try_join_all(sessions.iter().map(|session| session.flush())).await.unwrap();
            assert_eq!(client.connection_count(), connections);
        }
        client.close().await.unwrap();
        assert_eq!(client.connection_count(), 0);
    }
}

async fn a_dedicated_session_has_a_connection_for_as_long_as_it_lasts(transport: Transport) {
    let broker = transport.start().await;
    let client = broker.client().await;
    let busy = client.dedicated_session(Mode::Auto).await.unwrap();
    assert_eq!(client.connection_count(), 2);

    busy.send("q", "sent before it goes").await.unwrap();
    drop(busy);

    until(async || client.connection_count() == 1).await;
    assert_eq!(ready(&client.session(Mode::Auto).await.unwrap(), "q").await, 1);
}

async fn a_session_that_the_broker_refuses_takes_no_room_and_harms_no_other(transport: Transport) {
    let broker = transport.start_with("[limits]\nmax-channels = 1").await;
    let builder = broker.builder().sessions_per_connection(2).spare_sessions(0).reconnect_limit(Duration::ZERO);
    let client = builder.connect().await.unwrap();
    let admitted = client.session(Mode::Auto).await.unwrap();
    send(&admitted, "q", &["first"]).await;

    for _ in 0..5 {
        let refused = client.session(Mode::Auto).await.unwrap();
        let sent = async { refused.send("q", "refused").await?.await };
        assert_eq!(sent.await.unwrap_err().kind(), ErrorKind::LimitExceeded);
        assert_eq!(client.connection_count(), 1);
    }

    assert_eq!(ready(&admitted, "q").await, 1);
    client.close().await.unwrap();
}

async fn a_slow_consumer_does_not_stall_its_neighbours(transport: Transport) {
    let broker = transport.start().await;
    let client = broker.client().await;
    let (slow, busy) = (client.session(Mode::Auto).await.unwrap(), client.session(Mode::Auto).await.unwrap());
    let _never_read = slow.consumer("slow").prefetch(100).await.unwrap();
    let mut consumer = busy.consumer("busy").await.unwrap();

    for _ in 0..300 {
        busy.send("slow", Message::bytes(vec![0; 64 * 1024]).with_persistence(false)).await.unwrap();
        busy.send("busy", "quick").await.unwrap();
    }

    assert_eq!(texts(&mut consumer, 300).await.len(), 300);
    until(async || ready(&busy, "slow").await == 200).await;
    assert_eq!(client.connection_count(), 1);
}

async fn a_blocked_producer_does_not_stall_its_neighbours(transport: Transport) {
    let broker = transport.start_with("[[queue-settings]]\nmatch = 'q'\nmax-size = '2MiB'\noverflow = 'block'").await;
    let client = broker.client().await;
    let (sending, receiving) = (client.session(Mode::Auto).await.unwrap(), client.session(Mode::Auto).await.unwrap());
    send(&receiving, "other", &["early"]).await;
    let (producer, message) =
        (sending.producer("q").await.unwrap(), Message::bytes(vec![0; 100_000]).with_persistence(false));

    let mut sent = 0;
    while let Ok(queued) = timeout(Duration::from_millis(500), producer.send(message.clone())).await {
        queued.unwrap();
        sent += 1;
        assert!(sent < 300, "the producer was never blocked");
    }

    assert_eq!(texts(&mut receiving.consumer("other").await.unwrap(), 1).await, ["early"]);
    let mut consumer = receiving.consumer("q").await.unwrap();
    for _ in 0..sent {
        next(&mut consumer).await;
    }
    send(&sending, "q", &["the send that was dropped is not before this"]).await;
    assert!(next(&mut consumer).await.as_bytes().starts_with(b"the send"));
    assert_eq!(client.connection_count(), 1);
}
