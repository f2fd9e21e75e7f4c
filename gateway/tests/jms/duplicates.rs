//! Resends, which are confirmed and not stored.

use crate::client::{Client, text};
use crate::steps::{bodies, number};
use crate::support::Broker;

#[tokio::test]
async fn a_resend_is_recognised_in_either_spelling_after_it_was_consumed_and_after_a_crash() {
    let mut broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[]).await;
    client.send("q", "first", &[("x-deduplication-header", text("order-1"))]).await;
    client.send("q", "resend", &[("_AMQ_DUPL_ID", text("order-1"))]).await;
    assert_eq!(bodies(&mut client.consume("q", false).await).await, ["first"]);
    client.close().await;
    broker.crash_and_restart();

    let client = Client::confirming(&broker).await;
    for id in ["order-1", "order-2"] {
        client.send("q", id, &[("x-deduplication-header", text(id))]).await;
    }
    assert_eq!(client.drain("q").await, ["order-2"]);
}

#[tokio::test]
async fn the_window_forgets_its_oldest_id() {
    let broker = Broker::start();
    let client = Client::confirming(&broker).await;
    client.declare("q", &[("x-duplicate-window", number(2))]).await;
    for id in ["a", "b", "a", "c", "a"] {
        client.send("q", id, &[("x-deduplication-header", text(id))]).await;
    }
    assert_eq!(client.drain("q").await, ["a", "b", "c", "a"]);
}
