//! Bodies that are spooled as they arrive, written from the spool, or moved in pieces.

use std::sync::Arc;

use crossdock_message::CHUNK_BYTES;
use crossdock_native::Incoming;
use crossdock_session::*;

use crate::fixture::*;
use crate::test_spool::*;

fn spooling() -> (Pair, Arc<TestSpool>) {
    let mut pair = Pair::attached_with(Limits { max_message_size: 8 << 30, ..Limits::default() }.spooling(true));
    let spool = TestSpool::of(&mut pair.out);
    (pair, spool)
}

fn append(id: u64, len: usize) -> Request {
    request(1, id, Command::Append { upload: UploadId(1), offset: 0, bytes: Box::new(letters(len).into()) })
}

#[test]
fn a_large_send_is_spooled_as_it_arrives() {
    let ((mut pair, spool), body, mut arrived, mut asked) = (spooling(), letters(LARGE), 0, Vec::new());
    for piece in pair.frames([request(1, 1, send(message(&body)))]).concat().chunks(70_001) {
        asked.extend(pair.feed(piece));
        arrived += piece.len();
        spool.assert_keeps_up(arrived);
    }
    assert!(asked.len() == 1 && spooled_body(sent(&asked[0])) == body);
}

#[test]
fn unfinished_sends_count_only_for_what_stays_in_memory_and_go_with_the_connection() {
    let (mut pair, spool) = spooling();
    // The head of a send with one byte of fields and a body of 4 GiB, and then its id.
    let start = |session| frame(session, b"\x0a\x01\x80\x80\x80\x80\x10\x01");
    let more = |session| frame(session, &letters(100_000)).repeat(20);
    pair.feed(&(1..=256).flat_map(start).collect::<Vec<_>>());
    pair.feed(&more(256));
    assert_eq!(spool.held(), 0, "the last is over the limit, and is passed over");
    pair.feed(&more(255));
    assert!(spool.held() > 0 && pair.broker.wants_input());
    drop(pair);
    assert_eq!(spool.held(), 0);
}

#[test]
fn a_spooled_body_reaches_the_client_whole_between_its_neighbours() {
    for len in [LARGE, 300] {
        let [resident, spooled] = resident_and_spooled(&message(b""), &letters(len));
        let ((mut pair, _spool), small) = (spooling(), message(b"small"));
        let deliveries = (1..).zip([&small, &spooled, &spooled, &small]).map(|(id, it)| delivery(id, it.clone()));
        let mut events = Vec::from_iter(deliveries.map(|it| event(1, EventKind::Delivery(ConsumerId(1), it))));
        pair.broker.handle_events(pair.now, events.drain(..), &mut pair.out);

        let mut heard = Vec::new();
        for frame in write_out(&mut pair.out.wire, true) {
            let mut input = frame[..].into();
            pair.client.decode(&mut input, &mut heard).unwrap();
            assert!(input.is_empty(), "each frame is marked where it ends");
        }
        let contents =
            |message: &crossdock_message::Message| (message.annotations().routing_key.clone(), message.body().to_vec());
        let heard = heard.iter().map(|incoming| match incoming {
            Incoming::Event(Event { kind: EventKind::Delivery(_, delivery), .. }) => contents(&delivery.message),
            other => panic!("{other:?}"),
        });
        assert!(heard.eq([&small, &resident, &resident, &small].map(contents)));
    }
}

#[test]
fn a_whole_chunk_spans_frames_and_arrives_as_one_answer() {
    let (mut pair, _spool) = spooling();
    pair.ask([request(1, 1, Command::Read { delivery: DeliveryId(1), offset: 0 })]);
    let chunk = || reply(1, 1, Reply::Chunk(letters(CHUNK_BYTES)));
    assert!(shown(pair.tell([chunk()])) == shown([Incoming::Event(chunk())]));
}

#[test]
fn an_append_over_the_limit_on_fields_fails_alone() {
    let (mut pair, _spool) = spooling();
    let asked = pair.ask([append(1, 256 << 10), append(2, 255 << 10)]);
    assert!(shown(&asked[1..]) == shown([append(2, 255 << 10)]));
    let answers = answers(pair.complete(&asked));
    assert!(matches!(&answers[..], [(1, Some(error)), (2, None)] if error.kind() == ErrorKind::LimitExceeded));
}

#[test]
fn reading_pauses_while_the_engine_holds_too_many_appends() {
    let ((mut pair, _spool), mut asked) = (spooling(), Vec::new());
    while pair.broker.wants_input() {
        asked.extend(pair.ask([Request { answer: Answer::OnFailure, ..append(asked.len() as u64, 100_000) }]));
        assert!(asked.len() < 100);
    }
    pair.complete(&asked);
    assert!(pair.broker.wants_input());
}

#[test]
fn a_malformed_request_about_a_large_body_fails_alone() {
    let cases: [(u8, &[u8]); 7] = [
        (31, b"\x01\x01\x00"),
        (31, b"\x01\x01\x00\x05four"),
        (31, b"\x01\x01\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"),
        (31, b"\x01\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00"),
        (32, b"\x01"),
        (33, b"\x01\x01"),
        (10, b"\x01\x10"),
    ];
    for (kind, fields) in cases {
        let (mut pair, _spool) = spooling();
        let [_, ping] = [1, 2].map(|id| pair.frames([request(1, id, Command::Ping)]).concat());
        let asked = pair.feed(&[frame(1, &[&[kind, fields.len() as u8, 0], fields].concat()), ping].concat());
        let answers = answers(pair.complete(&asked));
        let is_refused = matches!(&answers[..], [(1, Some(it)), (2, None)] if it.kind() == ErrorKind::InvalidArgument);
        assert!(is_refused, "{kind} {fields:?}: {answers:?}");
    }
}

#[test]
fn the_client_refuses_a_chunk_or_a_withheld_length_that_is_cut_short() {
    for record in [&b"\x13\x03\x00\x01\x05x"[..], b"\x0d\x04\x00\x01\x01\x04\x00"] {
        let (mut pair, _spool) = spooling();
        pair.ask([request(1, 1, Command::Read { delivery: DeliveryId(1), offset: 0 })]);
        assert!(pair.client.decode(&mut frame(1, record)[..].into(), &mut Vec::new()).is_err());
    }
}
