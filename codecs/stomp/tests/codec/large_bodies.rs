//! Bodies that go to the spool as they arrive, and come from it as they leave.

use std::sync::Arc;

use crossdock_message::{BodyKind, Message};
use crossdock_session::{Command, Error, ErrorKind, Limits, Reply};
use crossdock_stomp::Settings;

use crate::fixture::*;
use crate::test_spool::*;

fn spooling() -> (Fixture, Arc<TestSpool>) {
    let limits = Limits { max_message_size: LARGE, ..Limits::default() }.spooling(true);
    let mut client = Fixture::new(limits, Settings::default());
    let spool = TestSpool::of(&mut client.out);
    client.run("CONNECT\naccept-version:1.2\n\n\0");
    assert!(client.frame().starts_with("CONNECTED\n"));
    (client, spool)
}

fn send_in_pieces(headers: &str, body: &[u8]) -> Message {
    let ((mut client, spool), mut arrived) = (spooling(), 0);
    client.write(format!("SEND\ndestination:/queue/q\n{headers}\n"));
    for piece in body.chunks(70_001) {
        client.write(piece);
        arrived += piece.len();
        spool.assert_keeps_up(arrived);
        assert!(client.input.is_empty());
    }
    client.send("\0").message
}

#[test]
fn a_large_body_with_a_length_is_spooled_as_it_arrives_and_may_hold_nul() {
    let mut body = letters(LARGE);
    (body[7], body[LARGE - 1]) = (0, 0);
    let message = send_in_pieces(&format!("content-length:{LARGE}\n"), &body);
    assert!(spooled_body(&message) == body && message.body().kind() == BodyKind::Bytes);
}

#[test]
fn a_large_body_without_a_length_is_spooled_as_it_arrives_and_is_text_if_all_of_it_is() {
    let text = "€".repeat(1 << 20).into_bytes();
    for (end, kind) in [(&b"."[..], BodyKind::Text), (b"\xff", BodyKind::Bytes)] {
        let body = [&text, end].concat();
        let message = send_in_pieces("", &body);
        assert!(spooled_body(&message) == body && message.body().kind() == kind);
    }
}

#[test]
fn a_body_that_grows_too_large_or_ends_wrongly_is_an_error_and_leaves_nothing_in_the_spool() {
    for (headers, cause) in
        [(String::new(), "max-message-size"), (format!("content-length:{LARGE}\n"), "content-length")]
    {
        let (mut client, spool) = spooling();
        client.write(format!("SEND\ndestination:/queue/q\n{headers}\n"));
        letters(LARGE).chunks(100_000).for_each(|piece| client.write(piece));
        assert!(spool.held() > 0);
        client.run("x");
        assert!(client.frame().contains(cause) && client.out.finished);
        assert_eq!(spool.held(), 0);
    }
}

#[test]
fn a_large_send_to_several_destinations_is_spooled_once() {
    let (mut client, spool) = spooling();
    let commands = client.run([b"SEND\ndestination:/queue/a,b\n\n", &letters(LARGE)[..], b"\0"].concat());
    assert!(matches!(commands[..], [Command::Send(_), Command::Send(_), Command::Commit(_)]));
    assert_eq!(spool.held(), LARGE);
}

#[test]
fn a_spooled_body_leaves_in_the_same_frame_as_one_in_memory() {
    for (headers, len) in [("", LARGE), ("content-length:5\n", LARGE), ("", 300)] {
        let small = send_in_pieces(headers, b"small");
        let [resident, spooled] = resident_and_spooled(&small, &letters(len)).map(|message| {
            let (mut client, _spool) = spooling();
            let consumer = client.subscribe("id:s\ndestination:/queue/q");
            [&small, &message, &message, &small].into_iter().for_each(|message| client.deliver(consumer, message));
            write_out(&mut client.out.wire, true)
        });
        assert!(resident.len() == 4 && spooled == resident);
        let lengths = header(str::from_utf8(&spooled[1]).unwrap(), "content-length");
        assert_eq!(lengths, Vec::from_iter((!headers.is_empty()).then(|| len.to_string())));
    }
}

#[test]
fn a_full_disk_is_an_error_with_the_sends_receipt() {
    let (mut client, _spool) = spooling();
    client.write("SEND\ndestination:/queue/q\nreceipt:r\n\nx\0");
    let [send] = client.requests().try_into().unwrap();
    client.reply(&send, Reply::Refused(Error::new(ErrorKind::DiskFull, "the disk is nearly full")));
    let error = client.error_after("");
    assert!(header(&error, "receipt-id") == ["r"] && error.contains("the disk is nearly full"), "{error}");
}
