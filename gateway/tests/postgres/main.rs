//! One XA transaction across the real broker and a real PostgreSQL, with crashes between the phases.
//!
//! Each takes an order from a queue, records it in a table and sends an invoice: all three happen, or none.
//! They need PostgreSQL, so they are left to `interop-tests/run postgres`.

#[path = "../../../core/store/tests/stores/servers/postgres.rs"]
mod postgres;
#[path = "../../../core/store/tests/stores/servers/process.rs"]
mod process;
#[path = "../support/mod.rs"]
mod support;

mod standby;

use std::time::Duration;

use crossdock_client::{Client, Mode, Queue, Vote, XaSession, Xid};
use futures_util::TryStreamExt;
use postgres::Postgres;
use support::{Broker, PATIENCE};
use tokio::time::timeout;

const TRANSACTION: &str = "billing-17";
const ORDER: &str = "order 17";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_decision_to_commit_is_carried_out_after_a_crash() {
    let mut shop = Shop::open().await;
    shop.prepare(&shop.coordinator().await).await.unwrap();
    shop.decided_to_commit.push(TRANSACTION.into());

    shop.crash();

    assert_eq!(shop.state().await, State::IN_DOUBT);
    assert_eq!(shop.recover().await, Recovered { broker: 1, database: 1 });
    shop.expect_for_good(State::BILLED).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn with_no_decision_both_roll_back_after_a_crash_and_the_order_can_be_billed_again() {
    let mut shop = Shop::open().await;
    shop.prepare(&shop.coordinator().await).await.unwrap();

    shop.crash();

    assert_eq!(shop.state().await, State::IN_DOUBT);
    assert_eq!(shop.recover().await, Recovered { broker: 1, database: 1 });
    shop.expect_for_good(State::UNTOUCHED).await;

    let coordinator = shop.coordinator().await;
    shop.prepare(&coordinator).await.unwrap();
    shop.commit_in_database();
    coordinator.commit(&xid()).await.unwrap();
    shop.expect_for_good(State::BILLED).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_crash_between_the_two_commits_leaves_only_the_other_in_doubt() {
    for broker_first in [true, false] {
        let mut shop = Shop::open().await;
        let coordinator = shop.coordinator().await;
        shop.prepare(&coordinator).await.unwrap();
        shop.decided_to_commit.push(TRANSACTION.into());
        if broker_first {
            coordinator.commit(&xid()).await.unwrap()
        } else {
            shop.commit_in_database()
        }

        shop.crash();

        let expected = Recovered { broker: usize::from(!broker_first), database: usize::from(broker_first) };
        assert_eq!(shop.recover().await, expected);
        shop.expect_for_good(State::BILLED).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn when_the_database_votes_no_the_brokers_prepared_branch_is_rolled_back() {
    let mut shop = Shop::open().await;
    shop.database.run("ALTER TABLE billed ADD CHECK (name = '')").unwrap();
    let refusal = shop.prepare(&shop.coordinator().await).await.unwrap_err();
    assert!(refusal.contains("violates check constraint"), "{refusal}");

    shop.crash();

    assert_eq!(shop.recover().await, Recovered { broker: 1, database: 0 });
    shop.expect_for_good(State::UNTOUCHED).await;
}

fn xid() -> Xid {
    Xid::new(1, TRANSACTION, "broker").unwrap()
}

struct Shop {
    broker: Broker,
    database: Postgres,
    /// The coordinator's log, which is all that a fresh one knows. What is not in it is presumed rolled back.
    decided_to_commit: Vec<String>,
}

/// How often the order is in each place.
#[derive(Debug, PartialEq)]
struct State {
    orders: usize,
    rows: usize,
    invoices: usize,
}

impl State {
    const UNTOUCHED: Self = Self { orders: 1, rows: 0, invoices: 0 };
    const IN_DOUBT: Self = Self { orders: 0, rows: 0, invoices: 0 };
    const BILLED: Self = Self { orders: 0, rows: 1, invoices: 1 };
}

/// How many branches were in doubt.
#[derive(Debug, PartialEq)]
struct Recovered {
    broker: usize,
    database: usize,
}

impl Shop {
    async fn open() -> Self {
        let shop = Self { broker: Broker::start(), database: Postgres::start(), decided_to_commit: Vec::new() };
        shop.database.run("CREATE TABLE billed (name text PRIMARY KEY)").unwrap();
        let session = shop.client().await.session(Mode::Auto).await.unwrap();
        session.declare_queue(Queue::new("invoices")).await.unwrap();
        session.send("orders", ORDER).await.unwrap().await.unwrap();
        shop
    }

    /// It never reconnects, so it dies with the broker.
    async fn client(&self) -> Client {
        let url = format!("crossdock://guest:guest@{}", self.broker.native);
        Client::builder().url(url).reconnect_limit(Duration::ZERO).connect().await.unwrap()
    }

    async fn coordinator(&self) -> XaSession {
        self.client().await.xa_session().await.unwrap()
    }

    /// The work and the first phase. The error is the database's vote against.
    async fn prepare(&self, coordinator: &XaSession) -> Result<(), String> {
        coordinator.start(&xid()).await.unwrap();
        let mut orders = coordinator.consumer("orders").await.unwrap();
        let order = timeout(PATIENCE, orders.receive()).await.unwrap().unwrap();
        let name = order.as_text().unwrap();
        coordinator.send("invoices", name).await.unwrap();
        coordinator.end(&xid()).await.unwrap();

        assert_eq!(coordinator.prepare(&xid()).await.unwrap(), Vote::Prepared);
        let sql = format!("BEGIN; INSERT INTO billed VALUES ('{name}'); PREPARE TRANSACTION '{TRANSACTION}'");
        self.database.run(&sql).map(drop)
    }

    fn commit_in_database(&self) {
        self.database.run(&format!("COMMIT PREPARED '{TRANSACTION}'")).unwrap();
    }

    fn crash(&mut self) {
        self.broker.crash_and_restart();
        self.database.crash_and_restart();
    }

    /// A fresh coordinator asks each resource what is in doubt, and settles it by the log.
    async fn recover(&self) -> Recovered {
        let coordinator = self.coordinator().await;
        let commits = |id: &[u8]| self.decided_to_commit.iter().any(|decided| decided.as_bytes() == id);
        let branches = coordinator.recover().await.unwrap();
        for branch in &branches {
            if commits(branch.global()) {
                coordinator.commit(branch).await.unwrap();
            } else {
                coordinator.rollback(branch).await.unwrap();
            }
        }
        let transactions = self.database.run("SELECT gid FROM pg_prepared_xacts").unwrap();
        for id in &transactions {
            let decision = if commits(id.as_bytes()) { "COMMIT" } else { "ROLLBACK" };
            self.database.run(&format!("{decision} PREPARED '{id}'")).unwrap();
        }
        Recovered { broker: branches.len(), database: transactions.len() }
    }

    async fn state(&self) -> State {
        let session = self.client().await.session(Mode::Auto).await.unwrap();
        let count = async |queue: &str| {
            let messages: Vec<_> = session.browser(queue).await.unwrap().try_collect().await.unwrap();
            assert!(messages.iter().all(|message| message.as_text().unwrap() == ORDER));
            messages.len()
        };
        let rows = self.database.run("SELECT name FROM billed").unwrap();
        assert!(rows.iter().all(|name| name == ORDER));
        State { orders: count("orders").await, rows: rows.len(), invoices: count("invoices").await }
    }

    /// Checks the outcome, and that another crash neither changes it nor brings the doubt back.
    async fn expect_for_good(&mut self, expected: State) {
        assert_eq!(self.state().await, expected);
        self.crash();
        assert_eq!(self.recover().await, Recovered { broker: 0, database: 0 });
        assert_eq!(self.state().await, expected);
    }
}
