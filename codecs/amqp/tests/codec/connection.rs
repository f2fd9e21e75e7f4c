//! Opening, keeping alive and closing a connection.

use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::connection::TuneOk;
use crossdock_session::{Command, Credentials, Error, ErrorKind, EventKind, Limits, Reply};

use crate::fixture::{Fixture, NO_PROPERTIES, encode, frame, method, publish, start_ok};

#[test]
fn another_protocol_is_answered_with_our_header() {
    for header in [&b"AMQP\0\x01\0\0"[..], b"GET"] {
        let mut client = Fixture::new(Limits::default());
        client.feed(header);
        assert_eq!(client.written(), &b"AMQP\0\0\x09\x01"[..]);
        assert!(client.out.finished);
    }
}

#[test]
fn both_mechanisms_give_the_user_and_the_password() {
    let amqplain = &b"\x05LOGINS\0\0\0\x03ana\x08PASSWORDS\0\0\0\x02pw"[..];
    for (mechanism, response) in [("PLAIN", &b"\0ana\0pw"[..]), ("AMQPLAIN", amqplain)] {
        let mut client = Fixture::greeted(Limits::default());
        let start_ok =
            method!(Connection, connection::StartOk { mechanism: mechanism.into(), response: response.into() });
        let [Command::LogIn(login)] = &client.call(0, start_ok)[..] else { panic!("no login") };
        assert!(matches!(&**login, Credentials::Password { user, password } if user == "ana" && password.0 == b"pw"));
    }
}

#[test]
fn nothing_is_parsed_until_the_login_is_answered() {
    let mut client = Fixture::greeted(Limits::default());
    let rest = [method!(Connection, connection::TuneOk), method!(Connection, connection::Open)];
    client.feed(&[start_ok(&[])].into_iter().chain(rest).flat_map(|method| encode(0, method)).collect::<Vec<_>>());
    assert!(matches!(client.answer_all()[..], [Command::LogIn(_)]));
    assert!(matches!(client.answer_all()[..], [Command::Attach { .. }]));
}

#[test]
fn a_refused_login_is_explained_only_to_a_client_that_asked() {
    let refuse = |capabilities| {
        let mut client = Fixture::greeted(Limits::default());
        client.send(0, start_ok(capabilities));
        client.answer([Reply::Failed(Error::new(ErrorKind::LoginRefused, "wrong password"))]);
        client
    };
    refuse(&["authentication_failure_close"]).assert_closes(0, 403, "ACCESS_REFUSED - wrong password");
    let plain = refuse(&[]);
    assert!(plain.out.finished && plain.out.wire.is_empty());
}

#[test]
fn tuning_beyond_the_offer_is_refused() {
    for (channel_max, frame_max, cause) in [(0, 4095, "frame_max"), (0, 131_073, "frame_max"), (2048, 0, "channel_max")]
    {
        let tune_ok = TuneOk { channel_max, frame_max, heartbeat: 0 };
        Fixture::tuned(Limits::default(), &[], tune_ok).assert_closes(0, 530, cause);
    }
}

#[test]
fn a_large_frame_before_login_is_refused_from_its_size_alone() {
    let mut client = Fixture::greeted(Limits::default());
    client.feed(&[1, 0, 0, 0, 1, 0, 0]);
    client.assert_closes(0, 501, "65536 bytes");
}

#[test]
fn only_an_unopened_connection_runs_out_of_time() {
    let (mut slow, mut open) = (Fixture::greeted(Limits::default()), Fixture::open());
    slow.advance(9);
    assert!(!slow.out.finished);
    slow.advance(1);
    open.advance(1000);
    assert!(slow.out.finished && !open.out.finished);
}

#[test]
fn heartbeats_go_out_and_are_expected() {
    let mut client = Fixture::tuned(Limits::default(), &[], TuneOk { heartbeat: 10, ..TuneOk::default() }).and_open();
    client.advance(5);
    assert_eq!(client.frames(), [AMQPFrame::Heartbeat]);
    client.feed(&frame(8, 0, &[]));
    client.advance(19);
    assert!(!client.out.finished);
    client.advance(1);
    assert!(client.out.finished);
}

#[test]
fn close_ok_waits_for_the_engine() {
    let mut client = Fixture::open();
    client.send(0, method!(Connection, connection::Close));
    assert!(client.frames().is_empty());
    assert!(matches!(client.answer_all()[..], [Command::Close]));
    assert_eq!(client.methods(), [method!(Connection, connection::CloseOk)]);
    assert!(client.out.finished);
}

#[test]
fn a_shutdown_confirms_what_it_took_and_takes_no_more() {
    let mut client = Fixture::open();
    client.call(1, method!(Confirm, confirm::Select));
    client.feed(&publish(1, NO_PROPERTIES, b"taken"));
    client.shut_down();
    client.feed(&publish(1, NO_PROPERTIES, b"too late"));

    assert!(matches!(client.answer_all()[..], [Command::Send(_), Command::Close]));
    let text = "CONNECTION_FORCED - broker forced connection closure with reason 'shutdown'";
    let close = method!(Connection, connection::Close { reply_code: 320, reply_text: text.into() });
    assert_eq!(client.methods(), [method!(Basic, basic::Ack { delivery_tag: 1 }), close]);
}

#[test]
fn our_close_ends_with_close_ok_a_crossing_close_or_a_time_limit() {
    let endings: [fn(&mut Fixture); 3] = [
        |client| client.send(0, method!(Connection, connection::CloseOk)),
        |client| client.send(0, method!(Connection, connection::Close)),
        |client| client.advance(3),
    ];
    for end in endings {
        let mut client = Fixture::open();
        client.shut_down();
        client.answer_all();
        assert!(!client.out.finished);
        end(&mut client);
        assert!(client.out.finished);
    }
}

#[test]
fn blocking_is_announced_only_to_a_client_that_asked() {
    let notices = |capabilities| {
        let mut client = Fixture::tuned(Limits::default(), capabilities, TuneOk::default()).and_open();
        client.emit(0, EventKind::Blocked("low on disk"));
        client.emit(0, EventKind::Unblocked);
        client.methods()
    };
    let blocked = method!(Connection, connection::Blocked { reason: "low on disk".into() });
    assert_eq!(notices(&["connection.blocked"]), [blocked, method!(Connection, connection::Unblocked)]);
    assert_eq!(notices(&[]), []);
}

#[test]
fn a_broken_rule_of_the_protocol_closes_the_connection_with_its_code() {
    let cases = [
        (vec![1, 0, 1, 0, 0, 0, 0, 0], 501, "0xCE"),
        (frame(9, 1, &[]), 501, "frame type 9"),
        (frame(8, 1, &[]), 501, "heartbeat"),
        (frame(1, 1, &[0, 50, 0, 10, 0]), 502, "past the end"),
        (frame(1, 1, &[0, 77, 0, 1]), 502, "class 77"),
        (encode(1, method!(Basic, basic::Deliver)), 503, "unexpected"),
        (encode(1, method!(Channel, channel::Open)), 504, "second 'channel.open'"),
        (encode(3, method!(Basic, basic::Get)), 504, "expected 'channel.open'"),
        (frame(1, 0, &[0, 90, 0, 10]), 504, "other than 0"),
        (frame(3, 1, b"body"), 505, "expected a method"),
        (encode(1, method!(Basic, basic::Publish)).repeat(2), 505, "expected a content header"),
        (
            (63_489..=65_535).flat_map(|number| encode(number, method!(Channel, channel::Open))).collect(),
            530,
            "channel_max",
        ),
        (encode(1, method!(Basic, basic::Publish { immediate: true })), 540, "immediate=true"),
        (frame(1, 1, &[0, 60, 0, 10, 0, 0, 0, 1, 0, 0, 0]), 540, "prefetch_size"),
        (encode(1, method!(Basic, basic::Recover)), 540, "requeue=false"),
    ];
    for (bytes, code, cause) in cases {
        let mut client = Fixture::open();
        client.feed(&bytes);
        client.assert_closes(0, code, cause);
    }
}
