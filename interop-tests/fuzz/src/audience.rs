//! A consumer in each protocol. They are kept from one input to the next, because their logins cost more than a delivery.

use std::cell::RefCell;
use std::time::Duration;

use amq_protocol::frame::parse_frame;
use bytes::{Bytes, BytesMut};
use crossdock_amqp::Amqp;
use crossdock_amqp1::Amqp1;
use crossdock_amqp1::encoding::Item;
use crossdock_message::{FormatTag, Message, Properties, Value};
use crossdock_native::{ClientCodec, Incoming, Native};
use crossdock_session::{Delivery, DeliveryId, Event, EventKind, Limits, Wire};
use crossdock_stomp::client_side::BrokerReader;
use crossdock_stomp::{Settings, Stomp};

use crate::broker::{Broker, Client};

thread_local!(static AUDIENCE: RefCell<Audience> = RefCell::new(Audience::new()));

struct Audience {
    broker: Broker,
    /// AMQP 0-9-1, AMQP 1.0, STOMP and native.
    clients: [Client; 4],
    stomp_reader: BrokerReader,
    native_reader: ClientCodec,
    delivered: u64,
}

/// For a message that no codec has vouched for, so that nothing is promised of what is written.
pub fn deliver(message: &Message) {
    AUDIENCE.with_borrow_mut(|audience| audience.deliver(message));
}

/// Each protocol's client must be able to read it.
pub(crate) fn deliver_and_check(message: &Message) {
    AUDIENCE.with_borrow_mut(|audience| {
        let [amqp, amqp1, stomp, native] = audience.deliver(message);
        // This parser takes only text in a short string. Binary ids go out as they came, as do AMQP's own properties.
        let Properties { message_id, correlation_id, .. } = message.properties();
        let has_binary_id = [message_id, correlation_id].iter().any(|id| matches!(id, Some(Value::Bytes(_))));
        let mut rest = if has_binary_id || message.format() == FormatTag::AMQP { &[] } else { &amqp[..] };
        while !rest.is_empty() {
            rest = parse_frame(rest).expect("AMQP 0-9-1 is well-formed").0;
        }
        check_amqp1(&amqp1);

        let mut stomp = BytesMut::from(stomp);
        audience.stomp_reader.read(&mut stomp).expect("STOMP is well-formed").expect("the frame is whole");
        assert!(stomp.trim_ascii().is_empty(), "one message has become several frames");

        let mut heard = Vec::new();
        audience.native_reader.decode(&mut native.into(), &mut heard).expect("the native protocol is well-formed");
        let [Incoming::Event(Event { kind: EventKind::Delivery(_, delivery), .. })] = &heard[..] else {
            panic!("expected one delivery, got {heard:?}")
        };
        assert_eq!(delivery.message.body().to_vec(), message.body().to_vec());
    });
}

fn check_amqp1(mut frames: &[u8]) {
    let mut sections = Vec::new();
    while let Some(len) = frames.first_chunk().map(|len| u32::from_be_bytes(*len) as usize) {
        let mut body = &frames.split_off(..len).expect("the frame is whole")[8..];
        Item::take(&mut body).expect("the performative is well-formed");
        sections.extend_from_slice(body);
    }
    assert!(!sections.is_empty(), "nothing was transferred");
    let mut rest = &sections[..];
    while !rest.is_empty() {
        Item::take(&mut rest).expect("the section is well-formed");
    }
}

impl Audience {
    fn new() -> Self {
        let mut broker = Broker::new();
        let (now, limits) = (broker.now, Limits::default());
        let mut clients = [
            Client::of(&broker, Amqp::new(now, limits)),
            Client::of(&broker, Amqp1::new(now, limits)),
            Client::of(&broker, Stomp::new(now, limits, Settings::default())),
            Client::of(&broker, Native::new(now, limits)),
        ];
        let openings = [amqp_opening(), amqp1_opening(), STOMP_OPENING.into(), NATIVE_OPENING.into()];
        clients.iter_mut().zip(openings).for_each(|(client, opening)| client.say(&opening, &mut broker));
        let [_, _, stomp, native] = clients.each_mut().map(Client::written);

        let mut stomp_reader = BrokerReader::new(limits.max_message_size);
        stomp_reader.read(&mut stomp.into()).expect("it starts with CONNECTED");
        let mut native_reader = ClientCodec::new(Duration::ZERO, &mut Wire::default());
        let welcome = &native[..crossdock_native::relay::frame_len(&native).expect("it starts with a welcome")];
        native_reader.decode(&mut welcome.into(), &mut Vec::new()).expect("it starts with a welcome");
        Self { broker, clients, stomp_reader, native_reader, delivered: 0 }
    }

    fn deliver(&mut self, message: &Message) -> [Bytes; 4] {
        self.delivered += 1;
        self.clients.each_mut().map(|client| {
            let (session, consumer) = client.last_consumer.expect("its opening has started a consumer");
            let (id, message) = (DeliveryId(self.delivered), message.clone());
            let delivery = Delivery { id, message, redelivered: true, attempts: 1, attempts_matter: true, withheld: 0 };
            let mut events = vec![Event { session, kind: EventKind::Delivery(consumer, delivery) }];
            client.codec.handle_events(self.broker.now, events.drain(..), &mut client.out);
            assert!(!client.out.finished, "a message has ended its consumer's connection");
            client.out.requests.clear();
            client.written()
        })
    }
}

const STOMP_OPENING: &[u8] = b"CONNECT\naccept-version:1.2\n\n\0SUBSCRIBE\nid:1\ndestination:q\n\n\0";

/// `Hello`, `LogIn` and `Attach`; then `Open` and `Consume`.
const NATIVE_OPENING: &[u8] = b"\x1c\0\0\0\0\0\0\0\0\x0d\0crossdock\x01\x01\0\0\x02\x02\0\x01\0\x04\x04\0\x02\0\x01/\
    \x0f\0\0\0\x01\0\0\0\x06\x02\0\x01\0\x0b\x07\0\x02\x01\x01\x01q\0\0";

fn amqp_opening() -> Vec<u8> {
    let methods: [(u8, &[u8]); 6] = [
        (0, b"\0\x0a\0\x0b\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\0"), // connection.start-ok
        (0, b"\0\x0a\0\x1f\0\x01\0\x02\0\0\0\0"),                        // connection.tune-ok
        (0, b"\0\x0a\0\x28\x01/\0\0"),                                   // connection.open
        (1, b"\0\x14\0\x0a\0"),                                          // channel.open
        (1, b"\0\x32\0\x0a\0\0\x01q\x02\0\0\0\0"),                       // queue.declare
        (1, b"\0\x3c\0\x14\0\0\x01q\x01t\x02\0\0\0\0"),                  // basic.consume
    ];
    let frame =
        |(channel, method): (u8, &[u8])| [&[1, 0, channel, 0, 0, 0, method.len() as u8], method, &[0xce]].concat();
    [b"AMQP\0\0\x09\x01".to_vec(), methods.map(frame).concat()].concat()
}

fn amqp1_opening() -> Vec<u8> {
    const PLENTY: &[u8] = b"\x70\x7f\xff\xff\xff";
    let performatives: [(u8, &[&[u8]]); 4] = [
        (0x10, &[b"\xa1\x01c", b"\x40", b"\x70\0\0\x02\0"]), // open, with frames of 512 bytes
        (0x11, &[b"\x40", b"\x43", PLENTY, PLENTY]),         // begin
        (0x12, &[b"\xa1\x01l", b"\x43", b"\x41", b"\x50\x01", b"\x40", b"\0\x53\x28\xc0\x04\x01\xa1\x01q"]), // attach
        (0x13, &[b"\x43", PLENTY, b"\x43", PLENTY, b"\x43", b"\x43", PLENTY]), // flow
    ];
    let frame = |(code, fields): (u8, &[&[u8]])| {
        let (count, fields) = (fields.len() as u8, fields.concat());
        let len = fields.len() as u8;
        [&[0, 0, 0, len + 14, 2, 0, 0, 0, 0, 0x53, code, 0xc0, len + 1, count][..], &fields].concat()
    };
    [b"AMQP\0\x01\0\0".to_vec(), performatives.map(frame).concat()].concat()
}
