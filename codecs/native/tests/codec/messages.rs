//! What the broker checks in a message, and what it delivers.

use std::time::Duration;

use bytes::Bytes;
use crossdock_message::{
    Annotations, BodyBuilder, BodyKind, Format, FormatTag, MAX_NESTING, Message, Properties, Value,
};
use crossdock_native::{FORMAT, Incoming, MAX_PROPERTIES_BYTES, ProtocolError, decode_value, encode_value};
use crossdock_session::{Command, ConsumerId, Error, ErrorKind, Event, EventKind, Limits};

use crate::fixture::*;

fn delivered(message: Message) -> Message {
    let mut heard = Pair::attached().tell([event(1, EventKind::Delivery(ConsumerId(1), delivery(1, message)))]);
    match heard.remove(0) {
        Incoming::Event(Event { kind: EventKind::Delivery(_, delivery), .. }) => delivery.message,
        other => panic!("{other:?}"),
    }
}

/// Sends `bad` between two good messages, which must be unharmed.
fn failure_of(mut pair: Pair, bad: Message) -> Error {
    let messages = [message(b"before"), bad, message(b"after")];
    let asked = pair.ask(messages.into_iter().zip(1..).map(|(message, id)| request(1, id, send(message))));
    assert!(matches!(asked[1].command, Command::Ping));
    assert_eq!(sent(&asked[2]).annotations().routing_key, "orders");
    match &answers(pair.complete(&asked))[..] {
        [(1, None), (2, Some(error)), (3, None)] => error.clone(),
        other => panic!("{other:?}"),
    }
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(Value::Null, |inner, _| Value::List(vec![inner]))
}

fn in_chunks(body: &[u8], size: usize) -> Message {
    let mut builder = BodyBuilder::default();
    body.chunks(size).for_each(|chunk| builder.share(Bytes::copy_from_slice(chunk)));
    Message::from_builder(Annotations::new("", "orders"), FORMAT, &[], builder)
}

#[test]
fn bodies_of_every_size_cross_in_both_directions() {
    for size in [0, 1, 16_000, 16_384, 32_767, 32_768, 131_050, 131_072, 1_000_003] {
        let body: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
        for large in [message(&body), in_chunks(&body, 50_000)] {
            let messages = [message(b"a"), large, message(b"z")];
            let asked = Pair::attached().ask(messages.map(|message| request(1, 1, send(message))));
            assert_eq!(asked.len(), 3);
            assert!(delivered(sent(&asked[1]).clone()).body().to_vec() == body, "{size}");
        }
    }
}

#[test]
fn directives_and_the_user_id_become_annotations() {
    let headers = [("x-delay", Value::U16(1500)), ("x-delay", "ignored".into()), ("JMSXGroupID", "g".into())];
    let properties =
        Properties { user_id: Some("ana".into()), headers: headers.into_iter().collect(), ..<_>::default() };
    let asked = Pair::attached().ask([request(1, 1, send(message_with(&properties)))]);
    let extras = sent(&asked[0]).annotations().extras();
    assert_eq!((extras.claimed_user.as_deref(), extras.group.as_deref()), (Some("ana"), Some("g")));
    assert_eq!(extras.schedule.as_ref().unwrap().delay, Duration::from_millis(1500));
    assert_eq!(sent(&asked[0]).properties(), properties);
}

#[test]
fn an_invalid_message_fails_alone_and_in_its_turn() {
    let raw = |properties: &[u8]| Message::new(Annotations::new("", "orders"), FORMAT, properties, b"");
    let cases = [
        (with_header("x-delay", "soon"), "`x-delay` must be a number"),
        (with_header("deep", nested(MAX_NESTING + 1)), "nest more than 32"),
        (raw(b"\x07\x0f\x01a\x07\x0f\x01b"), "order of properties"),
        (raw(b"\x07\x10\x01a"), "type for a property"),
        (raw(b"\x01\x0f\x01\xff"), "UTF-8"),
        (raw(b"\x01\x0f\x09a"), "runs past the end"),
        (Message::new(Annotations::new("", "k".repeat(256)), FORMAT, &[], b""), "over 255 bytes"),
    ];
    for (message, cause) in cases {
        let error = failure_of(Pair::attached(), message);
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.cause().contains(cause), "{error}");
    }
}

#[test]
fn a_message_over_a_limit_fails_alone_and_in_its_turn() {
    let pair = || Pair::attached_with(Limits { max_message_size: 100, ..Limits::default() });
    let header = |size| with_header("big", Value::Bytes(vec![0; size]));
    for large in [message(&[0; 101]), message(&vec![0; 500_000]), header(MAX_PROPERTIES_BYTES), header(500_000)] {
        assert_eq!(failure_of(pair(), large).kind(), ErrorKind::LimitExceeded);
    }
    assert_eq!(sent(&pair().ask([request(1, 1, send(message(&[0; 100])))])[0]).body().len(), 100);
}

#[test]
fn a_body_that_is_not_text_is_carried_as_bytes() {
    let kind = |body: &[u8]| {
        let asked = Pair::attached().ask([request(1, 1, send(in_chunks(body, 40_000).with_body_kind(BodyKind::Text)))]);
        sent(&asked[0]).body().kind()
    };
    let long = "€".repeat(200_000);
    assert_eq!([kind(b"plain"), kind(long.as_bytes())], [BodyKind::Text; 2]);
    assert_eq!([kind(b"a\0b"), kind(b"\xff"), kind(&long.as_bytes()[..599_999])], [BodyKind::Bytes; 3]);
}

#[test]
fn another_protocols_message_is_delivered_with_native_properties() {
    #[derive(Debug)]
    struct Other;
    impl Format for Other {
        fn tag(&self) -> FormatTag {
            FormatTag::STOMP
        }
        fn decode(&self, encoded: &[u8]) -> Properties {
            Properties { reply_to: String::from_utf8(encoded.into()).ok(), ..Properties::default() }
        }
    }
    let message = delivered(Message::new(Annotations::default(), &Other, b"answers", b""));
    assert_eq!((message.format(), message.properties().reply_to.as_deref()), (FormatTag::NATIVE, Some("answers")));
}

#[test]
fn a_delivery_shows_the_brokers_headers_and_hides_blind_copies() {
    let mut message = with_header("colour", "red");
    message.annotations_mut().extras_mut().blind_copy_keys.push("spy".into());
    let mut message = sent(&Pair::attached().ask([request(1, 1, send(message))])[0]).clone();
    assert_eq!(message.annotations().extras().blind_copy_keys, ["spy"]);
    message.annotations_mut().extras_mut().added_headers.push("colour", "blue");

    let message = delivered(message);
    assert_eq!(message.properties().headers, [("colour", "blue")].into_iter().collect());
    assert!(message.annotations().extras().blind_copy_keys.is_empty());
}

#[test]
fn values_nest_only_so_deep() {
    let decoded = |value| {
        let mut encoded = Vec::new();
        encode_value(&value, &mut encoded);
        decode_value(&mut &encoded[..])
    };
    assert_eq!(decoded(nested(MAX_NESTING)), Ok(nested(MAX_NESTING)));
    assert_eq!(decoded(nested(MAX_NESTING + 1)), Err(ProtocolError::TooDeep));
    let asked = Pair::attached().ask([request(1, 1, send(with_header("deep", nested(MAX_NESTING))))]);
    assert_eq!(sent(&asked[0]).properties().headers.get("deep"), Some(&nested(MAX_NESTING)));
}
