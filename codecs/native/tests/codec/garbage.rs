//! Damaged input is refused or taken, but never panics either end, and never lets a bad message in.

use bytes::BytesMut;
use crossdock_message::{Annotations, MAX_NAME_BYTES, Message};
use crossdock_native::{FORMAT, decode_value, encode_value};
use crossdock_session::Command;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::fixture::*;
use crate::round_trips::{events, requests};
use crate::test_splits::assert_splits_change_nothing;

fn damaged(mut bytes: Vec<u8>, damage: &[(Index, u8)]) -> Vec<u8> {
    damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
    bytes
}

#[test]
fn even_damaged_requests_are_read_alike_however_they_are_split() {
    let arrived = assert_splits_change_nothing(&Pair::attached().frames(requests()).concat(), |pieces| {
        let mut pair = Pair::attached();
        shown(pieces.iter().flat_map(|piece| pair.feed(piece)))
    });
    assert_eq!(arrived, shown(requests()));
}

#[test]
fn even_damaged_events_are_read_alike_however_they_are_split() {
    let heard = assert_splits_change_nothing(&Pair::attached().event_frames(events()).concat(), |pieces| {
        let (mut pair, mut input, mut heard) = (Pair::attached(), BytesMut::new(), Vec::new());
        pair.frames(requests());
        let outcome = pieces.iter().try_for_each(|piece| {
            input.extend_from_slice(piece);
            pair.client.decode(&mut input, &mut heard)
        });
        (shown(heard), outcome.is_ok())
    });
    assert_eq!((heard.0.len(), heard.1), (events().len(), true));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_requests_reach_the_engine_only_within_its_limits(damage in vec(any::<(Index, u8)>(), 1..8)) {
        let mut pair = Pair::attached();
        let bytes = damaged(pair.frames(requests()).concat(), &damage);
        for request in pair.feed(&bytes) {
            if let Command::Send(send) = request.command {
                prop_assert!(send.message.annotations().routing_keys().all(|key| key.len() <= MAX_NAME_BYTES));
            }
        }
        prop_assert!(!pair.out.finished || !pair.goodbye().is_empty());
    }

    #[test]
    fn damaged_events_yield_no_more_than_their_bytes(damage in vec(any::<(Index, u8)>(), 1..8)) {
        let (mut pair, mut heard) = (Pair::attached(), Vec::new());
        pair.frames(requests());
        let bytes = damaged(pair.event_frames(events()).concat(), &damage);
        let _ = pair.client.decode(&mut BytesMut::from(&bytes[..]), &mut heard);
        prop_assert!(heard.len() < bytes.len());
    }

    #[test]
    fn properties_that_are_let_in_can_be_sent_on_unchanged(encoded in vec(0..21_u8, 0..12)) {
        let message = Message::new(Annotations::default(), FORMAT, &encoded, b"");
        let properties = message.properties();
        if let Command::Send(_) = Pair::attached().ask([request(1, 1, send(message))])[0].command {
            let again = Pair::attached().ask([request(1, 1, send(message_with(&properties)))]);
            prop_assert_eq!(sent(&again[0]).properties(), properties);
        }
    }

    #[test]
    fn whatever_decodes_as_a_value_encodes_as_the_same_bytes(encoded in vec(0..21_u8, 0..24)) {
        let mut rest = &encoded[..];
        if let Ok(value) = decode_value(&mut rest) {
            let mut again = Vec::new();
            encode_value(&value, &mut again);
            prop_assert_eq!([&again, rest].concat(), encoded);
        }
    }
}
