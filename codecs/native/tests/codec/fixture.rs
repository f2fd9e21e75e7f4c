//! A client's codec and the broker's, and the clock that they share.

use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use crossdock_message::{Annotations, Message, Properties, Value};
use crossdock_native::{ClientCodec, FORMAT, Incoming, Native, encode_properties};
use crossdock_session::{
    Answer, Command, Credentials, Delivery, DeliveryId, Error, Event, EventKind, IfUnknown, Limits, Output, Protocol,
    Reply, Request, RequestId, Send, SessionId, Wire,
};

pub(crate) const HEARTBEAT: Duration = Duration::from_secs(10);

pub(crate) struct Pair {
    pub(crate) now: Instant,
    pub(crate) client: ClientCodec,
    /// What the client has written.
    pub(crate) wire: Wire,
    pub(crate) broker: Native,
    pub(crate) input: BytesMut,
    pub(crate) out: Output,
}

impl Pair {
    /// The client's greeting is on its wire, and the broker has seen nothing.
    pub(crate) fn connecting(limits: Limits) -> Self {
        let (now, mut wire) = (Instant::now(), Wire::framed());
        let client = ClientCodec::new(HEARTBEAT, &mut wire);
        let out = Output { wire: Wire::framed(), ..Output::default() };
        Self { now, client, wire, broker: Native::new(now, limits), input: BytesMut::new(), out }
    }

    pub(crate) fn attached() -> Self {
        Self::attached_with(Limits::default())
    }

    pub(crate) fn attached_with(limits: Limits) -> Self {
        let mut pair = Self::connecting(limits);
        let requests = pair.ask(login());
        assert_eq!(pair.complete(&requests).len(), 3);
        pair
    }

    /// The client's frames for `requests`.
    pub(crate) fn frames(&mut self, requests: impl IntoIterator<Item = Request>) -> Vec<Vec<u8>> {
        requests.into_iter().for_each(|request| self.client.encode(&request, &mut self.wire));
        self.client.flush(&mut self.wire);
        frames_of(&mut self.wire)
    }

    /// Gives what the engine is asked.
    pub(crate) fn ask(&mut self, requests: impl IntoIterator<Item = Request>) -> Vec<Request> {
        let bytes = self.frames(requests).concat();
        self.feed(&bytes)
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Vec<Request> {
        self.input.extend_from_slice(bytes);
        if !self.out.finished {
            self.broker.handle_input(self.now, &mut self.input, &mut self.out);
        }
        std::mem::take(&mut self.out.requests)
    }

    /// The broker's frames for `events`.
    pub(crate) fn event_frames(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<Vec<u8>> {
        self.broker.handle_events(self.now, Vec::from_iter(events).drain(..), &mut self.out);
        frames_of(&mut self.out.wire)
    }

    /// Gives what the client hears.
    pub(crate) fn tell(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<Incoming> {
        let (mut input, mut heard) = (BytesMut::from(&self.event_frames(events).concat()[..]), Vec::new());
        self.client.decode(&mut input, &mut heard).unwrap();
        assert!(!input.has_remaining());
        heard
    }

    /// Answers as an engine for which everything succeeds.
    pub(crate) fn complete(&mut self, requests: &[Request]) -> Vec<Incoming> {
        let answered = requests.iter().filter(|request| request.answer == Answer::Always);
        self.tell(answered.map(|request| reply(request.session.0, request.id.0, Reply::Done)))
    }

    pub(crate) fn advance(&mut self, time: Duration) {
        self.now += time;
        if self.broker.poll_timeout().is_some_and(|due| due <= self.now) {
            self.broker.handle_timeout(self.now, &mut self.out);
        }
    }

    /// The cause for which the broker has ended the connection.
    pub(crate) fn goodbye(&mut self) -> String {
        assert!(self.out.finished);
        match self.tell([]).pop() {
            Some(Incoming::Goodbye { shutting_down: false, cause }) => cause,
            other => panic!("expected a goodbye, got {other:?}"),
        }
    }
}

/// Checks that each frame is marked where its header says that it ends.
fn frames_of(wire: &mut Wire) -> Vec<Vec<u8>> {
    let frames: Vec<Vec<u8>> = std::iter::from_fn(|| wire.pop_frame()).map(Into::into).collect();
    for frame in &frames {
        assert_eq!((&frame[..]).get_u32_le() as usize, frame.len() - 8);
        assert!(frame.len() - 8 <= 128 * 1024);
    }
    assert!(wire.is_empty());
    frames
}

pub(crate) fn frame(session: u32, contents: &[u8]) -> Vec<u8> {
    [&(contents.len() as u32).to_le_bytes(), &session.to_le_bytes(), contents].concat()
}

pub(crate) fn login() -> [Request; 2] {
    let attach = Command::Attach {
        virtual_host: "/".into(),
        if_unknown: IfUnknown::Refuse,
        client_id: None,
        client_properties: <_>::default(),
    };
    [request(0, 1, Command::LogIn(Box::new(Credentials::Anonymous))), request(0, 2, attach)]
}

pub(crate) fn request(session: u32, id: u64, command: Command) -> Request {
    Request { session: SessionId(session), id: RequestId(id), answer: Answer::Always, command }
}

pub(crate) fn quiet(session: u32, id: u64, command: Command) -> Request {
    Request { answer: Answer::OnFailure, ..request(session, id, command) }
}

pub(crate) fn event(session: u32, kind: EventKind) -> Event {
    Event { session: SessionId(session), kind }
}

pub(crate) fn reply(session: u32, id: u64, reply: Reply) -> Event {
    event(session, EventKind::Reply(RequestId(id), reply))
}

pub(crate) fn delivery(id: u64, message: Message) -> Delivery {
    Delivery { id: DeliveryId(id), message, redelivered: false, attempts: 0, attempts_matter: false, withheld: 0 }
}

pub(crate) fn message(body: &[u8]) -> Message {
    Message::new(Annotations::new("", "orders"), FORMAT, &[], body)
}

pub(crate) fn message_with(properties: &Properties) -> Message {
    let mut encoded = Vec::new();
    encode_properties(properties, &mut encoded);
    Message::new(Annotations::new("", "orders"), FORMAT, &encoded, b"body")
}

pub(crate) fn with_header(name: &str, value: impl Into<Value>) -> Message {
    message_with(&Properties { headers: [(name, value)].into_iter().collect(), ..Properties::default() })
}

pub(crate) fn send(message: Message) -> Command {
    Command::Send(Send { message, mandatory: false, transaction: None, create: None, upload: None })
}

pub(crate) fn sent(request: &Request) -> &Message {
    match &request.command {
        Command::Send(send) => &send.message,
        other => panic!("expected a send, got {other:?}"),
    }
}

/// The id of each answer, and its error if it is a failure.
pub(crate) fn answers(heard: Vec<Incoming>) -> Vec<(u64, Option<Error>)> {
    let answer = |incoming| match incoming {
        Incoming::Event(Event { kind: EventKind::Reply(id, Reply::Failed(error)), .. }) => (id.0, Some(error)),
        Incoming::Event(Event { kind: EventKind::Reply(id, _), .. }) => (id.0, None),
        other => panic!("expected an answer, got {other:?}"),
    };
    heard.into_iter().map(answer).collect()
}

/// Requests and events have no equality, but they show every field.
pub(crate) fn shown<T: std::fmt::Debug>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(|item| format!("{item:?}")).collect()
}
