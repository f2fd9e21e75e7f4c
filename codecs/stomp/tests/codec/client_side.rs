//! The client's end: what it writes, and what it makes of a broker's bytes.

use bytes::BytesMut;
use crossdock_stomp::client_side::{BrokerFrame, BrokerReader, ClientFrame, Unreadable, Version, connect};
use proptest::prelude::*;

use crate::test_splits::assert_splits_change_nothing;

/// The frames that follow a CONNECTED, with the bytes dripped one at a time.
fn read(version: &str, bytes: &[u8]) -> Result<Vec<BrokerFrame>, Unreadable> {
    let (mut reader, mut input, mut frames) = (BrokerReader::new(16), BytesMut::new(), Vec::new());
    for byte in format!("CONNECTED\nversion:{version}\n\n\0").as_bytes().iter().chain(bytes) {
        input.extend_from_slice(&[*byte]);
        frames.extend(reader.read(&mut input)?);
    }
    Ok(frames.split_off(1))
}

#[test]
fn a_brokers_frames_may_be_split_at_any_byte() {
    let input = b"CONNECTED\nversion:1.2\n\n\0\r\nMESSAGE\r\na:x\\cy\r\ncontent-length:3\r\n\r\na\0b\0ERROR\n\nwhy\0";
    let frames = assert_splits_change_nothing(input, |pieces| {
        let (mut reader, mut input, mut frames) = (BrokerReader::new(16), BytesMut::new(), Vec::new());
        let _: Result<(), Unreadable> = pieces.iter().try_for_each(|piece| {
            input.extend_from_slice(piece);
            while let Some(frame) = reader.read(&mut input)? {
                frames.push(frame);
            }
            Ok(())
        });
        frames
    });
    assert_eq!(Vec::from_iter(frames.into_iter().map(|frame| frame.body)), ["", "a\0b", "why"]);
}

#[test]
fn headers_are_unescaped_from_1_1_on() {
    let frame = b"\nMESSAGE\na:x\\cy\n\ntext\0";
    assert_eq!(read("1.1", frame).unwrap()[0].header("a"), Some("x:y"));
    assert_eq!(read("1.0", frame).unwrap()[0].header("a"), Some("x\\cy"));
}

#[test]
fn binary_headers_do_not_cost_the_message() {
    let frames = read("1.2", b"MESSAGE\nid:\xff\0\\q\n:unnamed\ncontent-length:3\n\na\0b\0").unwrap();
    assert_eq!((frames[0].header("id"), &frames[0].body[..]), (Some("\u{fffd}\0\\q"), &b"a\0b"[..]));
    assert!(!frames[0].has_text());
}

#[test]
fn a_body_is_bounded_with_or_without_a_length() {
    for frame in [&b"MESSAGE\ncontent-length:17\n\n"[..], b"MESSAGE\n\n01234567890123456"] {
        assert_eq!(read("1.2", frame).unwrap_err().to_string(), "a body is over the limit of 16 bytes");
    }
}

#[test]
fn no_text_can_end_its_line_or_its_frame() {
    let mut frame = ClientFrame::new(Version::V1_2, "SEND");
    frame.header("a:b", "1\nreceipt:2\0");
    let expected = "SEND\na\\cb:1\\nreceipt\\c2\u{fffd}\ncontent-length:3\n\nx\0y\0";
    assert_eq!(frame.finish_with(b"x\0y", true), expected);
    let refusal = connect(&[("passcode", "secret\nhost:other".into())]).unwrap_err();
    assert_eq!(refusal.to_string(), "STOMP's `passcode` cannot have a line break or a NUL in it");
}

proptest! {
    #[test]
    fn any_bytes_give_bounded_frames_or_an_error(text in "(MESSAGE\n|content-length:|[0-9]|[\n\r\0:\\\\é]){0,40}") {
        prop_assert!(read("1.2", text.as_bytes()).unwrap_or_default().iter().all(|frame| frame.body.len() <= 16));
    }
}
