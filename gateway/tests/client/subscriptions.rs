//! Topics, subscriptions and temporary destinations.

use std::time::Duration;

use crossdock_client::{ErrorKind, Message, Mode};

use crate::fixture::{Transport, failure, next, send, texts};

over_every_transport! {
    a_topic_gives_each_subscriber_what_it_selects,
    a_durable_subscription_collects_until_it_is_ended,
    a_shared_subscription_divides_the_work,
    a_client_is_one_across_its_connections,
    a_rank_is_refused_where_there_can_be_no_rival,
    a_scheduled_message_is_cancelled_through_the_schedules_queue,
}

async fn a_topic_gives_each_subscriber_what_it_selects(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Auto).await;
    let mut all = session.consumer("/topic/prices.>,/topic/prices.gold").await.unwrap();
    let mut dear = session.consumer("/topic/prices.*").selector("price > 100").await.unwrap();

    for (metal, price) in [("tin", 5), ("gold", 900), ("lead", 2)] {
        let message = Message::text(metal).with_property("price", price);
        session.send(format!("/topic/prices.{metal}"), message).await.unwrap();
    }

    assert_eq!(texts(&mut all, 3).await, ["tin", "gold", "lead"]);
    assert_eq!(texts(&mut dear, 1).await, ["gold"]);
    assert_eq!(failure(session.browser("/topic/prices").await).0, ErrorKind::InvalidArgument);
    assert_eq!(failure(session.consumer("/topic/prices").durable("no id").await).0, ErrorKind::InvalidArgument);
}

async fn a_durable_subscription_collects_until_it_is_ended(transport: Transport) {
    let broker = transport.start().await;
    let (publisher, builder) = (broker.session(Mode::Auto).await, broker.builder().client_id("ana"));
    let client = builder.clone().connect().await.unwrap();
    client.session(Mode::Auto).await.unwrap().consumer("/topic/news").durable("mine").await.unwrap();
    assert_eq!(failure(builder.clone().connect().await).0, ErrorKind::Locked);
    client.close().await.unwrap();
    send(&publisher, "/topic/news", &["while away"]).await;

    let session = builder.connect().await.unwrap().session(Mode::Auto).await.unwrap();
    let subscription = session.consumer("/topic/news").durable("mine");
    let mut consumer = subscription.clone().await.unwrap();
    assert_eq!(texts(&mut consumer, 1).await, ["while away"]);
    assert_eq!(failure(subscription.clone().await).0, ErrorKind::AccessRefused);
    assert_eq!(failure(session.unsubscribe("mine").await).0, ErrorKind::Conflict);

    consumer.close().await.unwrap();
    session.unsubscribe("mine").await.unwrap();
    send(&publisher, "/topic/news", &["missed"]).await;
    let mut consumer = subscription.await.unwrap();
    send(&publisher, "/topic/news", &["fresh"]).await;
    assert_eq!(texts(&mut consumer, 1).await, ["fresh"]);
}

async fn a_shared_subscription_divides_the_work(transport: Transport) {
    let broker = transport.start().await;
    let (one, other) = (broker.session(Mode::Client).await, broker.session(Mode::Client).await);
    let mut first = one.consumer("/topic/jobs").shared("crew").prefetch(1).await.unwrap();
    let mut second = other.consumer("/topic/jobs").shared("crew").prefetch(1).await.unwrap();

    send(&one, "/topic/jobs", &["a", "b"]).await;

    let held = [next(&mut first).await, next(&mut second).await];
    assert_ne!(held[0].as_bytes(), held[1].as_bytes());
}

async fn a_client_is_one_across_its_connections(transport: Transport) {
    let broker = transport.start().await;
    let (client, stranger) =
        (broker.builder().sessions_per_connection(1).connect().await.unwrap(), broker.session(Mode::Auto).await);
    let (maker, user) = (client.session(Mode::Auto).await.unwrap(), client.session(Mode::Auto).await.unwrap());
    let (queue, topic) = (maker.temporary_queue().await.unwrap(), maker.temporary_topic());
    let (mut from_queue, mut from_topic) = (user.consumer(&queue).await.unwrap(), user.consumer(&topic).await.unwrap());
    let mut not_ours = user.consumer("/topic/chat").no_local().await.unwrap();

    send(&maker, "/topic/chat", &["ours"]).await;
    send(&stranger, &format!("{queue},{topic},/topic/chat"), &["theirs"]).await;

    for consumer in [&mut from_queue, &mut from_topic, &mut not_ours] {
        assert_eq!(texts(consumer, 1).await, ["theirs"]);
    }
    assert_eq!(failure(stranger.consumer(&queue).await).0, ErrorKind::Locked);
    client.close().await.unwrap();
    assert_eq!(failure(stranger.queue_status(queue.queue_name().unwrap()).await).0, ErrorKind::NotFound);
}

async fn a_rank_is_refused_where_there_can_be_no_rival(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Auto).await;
    let topic = || session.consumer("/topic/jobs");

    assert_eq!(failure(topic().priority(5).await).0, ErrorKind::InvalidArgument);
    assert_eq!(failure(topic().exclusive().await).0, ErrorKind::InvalidArgument);
    topic().shared("crew").exclusive().priority(5).await.unwrap();
}

async fn a_scheduled_message_is_cancelled_through_the_schedules_queue(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Client).await;
    for order in [1, 2] {
        let reminder = Message::text("later").with_property("number", order).with_delay(Duration::from_secs(3600));
        session.send("reminders", reminder).await.unwrap().await.unwrap();
    }

    let mut second = session.consumer("/amq/queue/amq.scheduled").selector("number = 2").await.unwrap();
    next(&mut second).await.ack().unwrap();

    assert_eq!(session.purge_queue("amq.scheduled").await.unwrap(), 1);
}
