//! The codec alone, with an engine that agrees to everything.

use std::time::Instant;

use bytes::BytesMut;
use crossdock_amqp1::Amqp1;
use crossdock_message::{BodyKind, MAX_NESTING, Message};
use crossdock_session::{
    Answer, Command, ConsumerId, Delivery, DeliveryId, Event, EventKind, Limits, Output, Protocol, Reply,
};

use crate::peer::*;
use crate::test_splits::{assert_splits_change_nothing, commands};

fn ornate() -> Vec<u8> {
    encode(&[
        list(HEADER, [Bool(true), Ubyte(7), Uint(1000)]),
        described(MESSAGE_ANNOTATIONS, map([(symbol("x-opt-jms-reply-to"), Value::Byte(1))])),
        list(PROPERTIES, [Value::Ulong(1), Null, "q".into(), Null, "replies".into()]),
        described(APPLICATION_PROPERTIES, map([("size".into(), Value::Int(3))])),
        described(VALUE, map([("items".into(), Value::List(vec![symbol("a"), Null]))])),
    ])
}

fn conversation(message: &[u8]) -> Vec<u8> {
    let filters = map([(symbol("s"), described(SELECTOR_FILTER, "size > 1".into()))]);
    let source = list(SOURCE, ["/topic/t".into(), Uint(2), Null, Null, Null, Null, Null, filters]);
    let attach = |handle, role, source, target| {
        frame(ATTACH, ["link".into(), Uint(handle), Bool(role), Null, Null, source, target, Null, Null, Uint(0)], &[])
    };
    let transfer = |handle, id, more, payload: &[u8]| {
        frame(TRANSFER, [Uint(handle), Uint(id), binary(b"t"), Uint(0), Null, Bool(more)], payload)
    };
    let frames = [
        SASL_HEADER.to_vec(),
        frame(SASL_INIT, [symbol("PLAIN"), binary(b"\0a\0b")], &[]),
        AMQP_HEADER.to_vec(),
        frame(OPEN, ["id".into(), Null, Uint(512), Null, Uint(1000)], &[]),
        frame(BEGIN, [Null, Uint(0), Uint(10), Uint(10)], &[]),
        attach(0, true, source, Null),
        frame(FLOW, [0, 10, 0, 10, 0, 0, 5].map(Uint), &[]),
        attach(1, false, Null, list(TARGET, [])),
        transfer(1, 0, true, &message[..message.len() / 2]),
        transfer(1, 0, false, &message[message.len() / 2..]),
        attach(2, false, Null, list(COORDINATOR, [])),
        transfer(2, 1, false, &encode(&[described(VALUE, list(DECLARE, []))])),
        frame(DISPOSITION, [Bool(true), Uint(0), Uint(0), Bool(false), list(MODIFIED, [Bool(true)])], &[]),
        frame(DETACH, [Uint(0), Bool(true)], &[]),
        frame(END, [], &[]),
        frame(CLOSE, [], &[]),
    ];
    frames.concat()
}

/// Reads each message as another protocol would.
fn play<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
    sent_by(pieces).iter().map(|message| format!("{:?} {:?}", message.properties(), message.body().to_vec())).collect()
}

/// Each is also delivered to the first link.
fn sent_by<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Message> {
    let (now, mut input, mut out, mut sent) = (Instant::now(), BytesMut::new(), Output::default(), Vec::new());
    let mut codec = Amqp1::new(now, Limits::default());
    for piece in pieces {
        input.extend_from_slice(piece);
        while !out.finished {
            codec.handle_input(now, &mut input, &mut out);
            if out.requests.is_empty() {
                break;
            }
            let mut events = Vec::new();
            for request in out.requests.drain(..) {
                let mut tell = |kind| events.push(Event { session: request.session, kind });
                if let Command::Send(send) = request.command {
                    sent.push(send.message.clone());
                    let (id, message, (redelivered, attempts, attempts_matter, withheld)) =
                        (DeliveryId(1), send.message, <_>::default());
                    let delivery = Delivery { id, message, redelivered, attempts, attempts_matter, withheld };
                    tell(EventKind::Delivery(ConsumerId(0), delivery));
                }
                if request.answer == Answer::Always {
                    tell(EventKind::Reply(request.id, Reply::Done));
                }
            }
            codec.handle_events(now, events.drain(..), &mut out);
        }
    }
    sent
}

#[test]
fn input_may_be_cut_at_any_byte() {
    let input = conversation(&ornate());
    let whole = play([&input[..]]);
    assert!(matches!(&whole[..], [only] if only.contains("/topic/replies")), "{whole:?}");
    let outcome = |pieces: &[&[u8]]| commands(|now| Amqp1::new(now, Limits::default()), pieces);
    assert_eq!(assert_splits_change_nothing(&input, outcome).concat().matches("Send(").count(), 1);
}

#[test]
fn damaged_input_causes_no_panic_and_no_second_message() {
    let (whole, mut random) = (conversation(&ornate()), fastrand::Rng::with_seed(1));
    let codes = [0, 1, 0x40, 0x43, 0x45, 0x53, 0x70, 0x80, 0xa1, 0xb0, 0xc0, 0xc1, 0xd0, 0xe0, 0xf0, 0xff];
    for _ in 0..20_000 {
        let mut input = whole.clone();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..input.len());
            input[place] = if random.bool() { random.u8(..) } else { codes[random.usize(..codes.len())] };
        }
        assert!(play([&input[..]]).len() <= 1, "{input:?}");
    }
}

/// Stores hold these bytes, so every later release must go on reading them this way.
#[test]
fn the_stored_form_is_fixed() {
    let (header, properties) = (&b"\0\x53\x70\xc0\x02\x01\x41"[..], &b"\0\x53\x73\xc0\x06\x03\x40\x40\xa1\x01q"[..]);
    let forms: [(&[u8], u8, &[u8]); 5] = [
        (b"", 0, b""),
        (b"\0\x53\x75\xa0\x01a\0\x53\x75\xa0\x01b", 1, b"ab"),
        (b"\0\x53\x77\xa1\x01a", 2, b"a"),
        (b"\0\x53\x77\xa0\x01a", 3, b"a"),
        (b"\0\x53\x76\x45\0\x53\x76\x45", 4, b"\0\x53\x76\x45\0\x53\x76\x45"),
    ];
    for (sections, shape, body) in forms {
        let message = sent_by([&conversation(&[header, properties, sections].concat())[..]]).remove(0);
        assert_eq!(message.encoded_properties(), [&[shape], properties].concat());
        assert_eq!((message.format().0, &message.body().to_vec()[..]), (4, body));
    }
}

#[test]
fn keys_within_keys_take_memory_in_proportion() {
    let keys = (0..30).fold(Value::from("\""), |key, _| map([(key, Null)]));
    let message = encode(&[list(PROPERTIES, [Null, Null, "q".into()]), described(VALUE, keys)]);
    assert!(sent_by([&conversation(&message)[..]])[0].body().len() < 10 * message.len());
}

#[test]
fn a_body_is_a_stream_only_if_the_native_encoding_can_read_it_back() {
    for (levels, kind) in [(MAX_NESTING, BodyKind::Stream), (MAX_NESTING + 1, BodyKind::Bytes)] {
        let nested = (1..levels).fold(Value::List(Vec::new()), |inner, _| Value::List(vec![inner]));
        let message = encode(&[list(PROPERTIES, [Null, Null, "q".into()]), described(VALUE, nested)]);
        let message = sent_by([&conversation(&message)[..]]).remove(0);
        assert_eq!(message.body().kind(), kind);
        assert!(kind == BodyKind::Bytes || crossdock_native::decode_value(&mut &message.body().to_vec()[..]).is_ok());
    }
}
