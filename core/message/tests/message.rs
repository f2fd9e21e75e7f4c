use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use crossdock_message::*;
use proptest::prelude::*;

#[derive(Debug)]
struct Opaque;

impl Format for Opaque {
    fn tag(&self) -> FormatTag {
        FormatTag(200)
    }

    fn decode(&self, _: &[u8]) -> Properties {
        Properties::default()
    }
}

fn encode(message: &Message) -> Vec<u8> {
    let mut encoded = Vec::new();
    message.encode_head(&mut encoded);
    encoded.extend(message.body().to_vec());
    encoded
}

fn annotated() -> Message {
    let mut annotations = Annotations::new("orders", "eu.new");
    annotations.persistent = true;
    annotations.priority = Some(0);
    annotations.identity = Identity { origin: 7, sequence: 8 };
    annotations.received_at = Timestamp::from_secs(1_700_000_000);
    let extras = annotations.extras_mut();
    extras.time_to_live = Some(Duration::from_secs(5));
    extras.blind_copy_keys.push("audit".into());
    extras.history.get_or_insert_default().record(Death {
        queue: "work".into(),
        reason: DeathReason::Expired,
        count: 1,
        time: Timestamp::from_secs(1),
        exchange: "".into(),
        routing_keys: vec!["work".into()],
        time_to_live: None,
    });
    Message::new(annotations, &Opaque, b"properties", b"body").with_body_kind(BodyKind::Text)
}

#[test]
fn a_message_survives_encoding() {
    let decoded = Message::decode(&mut &encode(&annotated())[..], &[&Opaque]).unwrap();
    assert_eq!(decoded.annotations(), annotated().annotations());
    assert_eq!(decoded.encoded_properties(), b"properties");
    assert_eq!((decoded.body().to_vec(), decoded.body().kind()), (b"body".to_vec(), BodyKind::Text));
}

#[test]
fn a_dead_letter_survives_encoding_however_long_the_names_in_the_history_that_it_came_with() {
    let death: Table = [("queue", &*"q".repeat(60_000)), ("reason", "rejected")].into_iter().collect();
    let headers = [("x-death", Value::List(vec![Value::Table(death)]))].into_iter().collect();
    let mut message = annotated();
    message.annotations_mut().extras_mut().history = Some(History::from_headers(&headers));
    let decoded = Message::decode(&mut &encode(&message)[..], &[&Opaque]).unwrap();
    assert_eq!(decoded.annotations().extras().history.as_ref().unwrap().deaths()[0].queue.len(), 60_000);
}

#[test]
fn a_cut_or_foreign_message_is_an_error() {
    let encoded = encode(&annotated());
    for len in 0..encoded.len() {
        assert_eq!(Message::decode(&mut &encoded[..len], &[&Opaque]).unwrap_err(), DecodeError::Truncated);
    }
    assert_eq!(Message::decode(&mut &encoded[..], &[]).unwrap_err(), DecodeError::UnknownFormat(200));
}

#[test]
fn changing_annotations_leaves_other_holders_alone() {
    let original = annotated();
    let mut copy = original.clone();
    copy.annotations_mut().routing_key = "elsewhere".into();
    assert_eq!(original.annotations().routing_key, "eu.new");
}

#[test]
fn a_large_piece_is_shared_and_a_small_one_is_not() {
    let mut input = BytesMut::zeroed(SHARE_FROM + 1);
    let buffer = input.as_ptr_range();
    let mut body = BodyBuilder::default();
    body.take_from(&mut input, SHARE_FROM);
    body.take_from(&mut input, 1);
    let message = Message::from_builder(Annotations::default(), &Opaque, b"", body);
    let shared: Vec<_> = message.body().slices().map(|slice| buffer.contains(&slice.as_ptr())).collect();
    assert_eq!(shared, [true, false]);
}

proptest! {
    #[test]
    fn a_body_is_the_same_however_it_was_cut(cuts in prop::collection::vec(0..2 * SHARE_FROM, 0..6)) {
        let whole: Vec<u8> = (0..cuts.iter().sum::<usize>()).map(|index| (index % 251) as u8).collect();
        let (mut input, mut body) = (BytesMut::from(&whole[..]), BodyBuilder::default());
        cuts.iter().for_each(|&count| body.take_from(&mut input, count));
        let message = Message::from_builder(Annotations::default(), &Opaque, b"p", body);
        let decoded = Message::decode(&mut &encode(&message)[..], &[&Opaque]).unwrap();
        prop_assert_eq!(message.body().len(), whole.len());
        prop_assert!(decoded.body().to_vec() == whole);
    }
}

/// One short chunk.
#[derive(Debug)]
struct Digits;

impl Blob for Digits {
    fn read_chunk(&self, _: u64) -> io::Result<Bytes> {
        Ok("0123456789".into())
    }
}

fn digits(start: usize, len: usize) -> Extent {
    Extent { blob: Arc::new(Digits), start, len }
}

#[test]
fn a_body_in_a_blob_is_read_within_its_extent_and_one_that_is_cut_short_is_an_error() {
    let read = |extent, offset, most| annotated().with_extent(extent).body().read(offset, most);
    assert_eq!(read(digits(2, 5), 1, 3).unwrap(), b"345");
    assert_eq!(read(digits(2, 5), 3, usize::MAX).unwrap(), b"56");
    assert_eq!(read(digits(2, 5), usize::MAX, 1).unwrap(), b"");
    assert_eq!(read(digits(2, 9), 0, 9).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
}

#[test]
fn a_head_is_decoded_only_with_an_extent_of_its_bodys_length() {
    let mut head = Vec::new();
    annotated().with_extent(digits(0, 4)).encode_head(&mut head);
    let decode = |len| Message::decode_with(&mut &head[..], &[&Opaque], Some(digits(0, len)));
    assert_eq!(decode(4).unwrap().body().read(0, 9).unwrap(), b"0123");
    assert_eq!(decode(5).unwrap_err(), DecodeError::Invalid("length"));
}
