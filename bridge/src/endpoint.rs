//! What a bridge needs of the broker at either end.
//!
//! An endpoint never reconnects or retries by itself: the bridge does, because only it knows what a break has cost.
//! Each source and target has a connection of its own, which it keeps alive even while the bridge does not call it.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::Parcel;

/// What `Box::pin(async { .. })` gives, for the methods of the traits here.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A broker, and the way to log in to it. Destinations are written as in STOMP: `/queue/Q`, `/amq/queue/Q`,
/// `/topic/T` or `/exchange/X/KEY`.
pub trait Endpoint: Send + Sync + 'static {
    /// For logs and statuses, so never with a password. Endpoints with equal descriptions are the same broker.
    fn describe(&self) -> String;

    /// Each `host:port` by which another bridge may know this broker, for breaking loops. A virtual host other than `/`
    /// follows, after a `/`.
    fn addresses(&self) -> Vec<String>;

    /// Who it logs in as, if that was given. A transaction has one connection, so its two ends must not differ in this.
    fn user(&self) -> Option<&str> {
        None
    }

    /// What it can promise.
    fn abilities(&self) -> Abilities;

    /// Connects and subscribes. A `/queue/` that is missing is made; one that is there is used as it is.
    fn open_source(&self, options: SourceOptions) -> BoxFuture<'_, Result<Box<dyn Source>, Failure>>;

    /// Connects, ready to send. Likewise, a `/queue/` is made if it is missing.
    fn open_target(&self, options: TargetOptions) -> BoxFuture<'_, Result<Box<dyn Target>, Failure>>;
}

/// What an endpoint can do beyond sending and receiving. Start from the default, which is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Abilities {
    /// A source can have a selector.
    pub selects: bool,
    /// A source on a topic or an exchange can be a durable subscription.
    pub subscribes_durably: bool,
    /// A target leaves out a message whose `_AMQ_DUPL_ID` it has lately seen.
    pub detects_duplicates: bool,
    /// A source offers [`Source::forward`].
    pub transacts: bool,
    /// A target honours `x-delay`, so failed messages can wait in the broker rather than in the bridge.
    pub schedules: bool,
    /// [`Source::close`] gives messages back without their broker counting a failed delivery.
    pub releases: bool,
}

/// What to consume.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceOptions {
    /// Where from.
    pub destination: String,
    /// The most messages that the broker may have out unacknowledged.
    pub prefetch: u16,
    /// A JMS selector.
    pub selector: Option<String>,
    /// The name of a durable subscription.
    pub subscription: Option<String>,
    /// The connection's JMS client id. There is always one with a `subscription`.
    pub client_id: Option<String>,
    /// Messages will be settled by [`Source::forward`] as well as by [`Source::acknowledge`].
    pub transacted: bool,
    /// [`Source::flush`] will follow acknowledgements, which should then outlast a crash of the broker.
    pub flushed: bool,
}

impl SourceOptions {
    /// Everything from `destination`.
    pub fn new(destination: impl Into<String>, prefetch: u16) -> Self {
        let destination = destination.into();
        let (selector, subscription, client_id) = (None, None, None);
        Self { destination, prefetch, selector, subscription, client_id, transacted: false, flushed: false }
    }
}

/// Where to send.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TargetOptions {
    /// Where to.
    pub destination: String,
}

impl TargetOptions {
    /// Everything to `destination`.
    pub fn new(destination: impl Into<String>) -> Self {
        Self { destination: destination.into() }
    }
}

/// A source's own number for one delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Token(pub u64);

/// A message that a source holds until it is acknowledged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Received {
    /// What to acknowledge it by.
    pub token: Token,
    /// The message.
    pub parcel: Parcel,
    /// An id that no other message has, and that is the same on every redelivery, even after the broker's restart.
    pub stable_id: Option<String>,
}

impl Received {
    /// A message, with its stable id if it has one.
    pub fn new(token: Token, parcel: Parcel, stable_id: Option<String>) -> Self {
        Self { token, parcel, stable_id }
    }
}

/// A subscription. After an error it is dropped, and its broker must then take back what was not acknowledged.
pub trait Source: Send {
    /// The next message, in order. One that cannot be translated whole is still given, with its body as bytes.
    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<Received, Failure>>;

    /// Acknowledges just these, which need not be the oldest. It does not wait for the broker.
    fn acknowledge<'a>(&'a mut self, tokens: &'a [Token]) -> BoxFuture<'a, Result<(), Failure>>;

    /// Waits until the broker has acted on every acknowledgement so far.
    fn flush(&mut self) -> BoxFuture<'_, Result<(), Failure>>;

    /// Sends the messages to `destination` on the same broker and acknowledges them, in one transaction.
    ///
    /// On a refusal none of it has happened.
    fn forward<'a>(
        &'a mut self,
        batch: &'a [(Token, Parcel)],
        destination: &'a str,
    ) -> BoxFuture<'a, Result<(), Failure>> {
        let _ = (batch, destination);
        Box::pin(async { Err(Failure::Unusable("this source has no transactions".into())) })
    }

    /// Flushes, and gives back what was not acknowledged. A durable subscription stays.
    fn close(self: Box<Self>) -> BoxFuture<'static, ()>;
}

/// Resolves once the target has the message, durably if it is persistent; and promptly once the connection is broken.
pub type Confirmation = BoxFuture<'static, Result<(), Failure>>;

/// A way to send to one destination.
pub trait Target: Send {
    /// Waits only for room, so that many messages are on their way at once. They arrive in order.
    ///
    /// A message that no queue takes has failed, except on a `/topic/`, which may have no subscribers.
    fn send<'a>(&'a mut self, parcel: &'a Parcel) -> BoxFuture<'a, Confirmation>;

    /// Fails once the connection is known to be broken.
    fn health(&self) -> Result<(), Failure>;
}

/// What went wrong, and so what the bridge does next. The text is logged, and so has no password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The connection is broken or could not be made. It is made again, and no message loses an attempt.
    #[error("{0}")]
    Outage(String),
    /// The broker did not take this message, which loses an attempt.
    #[error("{0}")]
    Refused(String),
    /// The broker ended the connection over one of the unconfirmed messages, without saying which. The bridge sends
    /// them again one at a time to find out.
    #[error("{0}")]
    Suspected(String),
    /// The settings can never work with this broker. The bridge stops.
    #[error("{0}")]
    Unusable(String),
}
