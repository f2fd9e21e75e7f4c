//! Plays both of the codec's neighbours, and owns the clock.

use std::time::{Duration, Instant};

use bytes::BytesMut;
use crossdock_message::Message;
use crossdock_session::{
    Answer, Command, ConsumerId, Delivery, DeliveryId, Event, EventKind, Limits, Output, Protocol, Reply, Request,
    Send, SessionId, Wire,
};
use crossdock_stomp::{Settings, Stomp};

pub(crate) const MAX_BODY: usize = 200_000;

pub(crate) struct Fixture {
    pub(crate) stomp: Stomp,
    pub(crate) input: BytesMut,
    pub(crate) out: Output,
    now: Instant,
    deliveries: u64,
}

impl Fixture {
    pub(crate) fn accepted() -> Self {
        Self::with_settings(Settings::default())
    }

    pub(crate) fn with_settings(settings: Settings) -> Self {
        Self::new(Limits { max_message_size: MAX_BODY, ..Limits::default() }, settings)
    }

    pub(crate) fn new(limits: Limits, settings: Settings) -> Self {
        let now = Instant::now();
        let stomp = Stomp::new(now, limits, settings);
        let out = Output { wire: Wire::framed(), ..Output::default() };
        Self { stomp, input: BytesMut::new(), out, now, deliveries: 0 }
    }

    pub(crate) fn connected(version: &str) -> Self {
        let mut fixture = Self::accepted();
        fixture.run(format!("CONNECT\naccept-version:{version}\n\n\0"));
        assert!(fixture.frame().starts_with("CONNECTED\n"));
        fixture
    }

    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.input.extend_from_slice(bytes.as_ref());
        if self.stomp.wants_input() {
            self.stomp.handle_input(self.now, &mut self.input, &mut self.out);
        }
    }

    pub(crate) fn requests(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.out.requests)
    }

    pub(crate) fn event(&mut self, kind: EventKind) {
        let mut events = vec![Event { session: SessionId(1), kind }];
        self.stomp.handle_events(self.now, events.drain(..), &mut self.out);
    }

    pub(crate) fn reply(&mut self, request: &Request, reply: Reply) {
        self.event(EventKind::Reply(request.id, reply));
    }

    /// Writes, lets every command succeed, and returns them.
    pub(crate) fn run(&mut self, bytes: impl AsRef<[u8]>) -> Vec<Command> {
        let mut commands = Vec::new();
        self.write(bytes);
        while !self.out.requests.is_empty() {
            for request in self.requests() {
                if request.answer == Answer::Always {
                    self.reply(&request, Reply::Done);
                }
                commands.push(request.command);
            }
            self.write("");
        }
        commands
    }

    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) -> Send {
        match self.run(bytes).pop() {
            Some(Command::Send(send)) => send,
            other => panic!("{other:?} is no send; {:?}", self.frames()),
        }
    }

    pub(crate) fn subscribe(&mut self, headers: &str) -> ConsumerId {
        match self.run(format!("SUBSCRIBE\n{headers}\n\n\0")).pop() {
            Some(Command::Consume(consume)) => consume.consumer,
            other => panic!("{other:?} is no subscription; {:?}", self.frames()),
        }
    }

    pub(crate) fn deliver(&mut self, consumer: ConsumerId, message: &Message) {
        self.deliveries += 1;
        let (id, message) = (DeliveryId(self.deliveries), message.clone());
        let delivery = Delivery { id, message, redelivered: false, attempts: 0, attempts_matter: false, withheld: 0 };
        self.event(EventKind::Delivery(consumer, delivery));
    }

    pub(crate) fn advance(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.stomp.handle_timeout(self.now, &mut self.out);
    }

    pub(crate) fn shut_down(&mut self) {
        self.stomp.handle_shutdown(self.now, &mut self.out);
    }

    pub(crate) fn frames(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.out.wire.pop_frame()).map(|frame| String::from_utf8_lossy(&frame).into()).collect()
    }

    /// The only frame that has been written.
    pub(crate) fn frame(&mut self) -> String {
        let [frame] = self.frames().try_into().unwrap();
        frame
    }

    /// The ERROR that ends the connection after this input.
    pub(crate) fn error_after(mut self, bytes: impl AsRef<[u8]>) -> String {
        self.run(bytes);
        let error = self.frames().pop().unwrap_or_default();
        assert!(self.out.finished && error.starts_with("ERROR\n"), "{error:?}");
        error
    }
}

/// The frame that a subscriber of this version gets for the message.
pub(crate) fn delivered(version: &str, message: &Message) -> String {
    let mut subscriber = Fixture::connected(version);
    let consumer = subscriber.subscribe("id:s\ndestination:/queue/q");
    subscriber.deliver(consumer, message);
    subscriber.frame()
}

/// Every value of that name, as it was written.
pub(crate) fn header<'a>(frame: &'a str, name: &str) -> Vec<&'a str> {
    let lines = frame.split('\n').skip(1).take_while(|line| !line.is_empty());
    lines.filter_map(|line| line.strip_prefix(name)?.strip_prefix(':')).collect()
}
