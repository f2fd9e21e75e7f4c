//! The session: one ordered stream of work, with its own credit and its own transaction.
//!
//! Producers, consumers and deliveries each keep their session open, so nothing is cut short by the order of drops.

use std::fmt;
use std::sync::Arc;

use crossdock_session::Command;

use crate::channel::{Channel, Repeat};
use crate::{BrowserBuilder, Client, Confirmation, ConsumerBuilder, Error, IntoDestination, Message, Producer, Result};

/// When a session's deliveries are acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// As the application receives each. One that it then fails to process does not come again.
    Auto,
    /// When the application says so, by [`Delivery::ack`](crate::Delivery::ack) or [`Session::acknowledge`]. One that
    /// is dropped unsettled comes again.
    Client,
    /// When the application drops each, unless by a panic. A failure may bring some again.
    DupsOk,
    /// By [`Session::commit`], together with the session's sends.
    Transacted,
}

/// Makes producers and consumers. Clones share the session, and may be used from any task.
///
/// Calls take effect in the order that they are first polled. While the connection is being replaced, they wait.
#[derive(Clone)]
pub struct Session(Arc<Open>);

struct Open {
    channel: Arc<Channel>,
    mode: Mode,
    client: Client,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.channel.begin_closing(Error::closed("session"));
    }
}

impl Session {
    pub(crate) fn new(client: Client, channel: Arc<Channel>, mode: Mode, is_xa: bool) -> Self {
        channel.state.lock().set_mode(mode, is_xa);
        Self(Arc::new(Open { channel, mode, client }))
    }

    #[inline]
    pub(crate) fn channel(&self) -> &Channel {
        &self.0.channel
    }

    /// The client that opened the session.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// When its deliveries are acknowledged.
    pub fn mode(&self) -> Mode {
        self.0.mode
    }

    /// Fails, with the cause, once the session has been closed or its connection is lost for good. It does not wait.
    pub fn check_open(&self) -> Result<()> {
        self.channel().state.lock().check_open()
    }

    /// Makes a producer. It fails if the destination names an exchange or an `/amq/queue/` that does not exist.
    pub async fn producer(&self, destination: impl IntoDestination) -> Result<Producer> {
        let producer = Producer::new(self.clone(), destination.into_destination()?)?;
        producer.check_destination().await?;
        Ok(producer)
    }

    /// Sends one message, as [`Producer::send`] does. For many to one place, a producer is faster.
    pub async fn send(&self, destination: impl IntoDestination, message: impl Into<Message>) -> Result<Confirmation> {
        Producer::new(self.clone(), destination.into_destination()?)?.send(message).await
    }

    /// Describes a consumer, which starts when the description is awaited.
    pub fn consumer(&self, source: impl IntoDestination) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone(), source.into_destination())
    }

    /// Describes a browser of a queue, which starts when the description is awaited.
    pub fn browser(&self, queue: impl IntoDestination) -> BrowserBuilder {
        BrowserBuilder::of(self.consumer(queue))
    }

    /// Waits until every earlier send has been confirmed or has failed. It gives the first failure that no
    /// [`Confirmation`] has shown.
    pub async fn flush(&self) -> Result<()> {
        self.channel().call(Repeat::Freely, || Command::Ping).await?;
        self.channel().state.lock().confirmations.report()
    }

    /// Durably acknowledges every delivery that the application holds unsettled.
    ///
    /// It fails as [`StaleDelivery`](crate::ErrorKind::StaleDelivery) if a break has taken some since the last call.
    pub async fn acknowledge(&self) -> Result<()> {
        self.check_transacted(false, "acknowledge")?;
        for answer in self.channel().with(|state| state.accept_taken())? {
            answer.await?;
        }
        Ok(())
    }

    /// Has every delivery that the application holds unsettled come again, in order, having lost an attempt.
    pub async fn recover(&self) -> Result<()> {
        self.check_transacted(false, "recover")?;
        self.channel().with(|state| state.roll_back())?.done().await
    }

    /// Makes all that the session has sent and received since the last commit take effect, durably.
    ///
    /// If one of the sends has failed, or the connection broke on the way
    /// ([`TransactionCutOff`](crate::ErrorKind::TransactionCutOff)), the transaction is rolled back instead. A break
    /// during the commit itself is no mystery: once reconnected, the client asks the broker what happened.
    pub async fn commit(&self) -> Result<()> {
        self.check_transacted(true, "commit")?;
        self.channel().with(|state| state.commit())?.done().await
    }

    /// Discards what the transaction has sent. What it has received comes again, in order, having lost an attempt.
    pub async fn rollback(&self) -> Result<()> {
        self.check_transacted(true, "rollback")?;
        self.channel().with(|state| state.roll_back())?.done().await
    }

    /// Waits for unconfirmed sends, rolls back an open transaction, and gives back what is unsettled. Prefetched
    /// messages that the application never saw lose no attempt. It reports failed sends as [`Session::flush`] does.
    pub async fn close(&self) -> Result<()> {
        self.channel().begin_closing(Error::closed("session"));
        self.channel().closed().await
    }

    fn check_transacted(&self, wanted: bool, call: &str) -> Result<()> {
        if self.channel().state.lock().is_xa {
            Err(Error::misplaced(format_args!("`Session::{call}` is not for an XA session")))
        } else if (self.mode() == Mode::Transacted) != wanted {
            Err(Error::misplaced(format_args!("`{call}` is not for a session in {:?} mode", self.mode())))
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("mode", &self.mode()).finish_non_exhaustive()
    }
}
