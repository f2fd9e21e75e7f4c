//! What a publish becomes, and how it is confirmed.

use std::time::Duration;

use crossdock_session::{Command, Error, ErrorKind, Limits, Reply};

use crate::fixture::{Fixture, NO_PROPERTIES, announce, frame, method, publish, sized, with_headers};

fn full() -> Reply {
    Reply::Refused(Error::new(ErrorKind::QueueFull, "queue 'q' is full"))
}

#[test]
fn what_the_broker_acts_on_becomes_annotations() {
    let properties = b"\x19\x10\x02\x07\x03250\x03ana";
    let mut client = Fixture::open();
    client.feed(&publish(1, properties, b"body"));
    let message = client.sent();
    let (annotations, extras) = (message.annotations(), message.annotations().extras());
    assert_eq!((annotations.routing_key.as_str(), annotations.persistent, annotations.priority), ("q", true, Some(7)));
    assert_eq!((extras.time_to_live, extras.claimed_user.as_deref()), (Some(Duration::from_millis(250)), Some("ana")));
    assert_eq!(message.encoded_properties(), properties);
}

#[test]
fn blind_copies_are_routed_and_hidden() {
    let (copies, blind) = (&b"\x02CCA\0\0\0\x06S\0\0\0\x01a"[..], b"\x03BCCA\0\0\0\x06S\0\0\0\x01b");
    let mut client = Fixture::open();
    client.feed(&publish(1, &with_headers(&[blind, copies].concat()), b""));
    let message = client.sent();
    assert_eq!(message.annotations().routing_keys().collect::<Vec<_>>(), ["q", "a", "b"]);
    assert_eq!(message.encoded_properties(), with_headers(copies));
}

#[test]
fn a_bad_message_closes_only_its_channel() {
    let nested = (0..32).fold(b"V".to_vec(), |inner, _| [&b"A"[..], &sized(&inner)].concat());
    let cases = [
        (publish(1, b"\x01\0\x02-1", b"x"), "invalid expiration '-1'"),
        (publish(1, &with_headers(b"\x02CCV"), b"x"), "CC header must be an array"),
        (publish(1, &with_headers(&[&b"\x01k"[..], &nested].concat()), b"x"), "32 deep"),
        (publish(1, b"\x02\0\x15amq.rabbitmq.reply-to", b"x"), "fast reply consumer does not exist"),
        (announce(1, NO_PROPERTIES, u64::MAX), "larger than configured max size"),
        (frame(1, 1, b"\0\x3c\0\x28\0\0\0\x01\xff\0"), "routing key must be UTF-8"),
    ];
    for (bytes, cause) in cases {
        let mut client = Fixture::open();
        client.feed(&bytes);
        client.assert_closes(1, 406, cause);
        client.feed(&publish(2, NO_PROPERTIES, b"fine"));
        assert_eq!(client.sent().body().to_vec(), b"fine");
    }
}

#[test]
fn a_body_longer_than_announced_is_a_frame_error() {
    let mut client = Fixture::open();
    client.feed(&[announce(1, NO_PROPERTIES, 1), frame(3, 1, b"ab")].concat());
    client.assert_closes(0, 501, "longer than the 1 bytes");
}

#[test]
fn channels_may_interleave_their_content() {
    let mut client = Fixture::open();
    client.feed(&[announce(1, NO_PROPERTIES, 3), publish(2, NO_PROPERTIES, b"two")].concat());
    assert_eq!(client.sent().body().to_vec(), b"two");
    client.feed(&[frame(3, 1, b"on"), frame(8, 0, b""), frame(3, 1, b"e")].concat());
    assert_eq!(client.sent().body().to_vec(), b"one");
}

#[test]
fn unfinished_messages_are_bounded_over_all_channels() {
    let limits = Limits::default();
    let mut client = Fixture::open();
    client.call(3, method!(Channel, channel::Open));
    let piece = 128 * 1024;
    for channel in 1..=3 {
        client.feed(&announce(channel, NO_PROPERTIES, limits.max_message_size as u64));
        let body = frame(3, channel, &vec![0; piece]);
        for _ in 0..=limits.max_uncommitted_size() / 3 / piece {
            client.feed(&body);
        }
    }
    client.assert_closes(3, 406, "unfinished messages");
}

#[test]
fn confirms_are_gathered_around_returns_and_refusals() {
    let mut client = Fixture::open();
    client.feed(&publish(1, NO_PROPERTIES, b"before confirm mode"));
    let message = client.sent();
    client.call(1, method!(Confirm, confirm::Select));
    client.feed(&publish(1, NO_PROPERTIES, b"x").repeat(5));
    client.answer([Reply::Done, Reply::Returned(message), Reply::Done, full(), Reply::Done]);
    let expected = [
        method!(Basic, basic::Return { reply_code: 312, reply_text: "NO_ROUTE".into(), routing_key: "q".into() }),
        method!(Basic, basic::Ack { delivery_tag: 3, multiple: true }),
        method!(Basic, basic::Nack { delivery_tag: 4 }),
        method!(Basic, basic::Ack { delivery_tag: 5 }),
    ];
    assert_eq!(client.methods(), expected);
}

#[test]
fn a_refusal_in_a_transaction_is_never_answered_with_commit_ok() {
    let mut client = Fixture::open();
    client.call(1, method!(Tx, tx::Select));
    client.feed(&publish(1, NO_PROPERTIES, b"x"));
    client.send(1, method!(Tx, tx::Commit));
    client.answer([full(), Reply::Done]);
    assert_eq!(client.methods(), []);
    client.assert_closes(1, 406, "is full");
}

#[test]
fn direct_reply_to_names_the_consumers_own_queue() {
    let mut client = Fixture::open();
    let consume = method!(Basic, basic::Consume { queue: "amq.rabbitmq.reply-to".into(), no_ack: true });
    let [Command::DeclareQueue(spec, _), Command::Consume(consume)] = &client.call(1, consume)[..] else { panic!() };
    assert!(spec.exclusive && spec.auto_delete && consume.queue == spec.name);

    client.feed(&publish(1, b"\x02\0\x15amq.rabbitmq.reply-to", b"ping"));
    assert_eq!(client.sent().properties().reply_to.unwrap(), spec.name);
    let probe = client.call(2, method!(Queue, queue::Declare { queue: spec.name.as_str().into() }));
    assert!(matches!(probe[..], [Command::InspectQueue { any_owner: true, .. }]));
}
