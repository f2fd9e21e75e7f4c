//! The hand-written frames that carry a message out, checked against `amq-protocol`.

use std::time::Duration;

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::BasicProperties;
use amq_protocol::protocol::connection::TuneOk;
use amq_protocol::types::AMQPValue;
use crossdock_amqp::FORMAT;
use crossdock_message::{
    Annotations, BodyBuilder, Death, DeathReason, Format, FormatTag, History, Message, Properties, Table, Timestamp,
    Value,
};
use crossdock_session::{Delivery, EventKind, Limits, Reply};
use proptest::prelude::*;

use crate::fixture::{Fixture, NO_PROPERTIES, delivery, method, publish, sized, table, with_headers};

/// The property list that a consumer gets, encoded and as `amq-protocol` reads it.
fn delivered(delivery: Delivery) -> (Vec<u8>, BasicProperties) {
    let mut client = Fixture::open();
    let consumer = client.consume("tag");
    client.emit(1, EventKind::Delivery(consumer, delivery));
    let written = client.written();
    let (header, _) = amq_protocol::frame::parse_frame(&written[..]).unwrap();
    let (rest, AMQPFrame::Header(_, parsed)) = amq_protocol::frame::parse_frame(header).unwrap() else { panic!() };
    (header[19..header.len() - rest.len() - 1].to_vec(), parsed.properties)
}

#[test]
fn deliver_and_get_ok_carry_every_field() {
    let message = Message::new(Annotations::new("logs", "żółw"), FORMAT, NO_PROPERTIES, b"");
    let again = |id| Delivery { redelivered: true, ..delivery(id, message.clone()) };
    let mut client = Fixture::open();
    let consumer = client.consume("tag");
    client.emit(1, EventKind::Delivery(consumer, again(1)));
    client.send(1, method!(Basic, basic::Get { queue: "q".into() }));
    client.answer([Reply::Fetched { delivery: again(2), remaining: u64::MAX }]);
    let (exchange, key) = (|| "logs".into(), || "żółw".into());
    let expected = [
        method!(
            Basic,
            basic::Deliver {
                consumer_tag: "tag".into(),
                delivery_tag: 1,
                redelivered: true,
                exchange: exchange(),
                routing_key: key(),
            }
        ),
        method!(
            Basic,
            basic::GetOk {
                delivery_tag: 2,
                redelivered: true,
                exchange: exchange(),
                routing_key: key(),
                message_count: u32::MAX,
            }
        ),
    ];
    assert_eq!(client.methods(), expected);
}

#[test]
fn the_brokers_headers_leave_the_producers_bytes_alone() {
    // Unsorted, repeated, and with tags that a decoder would rewrite.
    let kept = &b"\x01zU\0\x01\x01aL\0\0\0\0\0\0\0\x02\x01zV"[..];
    let headers = [b"\x10x-delivery-countb\x09", kept, b"\x02CCA\0\0\0\0"].concat();
    let properties = [&b"\x21\x08"[..], &sized(&headers), b"\x03250\x04shop"].concat();
    let mut message = Message::new(Annotations::default(), FORMAT, &properties, b"");
    assert_eq!(delivered(Delivery { attempts: 2, ..delivery(1, message.clone()) }).0, properties);

    let mut history = History::default();
    history.record(Death {
        queue: "work".into(),
        reason: DeathReason::Expired,
        count: 1,
        time: Timestamp::from_secs(9),
        exchange: "".into(),
        routing_keys: vec!["work".into()],
        time_to_live: None,
    });
    message.annotations_mut().extras_mut().history = Some(history.clone());
    let (encoded, parsed) = delivered(Delivery { attempts: 2, attempts_matter: true, ..delivery(1, message) });

    assert!(encoded[6..].starts_with(kept));
    assert_eq!((parsed.expiration(), parsed.app_id()), (&None, &Some("shop".into())));
    let headers = FORMAT.decode(&encoded).headers;
    assert_eq!((headers.get("x-delivery-count"), headers.get("CC")), (Some(&Value::I64(2)), None));
    assert_eq!(History::from_headers(&headers).deaths(), history.deaths());
}

#[test]
fn every_field_type_decodes() {
    let fields: [(&[u8], Value); 17] = [
        (b"t\x01", Value::Bool(true)),
        (b"b\xff", Value::I8(-1)),
        (b"B\xff", Value::U8(255)),
        (b"s\xff\xfe", Value::I16(-2)),
        (b"u\xff\xfe", Value::U16(65534)),
        (b"I\xff\xff\xff\xfd", Value::I32(-3)),
        (b"i\0\0\x01\0", Value::U32(256)),
        (b"l\0\0\0\x01\0\0\0\0", Value::I64(1 << 32)),
        (b"f\x3f\xc0\0\0", Value::F32(1.5)),
        (b"d\x3f\xf8\0\0\0\0\0\0", Value::F64(1.5)),
        (b"D\x02\0\0\x01\x3a", Value::Decimal { digits: 314, scale: 2 }),
        (b"T\0\0\0\0\0\0\0\x09", Value::Timestamp(Timestamp::from_secs(9))),
        (b"V", Value::Null),
        (b"S\0\0\0\x02hi", "hi".into()),
        (b"x\0\0\0\x01\xff", Value::Bytes(vec![255])),
        (b"A\0\0\0\x01V", Value::List(vec![Value::Null])),
        (b"F\0\0\0\x03\x01kV", Value::Table([("k", Value::Null)].into_iter().collect())),
    ];
    for (encoded, value) in fields {
        let properties = with_headers(&[b"\x01k", encoded].concat());
        let mut client = Fixture::open();
        client.feed(&publish(1, &properties, b""));
        let decoded = client.sent().properties();
        assert_eq!(decoded.headers.get("k"), Some(&value));
        assert_eq!(delivered(delivery(1, foreign(Annotations::default(), decoded))).0, properties);
    }
}

#[derive(Debug)]
struct Foreign(Properties);

impl Format for Foreign {
    fn tag(&self) -> FormatTag {
        FormatTag::STOMP
    }

    fn decode(&self, _: &[u8]) -> Properties {
        self.0.clone()
    }
}

fn foreign(annotations: Annotations, properties: Properties) -> Message {
    Message::new(annotations, Box::leak(Box::new(Foreign(properties))), b"", b"")
}

#[test]
fn another_protocols_properties_arrive_even_if_they_do_not_fit() {
    let long = "x".repeat(256);
    let mut annotations = Annotations { persistent: true, priority: Some(7), ..Annotations::default() };
    annotations.extras_mut().time_to_live = Some(Duration::from_secs(6));
    let properties = Properties {
        content_type: Some("text/plain".into()),
        correlation_id: Some(long.as_str().into()),
        timestamp: Some(Timestamp::from_secs(9)),
        headers: Table::from_iter([(long.as_str(), Value::Null), ("huge", Value::U64(u64::MAX))]),
        ..Properties::default()
    };
    let text = |text: &str| AMQPValue::LongString(text.into());
    let pair = AMQPValue::FieldArray(vec![text(&long), AMQPValue::Void].into());
    let expected = BasicProperties::default()
        .with_content_type("text/plain".into())
        .with_delivery_mode(2)
        .with_priority(7)
        .with_expiration("6000".into())
        .with_timestamp(9)
        .with_headers(table([
            ("huge", text("18446744073709551615")),
            ("x-correlation-id", text(&long)),
            ("x-long-names", AMQPValue::FieldArray(vec![pair].into())),
        ]));
    assert_eq!(delivered(delivery(1, foreign(annotations, properties))).1, expected);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn any_body_goes_out_in_full_frames(
        pieces in prop::collection::vec(prop_oneof![0..50_000_usize, Just(4088)], 0..4),
        frame_max in prop_oneof![Just(4096_u32), 4096..=131_072_u32],
    ) {
        let (mut builder, mut body) = (BodyBuilder::default(), Vec::new());
        for len in pieces {
            let piece: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
            body.extend_from_slice(&piece);
            builder.take_from(&mut piece[..].into(), len);
        }
        let message = Message::from_builder(Annotations::default(), FORMAT, NO_PROPERTIES, builder);
        let mut client = Fixture::tuned(Limits::default(), &[], TuneOk { frame_max, ..TuneOk::default() }).and_open();
        let consumer = client.consume("tag");
        client.emit(1, EventKind::Delivery(consumer, delivery(1, message)));

        let frames = client.frames();
        prop_assert!(matches!(&frames[1], AMQPFrame::Header(1, header) if header.body_size == body.len() as u64));
        let expected: Vec<_> =
            body.chunks(frame_max as usize - 8).map(|piece| AMQPFrame::Body(1, piece.to_vec())).collect();
        prop_assert!(frames[2..] == expected);
    }
}
