//! However a worker ends, each message is either done or back in its queue.

use std::future::pending;
use std::time::Duration;

use crossdock_client::ErrorKind;

use crate::fixture::{Fixture, QUEUE, millis, soon, start};

#[tokio::test]
async fn a_shutdown_finishes_what_runs_and_releases_the_rest_at_once() {
    let broker = Fixture::holding(&["a", "b"]).await;
    let (worker, mut calls) = start(broker.worker().await).await;
    let running = calls.expect("a", 1).await;

    let shutdown = tokio::spawn(worker.shutdown());
    let (successor, mut successors_calls) = start(broker.worker().await).await;
    successors_calls.expect("b", 1).await.succeed();
    assert!(!shutdown.is_finished());
    running.succeed();

    soon(shutdown).await.unwrap().unwrap();
    successors_calls.expect_none().await;
    successor.shutdown().await.unwrap();
    assert_eq!(broker.ready().await, 0);
}

#[tokio::test]
async fn a_handler_that_outlasts_the_drain_is_cancelled_and_costs_no_attempt() {
    let broker = Fixture::holding(&["a"]).await;
    let (worker, mut calls) = start(broker.worker().await.drain_timeout(millis(20))).await;
    let stuck = calls.expect("a", 1).await;

    assert_eq!(soon(worker.shutdown()).await.unwrap_err().kind(), ErrorKind::TimedOut);

    assert!(stuck.was_cancelled());
    assert_eq!(broker.receive(QUEUE).await.delivery_count(), 1);
}

#[tokio::test]
async fn a_shutdown_does_not_sit_out_the_pause_of_a_failed_message() {
    let broker = Fixture::holding(&["a", "b"]).await;
    let (worker, mut calls) = start(broker.worker().await.retry_back_off(Duration::MAX, Duration::MAX)).await;
    calls.expect("a", 1).await.fail();
    calls.expect("b", 1).await.succeed();

    soon(worker.shutdown()).await.unwrap();

    assert_eq!(broker.receive(QUEUE).await.delivery_count(), 2);
}

#[tokio::test]
async fn a_dropped_worker_drains_in_the_background() {
    let broker = Fixture::holding(&["a", "b"]).await;
    let (worker, mut calls) = start(broker.worker().await).await;
    let running = calls.expect("a", 1).await;

    drop(worker);

    assert_eq!(broker.receive(QUEUE).await.as_text().unwrap(), "b");
    assert!(!running.was_cancelled());
    running.succeed();
}

#[tokio::test]
async fn a_worker_that_cannot_go_on_says_why() {
    let broker = Fixture::holding(&[]).await;
    let (worker, _calls) = start(broker.worker().await).await;
    broker.session.delete_queue(QUEUE).await.unwrap();
    assert_eq!(soon(worker.run_until(pending::<()>())).await.unwrap_err().kind(), ErrorKind::NotFound);

    let client = broker.client().await;
    let (worker, _calls) = start(client.worker(QUEUE)).await;
    client.close().await.unwrap();
    assert_eq!(soon(worker.run_until(pending::<()>())).await.unwrap_err().kind(), ErrorKind::Closed);
}
