//! Checks that a broker has all of the stock, acts on it, and goes on storing.

use crossdock_client::ErrorKind;

use super::*;
use crate::stomp;

pub(crate) async fn expect_all(mut broker: Broker) {
    survey::await_path(&broker, "/api/overview");
    survey::expect(&broker);
    let session = open(client(&broker)).await;
    expect_each_protocols_own(&broker, &session).await;
    expect_messages(&session).await;
    expect_access(&broker).await;
    expect_routing(&broker, &session).await;
    expect_queue_state(&broker, &session).await;
    expect_branch(&session).await;

    send(&session, "deep", "new").await;
    send(&session, "large", large_body()).await;
    broker.crash_and_restart_on_same_ports();
    survey::await_path(&broker, "/api/overview");
    let session = open(client(&broker)).await;
    assert_eq!(drain(&session, "deep").await, ["new"]);
    assert_eq!(drain(&session, "settled").await, ["second"]);
    assert!(take(&session, "large", 1).await[0].as_bytes() == large_body());
}

/// The queue must have just so many.
async fn take(session: &Session, queue: &str, count: usize) -> Vec<Message> {
    let (mut consumer, mut messages) = (session.consumer(queue).await.unwrap(), Vec::new());
    for left in (0..count).rev() {
        let delivery = next(&mut consumer).await;
        messages.push(delivery.message().clone());
        if left == 0 { delivery.ack_durably().await } else { delivery.ack() }.unwrap();
    }
    consumer.close().await.unwrap();
    assert_eq!(session.queue_status(queue).await.unwrap().ready, 0, "{queue} has more");
    messages
}

async fn drain(session: &Session, queue: &str) -> Vec<String> {
    let ready = session.queue_status(queue).await.unwrap().ready;
    texts(take(session, queue, ready as usize).await)
}

fn texts(messages: Vec<Message>) -> Vec<String> {
    messages.iter().map(|message| message.as_text().unwrap().into()).collect()
}

async fn expect_each_protocols_own(broker: &Broker, session: &Session) {
    let native: Vec<_> = take(session, "native", 4).await.iter().map(Message::to_parts).collect();
    assert_eq!(native, native_messages().map(|message| message.to_parts()));

    let mut subscriber = stomp::Client::tcp(broker);
    subscriber.subscribe("/queue/stomp", "auto");
    let frame = subscriber.message();
    assert_eq!((frame.text(), STOMP_HEADERS.map(|(name, _)| (name, frame.header(name)))), ("żółć", STOMP_HEADERS));

    let getter = amqp::Client::connect(broker).await;
    for queue in ["amqp", "amqp.copy"] {
        let delivery = getter.get(queue).await.unwrap();
        assert_eq!((&delivery.data[..], &delivery.properties), (&b"two pallets"[..], &amqp_properties()));
    }

    let mut peer = amqp1::Peer::tcp(broker);
    peer.receiver("amqp1", 10);
    for sections in amqp1_sections() {
        let delivery = peer.receive();
        assert!(delivery.payload.ends_with(&sections), "{delivery:?}");
    }
}

async fn expect_messages(session: &Session) {
    assert_eq!(drain(session, "deep").await, (0..DEPTH).map(deep_body).collect::<Vec<_>>());
    assert_eq!(drain(session, "ranked").await, ["high", "middle", "low"]);
    for queue in ["large", "scans.2"] {
        assert!(take(session, queue, 1).await[0].as_bytes() == large_body(), "the body in {queue} differs");
    }
    let mut jobs = texts(take(session, "jobs", JOBS.len()).await);
    jobs.sort();
    assert_eq!(jobs, JOBS);
}

async fn expect_access(broker: &Broker) {
    let in_sales = |user, password| client(broker).credentials(user, password).virtual_host("sales");
    assert_eq!(drain(&open(in_sales("ana", "secret")).await, "orders.north").await, ["in another host"]);
    let ben = open(in_sales("ben", "imported")).await;
    assert_eq!(ben.consumer("payroll").await.unwrap_err().kind(), ErrorKind::AccessRefused);
    assert_eq!(in_sales("ana", "wrong").connect().await.unwrap_err().kind(), ErrorKind::LoginRefused);
}

async fn expect_routing(broker: &Broker, session: &Session) {
    send(session, "/exchange/events/orders.new", Message::text("heavy").with_property("weight", 740)).await;
    send(session, "/exchange/events/orders.new", Message::text("northern").with_property("region", "north")).await;
    send(session, "/exchange/events/other", "strays").await;
    for queue in ["heavy", "northern", "strays"] {
        assert_eq!(drain(session, queue).await, [queue]);
    }

    for (text, price) in [("cheap", 1), ("dearer", 300)] {
        send(session, "/topic/prices.tea", Message::text(text).with_property("price", price)).await;
    }
    let desk = open(client(broker).client_id("desk")).await;
    let alerts = desk.consumer("/topic/prices.*").selector("price > 100").durable("alerts");
    let archive = session.consumer("/topic/prices.#").shared_durable("archive");
    for (subscription, expected) in [(alerts, &["dear", "dearer"][..]), (archive, &["dear", "cheap", "dearer"])] {
        let mut consumer = subscription.await.unwrap();
        let mut held = Vec::new();
        for text in expected {
            held.push(next(&mut consumer).await);
            assert_eq!(held.last().unwrap().as_text().unwrap(), *text);
        }
    }

    send(session, "ferry.out", "across").await;
    assert_eq!(texts(take(session, "ferry.in", 1).await), ["across"]);
}

async fn expect_queue_state(broker: &Broker, session: &Session) {
    for id in ["early", "late", "new"] {
        send(session, "unique", Message::text(id).with_duplicate_id(id)).await;
    }
    assert_eq!(drain(session, "unique").await, ["first", "second", "last", "new"]);

    send(session, "capped", "fits").await;
    assert_eq!(session.send("capped", "over").await.unwrap().await.unwrap_err().kind(), ErrorKind::QueueFull);

    let mut paused = session.consumer("paused").await.unwrap();
    assert_eq!(session.queue_status("paused").await.unwrap().ready, 1);
    survey::call(broker, "POST", "/v1/vhosts/%2F/queues/paused/resume", "");
    assert_eq!(next(&mut paused).await.as_text().unwrap(), "held");

    assert_eq!(drain(session, "delayed").await, ["second"]);
    survey::call(broker, "POST", "/v1/vhosts/%2F/queues/dead/replay", r#"{"all": true}"#);
    assert_eq!(drain(session, "rejecting").await, ["second", "first", "stale"]);

    let last_attempt = next(&mut session.consumer("failing").prefetch(1).await.unwrap()).await;
    assert_eq!(last_attempt.delivery_count(), 2);
    last_attempt.retry().unwrap();
    assert_eq!(texts(take(session, "dead", 1).await), ["first"]);
}

async fn expect_branch(session: &Session) {
    let xa = session.client().xa_session().await.unwrap();
    assert_eq!(xa.recover().await.unwrap(), [xid()]);
    xa.commit(&xid()).await.unwrap();
    assert_eq!(drain(session, "invoices").await, ["for the first"]);
    assert_eq!(drain(session, "orders").await, ["second"]);
}
