//! A live broker that is frozen, and so keeps its connection to the database.

use crossdock_client::{Client, Mode};
use rustix::process::Signal;
use tokio::task::block_in_place;

use crate::postgres::Postgres;
use crate::support::{Broker, eventually};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_broker_loses_its_lease_and_confirms_nothing_more() {
    let database = Postgres::start();
    let url = format!("postgres://test@localhost/postgres?host={}", database.0.folder().display());
    let mut live = Broker::with_config(&format!("[store]\nkind = 'sql'\nshared = true\nurl = '{url}'"));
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
