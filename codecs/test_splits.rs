//! For the tests of every codec and transport: where input is split must change nothing.

#![allow(dead_code, reason = "each crate's tests use a part")]

use std::fmt::Debug;
use std::time::Instant;

use bytes::BytesMut;
use crossdock_session::{Answer, Command, Event, EventKind, Output, Protocol, Reply};

const SEEDS: u64 = 200;

/// Splits `valid` in two at every byte. Then, for it and for a damaged copy from each seed, compares the whole with
/// single bytes and with random pieces. Gives the outcome of `valid`.
pub(crate) fn assert_splits_change_nothing<T: PartialEq + Debug>(valid: &[u8], outcome: impl Fn(&[&[u8]]) -> T) -> T {
    let expected = outcome(&[valid]);
    assert_eq!(outcome(&Vec::from_iter(valid.chunks(1))), expected, "a byte at a time");
    for at in 1..valid.len() {
        assert_eq!(outcome(&[&valid[..at], &valid[at..]]), expected, "split at {at}");
    }
    for seed in 0..SEEDS {
        let (mut random, mut damaged) = (Random(seed), valid.to_vec());
        assert_eq!(outcome(&random.pieces(valid)), expected, "in pieces, with seed {seed}");
        for _ in 0..=random.below(3) {
            damaged[random.below(valid.len())] = random.below(256) as u8;
        }
        let (expected, input) = (outcome(&[&damaged]), damaged.escape_ascii());
        assert_eq!(outcome(&Vec::from_iter(damaged.chunks(1))), expected, "a byte at a time, seed {seed}: {input}");
        assert_eq!(outcome(&random.pieces(&damaged)), expected, "in pieces, seed {seed}: {input}");
    }
    expected
}

/// The commands that an engine gets which agrees to everything. It answers only when it is waited for, or at the end,
/// so the answers come at the same places however the input is split.
pub(crate) fn commands<P: Protocol>(codec: impl FnOnce(Instant) -> P, pieces: &[&[u8]]) -> Vec<String> {
    let now = Instant::now();
    let (mut codec, mut input, mut out, mut commands) = (codec(now), BytesMut::new(), Output::default(), Vec::new());
    for piece in pieces.iter().map(Some).chain([None]) {
        input.extend_from_slice(piece.unwrap_or(&&[][..]));
        loop {
            if codec.wants_input() && !out.finished {
                codec.handle_input(now, &mut input, &mut out);
            }
            if out.requests.is_empty() || (codec.wants_input() && piece.is_some()) {
                break;
            }
            let mut events = Vec::new();
            for request in out.requests.drain(..) {
                let done = Event { session: request.session, kind: EventKind::Reply(request.id, Reply::Done) };
                events.extend((request.answer == Answer::Always).then_some(done));
                // A codec may wait with a grant until it has read all that there is.
                if !matches!(request.command, Command::Grant { .. }) {
                    commands.push(without_random_names(format!("{:?} {:?}", request.session, request.command)));
                }
            }
            if !out.finished {
                codec.handle_events(now, events.drain(..), &mut out);
            }
        }
    }
    commands
}

fn without_random_names(mut text: String) -> String {
    let is_random = |window: &[u8]| window.iter().all(u8::is_ascii_hexdigit);
    while let Some(start) = text.as_bytes().windows(32).position(is_random) {
        text.replace_range(start..start + 32, "…");
    }
    text
}

/// Knuth's MMIX generator, so that a seed means the same in every release.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pieces<'a>(&mut self, mut bytes: &'a [u8]) -> Vec<&'a [u8]> {
        let mut next = || bytes.split_off(..bytes.len().min(1 + self.below(40))).filter(|piece| !piece.is_empty());
        std::iter::from_fn(&mut next).collect()
    }
}
