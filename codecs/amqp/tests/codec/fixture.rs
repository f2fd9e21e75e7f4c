//! Owns the clock and both sides of one connection. All that the codec writes must parse with `amq-protocol`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, connection};
use amq_protocol::types::{AMQPValue, FieldTable};
use bytes::{Buf, Bytes, BytesMut};
use crossdock_amqp::Amqp;
use crossdock_message::Message;
use crossdock_session::{
    Answer, Command, ConsumerId, Delivery, DeliveryId, Event, EventKind, Limits, Output, Protocol, Reply, Request,
    SessionId,
};

/// `method!(Basic, basic::Ack { delivery_tag: 1 })`, with defaults for the other fields.
macro_rules! method {
    ($class:ident, $module:ident::$name:ident $({ $($field:ident: $value:expr),* $(,)? })?) => {{
        #[allow(clippy::needless_update, reason = "some uses give every field")]
        let fields = amq_protocol::protocol::$module::$name { $($($field: $value,)*)? ..Default::default() };
        amq_protocol::protocol::AMQPClass::$class(amq_protocol::protocol::$module::AMQPMethod::$name(fields))
    }};
}
pub(crate) use method;

pub(crate) const NO_PROPERTIES: &[u8] = &[0, 0];

pub(crate) struct Fixture {
    pub(crate) codec: Amqp,
    pub(crate) out: Output,
    pub(crate) input: BytesMut,
    requests: VecDeque<Request>,
    now: Instant,
}

impl Fixture {
    pub(crate) fn new(limits: Limits) -> Self {
        let now = Instant::now();
        let codec = Amqp::new(now, limits);
        Self { codec, out: Output::default(), input: BytesMut::new(), requests: VecDeque::new(), now }
    }

    /// Has read `connection.start`.
    pub(crate) fn greeted(limits: Limits) -> Self {
        let mut fixture = Self::new(limits);
        fixture.feed(b"AMQP\0\0\x09\x01");
        fixture.written();
        fixture
    }

    /// Has answered `connection.tune`.
    pub(crate) fn tuned(limits: Limits, capabilities: &[&str], tune_ok: connection::TuneOk) -> Self {
        let mut fixture = Self::greeted(limits);
        fixture.send(0, start_ok(capabilities));
        fixture.answer_all();
        fixture.written();
        fixture.send(0, AMQPClass::Connection(connection::AMQPMethod::TuneOk(tune_ok)));
        fixture
    }

    /// With channels 1 and 2 open, and a `frame_max` of 128 KiB.
    pub(crate) fn open() -> Self {
        Self::tuned(Limits::default(), &[], connection::TuneOk::default()).and_open()
    }

    pub(crate) fn and_open(mut self) -> Self {
        self.send(0, method!(Connection, connection::Open { virtual_host: "/".into() }));
        self.answer_all();
        for channel in [1, 2] {
            self.call(channel, method!(Channel, channel::Open));
        }
        self
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
        if self.codec.wants_input() && !self.out.finished {
            self.codec.handle_input(self.now, &mut self.input, &mut self.out);
        }
    }

    pub(crate) fn send(&mut self, channel: u16, method: AMQPClass) {
        self.feed(&encode(channel, method));
    }

    /// Sends a method that succeeds, and forgets what has been written.
    pub(crate) fn call(&mut self, channel: u16, method: AMQPClass) -> Vec<Command> {
        self.send(channel, method);
        let commands = self.answer_all();
        self.written();
        commands
    }

    pub(crate) fn requests(&mut self) -> Vec<Request> {
        self.requests.drain(..).chain(self.out.requests.drain(..)).collect()
    }

    /// The one message that has been sent to the engine.
    pub(crate) fn sent(&mut self) -> Message {
        match &self.requests()[..] {
            [Request { command: Command::Send(send), .. }] => send.message.clone(),
            other => panic!("expected one send, got {other:?}"),
        }
    }

    /// Answers the oldest requests, as one batch.
    pub(crate) fn answer(&mut self, replies: impl IntoIterator<Item = Reply>) {
        self.requests.extend(self.out.requests.drain(..));
        let events = replies.into_iter().map(|reply| reply_to(&self.requests.pop_front().unwrap(), reply)).collect();
        self.emit_all(events);
    }

    /// Lets every waiting request succeed.
    pub(crate) fn answer_all(&mut self) -> Vec<Command> {
        let requests = self.requests();
        let answered = requests.iter().filter(|request| request.answer == Answer::Always);
        self.emit_all(answered.map(|request| reply_to(request, Reply::Done)).collect());
        requests.into_iter().map(|request| request.command).collect()
    }

    pub(crate) fn emit(&mut self, session: u32, kind: EventKind) {
        self.emit_all(vec![Event { session: SessionId(session), kind }]);
    }

    fn emit_all(&mut self, mut events: Vec<Event>) {
        self.codec.handle_events(self.now, events.drain(..), &mut self.out);
        self.feed(&[]);
    }

    /// Starts a consumer on channel 1.
    pub(crate) fn consume(&mut self, tag: &str) -> ConsumerId {
        match &self.call(1, method!(Basic, basic::Consume { queue: "q".into(), consumer_tag: tag.into() }))[..] {
            [Command::Consume(consume)] => consume.consumer,
            other => panic!("expected one consume, got {other:?}"),
        }
    }

    pub(crate) fn advance(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        if self.codec.poll_timeout().is_some_and(|due| due <= self.now) {
            self.codec.handle_timeout(self.now, &mut self.out);
        }
    }

    pub(crate) fn shut_down(&mut self) {
        self.codec.handle_shutdown(self.now, &mut self.out);
    }

    pub(crate) fn written(&mut self) -> Bytes {
        self.out.wire.copy_to_bytes(self.out.wire.len())
    }

    pub(crate) fn frames(&mut self) -> Vec<AMQPFrame> {
        let written = self.written();
        let (mut rest, mut frames) = (&written[..], Vec::new());
        while !rest.is_empty() {
            let (after, frame) = parse_frame(rest).unwrap();
            frames.push(frame);
            rest = after;
        }
        frames
    }

    pub(crate) fn methods(&mut self) -> Vec<AMQPClass> {
        let method = |frame| if let AMQPFrame::Method(_, method) = frame { Some(method) } else { None };
        self.frames().into_iter().filter_map(method).collect()
    }

    /// Lets the engine finish, and gives the channel, the code and the text of the close that is written last.
    pub(crate) fn closed(&mut self) -> (u16, u16, String) {
        use amq_protocol::protocol::channel;
        self.answer_all();
        match self.frames().pop() {
            Some(AMQPFrame::Method(0, AMQPClass::Connection(connection::AMQPMethod::Close(close)))) => {
                (0, close.reply_code, close.reply_text.into())
            }
            Some(AMQPFrame::Method(number, AMQPClass::Channel(channel::AMQPMethod::Close(close)))) => {
                (number, close.reply_code, close.reply_text.into())
            }
            other => panic!("expected a close, got {other:?}"),
        }
    }

    #[track_caller]
    pub(crate) fn assert_closes(&mut self, channel: u16, code: u16, cause: &str) {
        let closed = self.closed();
        assert!((closed.0, closed.1) == (channel, code) && closed.2.contains(cause), "{closed:?}");
    }
}

fn reply_to(request: &Request, reply: Reply) -> Event {
    Event { session: request.session, kind: EventKind::Reply(request.id, reply) }
}

pub(crate) fn start_ok(capabilities: &[&str]) -> AMQPClass {
    let capabilities = table(capabilities.iter().map(|name| (*name, AMQPValue::Boolean(true))));
    let properties = table([("capabilities", AMQPValue::FieldTable(capabilities))]);
    method!(
        Connection,
        connection::StartOk { client_properties: properties, mechanism: "PLAIN".into(), response: "\0ana\0pw".into() }
    )
}

pub(crate) fn table<'a>(entries: impl IntoIterator<Item = (&'a str, AMQPValue)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), value);
    }
    table
}

pub(crate) fn delivery(id: u64, message: Message) -> Delivery {
    Delivery { id: DeliveryId(id), message, redelivered: false, attempts: 0, attempts_matter: false, withheld: 0 }
}

pub(crate) fn encode(channel: u16, method: AMQPClass) -> Vec<u8> {
    gen_frame(&AMQPFrame::Method(channel, method))(WriteContext::from(Vec::new())).unwrap().write
}

pub(crate) fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub(crate) fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &sized(payload), &[0xCE]].concat()
}

/// A `basic.publish` to the key `q`, and its header frame.
pub(crate) fn announce(channel: u16, properties: &[u8], size: u64) -> Vec<u8> {
    let header = [&[0, 60, 0, 0][..], &size.to_be_bytes(), properties].concat();
    [encode(channel, method!(Basic, basic::Publish { routing_key: "q".into() })), frame(2, channel, &header)].concat()
}

pub(crate) fn publish(channel: u16, properties: &[u8], body: &[u8]) -> Vec<u8> {
    let frames = body.chunks(40_000).flat_map(|piece| frame(3, channel, piece));
    announce(channel, properties, body.len() as u64).into_iter().chain(frames).collect()
}

/// A property list with only headers, from the inside of their table.
pub(crate) fn with_headers(table: &[u8]) -> Vec<u8> {
    [&[0x20, 0][..], &sized(table)].concat()
}
