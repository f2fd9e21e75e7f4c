//! Messages, and the ways to send and to read them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crossdock_client::{Binding, BodyKind, Destination, ErrorKind, Exchange, Message, Mode, Queue, Retry, Value};
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};

use crate::fixture::{Transport, failure, next, ready, send, texts};

over_every_transport! {
    every_kind_of_body_and_property_arrives_as_it_was_sent,
    pipelined_sends_are_each_confirmed_and_arrive_in_order,
    a_failed_send_says_why_and_the_session_goes_on,
    a_composite_send_reaches_all_its_queues_or_none,
    a_queue_honours_priority_selectors_and_browsers,
    delays_groups_and_duplicate_ids_have_their_effect,
    exchanges_route_by_what_was_declared,
    each_request_gets_its_own_reply_or_times_out,
    dropped_futures_lose_nothing,
}

async fn every_kind_of_body_and_property_arrives_as_it_was_sent(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Auto).await;
    let large: Vec<_> = (0..5_000_000_u32).map(|index| index as u8).collect();
    let labelled = Message::text("żółw").with_property("weight", 740_i16).with_property("fragile", true);
    for message in [
        labelled.with_id("m1").with_correlation_id("c1").with_type("order").with_priority(4),
        Message::bytes(large.clone()).with_persistence(false),
        Message::map([("pallets", 2)]).unwrap(),
        Message::stream([Value::from(1.5), "two".into()]).unwrap(),
        Message::json(&("a", [1, 2])).unwrap(),
    ] {
        session.send("q", message).await.unwrap().await.unwrap();
    }

    let mut consumer = session.consumer("q").await.unwrap();
    let text = next(&mut consumer).await;
    assert_eq!((text.kind(), text.as_text().unwrap(), text.is_persistent()), (BodyKind::Text, "żółw", true));
    assert_eq!(text.properties(), [("fragile".into(), Value::Bool(true)), ("weight".into(), Value::I16(740))].into());
    assert_eq!(
        (text.id().as_deref(), text.correlation_id(), text.message_type()),
        (Some("m1"), Some("c1"), Some("order"))
    );
    assert_eq!((text.destination(), text.delivery_count()), (Some(Destination::queue("q")), 1));
    assert_eq!(failure(text.to_map()).0, ErrorKind::InvalidBody);
    let bytes = next(&mut consumer).await;
    assert!(bytes.as_bytes() == large && !bytes.is_persistent());
    assert_eq!(next(&mut consumer).await.to_map().unwrap(), BTreeMap::from([("pallets".into(), Value::I32(2))]));
    assert_eq!(next(&mut consumer).await.to_stream().unwrap(), [Value::F64(1.5), "two".into()]);
    assert_eq!(next(&mut consumer).await.parse_json::<(&str, [u8; 2])>().unwrap(), ("a", [1, 2]));

    session.send("q", text.message().clone()).await.unwrap();
    assert_eq!(next(&mut consumer).await.properties(), text.properties());
}

async fn pipelined_sends_are_each_confirmed_and_arrive_in_order(transport: Transport) {
    const COUNT: usize = 20_000;
    let broker = transport.start().await;
    let session = broker.session(Mode::Client).await;
    let (producer, mut consumer) = (session.producer("q").await.unwrap(), session.consumer("q").await.unwrap());
    let received = tokio::spawn(async move { texts(&mut consumer, COUNT).await });

    let mut confirmations = Vec::new();
    for index in 0..COUNT {
        confirmations.push(producer.send(index.to_string()).await.unwrap());
    }

    assert!(join_all(confirmations).await.iter().all(Result::is_ok));
    assert!(received.await.unwrap().into_iter().eq((0..COUNT).map(|index| index.to_string())));
    session.close().await.unwrap();
    assert_eq!(ready(&broker.session(Mode::Auto).await, "q").await, 0);
}

async fn a_failed_send_says_why_and_the_session_goes_on(transport: Transport) {
    let broker = transport.start_with("[limits]\nmax-message-size = '1KiB'").await;
    let session = broker.session(Mode::Auto).await;
    let small = Queue::new("small").argument("x-max-length", 1).argument("x-overflow", "reject-publish");
    session.declare_queue(small).await.unwrap();
    send(&session, "small", &["fits"]).await;
    let outcome = async |to: &str, message: Message| failure(async { session.send(to, message).await?.await }.await);

    assert_eq!(outcome("small", "more".into()).await, (ErrorKind::QueueFull, Retry::NotDone));
    assert_eq!(outcome("/amq/queue/absent", "x".into()).await, (ErrorKind::NotFound, Retry::Permanent));
    assert_eq!(outcome("q", vec![0; 1025].into()).await, (ErrorKind::LimitExceeded, Retry::Permanent));
    assert_eq!(outcome("/qeue/q", "x".into()).await.0, ErrorKind::InvalidArgument);
    assert_eq!(outcome("q", Message::text("x").with_property("x-delay", "soon")).await.0, ErrorKind::InvalidArgument);
    assert_eq!(outcome("q", Message::text("x").with_property(&"n".repeat(256), 1)).await.0, ErrorKind::InvalidArgument);
    assert_eq!(failure(session.producer("/exchange/absent/key").await).0, ErrorKind::NotFound);
    session.flush().await.unwrap();

    session.send("small", "nobody awaits this").await.unwrap();
    assert_eq!(failure(session.flush().await).0, ErrorKind::QueueFull);
    session.send("small", "nor this").await.unwrap();
    assert_eq!(failure(session.client().close().await).0, ErrorKind::QueueFull);
    assert_eq!(failure(session.send("q", "late").await).0, ErrorKind::Closed);
}

async fn a_composite_send_reaches_all_its_queues_or_none(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Auto).await;
    let small = Queue::new("in.small").argument("x-max-length", 1).argument("x-overflow", "reject-publish");
    session.declare_queue(small).await.unwrap();

    send(&session, "in.a,in.small", &["both"]).await;
    let outcome = async |to: &str| failure(session.send(to, "neither").await.unwrap().await).0;
    assert_eq!(outcome("in.a,in.small").await, ErrorKind::QueueFull);
    assert_eq!(outcome("in.a,/exchange/absent/key").await, ErrorKind::NotFound);

    assert_eq!((ready(&session, "in.a").await, ready(&session, "in.small").await), (1, 1));
    assert_eq!(texts(&mut session.consumer("/queue/in.*").await.unwrap(), 2).await, ["both", "both"]);
}

async fn a_queue_honours_priority_selectors_and_browsers(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Auto).await;
    for (text, priority, size) in [("low", 1, 9), ("usual", 4, 1), ("high", 9, 9)] {
        session.send("q", Message::text(text).with_priority(priority).with_property("size", size)).await.unwrap();
    }

    let browser = session.browser("q").prefetch(1).await.unwrap();
    let seen: Vec<_> = browser.map(|copy| copy.unwrap().as_text().unwrap().to_owned()).collect().await;
    assert_eq!(seen, ["high", "usual", "low"]);
    assert_eq!(texts(&mut session.consumer("q").selector("size > 5").await.unwrap(), 2).await, ["high", "low"]);
    assert_eq!(failure(session.consumer("q").selector("size >").await).0, ErrorKind::InvalidArgument);
    assert_eq!(session.purge_queue("q").await.unwrap(), 1);
}

async fn delays_groups_and_duplicate_ids_have_their_effect(transport: Transport) {
    let broker = transport.start().await;
    let (session, delay) = (broker.session(Mode::Auto).await, Duration::from_millis(300));
    let (mut first, _second) =
        (session.consumer("q").priority(1).prefetch(1).await.unwrap(), session.consumer("q").await);

    let sent_at = Instant::now();
    session.send("q", Message::text("late").with_delay(delay)).await.unwrap();
    assert_eq!(texts(&mut first, 1).await, ["late"]);
    assert!(sent_at.elapsed() >= delay - Duration::from_millis(5));

    for id in ["1", "1", "2", "3"] {
        session.send("q", Message::text(id).with_group("g").with_duplicate_id(id)).await.unwrap();
    }
    assert_eq!(texts(&mut first, 3).await, ["1", "2", "3"]);
    assert_eq!(session.queue_status("q").await.unwrap().duplicates, 1);
}

async fn exchanges_route_by_what_was_declared(transport: Transport) {
    let broker = transport.start().await;
    let (session, binding) = (broker.session(Mode::Auto).await, Binding::to_queue("x", "red", "q"));
    session.declare_exchange(Exchange::new("x", "direct")).await.unwrap();
    session.declare_queue(Queue::new("q")).await.unwrap();
    session.bind(binding.clone()).await.unwrap();
    send(&session, "/exchange/x/red,blue", &["one"]).await;
    session.unbind(binding).await.unwrap();
    send(&session, "/exchange/x/red", &["two"]).await;

    assert_eq!(failure(session.declare_queue(Queue::new("q").transient()).await).0, ErrorKind::Conflict);
    assert_eq!(ready(&session, "q").await, 1);
    let mut consumer = session.consumer("/amq/queue/q").await.unwrap();
    assert_eq!(texts(&mut consumer, 1).await, ["one"]);
    session.delete_queue("q").await.unwrap();
    assert_eq!(failure(consumer.receive().await).0, ErrorKind::NotFound);
    assert!(consumer.next().await.is_none());
    session.delete_exchange("x").await.unwrap();
    assert_eq!(failure(session.consumer("/exchange/x/red").await).0, ErrorKind::NotFound);
}

async fn each_request_gets_its_own_reply_or_times_out(transport: Transport) {
    let broker = transport.start().await;
    let (caller, server) = (broker.session(Mode::Transacted).await, broker.session(Mode::Auto).await);
    let mut requests = server.consumer("echo").await.unwrap();
    tokio::spawn(async move {
        while let Some(Ok(request)) = requests.next().await {
            server.reply(&request, format!("re: {}", request.as_text().unwrap())).await.unwrap();
        }
    });

    let asked = (0..2000).map(|index| caller.request("echo", index.to_string(), Duration::from_secs(20)));
    for (index, reply) in join_all(asked).await.into_iter().enumerate() {
        assert_eq!(reply.unwrap().as_text().unwrap(), format!("re: {index}"));
    }
    let unanswered = caller.request("nobody", "hello", Duration::from_millis(50)).await;
    assert_eq!(failure(unanswered), (ErrorKind::TimedOut, Retry::OutcomeUnknown));
}

async fn dropped_futures_lose_nothing(transport: Transport) {
    let broker = transport.start().await;
    let session = broker.session(Mode::Auto).await;
    send(&session, "q", &["a", "b"]).await;

    drop(session.send("q", "never polled"));
    _ = session.consumer("q").into_future().now_or_never();
    _ = session.flush().now_or_never();

    let mut consumer = session.consumer("q").await.unwrap();
    assert_eq!(texts(&mut consumer, 2).await, ["a", "b"]);
    assert!(consumer.receive().now_or_never().is_none());
    send(&session, "q", &["c"]).await;
    assert_eq!(texts(&mut consumer, 1).await, ["c"]);
    assert_eq!(session.queue_status("q").await.unwrap().consumers, 1);
}
