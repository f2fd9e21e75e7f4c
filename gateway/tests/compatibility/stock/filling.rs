//! Stocks a broker through its protocols, in two rounds so that a journal's checkpoint can fall between them.

use base64::prelude::{BASE64_STANDARD, Engine};
use crossdock_client::{Binding, Exchange, Queue, Vote};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;
use crate::stomp;

pub(crate) async fn fill_early(broker: &Broker) {
    survey::await_path(broker, "/api/queues/%2F/bridge.ferry.retry");
    let session = open(client(broker)).await;
    define_access(broker);
    define_topology(&session).await;
    send_in_each_protocol(broker, &session).await;

    let subscriber = open(client(broker).client_id("desk")).await;
    subscriber.consumer("/topic/prices.*").selector("price > 100").durable("alerts").await.unwrap();
    subscriber.client().close().await.unwrap();
    session.consumer("/topic/prices.#").shared_durable("archive").await.unwrap().close().await.unwrap();
    send(&session, "/topic/prices.tea", Message::text("dear").with_property("price", 200)).await;

    for number in 0..DEPTH {
        session.send("deep", deep_body(number)).await.unwrap();
    }
    for queue in ["settled", "purged", "deleted", "failing", "delayed", "rejecting", "orders"] {
        send(&session, queue, "first").await;
        send(&session, queue, "second").await;
    }
    send(&session, "unique", Message::text("first").with_duplicate_id("early")).await;
    send(&session, "/exchange/scans/", large_body()).await;
    send(&session, "later", Message::text("at a time").with_delivery_time(UNIX_EPOCH + 2 * CENTURIES)).await;
    session.client().close().await.unwrap();
}

/// It ends with the survey. Drop the session only after the broker, so that its producer's mark is left in the store.
pub(crate) async fn fill_late(broker: &Broker) -> Session {
    let session = open(client(broker)).await;
    let first_of = async |queue: &str| next(&mut session.consumer(queue).prefetch(1).await.unwrap()).await;
    first_of("settled").await.ack_durably().await.unwrap();
    first_of("failing").await.retry().unwrap();
    first_of("delayed").await.retry().unwrap();
    first_of("rejecting").await.reject().unwrap();
    session.purge_queue("purged").await.unwrap();
    session.delete_queue("deleted").await.unwrap();
    send(&session, "rejecting", Message::text("stale").with_time_to_live(Duration::from_millis(1))).await;
    while session.queue_status("dead").await.unwrap().ready < 2 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }

    for (text, priority) in [("low", 0), ("high", 9), ("middle", 5)] {
        send(&session, "ranked", Message::text(text).with_priority(priority)).await;
    }
    send(&session, "unique", Message::text("second").with_duplicate_id("late")).await;
    send(&session, "later", Message::text("repeated").with_delay(CENTURIES).with_repeats(3, CENTURIES / 100)).await;
    send(&session, "later", Message::text("by cron").with_delay(CENTURIES * 3).with_cron("0 0 1 1 *")).await;
    send(&session, "large", Message::bytes(large_body()).with_property("name", "scan.tiff")).await;
    send(&session, "paused", "held").await;
    survey::call(broker, "POST", "/v1/vhosts/%2F/queues/paused/pause", "");
    let ana = open(client(broker).credentials("ana", "secret").virtual_host("sales")).await;
    send(&ana, "orders.north", "in another host").await;
    ana.client().close().await.unwrap();
    prepare_branch(broker).await;
    // Each connection chooses an engine, if there are several.
    for job in JOBS {
        stomp::Client::tcp(broker).call("SEND\ndestination:/queue/jobs\npersistent:true", job);
    }

    // Its confirm speaks for the settlements before it, which nobody has waited for.
    send(&session, "unique", "last").await;
    survey::record(broker);
    session
}

fn define_access(broker: &Broker) {
    let salt = *b"salt";
    let hash = BASE64_STANDARD.encode([&salt[..], &Sha256::digest([&salt[..], b"imported"].concat())].concat());
    let orders = json!({"configure": "^orders", "write": "^orders", "read": "^orders"});
    let cap = json!({"max-length": 1, "overflow": "reject-publish"});
    for (path, body) in [
        ("vhosts/sales", json!({"description": "The shop's", "tags": ["eu"]})),
        ("users/ana", json!({"password": "secret", "tags": "management,orders"})),
        (
            "users/ben",
            json!({"password_hash": hash, "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": ""}),
        ),
        ("permissions/sales/ana", orders.clone()),
        ("permissions/sales/ben", orders),
        ("policies/%2F/cap", json!({"pattern": "^capped$", "apply-to": "queues", "priority": 3, "definition": cap})),
    ] {
        survey::call(broker, "PUT", &format!("/api/{path}"), &body.to_string());
    }
}

async fn define_topology(session: &Session) {
    for exchange in [
        Exchange::new("events", "topic").argument("alternate-exchange", "strays"),
        Exchange::new("strays", "fanout").internal(),
        Exchange::new("by-header", "headers"),
        Exchange::new("scans", "fanout").auto_delete(),
        Exchange::new("by-key", "direct"),
        Exchange::new("postponed", "x-delayed-message").argument("x-delayed-type", "direct"),
    ] {
        session.declare_exchange(exchange).await.unwrap();
    }
    let centuries = CENTURIES.as_millis() as i64;
    let plain = ["heavy", "northern", "strays", "capped", "dead", "invoices", "jobs", "amqp.copy", "ferry.in"];
    for queue in plain.map(Queue::new).into_iter().chain([
        Queue::new("scans.1").auto_delete(),
        Queue::new("scans.2").argument("x-queue-type", "quorum").argument("x-single-active-consumer", true),
        Queue::new("ranked").argument("x-max-priority", 9).argument("x-max-length-bytes", 1 << 30),
        Queue::new("delayed").argument("x-redelivery-delay", centuries).argument("x-redelivery-multiplier", 1.5),
        Queue::new("rejecting").argument("x-dead-letter-queue", "dead").argument("x-message-ttl", centuries),
        Queue::new("unique").argument("x-duplicate-window", 100),
    ]) {
        session.declare_queue(queue).await.unwrap();
    }
    for binding in [
        Binding::to_queue("events", "orders.*", "heavy").argument("x-selector", "weight > 500"),
        Binding::to_exchange("events", "orders.#", "by-header"),
        Binding::to_queue("by-header", "", "northern").argument("x-match", "any").argument("region", "north"),
        Binding::to_queue("strays", "", "strays"),
        Binding::to_queue("scans", "", "scans.1"),
        Binding::to_queue("scans", "", "scans.2"),
        Binding::to_queue("by-key", "key", "strays"),
    ] {
        session.bind(binding).await.unwrap();
    }
}

async fn send_in_each_protocol(broker: &Broker, session: &Session) {
    for message in native_messages() {
        send(session, "native", message).await;
    }

    let headers = STOMP_HEADERS.map(|(name, value)| format!("\n{name}:{value}")).concat();
    stomp::Client::tcp(broker).call(&format!("SEND\ndestination:/queue/stomp\npersistent:true{headers}"), "żółć");

    let publisher = amqp::Client::confirming(broker).await;
    publisher.declare("amqp", &[]).await;
    assert!(publisher.publish_with("amqp", "two pallets", amqp_properties()).await.is_ack());

    let mut peer = amqp1::Peer::tcp(broker);
    let (sender, header) = (peer.sender("amqp1"), amqp1::list(amqp1::HEADER, [amqp1::Bool(true), amqp1::Ubyte(8)]));
    let header = amqp1::encode(&[header]);
    amqp1_sections().iter().for_each(|sections| peer.send(sender, &[&header[..], sections].concat()));
}

async fn prepare_branch(broker: &Broker) {
    let xa = client(broker).connect().await.unwrap().xa_session().await.unwrap();
    xa.start(&xid()).await.unwrap();
    let mut orders = xa.consumer("orders").prefetch(1).await.unwrap();
    let order = next(&mut orders).await;
    send(&xa, "invoices", format!("for the {}", order.as_text().unwrap())).await;
    xa.end(&xid()).await.unwrap();
    assert_eq!(xa.prepare(&xid()).await.unwrap(), Vote::Prepared);
    xa.client().close().await.unwrap();
}
