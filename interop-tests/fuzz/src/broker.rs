//! A real engine and the driver's part for its connections, on one thread and with time that moves only when told.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use crossdock_engine::store::{Store, StoreError};
use crossdock_engine::{Clock, Committer, Connection, Engine, Options, Peer};
use crossdock_message::{Message, Timestamp};
use crossdock_session::{Command, ConsumerId, EventKind, Output, Protocol, Reply, SessionId};
use crossdock_store::MemoryStore;

const START_MILLIS: u64 = 1_700_000_000_000;
/// A client may ask for endless work, such as a message that is dead-lettered in a circle.
const MAX_TURNS: usize = 64;
const DELIVERY_BUDGET: usize = 64 * 1024;

#[derive(Default)]
struct Seconds(AtomicU64);

impl Clock for Seconds {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(START_MILLIS + 1000 * self.0.load(Ordering::Relaxed))
    }
}

pub(crate) struct Broker {
    pub(crate) engine: Engine,
    committer: Committer,
    clock: Arc<Seconds>,
    pub(crate) now: Instant,
}

impl Broker {
    pub(crate) fn new() -> Self {
        Self::on(Box::new(MemoryStore::default())).expect("an empty store opens")
    }

    pub(crate) fn on(store: Box<dyn Store>) -> Result<Self, StoreError> {
        let clock = Arc::<Seconds>::default();
        let (engine, committer) = Engine::open(Options { clock: clock.clone(), ..Options::default() }, store)?;
        Ok(Self { engine, committer, clock, now: Instant::now() })
    }

    pub(crate) fn pass_a_second(&mut self) {
        self.clock.0.fetch_add(1, Ordering::Relaxed);
        self.now += Duration::from_secs(1);
        self.engine.run_timers(Waker::noop());
    }

    /// Tells whether there was anything to commit.
    pub(crate) fn commit(&mut self) -> Result<bool, StoreError> {
        self.committer.step()
    }
}

pub(crate) struct Client {
    pub(crate) codec: Box<dyn Protocol>,
    pub(crate) out: Output,
    connection: Connection,
    input: BytesMut,
    /// What it has sent, and what it has been delivered.
    pub(crate) messages: Vec<Message>,
    pub(crate) last_consumer: Option<(SessionId, ConsumerId)>,
}

impl Client {
    pub(crate) fn new(codec: impl Protocol + 'static, connection: Connection) -> Self {
        let (out, input, messages, last_consumer) = Default::default();
        Self { codec: Box::new(codec), out, connection, input, messages, last_consumer }
    }

    pub(crate) fn of(broker: &Broker, codec: impl Protocol + 'static) -> Self {
        Self::new(codec, broker.engine.connect(Peer::default()))
    }

    /// Lets the codec and the engine work until they rest.
    pub(crate) fn say(&mut self, bytes: &[u8], broker: &mut Broker) {
        self.input.extend_from_slice(bytes);
        for _ in 0..MAX_TURNS {
            if self.out.finished {
                return;
            }
            if self.codec.wants_input() && self.connection.wants_requests() && !self.input.is_empty() {
                self.codec.handle_input(broker.now, &mut self.input, &mut self.out);
            }
            if !(self.exchange(broker.now) | broker.commit().expect("the store never fails")) {
                break;
            }
        }
        if !self.out.finished && self.codec.poll_timeout().is_some_and(|due| due <= broker.now) {
            self.codec.handle_timeout(broker.now, &mut self.out);
        }
    }

    /// Tells whether anything has passed.
    fn exchange(&mut self, now: Instant) -> bool {
        let (mut events, has_asked) = (Vec::new(), !self.out.requests.is_empty());
        for request in &self.out.requests {
            match &request.command {
                Command::Send(send) => self.messages.push(send.message.clone()),
                Command::Consume(consume) => self.last_consumer = Some((request.session, consume.consumer)),
                _ => {}
            }
        }
        if has_asked {
            self.connection.execute(self.out.requests.drain(..), &mut events);
        }
        self.connection.poll(Waker::noop(), DELIVERY_BUDGET.saturating_sub(self.out.wire.len()), &mut events);
        for event in &events {
            if let EventKind::Delivery(_, delivery) | EventKind::Reply(_, Reply::Fetched { delivery, .. }) = &event.kind
            {
                self.messages.push(delivery.message.clone());
            }
        }
        let has_heard = !events.is_empty();
        if has_heard && !self.out.finished {
            self.codec.handle_events(now, events.drain(..), &mut self.out);
        }
        has_asked || has_heard
    }

    pub(crate) fn written(&mut self) -> Bytes {
        self.out.wire.copy_to_bytes(self.out.wire.len())
    }
}
