//! What a bridge is to do.

mod check;

use std::sync::Arc;
use std::time::Duration;

use crossdock_message::Selector;
use crossdock_session::Destination;

pub(crate) use self::check::canonical;
use self::check::{plain_destination, problem};
use crate::{BridgeHandle, Endpoint};

/// What a bridge promises when something breaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quality {
    /// The source is acknowledged first. A message may be lost, and is never doubled.
    AtMostOnce,
    /// The source is acknowledged once the target has confirmed. A message may be doubled, and is never lost.
    #[default]
    AtLeastOnce,
    /// Neither: the target detects duplicates, or both ends are one broker and share a transaction.
    ExactlyOnce,
}

/// As in the configuration file: `at-least-once`.
impl std::fmt::Display for Quality {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::AtMostOnce => "at-most-once",
            Self::AtLeastOnce => "at-least-once",
            Self::ExactlyOnce => "exactly-once",
        })
    }
}

/// A setting that cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct SettingsError {
    setting: &'static str,
    cause: String,
}

impl SettingsError {
    pub(crate) fn new(setting: &'static str, cause: impl Into<String>) -> Self {
        Self { setting, cause: cause.into() }
    }

    /// Its key in the configuration file, such as `quality`; `source` or `target` for a destination.
    pub fn setting(&self) -> &'static str {
        self.setting
    }
}

/// A delay that grows with each failure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BackOff {
    pub(crate) first: Duration,
    multiplier: f64,
    pub(crate) longest: Duration,
}

impl BackOff {
    /// `failures` is at least 1. A first delay that is over the longest is taken at its word.
    pub(crate) fn after(self, failures: u32) -> Duration {
        let grown = self.first.as_secs_f64() * self.multiplier.powf(f64::from(failures.saturating_sub(1)));
        let longest = self.longest.max(self.first);
        Duration::try_from_secs_f64(grown)
            .map_or(if self.first.is_zero() { self.first } else { longest }, |it| it.min(longest))
    }
}

/// A bridge whose settings have been checked. Nothing is connected until it is [started](Bridge::start).
#[derive(Clone)]
pub struct Bridge {
    pub(crate) name: String,
    pub(crate) source: Arc<dyn Endpoint>,
    pub(crate) from: String,
    pub(crate) target: Arc<dyn Endpoint>,
    pub(crate) to: String,
    pub(crate) quality: Quality,
    pub(crate) batch_size: usize,
    pub(crate) batch_time: Duration,
    pub(crate) reconnection: BackOff,
    pub(crate) max_reconnections: Option<u32>,
    pub(crate) redelivery: BackOff,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) dead_letter_queue: String,
    pub(crate) strict_order: bool,
    pub(crate) prevents_loops: bool,
    pub(crate) selector: Option<String>,
    pub(crate) subscription: Option<String>,
    pub(crate) client_id: Option<String>,
    pub(crate) id_header: Option<String>,
}

/// Sets up a [`Bridge`]. It comes from [`Bridge::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BridgeBuilder(Bridge);

impl Bridge {
    /// Begins a bridge from the destination `from` on `source` to the destination `to` on `target`.
    ///
    /// The name goes into duplicate ids and names the queue for retries, so keep it once messages have crossed.
    pub fn builder(
        name: &str,
        source: Arc<dyn Endpoint>,
        from: &str,
        target: Arc<dyn Endpoint>,
        to: &str,
    ) -> BridgeBuilder {
        let doubling = |first, longest| BackOff { first, multiplier: 2.0, longest };
        BridgeBuilder(Self {
            name: name.into(),
            source,
            from: from.into(),
            target,
            to: to.into(),
            quality: Quality::default(),
            batch_size: 500,
            batch_time: Duration::ZERO,
            reconnection: doubling(Duration::from_millis(100), Duration::from_secs(5)),
            max_reconnections: None,
            redelivery: doubling(Duration::from_secs(1), Duration::from_secs(60)),
            max_attempts: Some(10),
            dead_letter_queue: "DLQ".into(),
            strict_order: false,
            prevents_loops: true,
            selector: None,
            subscription: None,
            client_id: None,
            id_header: Some("AMQ_BRIDGE_MSG_ID_LIST".into()),
        })
    }

    /// Starts it on the current Tokio runtime, and panics if there is none.
    pub fn start(self) -> BridgeHandle {
        BridgeHandle::spawn(self)
    }

    /// Any other source gives the bridge a copy of its own.
    pub(crate) fn source_is_queue(&self) -> bool {
        !self.from.starts_with(Destination::TOPIC) && !self.from.starts_with(Destination::EXCHANGE)
    }

    /// One batch on its way, and the next at hand.
    pub(crate) fn prefetch(&self) -> usize {
        2 * self.batch_size
    }

    pub(crate) fn is_transacted(&self) -> bool {
        self.quality == Quality::ExactlyOnce && self.source.abilities().transacts && self.has_one_broker()
    }

    fn has_one_broker(&self) -> bool {
        self.source.describe() == self.target.describe()
    }
}

impl std::fmt::Debug for Bridge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (source, target) = (self.source.describe(), self.target.describe());
        write!(f, "Bridge({:?}: {:?} on {source} to {:?} on {target})", self.name, self.from, self.to)
    }
}

impl BridgeBuilder {
    /// What it promises when something breaks: at least once, by default.
    pub fn quality(mut self, quality: Quality) -> Self {
        self.0.quality = quality;
        self
    }

    /// The most messages that are on their way at once: 500 by default. The source's prefetch is twice that.
    pub fn batch_size(mut self, messages: usize) -> Self {
        self.0.batch_size = messages;
        self
    }

    /// How long a message may wait for its batch to fill. By default it does not.
    pub fn batch_time(mut self, time: Duration) -> Self {
        self.0.batch_time = time;
        self
    }

    /// The wait after the first failure to connect: 100 ms by default.
    pub fn reconnect_interval(mut self, interval: Duration) -> Self {
        self.0.reconnection.first = interval;
        self
    }

    /// What each further wait is multiplied by: 2 by default.
    pub fn reconnect_multiplier(mut self, multiplier: f64) -> Self {
        self.0.reconnection.multiplier = multiplier;
        self
    }

    /// The longest such wait: 5 seconds by default.
    pub fn max_reconnect_interval(mut self, interval: Duration) -> Self {
        self.0.reconnection.longest = interval;
        self
    }

    /// How often in a row to try again before the bridge fails. By default, for ever.
    pub fn max_reconnect_attempts(mut self, attempts: Option<u32>) -> Self {
        self.0.max_reconnections = attempts;
        self
    }

    /// The wait after a message's first refusal: 1 second by default.
    pub fn redelivery_delay(mut self, delay: Duration) -> Self {
        self.0.redelivery.first = delay;
        self
    }

    /// What each further wait is multiplied by: 2 by default.
    pub fn redelivery_multiplier(mut self, multiplier: f64) -> Self {
        self.0.redelivery.multiplier = multiplier;
        self
    }

    /// The longest such wait: 1 minute by default.
    pub fn max_redelivery_delay(mut self, delay: Duration) -> Self {
        self.0.redelivery.longest = delay;
        self
    }

    /// How many refusals send a message to the dead-letter queue: 10 by default. With `None`, no number does.
    pub fn max_delivery_attempts(mut self, attempts: Option<u32>) -> Self {
        self.0.max_attempts = attempts;
        self
    }

    /// A queue on the source's broker, made on demand: `DLQ` by default.
    pub fn dead_letter_queue(mut self, name: &str) -> Self {
        self.0.dead_letter_queue = name.into();
        self
    }

    /// Sends one message at a time, and lets none pass one that was refused.
    pub fn strict_order(mut self, strict: bool) -> Self {
        self.0.strict_order = strict;
        self
    }

    /// Whether to keep a message from a target that it has come from, as by default. Turn it off to send messages back.
    pub fn prevent_loops(mut self, prevent: bool) -> Self {
        self.0.prevents_loops = prevent;
        self
    }

    /// Forwards only what a JMS selector is true of.
    pub fn selector(mut self, selector: &str) -> Self {
        self.0.selector = Some(selector.to_owned()).filter(|text| !text.trim().is_empty());
        self
    }

    /// Makes a topic source a durable subscription of this name, which collects while the bridge is away.
    pub fn durable_subscription(mut self, name: &str) -> Self {
        self.0.subscription = Some(name.into());
        self
    }

    /// The source connection's JMS client id. With a durable subscription, it is the bridge's name by default.
    pub fn client_id(mut self, id: &str) -> Self {
        self.0.client_id = Some(id.into());
        self
    }

    /// The header to which each bridge appends the id that the message had at its source, or none. By default it is
    /// `AMQ_BRIDGE_MSG_ID_LIST`, as in Artemis.
    pub fn message_id_header(mut self, name: Option<&str>) -> Self {
        self.0.id_header = name.map(str::to_owned);
        self
    }

    /// Refuses what the two ends cannot do.
    pub fn build(self) -> Result<Bridge, SettingsError> {
        let mut bridge = self.0;
        bridge.from = plain_destination("source", &bridge.from)?;
        bridge.to = plain_destination("target", &bridge.to)?;
        bridge.dead_letter_queue = plain_destination("dead-letter-queue", &bridge.dead_letter_queue)?;
        if bridge.subscription.is_some() {
            bridge.client_id.get_or_insert_with(|| bridge.name.clone());
        }
        if let Some(selector) = &bridge.selector {
            Selector::parse(selector)
                .map_err(|error| SettingsError::new("selector", format!("invalid selector: {error}")))?;
        }
        problem(&bridge).map_or(Ok(bridge), |(setting, cause)| Err(SettingsError::new(setting, cause)))
    }
}
