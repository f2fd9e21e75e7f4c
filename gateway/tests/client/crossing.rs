//! Messages between the client and other protocols.

use std::time::Duration;

use crossdock_client::{BodyKind, Message, Mode};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Connection, ConnectionProperties};
use tokio::task::{block_in_place, spawn_blocking};

use crate::fixture::{Transport, next};
use crate::stomp;

over_the_network! {
    requests_and_replies_cross_to_and_from_stomp,
    typed_properties_cross_to_and_from_amqp,
}

async fn requests_and_replies_cross_to_and_from_stomp(transport: Transport) {
    let mut broker = transport.start().await;
    let (session, mut peer) = (broker.session(Mode::Auto).await, stomp::Client::tcp(broker.process()));

    block_in_place(|| {
        peer.call("SEND\ndestination:/queue/q\nreply-to:/temp-queue/r\ncorrelation-id:7\nsize:3", "ping")
    });
    let request = next(&mut session.consumer("q").await.unwrap()).await;
    assert_eq!((request.kind(), request.property("size").unwrap().as_i64()), (BodyKind::Text, Some(3)));
    session.reply(&request, Message::text("pong").with_property("size", 4)).await.unwrap().await.unwrap();
    let reply = block_in_place(|| peer.message());
    assert_eq!((reply.text(), reply.header("correlation-id"), reply.header("size")), ("pong", "7", "4"));

    spawn_blocking(move || {
        peer.subscribe("/queue/asked", "auto");
        let request = peer.message();
        let (to, id) = (request.header("reply-to"), request.header("correlation-id"));
        peer.call(&format!("SEND\ndestination:{to}\ncorrelation-id:{id}"), "answer");
    });
    assert_eq!(
        session.request("asked", "question", Duration::from_secs(20)).await.unwrap().as_text().unwrap(),
        "answer"
    );
}

async fn typed_properties_cross_to_and_from_amqp(transport: Transport) {
    let mut broker = transport.start().await;
    let session = broker.session(Mode::Auto).await;
    let connection = Connection::connect(&broker.process().amqp_url(), ConnectionProperties::default()).await.unwrap();
    let channel = connection.create_channel().await.unwrap();

    session.send("q", Message::json(&[1]).unwrap().with_property("size", 3)).await.unwrap().await.unwrap();
    let got = channel.basic_get("q".into(), Default::default()).await.unwrap().unwrap().delivery;
    assert_eq!((&got.data[..], *got.properties.delivery_mode()), (&b"[1]"[..], Some(2)));
    assert_eq!(got.properties.headers().as_ref().unwrap().inner()["size"], AMQPValue::LongInt(3));

    let mut headers = FieldTable::default();
    headers.insert("fragile".into(), AMQPValue::Boolean(true));
    let properties = BasicProperties::default().with_headers(headers).with_priority(7);
    channel.basic_publish("".into(), "q".into(), Default::default(), b"back", properties).await.unwrap();
    let back = next(&mut session.consumer("q").await.unwrap()).await;
    assert_eq!((back.as_text().unwrap(), back.priority(), back.property("fragile")), ("back", 7, Some(true.into())));
}
