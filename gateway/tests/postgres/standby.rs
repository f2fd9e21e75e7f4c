//! The lease by which a live broker keeps its standby waiting.

use std::time::{Duration, Instant};

use crossdock_client::{Client, Message, Mode};
use rustix::process::Signal;
use tokio::task::block_in_place;

use crate::postgres::Postgres;
use crate::support::{Broker, eventually};

fn shared_broker(database: &Postgres) -> Broker {
    let url = format!("postgres://test@localhost/postgres?host={}", database.0.folder().display());
    Broker::with_config(&format!("[store]\nkind = 'sql'\nshared = true\nurl = '{url}'"))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_broker_loses_its_lease_and_confirms_nothing_more() {
    let database = Postgres::start();
    let mut live = shared_broker(&database);
    let mut standby = live.standby();
    let open = async |broker: &Broker| {
        let builder = Client::builder().url(format!("crossdock://guest:guest@{}", broker.native));
        builder.reconnect_limit(<_>::default()).connect().await.unwrap().session(Mode::Auto).await.unwrap()
    };
    let old = open(&live).await;
    old.send("q", "before").await.unwrap().await.unwrap();

    live.signal(Signal::STOP);
    let late = old.send("q", "to the frozen one").await.unwrap();
    block_in_place(|| standby.await_ready()).unwrap();
    let new = open(&standby).await;
    new.send("q", "after").await.unwrap().await.unwrap();
    live.signal(Signal::CONT);

    assert!(late.await.is_err() && !live.wait().success());
    eventually(|| live.log().find("has taken node 'default'"));
    let mut consumer = new.consumer("q").await.unwrap();
    for expected in ["before", "after"] {
        assert_eq!(consumer.receive().await.unwrap().as_text().unwrap(), expected);
    }
    assert_eq!(new.queue_status("q").await.unwrap().ready, 0);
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
