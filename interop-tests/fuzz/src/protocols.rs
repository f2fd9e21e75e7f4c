//! An input is all that one end of a connection says, with a second's pause between its parts.

use std::time::Duration;

use bytes::BytesMut;
use crossdock_amqp::Amqp;
use crossdock_amqp1::Amqp1;
use crossdock_engine::Peer;
use crossdock_message::Message;
use crossdock_native::{ClientCodec, Incoming, Native};
use crossdock_session::{Answer, Command, Event, EventKind, Request, RequestId, SessionId, Wire};
use crossdock_stomp::client_side::BrokerReader;
use crossdock_stomp::{Settings, Stomp};

use crate::broker::{Broker, Client};
use crate::{FORMATS, audience, parts};

pub fn amqp(input: &[u8]) {
    converse(input, |broker| Client::of(broker, Amqp::new(broker.now, broker.engine.limits())));
}

pub fn amqp1(input: &[u8]) {
    converse(input, |broker| Client::of(broker, Amqp1::new(broker.now, broker.engine.limits())));
}

/// The input is tried as a broker's too.
pub fn stomp(input: &[u8]) {
    converse(input, |broker| Client::of(broker, Stomp::new(broker.now, broker.engine.limits(), Settings::default())));

    let (mut reader, mut unread) = (BrokerReader::new(1024), BytesMut::new());
    for part in parts(input) {
        unread.extend_from_slice(part);
        loop {
            match reader.read(&mut unread) {
                Ok(Some(frame)) => _ = (frame.heartbeats(), frame.has_text()),
                Ok(None) => break,
                Err(_) => return,
            }
        }
    }
}

/// The input is tried as a broker's too.
pub fn native(input: &[u8]) {
    converse(input, |broker| {
        let connection = broker.engine.connect(Peer::default()).multiplexed();
        Client::new(Native::new(broker.now, broker.engine.limits()), connection)
    });

    let (mut wire, mut unread) = (Wire::default(), BytesMut::new());
    let mut client = ClientCodec::new(Duration::ZERO, &mut wire);
    // It takes no more answers than it has made requests.
    let ping = Request { session: SessionId(1), id: RequestId(1), answer: Answer::Always, command: Command::Ping };
    (0..8).for_each(|_| client.encode(&ping, &mut wire));
    let _ = parts(input).try_for_each(|part| {
        unread.extend_from_slice(part);
        client.decode_with(&mut unread, |incoming| {
            if let Incoming::Event(Event { kind: EventKind::Delivery(_, delivery), .. }) = incoming {
                delivery.message.properties();
            }
        })
    });
}

fn converse(input: &[u8], connect: impl FnOnce(&Broker) -> Client) {
    let mut broker = Broker::new();
    let mut client = connect(&broker);
    for part in parts(input) {
        client.say(part, &mut broker);
        client.written();
        broker.pass_a_second();
    }
    if !client.out.finished {
        client.codec.handle_shutdown(broker.now, &mut client.out);
        client.say(&[], &mut broker);
    }
    // The first is as it was sent, and the last is the likeliest to have been amended.
    for message in client.messages.first().into_iter().chain(client.messages.iter().skip(1).next_back()) {
        check_storing(message);
        audience::deliver_and_check(message);
    }
}

/// Whatever a codec lets in must come back after a restart.
fn check_storing(message: &Message) {
    let mut stored = Vec::new();
    message.encode_head(&mut stored);
    stored.extend(message.body().to_vec());
    let restored = Message::decode(&mut &stored[..], FORMATS).expect("a stored message can be read");
    assert_eq!(restored.encoded_properties(), message.encoded_properties());
    assert_eq!(restored.annotations().expiry(), message.annotations().expiry());
    assert_eq!(restored.body().to_vec(), message.body().to_vec());
}
