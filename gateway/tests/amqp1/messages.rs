//! What is kept of a message, and what is refused.

use crate::peer::*;
use crate::support::Broker;

fn durable() -> Value {
    list(HEADER, [Bool(true)])
}

#[test]
fn the_sections_come_back_byte_for_byte_after_a_crash() {
    let mut broker = Broker::start();
    let bodies = [
        described(DATA, binary(b"\0\xff")),
        described(VALUE, "żółć".into()),
        described(VALUE, binary(b"")),
        described(VALUE, Null),
        described(VALUE, map([(Value::Long(1), Value::Char('x'))])),
        list(SEQUENCE, [Value::Short(-1), list(0x1234, [symbol("own")])]),
    ];
    let sent = bodies.map(|body| {
        encode(&[
            described(MESSAGE_ANNOTATIONS, map([(symbol("x-opt-own"), Ubyte(1))])),
            list(PROPERTIES, [Value::Ulong(7), Null, "q".into(), "subject".into()]),
            described(APPLICATION_PROPERTIES, map([("letter".into(), Value::Char('ż'))])),
            body,
            described(FOOTER, map([(symbol("sum"), binary(b"1"))])),
        ])
    });
    let mut peer = Peer::tcp(&broker);
    let sender = peer.sender("q");
    sent.iter().for_each(|message| peer.send(sender, &[&encode(&[durable()])[..], message].concat()));

    broker.crash_and_restart();
    let mut peer = Peer::tcp(&broker);
    peer.receiver("q", 10);
    for message in sent {
        let delivery = peer.receive();
        assert!(delivery.payload.ends_with(&message), "{delivery:?}");
        assert_eq!(delivery.section(HEADER).unwrap().at(0), Bool(true));
    }
}

#[test]
fn a_large_body_is_cut_to_the_frames_of_each_client() {
    let broker = Broker::start();
    for len in [100_000, 5 << 20] {
        let body: Vec<u8> = (0..=250).cycle().take(len).collect();
        for mut peer in [Peer::narrow(&broker, 512, 1 << 20), Peer::tcp(&broker), Peer::websocket(&broker)] {
            let sender = peer.sender("q");
            peer.send(sender, &encode(&[durable(), described(DATA, binary(&body))]));
            let receiver = peer.receiver("q", 1);
            let delivery = peer.receive();
            assert!(delivery.body() == body);
            peer.settle(delivery.id, list(ACCEPTED, []));
            peer.detach(receiver);
        }
    }
}

#[test]
fn a_message_may_be_cut_at_any_byte_and_an_aborted_one_leaves_nothing() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    let sender = peer.sender("q");
    let message = encode(&[list(PROPERTIES, ["id".into()]), described(VALUE, "żółć".into())]);
    let fields = peer.transfer(sender, true, &Null);
    peer.write(&frame(TRANSFER, fields, &message[..20]));
    peer.put(TRANSFER, [Uint(sender), Null, Null, Null, Null, Null, Null, Null, Null, Bool(true)]);

    let fields = peer.transfer(sender, true, &Null);
    message.chunks(1).for_each(|byte| peer.write(&frame(TRANSFER, fields.clone(), byte)));
    peer.put(TRANSFER, [Uint(sender)]);
    assert_eq!(peer.outcome().code(), ACCEPTED);
    assert_eq!(peer.empty("q"), "żółć");
}

#[test]
fn a_bad_message_is_rejected_and_the_link_goes_on() {
    let broker = Broker::with_config("[limits]\nmax-message-size = '64KiB'");
    let mut peer = Peer::tcp(&broker);
    let sender = peer.sender("q");
    let nested = (0..10_000).fold(vec![0x45], |inner: Vec<u8>, _| {
        [&[0xd0][..], &(inner.len() as u32 + 4).to_be_bytes(), &[0, 0, 0, 1], &inner].concat()
    });
    let annotation = [&[0xa3, 1, b'x'][..], &nested[nested.len() - 9 * 2000 - 1..]].concat();
    let deep = [&[0, 0x53, 0x72, 0xd1][..], &(annotation.len() as u32 + 4).to_be_bytes(), &[0, 0, 0, 2], &annotation];
    let refused = [
        (text(&"x".repeat(70_000)), "amqp:link:message-size-exceeded"),
        (text("cut short")[..8].to_vec(), "amqp:decode-error"),
        (b"no sections".to_vec(), "amqp:decode-error"),
        ([deep.concat(), text("deep")].concat(), "amqp:decode-error"),
        ([encode(&[list(PROPERTIES, [Null, binary(b"other")])]), text("forged")].concat(), "amqp:invalid-field"),
    ];
    for (message, condition) in refused {
        let outcome = peer.send_in(&Null, sender, &message);
        assert_eq!((outcome.code(), outcome.at(0).at(0)), (REJECTED, symbol(condition)), "{outcome:?}");
    }
    peer.send(sender, &text("good"));
    assert_eq!(peer.empty("q"), "good");
}

#[test]
fn no_refusal_is_silent() {
    let broker = Broker::with_config("[[queue-settings]]\nmatch = 'q'\nmax-length = 1\noverflow = 'reject'");
    let mut peer = Peer::tcp(&broker);
    let unrouted = peer.sender("/exchanges/amq.direct/nobody");
    assert_eq!(peer.send_in(&Null, unrouted, &text("a")).code(), RELEASED);

    let sender = peer.sender("q");
    peer.send(sender, &text("a"));
    assert_eq!(peer.send_in(&Null, sender, &text("b")).code(), REJECTED);
    peer.send_settled(&Null, sender, &text("c"));
    assert_eq!(peer.next(DETACH).at(2).at(0), symbol("amqp:resource-limit-exceeded"));
}

#[test]
fn a_caller_that_has_gone_does_not_end_the_link_for_replies() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    let relay = peer.sender("");
    let reply = |to: &str| [encode(&[list(PROPERTIES, [Null, Null, to.into()])]), text("reply")].concat();
    peer.send_settled(&Null, relay, &reply("amq.gen-gone"));
    assert_eq!(peer.frames_waiting(), 0);
    peer.send(relay, &reply("q"));
    assert_eq!(peer.empty("q"), "reply");
}

#[test]
fn a_number_reaches_other_protocols_as_text() {
    let broker = Broker::start();
    let (mut peer, mut stomp) = (Peer::tcp(&broker), crate::stomp::Client::tcp(&broker));
    let sender = peer.sender("q");
    peer.send(sender, &encode(&[described(VALUE, Value::Long(5))]));
    stomp.subscribe("/queue/q", "auto");
    assert_eq!(stomp.texts(), ["5"]);
}

#[test]
fn the_time_to_live_counts_down_in_the_queue() {
    let broker = Broker::start();
    let mut peer = Peer::tcp(&broker);
    let sender = peer.sender("q");
    peer.send(sender, &encode(&[list(HEADER, [Null, Null, Uint(600_000)]), described(VALUE, Null)]));
    std::thread::sleep(std::time::Duration::from_millis(100));
    peer.receiver("q", 1);
    let left = peer.receive().section(HEADER).unwrap().at(2);
    assert!(matches!(left, Uint(300_000..=599_901)), "{left:?}");
}
