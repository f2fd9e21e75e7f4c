//! Clients whose broker is killed, and comes back or does not.

use std::time::Duration;

use crossdock_client::{ErrorKind, Mode, Retry};
use futures_util::future::join_all;

use crate::fixture::{Transport, failure, next, ready, send, texts, until};
use crate::support::Broker;
use crate::xa::xid;

over_the_network! {
    sends_are_stored_once_through_a_crash,
    consumers_and_temporary_queues_come_back,
    a_transaction_that_was_cut_off_says_so_and_a_prepared_branch_survives,
    a_client_gives_up_at_its_limit,
}

async fn sends_are_stored_once_through_a_crash(transport: Transport) {
    const COUNT: usize = 6000;
    let mut broker = transport.start().await;
    let session = broker.watchful().connect().await.unwrap().session(Mode::Auto).await.unwrap();
    let (producer, mut confirmations) = (session.producer("q").await.unwrap(), Vec::new());

    for index in 0..COUNT {
        confirmations.push(producer.send(index.to_string()).await.unwrap());
        if index == COUNT / 2 {
            (&mut confirmations[10]).await.unwrap();
            broker.crash_and_restart();
        }
    }

    assert!(join_all(confirmations).await.iter().all(Result::is_ok));
    assert_eq!(ready(&session, "q").await, COUNT as u64);
    let stored = texts(&mut session.consumer("q").await.unwrap(), COUNT).await;
    assert!(stored.into_iter().eq((0..COUNT).map(|index| index.to_string())));
}

async fn consumers_and_temporary_queues_come_back(transport: Transport) {
    let mut broker = transport.start().await;
    let client = broker.watchful().client_id("ana").connect().await.unwrap();
    let (session, other) = (client.session(Mode::Client).await.unwrap(), client.session(Mode::Auto).await.unwrap());
    let (consumed, idle) = (session.temporary_queue().await.unwrap(), session.temporary_queue().await.unwrap());
    send(&session, "q", &["held", "prefetched"]).await;
    let mut queue = session.consumer("q").await.unwrap();
    let mut others = [
        other.consumer(&consumed).await.unwrap(),
        other.consumer("/topic/news").await.unwrap(),
        other.consumer("/topic/news").durable("mine").await.unwrap(),
    ];
    let held = next(&mut queue).await;

    broker.crash_and_restart();
    // One answer for each step that a consumer takes to start.
    for _ in 0..2 {
        other.flush().await.unwrap();
    }

    assert_eq!(failure(held.ack()), (ErrorKind::StaleDelivery, Retry::NotDone));
    assert_eq!(failure(session.acknowledge().await).0, ErrorKind::StaleDelivery);
    assert_eq!(texts(&mut queue, 2).await, ["held", "prefetched"]);
    send(&broker.session(Mode::Auto).await, &format!("{consumed},{idle},/topic/news"), &["after"]).await;
    for consumer in &mut others {
        assert_eq!(texts(consumer, 1).await, ["after"]);
    }
    assert_eq!(ready(&session, idle.queue_name().unwrap()).await, 1);
}

async fn a_transaction_that_was_cut_off_says_so_and_a_prepared_branch_survives(transport: Transport) {
    let mut broker = transport.start().await;
    let client = broker.watchful().connect().await.unwrap();
    let (busy, idle) =
        (client.session(Mode::Transacted).await.unwrap(), client.session(Mode::Transacted).await.unwrap());
    let (xa, prepared, active) = (client.xa_session().await.unwrap(), xid("prepared"), xid("active"));
    xa.start(&prepared).await.unwrap();
    xa.send("q", "prepared").await.unwrap();
    xa.end(&prepared).await.unwrap();
    xa.prepare(&prepared).await.unwrap();
    xa.start(&active).await.unwrap();
    send(&busy, "q", &["cut off"]).await;

    broker.crash_and_restart();
    idle.flush().await.unwrap();

    assert_eq!(failure(busy.send("q", "too").await).0, ErrorKind::TransactionCutOff);
    assert_eq!(failure(busy.commit().await), (ErrorKind::TransactionCutOff, Retry::NotDone));
    assert_eq!(failure(xa.end(&active).await).0, ErrorKind::TransactionCutOff);
    for session in [&busy, &idle] {
        session.send("q", "again").await.unwrap();
        session.commit().await.unwrap();
    }
    assert_eq!(xa.recover().await.unwrap(), std::slice::from_ref(&prepared));
    xa.commit(&prepared).await.unwrap();
    assert_eq!(texts(&mut xa.consumer("q").await.unwrap(), 3).await, ["again", "again", "prepared"]);
}

async fn a_client_gives_up_at_its_limit(transport: Transport) {
    let mut broker = transport.start().await;
    let client = broker.watchful().reconnect_limit(Duration::from_millis(1500)).connect().await.unwrap();
    let session = client.session(Mode::Auto).await.unwrap();
    let mut consumer = session.consumer("q").await.unwrap();

    broker.process().kill();
    until(async || client.connection_count() == 0).await;

    let never_written = session.send("q", "waits").await.unwrap();
    assert_eq!(failure(never_written.await), (ErrorKind::Unreachable, Retry::NotDone));
    assert_eq!(failure(consumer.receive().await).0, ErrorKind::Unreachable);
    client.close().await.unwrap();
}

#[tokio::test]
async fn a_client_moves_to_the_next_url() {
    let (mut first, second) = (Broker::start(), Broker::start());
    let builder = crossdock_client::Client::builder().url(Transport::Tcp.url(&first));
    let client = builder.url(Transport::WebSocket.url(&second)).credentials("guest", "guest").connect().await.unwrap();
    let session = client.session(Mode::Auto).await.unwrap();
    let mut consumer = session.consumer("q").await.unwrap();

    first.kill();

    send(&session, "q", &["on the second"]).await;
    assert_eq!(texts(&mut consumer, 1).await, ["on the second"]);
}
