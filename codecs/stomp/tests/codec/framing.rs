//! Frames in any pieces, and input that is no frame.

use crossdock_message::BodyKind;
use crossdock_session::{Command, Limits};
use crossdock_stomp::{Settings, Stomp};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::fixture::{Fixture, MAX_BODY, header};
use crate::test_splits::{assert_splits_change_nothing, commands};

const CONVERSATION: &str = "CONNECT\r\naccept-version:1.2\r\n\r\n\0\n\
    SEND\ndestination:/queue/a\nk\\c:v\\n\nreceipt:1\n\nżółw\0\r\n\n\
    BEGIN\ntransaction:t\n\n\0\
    SEND\r\ndestination:/topic/b\r\ntransaction:t\r\ncontent-length:4\r\n\r\n\0\n\n\0\0\
    ACK\nid:only-1\n\n\0COMMIT\ntransaction:t\n\n\0DISCONNECT\nreceipt:2\n\n\0";

/// The commands, and the frames after CONNECTED.
fn outcome<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> (String, Vec<String>) {
    let mut fixture = Fixture::accepted();
    let commands: Vec<_> = pieces.into_iter().flat_map(|piece| fixture.run(piece)).collect();
    (format!("{commands:?}"), fixture.frames().split_off(1))
}

#[test]
fn a_split_at_any_byte_changes_nothing() {
    let bytes = CONVERSATION.as_bytes();
    let whole = outcome([bytes]);
    assert_eq!(whole.1, ["RECEIPT\nreceipt-id:1\n\n\0", "RECEIPT\nreceipt-id:2\n\n\0"]);
    assert_eq!(outcome(bytes.chunks(1)), whole);
    for at in 0..bytes.len() {
        assert_eq!(outcome([&bytes[..at], &bytes[at..]]), whole, "split at {at}");
    }
}

#[test]
fn even_damaged_input_gives_the_same_commands_however_it_is_split() {
    let outcome = |pieces: &[&[u8]]| commands(|now| Stomp::new(now, Limits::default(), Settings::default()), pieces);
    assert_eq!(assert_splits_change_nothing(CONVERSATION.as_bytes(), outcome).concat().matches("Send(").count(), 2);
}

#[test]
fn a_large_body_leaves_the_input_as_it_arrives_and_is_text_even_if_pieces_split_its_characters() {
    let body = "🐢".repeat(MAX_BODY / 4);
    for (length, kind) in [(String::new(), BodyKind::Text), (format!("content-length:{MAX_BODY}\n"), BodyKind::Bytes)] {
        let mut fixture = Fixture::connected("1.2");
        fixture.write(format!("SEND\ndestination:q\n{length}\n"));
        for piece in body.as_bytes().chunks(33_333) {
            fixture.write(piece);
            assert!(fixture.input.is_empty());
        }
        let message = fixture.send("\0").message;
        assert_eq!((message.body().to_vec(), message.body().kind()), (body.clone().into(), kind));
    }
}

#[test]
fn a_body_that_is_not_utf8_is_not_text() {
    for body in [&b"\xff"[..], b"cut short \xf0\x9f"] {
        let send = Fixture::connected("1.2").send([b"SEND\ndestination:q\n\n", body, b"\0"].concat());
        assert_eq!(send.message.body().kind(), BodyKind::Bytes);
    }
}

#[test]
fn each_mistake_is_named() {
    let many_headers = format!("SEND\n{}", "a:b\n".repeat(257));
    let long_head = format!("SEND\na:{}", "b".repeat(70_000));
    let long_name = format!("SEND\ndestination:q\n{}:v\n\n\0", "n".repeat(256));
    let endless_body = format!("SEND\ndestination:q\n\n{}", "b".repeat(MAX_BODY + 1));
    for (input, cause) in [
        ("FROB\n\n\0", "unknown command \"FROB\""),
        ("SEND\n\n\0", "SEND needs the header `destination`"),
        ("SEND\ndestination:/qeue/a\n\n\0", "it must start with /queue/"),
        ("SEND\ndestination\n\n\0", "is not NAME:VALUE"),
        ("SEND\ndestination:q\0", "end the headers with a blank line"),
        ("SEND\ndestination:q\na:\\t\n\n\0", "undefined escape"),
        ("SEND\ndestination:q\ncontent-length:1\n\nż\0", "count bytes"),
        ("SEND\ndestination:q\ncontent-length:-1\n\n\0", "`content-length` must be a whole number"),
        ("SEND\ndestination:q\ncontent-length:18446744073709551615\n\n", "`max-message-size`"),
        ("SEND\ndestination:q\nexpiration:soon\n\n\0", "`expiration` must be"),
        ("SEND\ndestination:q\ntransaction:t\n\n\0", "no open transaction \"t\""),
        ("BEGIN\ntransaction:t\n\n\0BEGIN\ntransaction:t\n\n\0", "already begun"),
        ("SUBSCRIBE\ndestination:/topic/t\ndurable:true\n\n\0", "SUBSCRIBE needs the header `id`"),
        ("SUBSCRIBE\ndestination:q\nid:1\nack:never\n\n\0", "client-individual"),
        ("SUBSCRIBE\ndestination:q\nid:1\n\n\0SUBSCRIBE\ndestination:r\nid:1\n\n\0", "is in use"),
        ("UNSUBSCRIBE\nid:1\n\n\0", "no subscription \"1\""),
        ("ACK\nid:guess\n\n\0", "of a MESSAGE"),
        ("ACK\ncontent-length:5000\n\n", "only SEND may have a body"),
        ("CONNECT\n\n\0", "already connected"),
        (&many_headers, "256 headers"),
        (&long_head, "65536 bytes"),
        (&long_name, "255 bytes"),
        (&endless_body, "`max-message-size`"),
    ] {
        let error = Fixture::connected("1.2").error_after(input);
        assert!(error.contains(cause), "{error:?} lacks {cause:?}");
    }
}

#[test]
fn a_frame_that_is_too_large_is_refused_by_its_receipt_before_its_body_arrives() {
    let error = Fixture::connected("1.2").error_after("SEND\ndestination:q\nreceipt:r\ncontent-length:200001\n\n");
    assert_eq!(header(&error, "receipt-id"), ["r"]);
}

#[test]
fn little_is_taken_before_the_login() {
    assert!(Fixture::accepted().error_after("GET / HTTP/1.1\r\n").contains("this port speaks STOMP"));
    assert!(Fixture::accepted().error_after(b"AMQP\0\0\x09\x01").contains("this port speaks STOMP"));
    assert!(Fixture::accepted().error_after(format!("CONNECT\n{}", "a".repeat(20_000))).contains("16384 bytes"));
    assert!(Fixture::accepted().error_after(format!("CONNECT\n\n{}", "a".repeat(2000))).contains("only SEND"));
}

#[test]
fn what_a_client_can_pile_up_is_bounded() {
    for (frame, cause) in [
        ("BEGIN\ntransaction:N\n\n\0", "1000 open transactions"),
        ("SUBSCRIBE\ndestination:q\nid:N\n\n\0", "10000 subscriptions"),
        ("SEND\ndestination:q\nreply-to:/temp-queue/N\n\n\0", "10000 temporary queues"),
    ] {
        let input: String = (0..=10_000).map(|number| frame.replace("N\n\n", &format!("{number}\n\n"))).collect();
        assert!(Fixture::connected("1.2").error_after(input).contains(cause), "{cause}");
    }
}

fn frame_like() -> impl Strategy<Value = String> {
    let verbs = vec!["SEND", "SUBSCRIBE", "UNSUBSCRIBE", "ACK", "NACK", "BEGIN", "COMMIT", "ABORT"];
    let lines = vec![
        "destination:/queue/a",
        "destination:/temp-queue/t",
        "destination:/topic/é.>",
        "reply-to:/temp-queue/t",
        "id:1",
        "id:/temp-queue/t",
        "id:upto-1",
        "id:ééé",
        "message-id:0-1",
        "subscription:1",
        "ack:client",
        "transaction:t",
        "durable:true",
        "receipt:\\c\r",
    ];
    (select(verbs), vec(select(lines), 3..9)).prop_map(|(verb, lines)| format!("{verb}\n{}\n\n\0", lines.join("\n")))
}

proptest! {
    #[test]
    fn damaged_input_is_served_or_ends_in_an_error(
        version in select(vec!["1.0", "1.1", "1.2"]),
        frames in vec(frame_like(), 1..12),
        damage in vec((any::<usize>(), any::<u8>()), 0..3),
        piece in 1..80_usize,
    ) {
        let mut bytes = frames.concat().into_bytes();
        for (at, byte) in damage {
            let at = at % bytes.len();
            bytes[at] = byte;
        }
        let mut fixture = Fixture::connected(version);
        bytes.chunks(piece).for_each(|piece| drop(fixture.run(piece)));
        let ends_in_error = fixture.frames().last().is_some_and(|frame| frame.starts_with("ERROR\n"));
        prop_assert_eq!(ends_in_error, fixture.out.finished);
    }

    #[test]
    fn garbage_never_logs_in(bytes in vec(any::<u8>(), 0..200)) {
        prop_assert!(Fixture::accepted().run(bytes).is_empty());
    }

    #[test]
    fn any_body_survives_in_any_pieces(body in vec(any::<u8>(), 0..300), piece in 1..400_usize) {
        let frame = [format!("SEND\ndestination:q\ncontent-length:{}\n\n", body.len()).as_bytes(), &body, b"\0"].concat();
        let mut fixture = Fixture::connected("1.2");
        let commands: Vec<_> = frame.chunks(piece).flat_map(|piece| fixture.run(piece)).collect();
        prop_assert!(matches!(&commands[..], [Command::Send(send)] if send.message.body().to_vec() == body));
    }
}
