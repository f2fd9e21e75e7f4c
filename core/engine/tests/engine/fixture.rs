//! An engine that commits and pages only when it is told to, and whose time moves only when it is told to.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crossdock_engine::access::{Principal, Standing};
use crossdock_engine::admin::{Acted, Action, Choice, QueueCounts, WaitingMessage};
use crossdock_engine::store::Unavailable;
use crossdock_engine::{Clock, Committer, Connection, Engine, Options, Pager, Peer};
pub(crate) use crossdock_message::*;
pub(crate) use crossdock_session::*;

use crate::disk::Disk;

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
    Command::Send(Send { message, mandatory: true, transaction: None, create: None, upload: None })
}

pub(crate) fn unanswered(command: Command) -> Request {
    Request { session: SESSION, id: RequestId(0), answer: Answer::OnFailure, command }
}

pub(crate) const TX: TransactionId = TransactionId(7);

pub(crate) fn send_in_transaction(message: Message) -> Command {
    Command::Send(Send { message, mandatory: true, transaction: Some(TX), create: None, upload: None })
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
    Consume {
        consumer,
        label: None,
        queue,
        auto_accept: false,
        credit,
        exclusive: false,
        arguments: Table::new(),
        further_parts: 0,
    }
}

pub(crate) fn body_of(message: &Message) -> String {
    String::from_utf8(message.body().read(0, usize::MAX).unwrap()).unwrap()
}

pub(crate) fn text(delivery: &Delivery) -> String {
    body_of(&delivery.message)
}

pub(crate) fn texts(deliveries: &[Delivery]) -> Vec<String> {
    deliveries.iter().map(text).collect()
}

/// Of the bodies that [`Client::flood`] has made.
pub(crate) fn numbers(bodies: Vec<String>) -> Vec<u32> {
    bodies.iter().map(|body| body.trim_end().parse().unwrap()).collect()
}

/// Runs `play` with each seed, and names those that fail. `CROSSDOCK_PAGING_SEEDS` gives others, as `FROM..TO`.
pub(crate) fn with_each_seed(usual: u64, play: fn(u64)) {
    let parse = |text: String| text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    let seeds = std::env::var("CROSSDOCK_PAGING_SEEDS").map_or(0..usual, |text| parse(text).expect("FROM..TO"));
    let failed: Vec<_> = seeds.filter(|seed| std::panic::catch_unwind(|| play(*seed)).is_err()).collect();
    assert_eq!(failed, [0; 0], "these seeds have failed");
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

/// What has threads of its own in a broker.
struct Workers {
    committer: RefCell<Option<Committer>>,
    pagers: Vec<Pager>,
    engine: Engine,
    most_memory_used: Cell<usize>,
}

impl Workers {
    /// Works until nothing is left that can be done, and tells whether there was anything.
    fn sync(&self) -> bool {
        let rounds = (0..100_000).take_while(|_| self.commit() | self.page()).count();
        assert!(rounds < 100_000, "the engine never comes to rest");
        rounds > 0
    }

    fn commit(&self) -> bool {
        self.most_memory_used.update(|most| most.max(self.engine.memory_used()));
        match self.committer.borrow_mut().as_mut().unwrap().step() {
            Err(error) if error.is::<Unavailable>() => false,
            outcome => outcome.unwrap(),
        }
    }

    fn page(&self) -> bool {
        self.pagers.iter().filter(|pager| pager.step()).count() > 0
    }
}

type Configure = Box<dyn Fn(&mut Options)>;

pub(crate) struct Fixture {
    pub(crate) engine: Engine,
    pub(crate) disk: Disk,
    workers: Rc<Workers>,
    clock: Arc<ManualClock>,
    configure: Configure,
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self::with_options(|_| {})
    }

    pub(crate) fn with_options(configure: impl Fn(&mut Options) + 'static) -> Self {
        Self::on(Disk::default(), configure)
    }

    pub(crate) fn paging(memory_limit: usize) -> Self {
        Self::on(Disk::for_paging(), move |options| options.memory_limit = memory_limit)
    }

    pub(crate) fn on(disk: Disk, configure: impl Fn(&mut Options) + 'static) -> Self {
        Self::open(disk, Arc::new(ManualClock(START.into())), Box::new(configure))
    }

    fn open(disk: Disk, clock: Arc<ManualClock>, configure: Configure) -> Self {
        let mut options = Options { clock: clock.clone(), ..Options::default() };
        configure(&mut options);
        let (engine, committer) = Engine::open(options, Box::new(disk.clone())).unwrap();
        let (committer, pagers) = (RefCell::new(Some(committer)), engine.pagers());
        let workers = Rc::new(Workers { committer, pagers, engine: engine.clone(), most_memory_used: Cell::new(0) });
        Self { engine, disk, workers, clock, configure }
    }

    pub(crate) fn connect(&self, peer: Peer) -> Client {
        self.adopt(self.engine.connect(peer))
    }

    pub(crate) fn adopt(&self, connection: Connection) -> Client {
        let (replies, deliveries, notices) = <_>::default();
        Client { connection, workers: self.workers.clone(), replies, deliveries, notices }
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
                    if_unknown: IfUnknown::Refuse,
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
        self.workers.sync();
    }

    /// Does the pagers' chores, and tries again whatever they have had to put off.
    pub(crate) fn tick(&self) {
        self.workers.pagers.iter().take(1).for_each(Pager::tick);
        self.sync();
    }

    /// Looked at between the workers' steps.
    pub(crate) fn most_memory_used(&self) -> usize {
        self.workers.most_memory_used.get()
    }

    pub(crate) fn counts(&self, queue: &str) -> QueueCounts {
        self.engine.queue("/", queue).unwrap().counts
    }

    pub(crate) fn browse(&self, queue: &str, choice: Choice, offset: u64) -> Vec<WaitingMessage> {
        let mut browsing = self.wait_for(self.engine.browse(&operator(), "/", queue, choice, offset)).unwrap();
        std::iter::from_fn(|| self.wait_for(browsing.next_part()).unwrap()).flatten().collect()
    }

    pub(crate) fn act(&self, queue: &str, choice: Choice, action: Action) -> Acted {
        self.wait_for(self.engine.act(&operator(), "/", queue, choice, action)).unwrap()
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
        self.workers.commit();
    }

    /// Lets one of the pagers run one errand. `which` may be any number.
    pub(crate) fn page_once(&self, which: usize) {
        self.workers.pagers[which % self.workers.pagers.len()].step();
    }

    /// Runs no timer.
    pub(crate) fn pass(&self, span: Duration) {
        self.clock.0.fetch_add(span.as_millis() as u64, Ordering::Relaxed);
    }

    pub(crate) fn advance(&self, span: Duration) {
        self.pass(span);
        for _ in 0..100_000 {
            let is_due = self.engine.run_timers(Waker::noop()) == Some(Duration::ZERO);
            if !self.workers.sync() && !is_due {
                return;
            }
        }
        panic!("the timers never come to rest");
    }

    /// Loses whatever has not been synced.
    pub(crate) fn crash_and_restart(self) -> Self {
        self.workers.committer.take();
        Self::open(self.disk, self.clock, self.configure)
    }

    pub(crate) fn stop_and_restart(self, clients: impl IntoIterator<Item = Client>) -> Self {
        self.engine.begin_shutdown();
        clients.into_iter().for_each(drop);
        self.engine.close();
        self.workers.committer.take().unwrap().run().unwrap();
        Self::open(self.disk, self.clock, self.configure)
    }
}

pub(crate) struct Client {
    pub(crate) connection: Connection,
    workers: Rc<Workers>,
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

    pub(crate) fn poll(&mut self, budget: usize) {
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

    /// Syncs until nothing is waiting for the log or a pager.
    pub(crate) fn finish(&mut self) {
        self.poll(0);
        while self.workers.sync() {
            self.poll(0);
        }
        self.poll(0);
    }

    pub(crate) fn call_on(&mut self, session: SessionId, command: Command) -> Reply {
        let earlier = self.replies.len();
        self.pipeline(session, [command]);
        self.finish();
        if self.replies.len() == earlier {
            // A budget shows that the bodies in earlier answers have been read.
            self.poll(1);
            self.finish();
        }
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

    /// One message for each number, which is padded to a body of 1,000 bytes.
    pub(crate) fn flood(&mut self, numbers: impl Iterator<Item = u32>, make: impl Fn(&str) -> Message) {
        for batch in Vec::from_iter(numbers).chunks(50) {
            self.pipeline(SESSION, batch.iter().map(|number| send(make(&format!("{number:<1000}")))));
            self.finish();
            assert_eq!(self.replies().iter().filter(|reply| matches!(reply, Reply::Done)).count(), batch.len());
        }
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

    /// Takes deliveries until the log and the pagers bring no more.
    pub(crate) fn received_by_in_the_end(&mut self) -> Vec<(ConsumerId, Delivery)> {
        loop {
            self.poll(usize::MAX);
            let count = self.deliveries.len();
            let has_worked = self.workers.sync();
            self.poll(usize::MAX);
            if !has_worked
                && count == self.deliveries.len()
                && !self.connection.has_deliveries()
                && !self.workers.sync()
            {
                return std::mem::take(&mut self.deliveries);
            }
        }
    }

    pub(crate) fn received_in_the_end(&mut self) -> Vec<Delivery> {
        self.received_by_in_the_end().into_iter().map(|(_, delivery)| delivery).collect()
    }

    pub(crate) fn received(&mut self) -> Vec<Delivery> {
        self.received_by().into_iter().map(|(_, delivery)| delivery).collect()
    }

    pub(crate) fn notices(&mut self) -> Vec<EventKind> {
        self.poll(usize::MAX);
        std::mem::take(&mut self.notices)
    }
}
