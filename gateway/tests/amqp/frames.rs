//! What only shows frame by frame: sizes, order, and answers to bad input.

use amq_protocol::protocol::{AMQPClass, basic, channel, connection, tx};

use crate::raw::Raw;
use crate::support::{Broker, eventually};

#[test]
fn the_smallest_frame_max_carries_bodies_of_any_size() {
    let broker = Broker::start();
    let mut client = Raw::open(&broker, 4096);
    for len in [0, 1, 4088, 4089, 300_000] {
        let body: Vec<u8> = (0..len).map(|index| (index % 251) as u8).collect();
        client.publish("q", &body);
        assert!(client.get() == Some(body), "a body of {len} bytes");
    }
}

#[test]
fn another_protocol_gets_our_header_and_a_hang_up() {
    let broker = Broker::start();
    let mut client = Raw::connect(&broker, 4096);
    client.write(b"AMQP\x01\x01\0\x0a");
    assert_eq!(client.read_to_end(), b"AMQP\0\0\x09\x01");
}

#[test]
fn a_frame_of_four_gigabytes_ends_only_its_connection_and_is_logged() {
    let broker = Broker::start();
    let (mut bad, mut good) = (Raw::open(&broker, 4096), Raw::open(&broker, 4096));
    bad.write(&[1, 0, 1, 0xff, 0xff, 0xff, 0xff]);
    let AMQPClass::Connection(connection::AMQPMethod::Close(close)) = bad.method() else { panic!("no close") };
    assert_eq!(close.reply_code, 501);
    assert_eq!(bad.read_to_end(), b"");
    eventually(|| broker.log().find("over the frame_max of 4096"));

    good.publish("q", b"fine");
    assert_eq!(good.get().unwrap(), b"fine");
}

#[test]
fn a_message_over_the_limit_ends_only_its_channel() {
    let broker = Broker::with_config("[limits]\nmax-message-size = \"64KiB\"");
    let mut client = Raw::open(&broker, 4096);
    client.publish("q", &[0; 65_536]);
    client.publish("q", &[0; 65_537]);
    let AMQPClass::Channel(channel::AMQPMethod::Close(close)) = client.method() else { panic!("no close") };
    assert_eq!((close.reply_code, close.class_id, close.method_id), (406, 60, 40));

    client.send(1, AMQPClass::Channel(channel::AMQPMethod::CloseOk(channel::CloseOk {})));
    client.open_channel();
    assert_eq!((client.get().map(|body| body.len()), client.get()), (Some(65_536), None));
}

#[test]
fn a_transaction_returns_its_unroutable_messages_at_the_commit() {
    let broker = Broker::start();
    let mut client = Raw::open(&broker, 4096);
    client.call(1, AMQPClass::Tx(tx::AMQPMethod::Select(tx::Select {})));
    client.publish("nowhere", b"back");
    client.publish("q", b"kept");
    assert_eq!(client.get(), None);

    let first = client.call(1, AMQPClass::Tx(tx::AMQPMethod::Commit(tx::Commit {})));
    assert!(matches!(first, AMQPClass::Basic(basic::AMQPMethod::Return(_))), "{first:?}");
    assert_eq!(client.body(), b"back");
    assert_eq!(client.method(), AMQPClass::Tx(tx::AMQPMethod::CommitOk(tx::CommitOk {})));
    assert_eq!(client.get().unwrap(), b"kept");
}
