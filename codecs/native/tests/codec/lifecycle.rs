//! Greeting, login, heart-beats and the ways in which a connection ends.

use std::time::Duration;

use bytes::BytesMut;
use crossdock_native::{Incoming, ProtocolError};
use crossdock_session::*;

use crate::fixture::*;

fn greeted() -> Pair {
    let mut pair = Pair::connecting(Limits::default());
    pair.ask([]);
    assert!(matches!(pair.tell([])[..], [Incoming::Welcome { heartbeat: HEARTBEAT, max_message_size: 134_217_728 }]));
    pair
}

#[test]
fn a_client_may_write_everything_at_once_and_its_sessions_wait_for_the_login() {
    let mut pair = Pair::connecting(Limits::default());
    let asked = pair.ask(login().into_iter().chain([request(1, 1, Command::Open(OnFailure::Continue))]));
    assert!(asked.len() == 2 && !pair.broker.wants_input());
    pair.complete(&asked);
    assert!(matches!(pair.feed(&[])[..], [Request { command: Command::Open(_), .. }]));
}

#[test]
fn a_refused_login_is_answered_and_ends_the_connection() {
    let mut pair = greeted();
    pair.ask(login());
    let heard = pair.tell([reply(0, 1, Reply::Failed(Error::new(ErrorKind::LoginRefused, "wrong password")))]);
    assert!(matches!(&heard[..], [Incoming::Event(_), Incoming::Goodbye { cause, .. }] if cause == "wrong password"));
    assert!(pair.out.finished);
}

#[test]
fn little_is_allowed_before_the_login() {
    let cases = [
        (vec![request(1, 1, Command::Ping)], "log in and attach"),
        ((0..9).map(|id| request(0, id, Command::Ping)).collect(), "too many requests"),
        (vec![request(0, 1, Command::UpdateSecret(Secret(vec![0; 20_000])))], "over the limit of 16384"),
    ];
    for (requests, cause) in cases {
        let mut pair = greeted();
        pair.ask(requests);
        assert!(pair.goodbye().contains(cause), "{cause}");
    }
}

#[test]
fn a_client_that_does_not_log_in_is_sent_away() {
    let mut pair = greeted();
    pair.advance(Limits::default().login_timeout);
    assert_eq!(pair.goodbye(), "the client did not log in and attach within 10s");
}

#[test]
fn another_protocols_first_bytes_end_the_connection_at_once() {
    let greetings: [&[u8]; 6] = [
        b"AMQP\x00\x00\x09\x01",
        b"AMQP",
        b"CONNECT\n",
        b"GET / HTTP/1.1\r\n",
        b"\x16\x03\x01\x00\xf1\x01\x00\x00",
        b"\x03\x00\x00\x00\x00\x00\x00\x00\x08\x00\x00",
    ];
    for greeting in greetings {
        let mut pair = Pair::connecting(Limits::default());
        pair.feed(greeting);
        assert!(pair.goodbye().contains("this port speaks Crossdock's native protocol"));

        let mut client = Pair::connecting(Limits::default()).client;
        assert_eq!(client.decode(&mut BytesMut::from(greeting), &mut Vec::new()), Err(ProtocolError::Foreign));
    }
}

#[test]
fn a_later_client_is_taken_only_if_it_also_speaks_this_version() {
    let hello = |oldest: u8| frame(0, &[b"\x00\x0f\x00crossdock", &[oldest, 7, 0x7f, 0, 0xaa, 0xbb][..]].concat());
    let mut pair = Pair::connecting(Limits::default());
    pair.feed(&hello(1));
    assert!(matches!(pair.tell([])[..], [Incoming::Welcome { heartbeat: Duration::ZERO, .. }]));

    let mut pair = Pair::connecting(Limits::default());
    pair.feed(&hello(2));
    assert!(pair.goodbye().contains("versions 2 to 7"));
}

#[test]
fn an_idle_broker_beats_and_gives_up_only_on_a_silent_client() {
    let mut pair = Pair::attached();
    for _ in 0..5 {
        pair.advance(HEARTBEAT);
        assert_eq!(pair.event_frames([]), [[0; 8]]);
        pair.client.beat(&mut pair.wire);
        pair.ask([]);
    }
    pair.advance(3 * HEARTBEAT);
    assert_eq!(pair.goodbye(), "the client was silent for 30.0s");
}

#[test]
fn a_shutdown_answers_what_was_taken_and_then_says_goodbye() {
    let mut pair = Pair::attached();
    let mut asked = pair.ask([request(1, 1, send(message(b"")))]);
    pair.broker.handle_shutdown(pair.now, &mut pair.out);
    asked.extend(pair.ask([request(1, 2, send(message(b"too late")))]));
    assert!(matches!(asked[..], [_, Request { command: Command::Close, .. }]) && !pair.out.finished);

    let heard = pair.complete(&asked);
    assert!(matches!(heard[..], [Incoming::Event(_), Incoming::Goodbye { shutting_down: true, .. }]));
    assert!(pair.out.finished);
}

#[test]
fn the_answer_to_the_connections_close_is_its_last_word() {
    let mut pair = Pair::attached();
    let asked = pair.ask([request(0, 9, Command::Close), request(1, 1, Command::Ping)]);
    assert_eq!(answers(pair.complete(&asked)), [(9, None)]);
    assert!(pair.out.finished);
}

#[test]
fn a_session_id_cannot_be_reused_while_it_is_closing() {
    let mut pair = Pair::attached();
    pair.ask([request(1, 1, Command::Close), request(1, 2, Command::Open(OnFailure::Continue))]);
    assert!(pair.goodbye().contains("free only once its Close has been answered"));
}

#[test]
fn a_broken_frame_ends_the_connection_with_its_cause() {
    let cases = [
        (frame(2048, b""), "session 2048 is over"),
        (b"\x01\x00\x02\x00".to_vec(), "131073 bytes is over"),
        (frame(1, b"\x08\x00\x00"), "runs past the end"),
    ];
    for (bytes, cause) in cases {
        let mut pair = Pair::attached();
        pair.feed(&bytes);
        assert!(pair.goodbye().contains(cause), "{cause}");
    }
}
