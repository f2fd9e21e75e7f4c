//! The exact bytes that other clients and old stores rely on. A change here breaks them.

use bytes::BytesMut;
use crossdock_message::{Identity, Properties, Table, Timestamp, Value};
use crossdock_native::{FORMAT, ProtocolError, encode_properties};
use crossdock_session::*;

use crate::fixture::*;
use crate::round_trips::{events, requests};

fn hex(frames: &[Vec<u8>]) -> String {
    frames.iter().map(|frame| frame.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "\n").collect()
}

fn bytes(hex: &str) -> Vec<u8> {
    let digits: Vec<u8> = hex.chars().filter_map(|digit| digit.to_digit(16)).map(|digit| digit as u8).collect();
    digits.chunks(2).map(|pair| pair[0] << 4 | pair[1]).collect()
}

#[test]
fn the_specifications_example_is_what_the_codecs_write() {
    let mut pair = Pair::connecting(Limits::default());
    let mut frames = pair.frames(login());
    let asked = pair.feed(&frames.concat());
    frames.extend(pair.event_frames(asked.iter().map(|request| reply(0, request.id.0, Reply::Done))));

    let commands = [Command::Open(OnFailure::Continue), send(message(b"hi")), send(message(b"ho"))];
    frames.extend(pair.frames(commands.into_iter().zip(1..).map(|(command, id)| request(1, id, command))));
    let mut stamped = message(b"hi");
    stamped.annotations_mut().identity = Identity { origin: 0xab, sequence: 1 };
    stamped.annotations_mut().received_at = Timestamp::from_millis(300);
    let delivery = event(1, EventKind::Delivery(ConsumerId(1), delivery(1, stamped)));
    frames.extend(pair.event_frames((1..=3).map(|id| reply(1, id, Reply::Done)).chain([delivery])));

    let specification = include_str!("../../../../docs/native-protocol.md");
    let example = specification.split("```hex\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let written: String = example.lines().filter_map(|line| line.split('#').next()).collect();
    assert_eq!(hex(&[frames.concat()]), hex(&[bytes(&written)]));
}

#[test]
fn every_record_keeps_its_bytes() {
    let mut pair = Pair::attached();
    let frames = requests().into_iter().flat_map(|request| pair.frames([request])).collect::<Vec<_>>();
    assert_eq!(hex(&frames), include_str!("requests.hex"));
    let frames = events().into_iter().flat_map(|event| pair.event_frames([event])).collect::<Vec<_>>();
    assert_eq!(hex(&frames), include_str!("events.hex"));
}

#[test]
fn stored_properties_keep_their_bytes_and_their_types() {
    let values = [
        (Value::Null, "00"),
        (Value::Bool(false), "01"),
        (Value::Bool(true), "02"),
        (Value::I8(-1), "03 ff"),
        (Value::U8(1), "04 01"),
        (Value::I16(-2), "05 feff"),
        (Value::U16(2), "06 0200"),
        (Value::I32(-3), "07 fdffffff"),
        (Value::U32(3), "08 03000000"),
        (Value::I64(-4), "09 fcffffffffffffff"),
        (Value::U64(4), "0a 0400000000000000"),
        (Value::F32(1.0), "0b 0000803f"),
        (Value::F64(1.0), "0c 000000000000f03f"),
        (Value::Decimal { digits: 5, scale: 2 }, "0d 02 0500000000000000"),
        (Value::Timestamp(Timestamp::from_millis(6)), "0e 0600000000000000"),
        (Value::String("a".into()), "0f 01 61"),
        (Value::Untyped("a".into()), "10 01 61"),
        (Value::Bytes(vec![0]), "11 01 00"),
        (Value::List(vec![Value::Null]), "12 01 00"),
        (Value::Table([("a", true)].into_iter().collect::<Table>()), "13 01 0161 02"),
    ];
    let properties = Properties {
        content_type: Some("1".into()),
        content_encoding: Some("2".into()),
        message_id: Some("3".into()),
        correlation_id: Some(Value::Bytes(b"4".into())),
        reply_to: Some("5".into()),
        message_type: Some("6".into()),
        user_id: Some("7".into()),
        app_id: Some("8".into()),
        timestamp: Some(Timestamp::from_millis(9)),
        headers: values.iter().map(|(value, _)| ("h", value.clone())).collect(),
    };
    let named = "010f0131 020f0132 030f0133 04110134 050f0135 060f0136 070f0137 080f0138 090e0900000000000000 0a1314";
    let stored = bytes(&values.iter().fold(named.to_owned(), |stored, (_, value)| stored + "0168" + value));

    let mut encoded = Vec::new();
    encode_properties(&Properties::default(), &mut encoded);
    encode_properties(&properties, &mut encoded);
    assert_eq!(encoded, stored);
    assert_eq!(FORMAT.decode(&stored), properties);
    assert_eq!(FORMAT.decode(&[stored, bytes("63 0f0161")].concat()), properties, "a later release's property");
    assert_eq!(
        sent(&Pair::attached().ask([request(1, 1, send(message_with(&properties)))])[0]).properties(),
        properties
    );
}

#[test]
fn a_thousand_answers_in_a_row_are_one_record() {
    let frames = Pair::attached().event_frames((1..=1000).map(|id| reply(1, id, Reply::Done)));
    assert_eq!(frames, [frame(1, &bytes("02 03 00 01 e807"))]);
}

#[test]
fn the_broker_ignores_new_fields_and_flags_and_fails_a_new_kind_of_request() {
    let mut pair = Pair::attached();
    pair.frames([request(1, 1, Command::Ping), request(1, 2, Command::Ping)]);
    let asked = pair.feed(&frame(1, &bytes("11 04 00 01 41 aabb  7f 02 01 02 cc dd")));
    assert!(matches!(asked[0].command, Command::SetPaused(true)));
    let answers = answers(pair.complete(&asked));
    assert_eq!(answers[1].1.as_ref().unwrap().cause(), "the kind of request 127 is unknown here");
}

#[test]
fn the_client_skips_new_kinds_of_event_and_new_fields() {
    let (mut pair, mut heard) = (Pair::attached(), Vec::new());
    let input = frame(1, &bytes("7f 01 01 aa bb  10 02 00 05 cc"));
    pair.client.decode(&mut BytesMut::from(&input[..]), &mut heard).unwrap();
    assert_eq!(shown(heard), ["Event(Event { session: SessionId(1), kind: Drained(ConsumerId(5)) })"]);
}

#[test]
fn the_client_refuses_a_run_of_answers_to_requests_that_it_never_made() {
    let input = frame(1, &bytes("02 06 00 01 ffffffff0f"));
    let result = Pair::attached().client.decode(&mut BytesMut::from(&input[..]), &mut Vec::new());
    assert!(matches!(result, Err(ProtocolError::OutOfOrder(_))));
}
