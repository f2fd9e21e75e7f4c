//! A single active worker handles messages in order, through failures and changes of worker.

use std::time::Duration;

use crossdock_client::{Message, Queue};

use crate::fixture::{Fixture, QUEUE, soon, start};

#[tokio::test]
async fn a_failed_message_is_not_overtaken_and_the_standby_stays_idle() {
    let broker = Fixture::holding(&["a", "b"]).await;
    let (_active, mut calls) = start(broker.worker().await.single_active()).await;
    let (_standby, mut standbys_calls) = start(broker.worker().await.single_active()).await;

    calls.expect("a", 1).await.fail();
    drop(calls.expect("a", 2).await);
    calls.expect("a", 3).await.succeed();
    calls.expect("b", 1).await.succeed();
    standbys_calls.expect_none().await;
}

#[tokio::test]
async fn the_standby_takes_over_only_when_the_message_in_hand_is_settled() {
    for succeeds in [true, false] {
        let broker = Fixture::holding(&["a", "b", "c"]).await;
        let (active, mut calls) = start(broker.worker().await.single_active()).await;
        let (_standby, mut standbys_calls) = start(broker.worker().await.single_active()).await;
        let in_hand = calls.expect("a", 1).await;

        let shutdown = tokio::spawn(active.shutdown());
        standbys_calls.expect_none().await;
        if succeeds {
            in_hand.succeed();
        } else {
            in_hand.fail();
            standbys_calls.expect("a", 2).await.succeed();
        }

        standbys_calls.expect("b", 1).await.succeed();
        standbys_calls.expect("c", 1).await.succeed();
        soon(shutdown).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn with_a_delay_on_the_queue_only_a_group_keeps_its_order() {
    let broker = Fixture::with_queue(Queue::new(QUEUE).argument("x-redelivery-delay", 1000), &[]).await;
    for (body, group) in [("a1", "a"), ("a2", "a"), ("b1", "b")] {
        broker.session.send(QUEUE, Message::text(body).with_group(group)).await.unwrap().await.unwrap();
    }
    let worker = broker.worker().await.single_active().retry_back_off(Duration::ZERO, Duration::ZERO);
    let (_worker, mut calls) = start(worker).await;

    calls.expect("a1", 1).await.fail();
    calls.expect("b1", 1).await.succeed();
    calls.expect("a1", 2).await.succeed();
    calls.expect("a2", 1).await.succeed();
}
