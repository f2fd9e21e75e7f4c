//! Kills the real broker again and again under a client that never stops sending.
//!
//! Messages are numbered, and read in transactions, so any loss, duplicate or reordering shows as a wrong number.

#[path = "../support/mod.rs"]
mod support;

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crossdock_client::{Client, ErrorKind, Mode};
use support::{Broker, PATIENCE, eventually};
use tokio::runtime::Runtime;
use tokio::time::{sleep, timeout};

const KILLS: u32 = 20;
const QUEUE: &str = "numbers";
/// Sends that are on their way at any moment, and so at each kill.
const WINDOW: usize = 200;
const BATCH: u64 = 50;

#[derive(Default)]
struct Progress {
    confirmed: AtomicU64,
    committed: AtomicU64,
    is_consuming: AtomicBool,
    stop_sending: AtomicBool,
    all_confirmed: AtomicBool,
}

#[test]
fn twenty_kills_under_a_sending_client_store_each_message_once_and_in_order() {
    let (mut broker, runtime, progress) = (Broker::start(), Runtime::new().unwrap(), Arc::<Progress>::default());
    let settings = Client::builder()
        .url(format!("crossdock://guest:guest@{}", broker.native))
        .reconnect_back_off(Duration::from_millis(5), Duration::from_millis(20));
    let connect = || runtime.block_on(settings.clone().connect()).unwrap();
    let sender = runtime.spawn(send(connect(), Arc::clone(&progress)));
    let reader = runtime.spawn(read(connect(), Arc::clone(&progress)));

    for round in 0..KILLS {
        progress.is_consuming.store(round % 2 == 1, SeqCst);
        // Most kills fall on a busy broker. Every fifth comes at once, to catch the client as it resumes.
        if round % 5 != 4 {
            let before = progress.confirmed.load(SeqCst);
            eventually(|| (progress.confirmed.load(SeqCst) > before || sender.is_finished()).then_some(()));
        }
        let longest_micros = if round % 5 == 4 { 15_000 } else { 60_000 };
        std::thread::sleep(Duration::from_micros(RandomState::new().hash_one(round) % longest_micros));
        broker.crash_and_restart_on_same_ports();
    }
    let read_among_kills = progress.committed.load(SeqCst);
    progress.stop_sending.store(true, SeqCst);
    progress.is_consuming.store(true, SeqCst);

    runtime.block_on(async {
        let sent = timeout(PATIENCE, sender).await.unwrap().unwrap();
        timeout(PATIENCE, reader).await.unwrap().unwrap();
        println!("sent {sent}, of which {read_among_kills} were read among the kills");
        assert!(sent > WINDOW as u64 && read_among_kills > 0);
        assert_eq!(progress.committed.load(SeqCst), sent);
    });

    broker.crash_and_restart_on_same_ports();
    let client = connect();
    let left = runtime.block_on(async { client.session(Mode::Auto).await?.queue_status(QUEUE).await });
    assert_eq!(left.unwrap().ready, 0);
}

/// Sends each number once, and leaves all resending to the client.
async fn send(client: Client, progress: Arc<Progress>) -> u64 {
    let producer = client.session(Mode::Auto).await.unwrap().producer(QUEUE).await.unwrap();
    let (mut sent, mut unconfirmed) = (0_u64, VecDeque::new());
    loop {
        while unconfirmed.len() < WINDOW && !progress.stop_sending.load(SeqCst) {
            unconfirmed.push_back(producer.send(sent.to_string()).await.unwrap());
            sent += 1;
        }
        let Some(oldest) = unconfirmed.pop_front() else { break };
        oldest.await.unwrap();
        progress.confirmed.fetch_add(1, SeqCst);
    }
    progress.all_confirmed.store(true, SeqCst);
    client.close().await.unwrap();
    sent
}

async fn read(client: Client, progress: Arc<Progress>) {
    let session = client.session(Mode::Transacted).await.unwrap();
    let mut consumer = session.consumer(QUEUE).prefetch(WINDOW as u32).await.unwrap();
    let mut next = 0;
    while !(progress.all_confirmed.load(SeqCst) && next >= progress.confirmed.load(SeqCst)) {
        if !progress.is_consuming.load(SeqCst) {
            sleep(Duration::from_millis(2)).await;
            continue;
        }
        let mut batch: Vec<u64> = Vec::new();
        for _ in 0..BATCH {
            let Ok(delivery) = timeout(Duration::from_millis(20), consumer.receive()).await else { break };
            batch.push(delivery.unwrap().as_text().unwrap().parse().unwrap());
        }
        match session.commit().await {
            Ok(()) => {
                assert_eq!(batch, Vec::from_iter(next..next + batch.len() as u64));
                next += batch.len() as u64;
                progress.committed.store(next, SeqCst);
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::TransactionCutOff, "{error}"),
        }
    }
    client.close().await.unwrap();
}
