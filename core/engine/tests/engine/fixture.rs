//! An engine that commits only when it is told to, and whose time moves only when it is told to.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crossdock_engine::access::{Principal, Standing};
use crossdock_engine::{Clock, Committer, Connection, Engine, Options, Peer};
pub(crate) use crossdock_message::*;
pub(crate) use crossdock_session::*;
use crossdock_store::MemoryStore;

pub(crate) const SESSION: SessionId = SessionId(1);
/// Of the clock, in milliseconds.
pub(crate) const START: u64 = 1_700_000_000_000;

pub(crate) fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Headers as `name=value` lines.
#[derive(Debug)]
pub(crate) struct Lines;

impl Format for Lines {
    fn tag(&self) -> FormatTag {
        FormatTag(200)
    }

    fn decode(&self, encoded: &[u8]) -> Properties {
        let lines = str::from_utf8(encoded).unwrap().lines().filter_map(|line| line.split_once('='));
        Properties {
            headers: lines.map(|(name, value)| (name, Value::Untyped(value.into()))).collect(),
            ..<_>::default()
        }
    }
}

pub(crate) fn message(exchange: &str, key: &str, body: &str, headers: &str) -> Message {
    Message::new(Annotations::new(exchange, key), &Lines, headers.as_bytes(), body.as_bytes())
}

pub(crate) fn transient(queue: &str, body: &str) -> Message {
    message("", queue, body, "")
}

pub(crate) fn persistent(queue: &str, body: &str) -> Message {
    with(transient(queue, body), |annotations| annotations.persistent = true)
}

pub(crate) fn with(mut message: Message, change: impl FnOnce(&mut Annotations)) -> Message {
    change(message.annotations_mut());
    message
}

/// A persistent message with headers that the broker acts on.
pub(crate) fn directed(queue: &str, body: &str, words: &str) -> Message {
    with(persistent(queue, body), |annotations| {
        for (name, value) in arguments(words) {
            Directive::named(name.as_bytes()).unwrap().apply(&value, annotations).unwrap();
        }
    })
}

/// From `name=value` words.
pub(crate) fn arguments(words: &str) -> Table {
    let pairs = words.split_whitespace().map(|word| word.split_once('=').unwrap());
    pairs.map(|(name, value)| (name, Value::Untyped(value.into()))).collect()
}

pub(crate) fn durable(name: &str, words: &str) -> QueueSpec {
    QueueSpec { name: name.into(), durable: true, arguments: arguments(words), ..QueueSpec::default() }
}

pub(crate) fn declare(spec: QueueSpec) -> Command {
    Command::DeclareQueue(Box::new(spec), IfExists::MustMatch)
}

pub(crate) fn exchange(name: &str, kind: &str, words: &str) -> ExchangeSpec {
    ExchangeSpec { name: name.into(), kind: kind.into(), durable: true, arguments: arguments(words), ..<_>::default() }
}

pub(crate) fn binding(source: &str, destination: Bound, key: &str, words: &str) -> Box<Binding> {
    Box::new(Binding { source: source.into(), destination, key: key.into(), arguments: arguments(words) })
}

pub(crate) fn send(message: Message) -> Command {
    Command::Send(Send { message, mandatory: true, transaction: None, create: None })
}

pub(crate) fn unanswered(command: Command) -> Request {
    Request { session: SESSION, id: RequestId(0), answer: Answer::OnFailure, command }
}

pub(crate) const TX: TransactionId = TransactionId(7);

pub(crate) fn send_in_transaction(message: Message) -> Command {
    Command::Send(Send { message, mandatory: true, transaction: Some(TX), create: None })
}

pub(crate) fn settlement(delivery: &Delivery, outcome: Outcome) -> Settle {
    Settle {
        target: Target::Delivery(delivery.id),
        reach: Reach::Only,
        outcome,
        transaction: None,
        tolerate_late: false,
    }
}

pub(crate) fn consume(id: u32, queue: &str, credit: Credit) -> Consume {
    let (consumer, queue) = (ConsumerId(id), queue.into());
    Consume { consumer, label: None, queue, auto_accept: false, credit, exclusive: false, arguments: Table::new() }
}

pub(crate) fn text(delivery: &Delivery) -> String {
    String::from_utf8(delivery.message.body().to_vec()).unwrap()
}

pub(crate) fn texts(deliveries: &[Delivery]) -> Vec<String> {
    deliveries.iter().map(text).collect()
}

/// Nothing restricts it.
pub(crate) fn operator() -> Principal {
    Principal { name: "operator".into(), roles: Vec::new(), standing: Standing::Broker, expires_at: None }
}

struct ManualClock(AtomicU64);

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.0.load(Ordering::Relaxed))
    }
}

type SharedCommitter = Rc<RefCell<Option<Committer>>>;
type Configure = Box<dyn Fn(&mut Options)>;

pub(crate) struct Fixture {
    pub(crate) engine: Engine,
    committer: SharedCommitter,
    store: MemoryStore,
    clock: Arc<ManualClock>,
    configure: Configure,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self::with_options(|_| {})
    }

    pub(crate) fn with_options(configure: impl Fn(&mut Options) + 'static) -> Self {
        Self::open(MemoryStore::default(), Arc::new(ManualClock(START.into())), Box::new(configure))
    }

    fn open(store: MemoryStore, clock: Arc<ManualClock>, configure: Configure) -> Self {
        let mut options = Options { clock: clock.clone(), ..Options::default() };
        configure(&mut options);
        let (engine, committer) = Engine::open(options, Box::new(store.clone())).unwrap();
        Self { engine, committer: Rc::new(RefCell::new(Some(committer))), store, clock, configure }
    }

    pub(crate) fn connect(&self, peer: Peer) -> Client {
        self.adopt(self.engine.connect(peer))
    }

    pub(crate) fn adopt(&self, connection: Connection) -> Client {
        let (replies, deliveries, notices) = <_>::default();
        Client { connection, committer: self.committer.clone(), replies, deliveries, notices }
    }

    pub(crate) fn client(&self) -> Client {
        self.client_of("/")
    }

    pub(crate) fn client_of(&self, host: &str) -> Client {
        self.attach(host, None).unwrap()
    }

    pub(crate) fn attach(&self, host: &str, client_id: Option<&str>) -> Result<Client, Error> {
        self.log_in(self.connect(Peer::default()), host, client_id, None)
    }

    pub(crate) fn log_in(
        &self,
        client: Client,
        host: &str,
        id: Option<&str>,
        key: Option<u128>,
    ) -> Result<Client, Error> {
        self.log_in_with(client, Credentials::Anonymous, host, id, key)
    }

    pub(crate) fn log_in_with(
        &self,
        mut client: Client,
        credentials: Credentials,
        host: &str,
        id: Option<&str>,
        key: Option<u128>,
    ) -> Result<Client, Error> {
        let (client_id, join) =
            (id.map(Name::from), key.map_or(Command::Ping, |key| Command::JoinClient(ClientKey(key))));
        for (session, command) in [
            (SessionId::CONNECTION, Command::LogIn(Box::new(credentials))),
            (SessionId::CONNECTION, join),
            (
                SessionId::CONNECTION,
                Command::Attach {
                    virtual_host: host.into(),
                    or_only_host: false,
                    client_id,
                    client_properties: <_>::default(),
                },
            ),
            (SESSION, Command::Open(OnFailure::Continue)),
        ] {
            if let Reply::Failed(error) = client.call_on(session, command) {
                return Err(error);
            }
        }
        Ok(client)
    }

    pub(crate) fn sync(&self) {
        sync(&self.committer);
    }

    /// Syncs for as long as it waits.
    pub(crate) fn wait_for<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            if let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                return result;
            }
            self.sync();
        }
    }

    /// Commits one group only, as a disk does before the power fails.
    pub(crate) fn sync_once(&self) {
        self.committer.borrow_mut().as_mut().unwrap().step().unwrap();
    }

    pub(crate) fn advance(&self, span: Duration) {
        self.clock.0.fetch_add(span.as_millis() as u64, Ordering::Relaxed);
        loop {
            let is_due = self.engine.run_timers(Waker::noop()) == Some(Duration::ZERO);
            if !sync(&self.committer) && !is_due {
                return;
            }
        }
    }

    /// Loses whatever has not been synced.
    pub(crate) fn crash_and_restart(self) -> Self {
        self.committer.take();
        Self::open(self.store, self.clock, self.configure)
    }

    pub(crate) fn stop_and_restart(self, clients: impl IntoIterator<Item = Client>) -> Self {
        self.engine.begin_shutdown();
        clients.into_iter().for_each(drop);
        self.engine.close();
        self.committer.take().unwrap().run().unwrap();
        Self::open(self.store, self.clock, self.configure)
    }
}

/// Tells whether there was anything to commit.
fn sync(committer: &SharedCommitter) -> bool {
    let mut committer = committer.borrow_mut();
    std::iter::from_fn(|| committer.as_mut().unwrap().step().unwrap().then_some(())).count() > 0
}

pub(crate) struct Client {
    pub(crate) connection: Connection,
    committer: SharedCommitter,
    replies: VecDeque<Reply>,
    deliveries: Vec<(ConsumerId, Delivery)>,
    notices: Vec<EventKind>,
}

impl Client {
    /// Sends commands in one batch, without syncing.
    pub(crate) fn pipeline(&mut self, session: SessionId, commands: impl IntoIterator<Item = Command>) {
        self.execute(commands.into_iter().map(|command| Request {
            session,
            id: RequestId(0),
            answer: Answer::Always,
            command,
        }));
    }

    pub(crate) fn execute(&mut self, requests: impl IntoIterator<Item = Request>) {
        let mut events = Vec::new();
        self.connection.execute(requests.into_iter(), &mut events);
        self.sort(events);
        self.poll(0);
    }

    fn poll(&mut self, budget: usize) {
        let mut events = Vec::new();
        self.connection.poll(Waker::noop(), budget, &mut events);
        self.sort(events);
    }

    fn sort(&mut self, events: Vec<Event>) {
        for event in events {
            match event.kind {
                EventKind::Reply(_, reply) => self.replies.push_back(reply),
                EventKind::Delivery(consumer, delivery) => self.deliveries.push((consumer, delivery)),
                notice => self.notices.push(notice),
            }
        }
    }

    /// Those that have come, without syncing.
    pub(crate) fn replies(&mut self) -> Vec<Reply> {
        self.poll(0);
        self.replies.drain(..).collect()
    }

    /// Syncs until nothing is waiting for the log.
    pub(crate) fn finish(&mut self) {
        while sync(&self.committer) {
            self.poll(0);
        }
        self.poll(0);
    }

    pub(crate) fn call_on(&mut self, session: SessionId, command: Command) -> Reply {
        self.pipeline(session, [command]);
        self.finish();
        self.replies.pop_back().expect("every command is answered")
    }

    pub(crate) fn call(&mut self, command: Command) -> Reply {
        self.call_on(SESSION, command)
    }

    #[track_caller]
    pub(crate) fn ok(&mut self, command: Command) {
        let reply = self.call(command);
        assert!(matches!(reply, Reply::Done | Reply::Queue { .. } | Reply::Removed(_)), "{reply:?}");
    }

    #[track_caller]
    pub(crate) fn failure(&mut self, command: Command) -> Error {
        match self.call(command) {
            Reply::Failed(error) => error,
            other => panic!("expected a failure, not {other:?}"),
        }
    }

    #[track_caller]
    pub(crate) fn declare(&mut self, queue: &str, words: &str) {
        self.ok(declare(durable(queue, words)));
    }

    #[track_caller]
    pub(crate) fn bind(&mut self, queue: &str, source: &str, key: &str, words: &str) {
        self.ok(Command::Bind(binding(source, Bound::Queue(queue.into()), key, words)));
    }

    #[track_caller]
    pub(crate) fn send(&mut self, message: Message) {
        self.ok(send(message));
    }

    /// One persistent message for each word.
    pub(crate) fn fill(&mut self, queue: &str, bodies: &str) {
        bodies.split_whitespace().for_each(|body| self.send(persistent(queue, body)));
    }

    #[track_caller]
    pub(crate) fn consume(&mut self, consume: Consume) {
        self.ok(Command::Consume(Box::new(consume)));
    }

    #[track_caller]
    pub(crate) fn settle(&mut self, delivery: &Delivery, outcome: Outcome) {
        self.ok(Command::Settle(settlement(delivery, outcome)));
    }

    pub(crate) fn try_fetch(&mut self, queue: &str, auto_accept: bool) -> Option<Delivery> {
        match self.call(Command::Fetch { queue: queue.into(), auto_accept }) {
            Reply::Fetched { delivery, .. } => Some(delivery),
            Reply::Empty => None,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub(crate) fn fetch(&mut self, queue: &str) -> Delivery {
        self.try_fetch(queue, false).expect("the queue is empty")
    }

    /// Takes the bodies of all ready messages.
    pub(crate) fn drain(&mut self, queue: &str) -> Vec<String> {
        std::iter::from_fn(|| self.try_fetch(queue, true)).map(|delivery| text(&delivery)).collect()
    }

    pub(crate) fn exists(&mut self, queue: &str) -> bool {
        matches!(self.call(Command::InspectQueue { name: queue.into(), any_owner: true }), Reply::Queue { .. })
    }

    pub(crate) fn received_by(&mut self) -> Vec<(ConsumerId, Delivery)> {
        // More rounds than any test needs for its consumers to be refilled.
        (0..50).for_each(|_| self.poll(usize::MAX));
        std::mem::take(&mut self.deliveries)
    }

    pub(crate) fn received(&mut self) -> Vec<Delivery> {
        self.received_by().into_iter().map(|(_, delivery)| delivery).collect()
    }

    pub(crate) fn notices(&mut self) -> Vec<EventKind> {
        self.poll(usize::MAX);
        std::mem::take(&mut self.notices)
    }
}
