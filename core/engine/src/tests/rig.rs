//! An engine whose store holds nothing, and clients that wait for no commit.

use std::sync::Arc;
use std::task::Waker;

use crossdock_message::{Annotations, Extent, Format, FormatTag, Message, Properties, Table};
use crossdock_session::*;

use crate::store::{
    Archive, Holdings, MessageId, ObjectId, Record, Shelf, Snapshot, SpoolFile, Store, StoreError, Unavailable,
};
use crate::{Connection, Engine, Options, Peer};

/// It claims to have a spool, so that queues attend to paging as they do in a broker.
struct Nothing;

fn unavailable<T>() -> Result<T, StoreError> {
    Err(Unavailable("it stores nothing".into()).into())
}

impl Store for Nothing {
    fn recover(&mut self) -> Result<Holdings, StoreError> {
        let (next_object, next_message) = (ObjectId(1), MessageId::of(1));
        Ok(Holdings { objects: <_>::default(), closed_cleanly: true, next_object, next_message })
    }

    fn archive(&self) -> Arc<dyn Archive> {
        Arc::new(Self)
    }

    fn commit(&mut self, _: &[Record]) -> Result<(), StoreError> {
        unavailable()
    }

    fn rest(&mut self) -> Result<(), StoreError> {
        unavailable()
    }

    fn snapshot(&mut self) -> Result<Snapshot, StoreError> {
        unavailable()
    }

    fn close(&mut self) -> Result<(), StoreError> {
        unavailable()
    }
}

impl Shelf for Nothing {
    fn read(&self, _: &[MessageId], _: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError> {
        unavailable()
    }
}

impl Archive for Nothing {
    fn can_spool(&self) -> bool {
        true
    }

    fn create(&self) -> Result<Arc<dyn SpoolFile>, StoreError> {
        unavailable()
    }

    fn keep(&self, _: &Extent) -> Result<Extent, StoreError> {
        unavailable()
    }

    fn room(&self) -> i64 {
        i64::MAX
    }

    fn tidy(&self) -> Result<(), StoreError> {
        unavailable()
    }
}

#[derive(Debug)]
struct Bare;

impl Format for Bare {
    fn tag(&self) -> FormatTag {
        FormatTag(200)
    }

    fn decode(&self, _: &[u8]) -> Properties {
        Properties::default()
    }
}

pub(crate) fn engine() -> Engine {
    Engine::open(Options { memory_limit: 256 << 20, ..Options::default() }, Box::new(Nothing)).unwrap().0
}

pub(crate) fn durable(queue: &str) -> QueueSpec {
    QueueSpec { name: queue.into(), durable: true, ..QueueSpec::default() }
}

pub(crate) fn declare(queue: &str) -> Command {
    Command::DeclareQueue(Box::new(durable(queue)), IfExists::MustMatch)
}

pub(crate) fn binding(source: &str, destination: Bound, key: &str) -> Box<Binding> {
    Box::new(Binding { source: source.into(), destination, key: key.into(), arguments: Table::new() })
}

pub(crate) fn transient(exchange: &str, key: &str) -> Send {
    let message = Message::new(Annotations::new(exchange, key), &Bare, b"", b"body".as_slice());
    Send { message, mandatory: true, transaction: None, create: None, upload: None }
}

pub(crate) fn consume(id: u32, queue: &str, credit: Credit) -> Command {
    Command::Consume(Box::new(Consume {
        consumer: ConsumerId(id),
        label: None,
        queue: queue.into(),
        auto_accept: false,
        credit,
        exclusive: false,
        arguments: Table::new(),
        further_parts: 0,
    }))
}

pub(crate) struct Client {
    pub(crate) connection: Connection,
    last_request: u64,
}

impl Client {
    pub(crate) fn new(engine: &Engine) -> Self {
        let mut client = Self { connection: engine.connect(Peer::default()), last_request: 0 };
        let (virtual_host, if_unknown) = ("/".into(), IfUnknown::Refuse);
        let attach = Command::Attach { virtual_host, if_unknown, client_id: None, client_properties: Table::new() };
        let login = [Command::LogIn(Box::new(Credentials::Anonymous)), attach];
        client.turn(SessionId::CONNECTION, Answer::OnFailure, login);
        client.tell([Command::Open(OnFailure::Continue)]);
        client
    }

    /// For commands that must succeed.
    pub(crate) fn tell(&mut self, commands: impl IntoIterator<Item = Command>) {
        let replies = self.turn(SessionId(1), Answer::OnFailure, commands);
        assert!(replies.is_empty(), "{replies:?}");
    }

    /// Gives the answers that need no commit.
    pub(crate) fn ask(&mut self, commands: impl IntoIterator<Item = Command>) -> Vec<Reply> {
        self.turn(SessionId(1), Answer::Always, commands)
    }

    /// As a driver does it for a peer that is not reading.
    fn turn(&mut self, session: SessionId, answer: Answer, commands: impl IntoIterator<Item = Command>) -> Vec<Reply> {
        let (mut events, last_request) = (Vec::new(), &mut self.last_request);
        let request = |command| {
            *last_request += 1;
            Request { session, id: RequestId(*last_request), answer, command }
        };
        self.connection.execute(commands.into_iter().map(request), &mut events);
        self.connection.poll(Waker::noop(), 0, &mut events);
        assert!(self.connection.wants_requests());
        let reply = |event: Event| if let EventKind::Reply(_, reply) = event.kind { Some(reply) } else { None };
        events.into_iter().filter_map(reply).collect()
    }

    pub(crate) fn receive(&mut self) -> Vec<Delivery> {
        let mut events = Vec::new();
        self.connection.poll(Waker::noop(), usize::MAX, &mut events);
        let delivery = |event: Event| if let EventKind::Delivery(_, it) = event.kind { Some(it) } else { None };
        events.into_iter().filter_map(delivery).collect()
    }
}
