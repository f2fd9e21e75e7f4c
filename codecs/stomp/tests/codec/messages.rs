//! From SEND to MESSAGE, within STOMP and across formats.

use std::sync::Arc;
use std::time::Duration;

use crossdock_message::{Annotations, Format, FormatTag, Identity, Message, Properties, Table, Timestamp, Value};
use crossdock_session::{Command, Destination};
use proptest::prelude::*;
use stomp_parser::client::SendFrameBuilder;
use stomp_parser::server::ServerFrame;

use crate::fixture::{Fixture, delivered, header};

/// Another protocol, whose messages all have these properties.
#[derive(Debug)]
struct Foreign(Properties);

impl Format for Foreign {
    fn tag(&self) -> FormatTag {
        FormatTag::AMQP
    }

    fn decode(&self, _: &[u8]) -> Properties {
        self.0.clone()
    }
}

fn foreign(properties: Properties) -> Message {
    Message::new(Annotations::new("", "q"), Box::leak(Box::new(Foreign(properties))), b"", b"body")
}

fn sent(version: &str, headers: &str) -> Message {
    Fixture::connected(version).send(format!("SEND\ndestination:/queue/q\n{headers}\n\nbody\0")).message
}

#[test]
fn a_message_keeps_its_own_headers_and_loses_those_of_the_frame() {
    let mut message =
        sent("1.2", "k:v\nreceipt:1\nredelivered:true\n content-length:1\nmessage-id:mine\ntype:a\ntype:b");
    let identity = Identity { origin: 0xab, sequence: 7 };
    message.annotations_mut().identity = identity;
    let expected = format!(
        "MESSAGE\nsubscription:s\ndestination:/queue/q\nmessage-id:{identity}\nredelivered:false\n\
         k:v\namqp-message-id:mine\ntype:a\n\nbody\0"
    );
    assert_eq!(delivered("1.2", &message), expected);
}

#[test]
fn each_version_has_its_own_escapes() {
    let message = sent("1.2", r"a\cb:1\c2\\3\r4\n5");
    assert_eq!(header(&delivered("1.2", &message), r"a\cb"), [r"1\c2\\3\r4\n5"]);
    assert_eq!(header(&delivered("1.1", &message), r"a\cb"), ["1\\c2\\\\3\r4\\n5"]);
    assert_eq!(header(&delivered("1.0", &message), r"a\cb"), [r"1:2\3\r4\n5"]);
    assert_eq!(header(&delivered("1.2", &sent("1.0", r"path:C:\new")), "path"), [r"C\c\\new"]);
    assert_eq!(header(&delivered("1.2", &sent("1.1", "k:v\r")), "k"), [r"v\r"]);
}

#[test]
fn headers_become_annotations_and_properties() {
    let message = sent(
        "1.2",
        "persistent:true\npriority:7\nexpiration:50\nexpires:99\nuser-id:ana\ntimestamp:3\nreply-to:/reply-queue/r\nn:1\nn:2",
    );
    let (annotations, extras) = (message.annotations(), message.annotations().extras());
    assert_eq!((annotations.persistent, annotations.priority), (true, Some(7)));
    assert_eq!(extras.time_to_live, Some(Duration::from_millis(50)));
    assert_eq!((extras.expires_at, extras.claimed_user.as_deref()), (Some(Timestamp::from_millis(99)), Some("ana")));
    let expected = Properties {
        user_id: Some("ana".into()),
        timestamp: Some(Timestamp::from_secs(3)),
        reply_to: Some("r".into()),
        headers: Table::from_iter([("n", Value::Untyped("1".into()))]),
        ..Properties::default()
    };
    assert_eq!(message.properties(), expected);
    assert_eq!(sent("1.2", "expires:0").annotations().expiry(), None);
    assert_eq!(sent("1.2", "expires:May").properties().headers.get("expires"), Some(&Value::Untyped("May".into())));
}

#[test]
fn each_destination_has_its_route_and_only_a_missing_queue_is_an_error() {
    let mut fixture = Fixture::connected("1.2");
    for (destination, exchange, key, mandatory, shown) in [
        ("/queue/a%2Fb", "", "a/b", true, "/queue/a/b"),
        ("/amq/queue/a", "", "a", true, "/queue/a"),
        ("/reply-queue/a", "", "a", false, "/queue/a"),
        ("/topic/a/b", "amq.topic", "a/b", false, "/topic/a/b"),
        ("/exchange/x%2Fy/k", "x/y", "k", false, "/exchange/x%2Fy/k"),
        ("/exchange/x", "x", "", false, "/exchange/x"),
    ] {
        let send = fixture.send(format!("SEND\ndestination:{destination}\n\n\0"));
        let Annotations { exchange: actual, routing_key, .. } = send.message.annotations();
        assert_eq!((actual.as_str(), routing_key.as_str(), send.mandatory), (exchange, key, mandatory));
        assert_eq!(send.create.is_some(), destination.starts_with(Destination::QUEUE));
        assert_eq!(header(&delivered("1.2", &send.message), "destination"), [shown]);
    }
}

#[test]
fn sends_to_one_queue_share_its_description_until_one_shapes_it() {
    let mut fixture = Fixture::connected("1.2");
    let [first, second, shaped, plain] = ["", "x-trace:1\n", "x-max-length:5\n", ""]
        .map(|headers| fixture.send(format!("SEND\ndestination:/queue/q\n{headers}\n\0")).create.unwrap());
    assert!(Arc::ptr_eq(&first, &second) && first.durable && first.jms_priorities);
    assert_eq!(shaped.arguments.get("x-max-length"), Some(&Value::Untyped("5".into())));
    assert_eq!(plain, first);
}

#[test]
fn a_transaction_learns_of_a_missing_queue_before_its_commit() {
    let commands = Fixture::connected("1.2").run(
        "BEGIN\ntransaction:t\n\n\0SEND\ndestination:/amq/queue/q\ntransaction:t\n\n\0COMMIT\ntransaction:t\n\n\0",
    );
    let [Command::InspectQueue { .. }, Command::Send(send), Command::Commit(id)] = &commands[..] else {
        panic!("{commands:?}")
    };
    assert_eq!(send.transaction, Some(*id));
}

#[test]
fn typed_headers_become_text_and_never_replace_the_brokers_own() {
    let nested = Value::List(vec![Value::Table(Table::from_iter([("n", 1)])), Value::F64(f64::NAN), "a".into()]);
    let mut headers = Table::from_iter([("f", Value::F32(0.1)), ("b", Value::Bytes(vec![0xff, 0])), ("l", nested)]);
    for name in ["destination", "content-length", "content-length ", "user-id", "type", "ack"] {
        headers.push(name, "forged");
    }
    let properties =
        Properties { headers, message_type: Some("real".into()), reply_to: Some("r".into()), ..Properties::default() };
    let frame = delivered("1.0", &foreign(properties));
    let values = ["f", "b", "l", "type", "reply-to", "content-length"].map(|name| header(&frame, name).concat());
    assert_eq!(values, ["0.1", "ff00", r#"[{"n":1},null,"a"]"#, "real", "/reply-queue/r", "4"]);
    assert!(!frame.contains("forged"), "{frame}");
}

#[test]
fn stomp_parser_agrees_on_send_message_receipt_and_error() {
    let mut fixture = Fixture::connected("1.2");
    let consumer = fixture.subscribe("id:s\ndestination:/queue/q\nack:client");
    let frame = SendFrameBuilder::new("/queue/q".into()).receipt("r".into()).body(b"hello".to_vec()).build();
    let message = fixture.send(Into::<Vec<u8>>::into(frame)).message;
    fixture.deliver(consumer, &message);
    fixture.run("SEND\ndestination:/bad:\n\n\0");

    let parsed: Vec<_> = fixture.frames().into_iter().map(|frame| ServerFrame::try_from(frame.into_bytes())).collect();
    let [Ok(ServerFrame::Receipt(receipt)), Ok(ServerFrame::Message(message)), Ok(ServerFrame::Error(error))] =
        &parsed[..]
    else {
        panic!("{parsed:?}")
    };
    assert_eq!(receipt.receipt_id().value(), "r");
    assert_eq!([message.destination().value(), message.subscription().value()], ["/queue/q", "s"]);
    assert_eq!(message.body(), Some(&b"hello"[..]));
    assert!(error.body().unwrap().starts_with(b"invalid destination"));
}

proptest! {
    #[test]
    fn one_header_is_one_line_in_every_version(name in "h[a:\\\\\n\r\0]{0,6}", value in "[a:\\\\\n\r\0]{0,8}") {
        let plain = foreign(Properties::default());
        let hostile = foreign(Properties { headers: Table::from_iter([(name, &*value)]), ..Properties::default() });
        for version in ["1.0", "1.1", "1.2"] {
            let frame = delivered(version, &hostile);
            prop_assert_eq!(frame.matches('\n').count(), delivered(version, &plain).matches('\n').count() + 1);
            prop_assert_eq!(frame.matches('\0').count(), 1);
        }
    }

    #[test]
    fn any_text_survives_being_delivered_and_sent_on(name in "h[cnré :\\\\\n\r]{0,6}", value in "[cnré :\\\\\n\r]{0,8}") {
        let message = foreign(Properties { headers: Table::from_iter([(&name, &*value)]), ..Properties::default() });
        for version in ["1.1", "1.2"] {
            let again = Fixture::connected(version).send(delivered(version, &message).replacen("MESSAGE", "SEND", 1));
            let headers = again.message.properties().headers;
            prop_assert_eq!(headers.get(&name), Some(&Value::Untyped(value.clone())));
        }
    }
}
