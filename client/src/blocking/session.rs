//! Blocking sessions, producers and consumers. Each only waits on its async twin, and so keeps the same promises.

use std::sync::Arc;
use std::time::Duration;

use super::Background;
use crate::{ConsumerBuilder, Delivery, IntoDestination, Message, Result};

/// A blocking [`Session`](crate::Session). Clones share it, and may be used from any thread.
#[derive(Clone, Debug)]
pub struct Session {
    inner: crate::Session,
    background: Arc<Background>,
}

impl Session {
    pub(super) fn new(inner: crate::Session, background: Arc<Background>) -> Self {
        Self { inner, background }
    }

    /// The async session within, for [`Client::wait`](super::Client::wait).
    pub fn as_async(&self) -> &crate::Session {
        &self.inner
    }

    /// Makes a producer.
    pub fn producer(&self, destination: impl IntoDestination) -> Result<Producer> {
        let inner = self.background.wait(self.inner.producer(destination))?;
        Ok(Producer { inner, background: Arc::clone(&self.background) })
    }

    /// Sends one message, as [`Producer::send`] does.
    pub fn send(&self, destination: impl IntoDestination, message: impl Into<Message>) -> Result<()> {
        self.background.wait(async { self.inner.send(destination, message).await?.await })
    }

    /// Starts a consumer with the default settings.
    pub fn consumer(&self, source: impl IntoDestination) -> Result<Consumer> {
        self.consumer_with(source, |consumer| consumer)
    }

    /// Starts a consumer, to which `shape` may give a selector, a subscription or a prefetch.
    pub fn consumer_with(
        &self,
        source: impl IntoDestination,
        shape: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder,
    ) -> Result<Consumer> {
        let inner = self.background.wait(shape(self.inner.consumer(source)))?;
        Ok(Consumer { inner, background: Arc::clone(&self.background) })
    }

    /// Sends a request, and waits for its reply, as [`Session::request`](crate::Session::request) does.
    pub fn request(
        &self,
        destination: impl IntoDestination,
        message: impl Into<Message>,
        timeout: Duration,
    ) -> Result<Message> {
        self.background.wait(self.inner.request(destination, message, timeout))
    }

    /// Sends `reply` to where `request` asks, and waits until the broker has it.
    pub fn reply(&self, request: &Message, reply: impl Into<Message>) -> Result<()> {
        self.background.wait(async { self.inner.reply(request, reply).await?.await })
    }

    /// Waits for every [pipelined](Producer::send_pipelined) send, and gives the first failure among them.
    pub fn flush(&self) -> Result<()> {
        self.background.wait(self.inner.flush())
    }

    /// Durably acknowledges every delivery that the application holds unsettled.
    pub fn acknowledge(&self) -> Result<()> {
        self.background.wait(self.inner.acknowledge())
    }

    /// Has every delivery that the application holds unsettled come again.
    pub fn recover(&self) -> Result<()> {
        self.background.wait(self.inner.recover())
    }

    /// Commits the transaction, as [`Session::commit`](crate::Session::commit) does.
    pub fn commit(&self) -> Result<()> {
        self.background.wait(self.inner.commit())
    }

    /// Discards what the transaction has sent. What it has received comes again.
    pub fn rollback(&self) -> Result<()> {
        self.background.wait(self.inner.rollback())
    }

    /// Closes it, as [`Session::close`](crate::Session::close) does. A thread that waits to receive from it is woken.
    pub fn close(&self) -> Result<()> {
        self.background.wait(self.inner.close())
    }
}

/// A blocking [`Producer`](crate::Producer).
#[derive(Clone, Debug)]
pub struct Producer {
    inner: crate::Producer,
    background: Arc<Background>,
}

impl Producer {
    /// Sends a message, and waits until the broker has it: on disk, if it is persistent and not in a transaction.
    pub fn send(&self, message: impl Into<Message>) -> Result<()> {
        self.background.wait(async { self.inner.send(message).await?.await })
    }

    /// Sends a message, and waits only for credit. [`Session::flush`] or [`Session::commit`] tells what became of it.
    pub fn send_pipelined(&self, message: impl Into<Message>) -> Result<()> {
        self.background.wait(self.inner.send(message)).map(drop)
    }
}

/// A blocking [`Consumer`](crate::Consumer). Its deliveries are settled by their own methods, which do not wait.
#[derive(Debug)]
pub struct Consumer {
    inner: crate::Consumer,
    background: Arc<Background>,
}

impl Consumer {
    /// Waits for the next delivery.
    pub fn receive(&mut self) -> Result<Delivery> {
        self.background.wait(self.inner.receive())
    }

    /// Waits for the next delivery, and gives `None` if there is none in time. With zero, it takes only one that has
    /// already arrived.
    pub fn receive_timeout(&mut self, timeout: Duration) -> Result<Option<Delivery>> {
        self.background.wait(async { tokio::time::timeout(timeout, self.inner.receive()).await.ok().transpose() })
    }

    /// Stops deliveries, and releases those that were prefetched.
    pub fn close(self) -> Result<()> {
        self.background.wait(self.inner.close())
    }
}
