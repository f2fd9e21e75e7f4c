//! What becomes of a message, by how its handler ends.

use std::time::{Duration, Instant};

use crossdock_client::{Client, ErrorKind, Job, JobError, Message, Mode, Queue};

use crate::fixture::{Fixture, QUEUE, millis, soon, start};
use crate::support::{self, PATIENCE};

#[tokio::test]
async fn no_more_handlers_run_than_the_limit_and_success_acknowledges() {
    let broker = Fixture::holding(&["a", "b", "c"]).await;
    let (worker, mut calls) = start(broker.worker().await.concurrency(2)).await;
    let (a, b) = (calls.expect("a", 1).await, calls.expect("b", 1).await);
    calls.expect_none().await;

    b.succeed();
    calls.expect("c", 1).await.succeed();
    a.succeed();

    worker.shutdown().await.unwrap();
    assert_eq!(broker.ready().await, 0);
}

#[tokio::test]
async fn an_error_or_a_panic_brings_the_message_again_after_a_growing_pause() {
    let broker = Fixture::holding(&["a"]).await;
    let (_worker, mut calls) = start(broker.worker().await).await;

    let (first, failed) = (calls.expect("a", 1).await, Instant::now());
    first.fail();
    let second = calls.expect("a", 2).await;
    assert!(failed.elapsed() >= millis(100));

    let panicked = Instant::now();
    drop(second);
    calls.expect("a", 3).await.succeed();
    assert!(panicked.elapsed() >= millis(200));
}

#[tokio::test]
async fn a_message_that_panics_the_handler_at_once_ends_as_a_dead_letter() {
    let broker = Fixture::with_queue(Queue::new(QUEUE).argument("x-max-delivery-attempts", 2), &["poison"]).await;
    let handler = |_: Job| -> std::future::Ready<Result<(), JobError>> { panic!("before there is a future") };
    let worker = broker.worker().await.retry_back_off(millis(1), millis(1)).start(handler).await.unwrap();

    assert_eq!(broker.receive("DLQ").await.as_text().unwrap(), "poison");
    worker.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_failed_message_does_not_keep_a_handler_idle_while_it_waits() {
    let broker = Fixture::holding(&["a", "b", "c"]).await;
    let (_worker, mut calls) = start(broker.worker().await.retry_back_off(Duration::MAX, Duration::MAX)).await;

    calls.expect("a", 1).await.fail();
    calls.expect("b", 1).await.succeed();
    calls.expect("c", 1).await.succeed();
}

#[tokio::test]
async fn the_queues_redelivery_delay_applies() {
    let broker = Fixture::with_queue(Queue::new(QUEUE).argument("x-redelivery-delay", 200), &["a"]).await;
    let (_worker, mut calls) = start(broker.worker().await.retry_back_off(Duration::ZERO, Duration::ZERO)).await;

    let (first, failed) = (calls.expect("a", 1).await, Instant::now());
    first.fail();
    calls.expect("a", 2).await.succeed();
    assert!(failed.elapsed() >= millis(190));
}

#[tokio::test]
async fn a_worker_answers_the_requests_that_its_selector_takes() {
    let broker = Fixture::holding(&["not for it"]).await;
    let worker = broker.worker().await.consumer(|consumer| consumer.selector("loud"));
    let worker = worker.start(|job| async move { Ok(job.reply(job.as_text()?.to_uppercase()).await?) }).await.unwrap();

    let reply = broker.session.request(QUEUE, Message::text("hey").with_property("loud", true), PATIENCE).await;
    assert_eq!(reply.unwrap().as_text().unwrap(), "HEY");
    worker.shutdown().await.unwrap();
    assert_eq!(broker.ready().await, 1);
}

#[tokio::test]
async fn a_worker_lives_through_a_crash_of_the_broker() {
    let mut broker = support::Broker::start();
    let client = Client::connect(format!("crossdock://guest:guest@{}", broker.native)).await.unwrap();
    let session = client.session(Mode::Client).await.unwrap();
    session.send(QUEUE, "a").await.unwrap().await.unwrap();
    let (worker, mut calls) = start(client.worker(QUEUE)).await;
    let cut_off = calls.expect("a", 1).await;

    broker.crash_and_restart_on_same_ports();
    soon(session.send(QUEUE, "b").await.unwrap()).await.unwrap();
    calls.expect_none().await;
    cut_off.succeed();

    calls.expect("a", 1).await.succeed();
    calls.expect("b", 1).await.succeed();
    worker.shutdown().await.unwrap();
    assert_eq!(session.queue_status(QUEUE).await.unwrap().ready, 0);
}

#[tokio::test]
async fn settings_that_make_no_sense_are_refused() {
    let broker = Fixture::holding(&[]).await;
    for (worker, culprit) in [
        (broker.worker().await.concurrency(0), "concurrency"),
        (broker.worker().await.concurrency(2).single_active(), "single_active"),
        (broker.worker().await.retry_back_off(millis(2), millis(1)), "retry_back_off"),
    ] {
        let error = worker.start(|_| async { Ok(()) }).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains(culprit), "{error}");
    }
}
