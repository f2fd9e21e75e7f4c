//! The lease by which a live broker keeps its standby waiting.

use std::time::{Duration, Instant};

use crossdock_client::{Client, Confirmation, Message, Mode, Session};
use tokio::task::block_in_place;

use crate::postgres::Postgres;
use crate::support::{Broker, eventually};

fn shared_broker(database: &Postgres) -> Broker {
    let url = format!("postgres://test@localhost/postgres?host={}", database.0.folder().display());
    Broker::with_config(&format!("[store]\nkind = 'sql'\nshared = true\nurl = '{url}'"))
}

async fn session(broker: &Broker) -> Session {
    let builder = Client::builder().url(format!("crossdock://guest:guest@{}", broker.native));
    builder.reconnect_limit(<_>::default()).connect().await.unwrap().session(Mode::Auto).await.unwrap()
}

/// The standby serves what `frozen` had confirmed, and `frozen` stops when it thaws, without confirming `late`.
async fn expect_takeover(frozen: &mut Broker, mut standby: Broker, late: Confirmation) {
    block_in_place(|| standby.await_ready()).unwrap();
    let new = session(&standby).await;
    new.send("q", "after").await.unwrap().await.unwrap();
    frozen.thaw();

    assert!(late.await.is_err());
    assert_eq!(frozen.wait().code(), Some(1));
    let mut consumer = new.consumer("q").await.unwrap();
    for expected in ["before", "after"] {
        assert_eq!(consumer.receive().await.unwrap().as_text().unwrap(), expected);
    }
    assert_eq!(new.queue_status("q").await.unwrap().ready, 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_broker_loses_its_lease_and_confirms_nothing_more() {
    let database = Postgres::start();
    let mut live = shared_broker(&database);
    let standby = live.standby();
    let old = session(&live).await;
    old.send("q", "before").await.unwrap().await.unwrap();

    live.freeze();
    let late = old.send("q", "to the frozen one").await.unwrap();

    expect_takeover(&mut live, standby, late).await;
    // One that was frozen in the middle of a ping gives up without asking who has the node.
    let log = live.log();
    assert!(log.contains("has taken node 'default'") || log.contains("could not be renewed"), "{log}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_broker_that_is_frozen_in_a_commit_loses_its_lease_and_that_commit() {
    let database = Postgres::start();
    let mut live = shared_broker(&database);
    let standby = live.standby();
    let old = session(&live).await;
    old.send("q", "before").await.unwrap().await.unwrap();

    // A prepared transaction keeps its lock with no connection.
    database.run("BEGIN; LOCK crossdock_messages IN SHARE MODE; PREPARE TRANSACTION 'obstacle'").unwrap();
    let late = old.send("q", "half stored").await.unwrap();
    let waiting = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'crossdock' AND wait_event = 'relation'";
    block_in_place(|| eventually(|| database.run(waiting).unwrap().pop()));
    live.freeze();
    database.run("ROLLBACK PREPARED 'obstacle'").unwrap();

    expect_takeover(&mut live, standby, late).await;
    assert!(live.log().contains("could not be renewed"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_broker_that_is_busy_with_nothing_to_store_keeps_its_lease() {
    let database = Postgres::start();
    let live = shared_broker(&database);
    let standby = live.standby();
    let client = Client::connect(&format!("crossdock://guest:guest@{}", live.native)).await.unwrap();
    let session = client.session(Mode::Auto).await.unwrap();

    // A duplicate goes through the log, and leaves nothing in it.
    let (start, duplicate) = (Instant::now(), Message::text("again").with_duplicate_id("same"));
    while start.elapsed() < Duration::from_secs(12) {
        session.send("q", duplicate.clone()).await.unwrap().await.unwrap();
        tokio::time::sleep(Duration::from_millis(10)).await;
    }

    assert!(!standby.log().contains("takes over"));
}
