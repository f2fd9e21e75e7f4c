//! Describes a consumer, and works out the queues and bindings that it implies.
//!
//! Topics and exchanges feed one queue, so a message that several of them take arrives once. The names of queues are
//! those that STOMP gives, so a subscription can be resumed over either.

use crossdock_message::{self as wire, Name, Table};
use crossdock_session::{Binding, Bound, Destination as Part, QueueSpec, Subscription, argument, unique_name};
use futures_util::future::BoxFuture;

use crate::channel::{Declaration, Plan, Purpose};
use crate::destination::route_of;
use crate::topology::temporary_queue;
use crate::value::{check_arguments, checked_name};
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

    fn plan(&self, purpose: Purpose) -> Result<Plan> {
        let (mut queues, mut patterns, mut routes, mut declarations) = (vec![], vec![], vec![], vec![]);
        for part in &self.source.as_ref().map_err(Error::clone)?.parts {
            let (exchange, key) = route_of(part)?;
            match (part, Part::pattern(&key)) {
                (Part::Queue(_), Some(pattern)) => patterns.push(pattern),
                (Part::Topic(_), Some(pattern)) => routes.push((exchange, pattern)),
                _ if !exchange.is_empty() => routes.push((exchange, key)),
                (Part::Queue(_), None) => {
                    let arguments = self.queue_arguments.clone();
                    declarations.push(Declaration::Queue(QueueSpec { arguments, ..QueueSpec::on_demand(key.clone()) }));
                    queues.push(key);
                }
                _ => queues.push(key),
            }
        }
        let has_queues = !queues.is_empty() || !patterns.is_empty();
        self.check(purpose, has_queues, !routes.is_empty(), !declarations.is_empty())?;

        let (mut arguments, mut private_queue) = (self.arguments.clone(), None);
        if has_queues {
            self.filter.iter().for_each(|(name, value)| arguments.set(name.clone(), value.clone()));
        }
        if !routes.is_empty() {
            let subscription = self.subscription(routes)?;
            let name = subscription.queue.name.clone();
            private_queue = (!has_queues && self.subscription.is_none()).then(|| name.clone());
            queues.push(name);
            declarations.push(Declaration::Subscription(subscription));
        }
        if !patterns.is_empty() {
            if let Some(name) = queues.iter().find(|name| Part::pattern(name).is_some()) {
                return Err(Error::invalid(format_args!(
                    "beside a wildcard, the queue {name:?} would be taken for one"
                )));
            }
            arguments.set(argument::WILDCARD, true);
            queues.extend(patterns);
        }
        let queue = queues.remove(0);
        if !queues.is_empty() {
            arguments.set(argument::ALSO_FROM, wire::Value::List(queues.iter().map(|it| it.as_str().into()).collect()));
        }
        if purpose == Purpose::Browsing {
            arguments.set(argument::BROWSE, true);
        }
        [&arguments, &self.filter, &self.queue_arguments].into_iter().try_for_each(check_arguments)?;
        let sole = self.subscription.as_ref().is_some_and(|named| !named.shared);
        Ok(Plan { declarations, queue, sole, private_queue, arguments, prefetch: self.prefetch, purpose })
    }

    /// Refuses what could not do as the application means.
    fn check(&self, purpose: Purpose, has_queues: bool, has_topics: bool, makes_queues: bool) -> Result<()> {
        let (no_local, has_id) =
            (self.filter.get(argument::NO_LOCAL).is_some(), self.session.client().client_id().is_some());
        Err(Error::invalid(match &self.subscription {
            _ if self.prefetch == 0 => "the prefetch must be at least 1",
            _ if purpose == Purpose::Browsing && has_topics => "only queues can be browsed",
            _ if !self.queue_arguments.is_empty() && !has_topics && !makes_queues => {
                "this consumer makes no queue, so queue arguments would shape none"
            }
            None if !has_queues && !self.arguments.is_empty() => {
                "each consumer of a topic gets its own copy, so none can be exclusive or have a priority; \
                 share a subscription"
            }
            Some(_) if has_queues => "only topics and exchanges have subscriptions",
            Some(named) if named.name.is_empty() => "a subscription's name must not be empty",
            Some(named) if named.shared && no_local => "a shared subscription cannot be no-local",
            Some(named) if !named.shared && !has_id => {
                "a durable subscription needs `ClientBuilder::client_id`, unless it is shared"
            }
            _ => return Ok(()),
        }))
    }

    fn subscription(&self, routes: Vec<(Name, Name)>) -> Result<Subscription> {
        let queue = match &self.subscription {
            Some(Named { name, durable, .. }) => QueueSpec {
                generated_name: true,
                durable: *durable,
                auto_delete: !durable,
                ..QueueSpec::on_demand(subscription_queue(&self.session, name, *durable)?)
            },
            None => QueueSpec { auto_delete: true, ..temporary_queue(unique_name(Part::GENERATED_QUEUE_PREFIX)) },
        };
        let queue = QueueSpec { topic: Some(routes[0].1.clone()), arguments: self.queue_arguments.clone(), ..queue };
        let bind = |(source, key)| Binding {
            source,
            destination: Bound::Queue(queue.name.clone()),
            key,
            arguments: self.filter.clone(),
        };
        Ok(Subscription { bindings: routes.into_iter().map(bind).collect(), queue })
    }

    async fn start(self, purpose: Purpose) -> Result<Consumer> {
        let plan = self.plan(purpose)?;
        Consumer::start(self.session, plan).await
    }
}

pub(crate) fn subscription_queue(session: &Session, name: &str, durable: bool) -> Result<Name> {
    let queue = Subscription::queue_name(session.client().client_id(), name, durable);
    checked_name("the name of a subscription's queue, which includes the client id,", &queue)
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
