//! The JMS features that need more of this codec than passing arguments on.

use std::time::Duration;

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::connection::TuneOk;
use amq_protocol::types::AMQPValue;
use crossdock_session::{Command, EventKind, Limits};

use crate::fixture::{Fixture, delivery, method, publish, table, with_headers};

fn introduced_as(id: AMQPValue) -> Fixture {
    let (mut client, properties) = (Fixture::greeted(Limits::default()), table([("x-client-id", id)]));
    let (mechanism, response) = ("PLAIN".into(), "\0ana\0pw".into());
    let start_ok = method!(
        Connection,
        connection::StartOk { client_properties: properties, mechanism: mechanism, response: response }
    );
    client.send(0, start_ok);
    client
}

#[test]
fn a_client_id_is_claimed_with_the_virtual_host_and_must_be_text() {
    let mut client = introduced_as(AMQPValue::LongString("till-7".into()));
    client.answer_all();
    client.send(0, method!(Connection, connection::TuneOk));
    let commands = client.call(0, method!(Connection, connection::Open));
    assert!(matches!(&commands[..], [Command::Attach { client_id: Some(id), .. }] if id == "till-7"));
    introduced_as(AMQPValue::LongInt(7)).assert_closes(0, 502, "x-client-id must be text");
}

#[test]
fn the_first_of_a_repeated_directive_counts_and_a_served_delay_comes_back_negated() {
    let mut client = Fixture::open();
    client.feed(&publish(1, &with_headers(b"\x07x-delayB\x32\x07x-delayt\x01\x0bJMSXGroupIDS\0\0\0\x01g"), b""));
    let mut message = client.sent();
    let extras = message.annotations_mut().extras_mut();
    assert_eq!(extras.schedule.take().unwrap().delay, Duration::from_millis(50));
    assert_eq!(extras.group.as_deref(), Some("g"));

    extras.served_delay = Some(50);
    let consumer = client.consume("tag");
    client.emit(1, EventKind::Delivery(consumer, delivery(1, message)));
    let AMQPFrame::Header(_, header) = client.frames().remove(1) else { panic!("no header frame") };
    let expected = [("JMSXGroupID", AMQPValue::LongString("g".into())), ("x-delay", AMQPValue::LongLongInt(-50))];
    assert_eq!(header.properties.headers(), &Some(table(expected)));
}

#[test]
fn a_directive_of_the_wrong_type_closes_the_channel() {
    let mut client = Fixture::open();
    client.feed(&publish(1, &with_headers(b"\x07x-delayS\0\0\0\x04soon"), b""));
    client.assert_closes(1, 406, "`x-delay` must be a number of milliseconds");
}

#[test]
fn a_browser_ends_with_a_cancel_notice() {
    let mut client = Fixture::tuned(Limits::default(), &["consumer_cancel_notify"], TuneOk::default()).and_open();
    let consumer = client.consume("tag");
    client.emit(1, EventKind::BrowseEnded(consumer));
    assert_eq!(client.methods(), [method!(Basic, basic::Cancel { consumer_tag: "tag".into(), nowait: true })]);
}
