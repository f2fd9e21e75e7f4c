//! Describes a consumer or a browser. Nothing is checked or sent until the description is awaited.

mod plan;

use crossdock_message::Table;
use crossdock_session::argument;
use futures_util::future::BoxFuture;

pub(crate) use plan::subscription_queue;

use crate::channel::Purpose;
use crate::{Browser, Consumer, Destination, Downloads, Error, Mode, Result, Session, Value};

const DEFAULT_PREFETCH: u32 = 1000;

/// Describes a [`Consumer`]. Awaiting it starts one.
///
/// ```no_run
/// # async fn run(session: crossdock_client::Session) -> crossdock_client::Result<()> {
/// let mut prices = session.consumer("/topic/prices.*").selector("price > 100").durable("alerts").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use = "the consumer starts when this is awaited"]
pub struct ConsumerBuilder {
    session: Session,
    source: Result<Destination>,
    prefetch: u32,
    /// The arguments that go on the bindings of a topic, or on the consumer of a queue.
    filter: Table,
    arguments: Table,
    queue_arguments: Table,
    subscription: Option<Named>,
}

#[derive(Clone, Debug)]
struct Named {
    name: String,
    durable: bool,
    shared: bool,
}

impl ConsumerBuilder {
    pub(crate) fn new(session: Session, source: Result<Destination>) -> Self {
        let (filter, arguments, queue_arguments) = Default::default();
        Self { session, source, prefetch: DEFAULT_PREFETCH, filter, arguments, queue_arguments, subscription: None }
    }

    /// The most deliveries that may be unsettled, with the application or waiting for it: 1,000 by default. In a
    /// transacted or an XA session, it counts only those that are waiting.
    pub fn prefetch(mut self, count: u32) -> Self {
        self.prefetch = count;
        self
    }

    /// Takes only the messages of which a JMS selector is true.
    pub fn selector(mut self, selector: &str) -> Self {
        self.filter.set(argument::SELECTOR, selector);
        self
    }

    /// Leaves out what this client sends.
    pub fn no_local(mut self) -> Self {
        self.filter.set(argument::NO_LOCAL, true);
        self
    }

    /// The first such consumer of a queue gets everything, and the others stand by to take over. On a topic,
    /// this and [`priority`](Self::priority) need a named subscription.
    pub fn exclusive(mut self) -> Self {
        self.arguments.set(argument::EXCLUSIVE_CONSUMER, true);
        self
    }

    /// Gets all that it has room for before a consumer of lower priority gets anything. The default is 0.
    pub fn priority(mut self, priority: i32) -> Self {
        self.arguments.set(argument::PRIORITY, i64::from(priority));
        self
    }

    /// Makes it a durable subscription to a topic, which collects messages until [`Session::unsubscribe`]. It has one
    /// consumer at a time, and belongs to the client id, which must be set.
    pub fn durable(self, name: &str) -> Self {
        self.named(name, true, false)
    }

    /// Shares a subscription to a topic with the other consumers that give this name. It lasts while it has any.
    pub fn shared(self, name: &str) -> Self {
        self.named(name, false, true)
    }

    /// Shares a subscription to a topic, which lasts until [`Session::unsubscribe`].
    pub fn shared_durable(self, name: &str) -> Self {
        self.named(name, true, true)
    }

    /// An argument for the subscription's queue, or for a `/queue/` that is not there yet, such as
    /// `x-redelivery-delay`.
    pub fn queue_argument(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.queue_arguments.set(name, value.into().into_wire());
        self
    }

    /// Starts a consumer whose messages' bodies are read as they are needed, so that they may be of any size. The
    /// session's mode must be [`Client`](Mode::Client) or [`Transacted`](Mode::Transacted): the others would
    /// acknowledge a message that had not been read to its end.
    ///
    /// ```no_run
    /// # async fn run(session: crossdock_client::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// # let mut file = tokio::io::sink();
    /// let mut scan = session.consumer("/queue/scans").downloads().await?.receive().await?;
    /// tokio::io::copy(&mut scan, &mut file).await?;
    /// scan.ack()?;
    /// # Ok(()) }
    /// ```
    pub async fn downloads(self) -> Result<Downloads> {
        if !matches!(self.session.channel().state.lock().mode, Mode::Client | Mode::Transacted) {
            return Err(Error::misplaced("downloads need a session in `Mode::Client` or `Mode::Transacted`"));
        }
        let mut plan = self.plan(Purpose::Consuming)?;
        plan.arguments.set(argument::WITHHOLD, true);
        Consumer::start(self.session, plan).await.map(Downloads)
    }

    fn named(mut self, name: &str, durable: bool, shared: bool) -> Self {
        self.subscription = Some(Named { name: name.into(), durable, shared });
        self
    }

    async fn start(self, purpose: Purpose) -> Result<Consumer> {
        let plan = self.plan(purpose)?;
        Consumer::start(self.session, plan).await
    }
}

impl IntoFuture for ConsumerBuilder {
    type Output = Result<Consumer>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.start(Purpose::Consuming))
    }
}

/// Describes a [`Browser`]. Awaiting it starts one.
#[derive(Clone, Debug)]
#[must_use = "the browser starts when this is awaited"]
pub struct BrowserBuilder(ConsumerBuilder);

impl BrowserBuilder {
    pub(crate) fn of(consumer: ConsumerBuilder) -> Self {
        Self(consumer)
    }

    /// Shows only the messages of which a JMS selector is true.
    pub fn selector(self, selector: &str) -> Self {
        Self(self.0.selector(selector))
    }

    /// How many copies may wait for the application: 1,000 by default.
    pub fn prefetch(self, count: u32) -> Self {
        Self(self.0.prefetch(count))
    }
}

impl IntoFuture for BrowserBuilder {
    type Output = Result<Browser>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.0.start(Purpose::Browsing).await.map(Browser) })
    }
}
