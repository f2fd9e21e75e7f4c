//! Messages in both directions, and input that must not bring the process down.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use fe2o3_amqp_types::messaging::message::__private::Deserializable;
use fe2o3_amqp_types::messaging::{AmqpSequence, AmqpValue, Body, Data, Header, Message, MessageId};
use fe2o3_amqp_types::performatives::{End, Performative};
use fe2o3_amqp_types::primitives::{self, SimpleValue};
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::dialect::Dialect;
use super::inbound::{self, ENCODED};
use super::outbound;
use super::reader::{Reader, Unreadable};
use super::wire::{Layer, Wire, encode};
use crate::{BodyKind, Failure, Parcel, Value};

fn read(payload: impl Into<Bytes>) -> Parcel {
    inbound::parcel(&payload.into(), Dialect::Jms)
}

/// As another implementation reads it.
fn sent(parcel: &Parcel, dialect: Dialect) -> Message<Body<primitives::Value>> {
    serde_amqp::from_slice::<Deserializable<_>>(&outbound::payload(parcel, dialect).unwrap()).unwrap().0
}

fn nested_lists(depth: u32) -> Vec<u8> {
    let level = |inside: u32| [&[0xd0][..], &(inside * 9 + 5).to_be_bytes(), &[0, 0, 0, 1]].concat();
    (0..depth).rev().flat_map(level).chain([0x40]).collect()
}

#[test]
fn every_field_and_type_comes_back() {
    let time = UNIX_EPOCH + Duration::from_millis(4_000_000_000_123);
    let mut parcel = Parcel::transient("größe");
    (parcel.kind, parcel.persistent, parcel.priority) = (BodyKind::Text, true, Some(9));
    (parcel.expires_at, parcel.timestamp) = (Some(time), Some(time - Duration::from_secs(1)));
    parcel.message_id = Some("ID:AMQP_UUID:00112233-4455-6677-8899-aabbccddeeff".into());
    parcel.correlation_id = Some(Value::Bytes(vec![0, 255]));
    (parcel.content_type, parcel.content_encoding) = (Some("text/plain".into()), Some("identity".into()));
    (parcel.message_type, parcel.app_id) = (Some("order".into()), Some("shop".into()));
    parcel.set_header("JMSXGroupID", "g");
    parcel.set_header("JMSXGroupSeq", Value::I32(-1));
    let numbers = [Value::I8(-1), Value::I16(-2), Value::I32(-3), Value::I32(1 << 20), Value::I64(-4), Value::U64(0)];
    let wide = [Value::I64(i64::MIN), Value::U64(u64::MAX), Value::F32(0.5), Value::F64(-0.25), Value::Time(time)];
    let others = [Value::Null, Value::Bool(true), Value::Bool(false), Value::Bytes(vec![1]), "é".repeat(300).into()];
    for (index, value) in numbers.into_iter().chain(wide).chain(others).enumerate() {
        parcel.set_header(&format!("h{index}"), value);
    }
    for dialect in [Dialect::Jms, Dialect::ActiveMqClassic, Dialect::RabbitMq] {
        for reply_to in ["replies 100%", "/topic/prices", "/exchange/x/key"] {
            parcel.reply_to = Some(reply_to.into());
            assert_eq!(inbound::parcel(&outbound::payload(&parcel, dialect).unwrap(), dialect), parcel);
        }
    }
    let message = sent(&parcel, Dialect::Jms);
    assert_eq!(message.body, Body::Value(AmqpValue("größe".into())));
    let properties = message.properties.unwrap();
    assert!(matches!(properties.message_id, Some(MessageId::Uuid(_))));
    assert_eq!(properties.group_id.as_deref(), Some("g"));
}

#[test]
fn lists_maps_and_duplicate_ids_become_text() {
    let mut parcel = Parcel::transient("");
    let map = BTreeMap::from([("a\"\n".to_owned(), Value::List(vec![1_i64.into(), "b".into(), Value::Null]))]);
    parcel.set_header("map", Value::Map(map));
    parcel.set_header("_AMQ_DUPL_ID", Value::Bytes(vec![1, 171]));
    let properties = sent(&parcel, Dialect::Jms).application_properties.unwrap().0;
    assert_eq!(properties.get("map"), Some(&SimpleValue::String(r#"{"a\"\u000a":[1,"b",null]}"#.into())));
    assert_eq!(properties.get("_AMQ_DUPL_ID"), Some(&SimpleValue::String("01ab".into())));
}

#[test]
fn a_lifetime_counts_from_now_and_never_becomes_for_ever() {
    let mut parcel = read(encode(&Header { ttl: Some(60_000), ..Header::default() }));
    assert!((50..=60).contains(&parcel.remaining_lifetime().unwrap().as_secs()));
    parcel.expires_at = Some(SystemTime::now() - Duration::from_secs(1));
    assert_eq!(sent(&parcel, Dialect::Jms).header.unwrap().ttl, Some(1));
}

#[test]
fn data_sections_are_joined_and_other_bodies_go_back_as_they_came() {
    let parts = ["ab", "cd"].map(|part| encode(&Data(part.as_bytes().to_vec().into())));
    assert_eq!(read(parts.concat()), Parcel::transient("abcd"));
    assert_eq!(read(encode(&AmqpValue("a\0b"))), Parcel::transient("a\0b"));

    for body in [encode(&AmqpValue(7_u16)), encode(&AmqpSequence(vec![1, 2])).repeat(2)] {
        let parcel = read(body.clone());
        assert_eq!((&parcel.body[..], parcel.header(ENCODED)), (&body[..], Some(&"body".into())));
        assert!(outbound::payload(&parcel, Dialect::Jms).unwrap().ends_with(&body));
        let message = sent(&parcel, Dialect::Jms);
        assert!(!matches!(message.body, Body::Data(_)) && message.application_properties.is_none());
    }

    let mut mislabelled = Parcel::transient("not sections");
    mislabelled.set_header(ENCODED, "body");
    assert_eq!(read(outbound::payload(&mislabelled, Dialect::Jms).unwrap()), mislabelled);
}

#[test]
fn ids_of_different_types_stay_different() {
    let stable = |id: Value| inbound::stable_id(&Parcel { message_id: Some(id), ..Parcel::transient("") });
    let ids = ["10".into(), Value::U64(10), Value::Bytes(vec![0x10])].map(|id| stable(id).unwrap());
    assert_eq!(ids, ["10", "ID:AMQP_ULONG:10", "ID:AMQP_BINARY:10"]);
    assert_eq!(stable("".into()), None);
}

#[test]
fn depth_and_counts_are_bounded() {
    assert!(Reader(&nested_lists(32)).value().is_ok());
    assert_eq!(Reader(&nested_lists(33)).value(), Err(Unreadable::TooDeep));
    assert_eq!(Reader(&[0, 0x44].repeat(100_000)).value(), Err(Unreadable::TooDeep));
    assert_eq!(Reader(&[0; 100_000]).value(), Err(Unreadable::Malformed));
    let keys_within_keys =
        (0..30).fold(vec![0x40], |key, _| [&[0xc1, key.len() as u8 + 2, 2], &key[..], &[0x40]].concat());
    assert_eq!(Reader(&keys_within_keys).value(), Err(Unreadable::Malformed));
    let billions_of_nulls = [0xf0, 0, 0, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x40];
    assert_eq!(Reader(&billions_of_nulls).value(), Err(Unreadable::Malformed));
}

#[test]
fn a_deep_or_damaged_message_crosses_as_bytes() {
    let deep = nested_lists(100_000);
    let body = [&[0, 0x53, 0x77][..], &deep].concat();
    assert_eq!(read(body.clone()).body, body);

    let size = (deep.len() as u32 + 7).to_be_bytes();
    let properties = [&[0, 0x53, 0x74, 0xd1][..], &size, &[0, 0, 0, 2, 0xa1, 1, b'k'], &deep].concat();
    for payload in [properties, b"\0\x53\x75\xa0\x09short".to_vec(), vec![0; 100_000]] {
        let parcel = read(payload.clone());
        assert_eq!((&parcel.body[..], parcel.header(ENCODED)), (&payload[..], Some(&"message".into())));
    }
}

#[tokio::test]
async fn a_deep_frame_is_an_outage() {
    let (ours, mut theirs) = tokio::io::duplex(1 << 20);
    let body = [&[0, 0x53, 0x10][..], &nested_lists(10_000)].concat();
    theirs.write_all(&[&(body.len() as u32 + 8).to_be_bytes()[..], &[2, 0, 0, 0], &body].concat()).await.unwrap();
    let decoded = Wire::new(Box::new(ours)).frame().await.unwrap().decode::<Performative>();
    assert!(matches!(decoded, Err(Failure::Outage(cause)) if cause.contains("nest")));
}

#[tokio::test]
async fn frames_are_read_alike_wherever_the_bytes_are_split() {
    let frame = |channel: u8, extension: &[u8], body: &[u8]| {
        let offset = 8 + extension.len() as u8;
        [&[0, 0, 0, offset + body.len() as u8, offset / 4, 0, 0, channel], extension, body].concat()
    };
    let body = |payload: &[u8]| [&encode(&End { error: None }), payload].concat();
    let (header, heartbeat, too_short) = (b"AMQP\0\x01\0\0".to_vec(), frame(0, &[], &[]), vec![0, 0, 0, 7, 2, 0, 0, 0]);
    let stream =
        [header, frame(1, &[], &body(b"")), heartbeat, frame(2, &[9; 4], &body(b"payload")), too_short].concat();

    let halves = (1..stream.len()).map(|at| vec![&stream[..at], &stream[at..]]);
    for parts in halves.chain([stream.chunks(1).collect()]) {
        let (ours, mut theirs) = tokio::io::duplex(1 << 10);
        let (mut wire, mut frames, mut failure) = (Wire::new(Box::new(ours)), Vec::new(), None);
        wire.start(Layer::Amqp);
        for part in &parts {
            theirs.write_all(part).await.unwrap();
            // Each wait is cancelled, which must lose nothing. Tokio's budget would end one early.
            while failure.is_none()
                && let Some(read) = tokio::task::unconstrained(wire.frame()).now_or_never()
            {
                match read {
                    Ok(frame) => frames.push((frame.channel, frame.decode::<Performative>().unwrap().1)),
                    Err(error) => failure = Some(error.to_string()),
                }
            }
        }
        assert_eq!(frames, [(1, Bytes::new()), (2, "payload".into())], "{parts:?}");
        assert_eq!(failure.as_deref(), Some("the broker sent an invalid frame of 7 bytes"), "{parts:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_wire_beats_and_gives_up_on_silence() {
    let (ours, mut theirs) = tokio::io::duplex(1 << 20);
    let mut wire = Wire::new(Box::new(ours));
    wire.beat_within(Duration::from_secs(10));
    assert!(matches!(wire.frame().await, Err(Failure::Outage(cause)) if cause.contains("silent")));
    drop(wire);
    let mut beats = Vec::new();
    theirs.read_to_end(&mut beats).await.unwrap();
    assert_eq!(beats, [0, 0, 0, 8, 2, 0, 0, 0].repeat(15));
}

#[test]
fn a_message_that_would_swell_when_decoded_crosses_whole() {
    let many_sections = encode(&Data(Vec::new().into())).repeat(70_000);
    let nulls = [&[0, 0x53, 0x74, 0xd1][..], &2_000_004_u32.to_be_bytes(), &2_000_000_u32.to_be_bytes()].concat();
    for payload in [many_sections, [nulls, vec![0x40; 2_000_000]].concat()] {
        let parcel = read(payload.clone());
        assert_eq!(parcel.header(ENCODED), Some(&"message".into()));
        assert!(parcel.persistent && parcel.body == payload);
    }
}
