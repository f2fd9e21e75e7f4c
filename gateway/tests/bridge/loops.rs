//! Bridges that face each other carry each message once.

use crate::fixture::*;
use crate::support::{Broker, eventually};

/// The second broker runs both bridges.
fn facing(destination: &str) -> (Broker, Broker) {
    let far = Broker::start();
    let (here, there) = (here(destination), on(&far, destination));
    let near = Broker::with_config(&(table("out", &here, &there, "") + &table("back", &there, &here, "")));
    eventually(|| (near.log().matches("state=running").count() == 2).then_some(()));
    (far, near)
}

#[tokio::test]
async fn on_topics_each_subscriber_gets_one_copy() {
    let (far, near) = facing("/topic/news");
    let mut subscribers = [consumer(&far, "/topic/news").await, consumer(&near, "/topic/news").await];
    for (broker, text) in [(&far, "from far"), (&near, "from near")] {
        send(broker, "/topic/news", [text]).await;
        for subscriber in &mut subscribers {
            assert_eq!(texts(subscriber, 1).await, [text]);
        }
    }
    for subscriber in &mut subscribers {
        assert_quiet(subscriber).await;
    }
}

#[tokio::test]
async fn on_queues_each_message_crosses_once_and_stays() {
    let (far, near) = facing("/queue/work");
    send(&far, "work", numbers(0..100)).await;
    send(&near, "work", numbers(100..200)).await;
    eventually(|| {
        near.hang_up();
        let has_finished = |name| near.log().contains(&format!("\"{name}\": state=running forwarded=100 "));
        (has_finished("out") && has_finished("back")).then_some(())
    });

    for (broker, expected) in [(&near, 0..100), (&far, 100..200)] {
        let mut queue = consumer(broker, "work").await;
        assert_eq!(texts(&mut queue, 100).await, numbers(expected));
        assert_quiet(&mut queue).await;
    }
}
