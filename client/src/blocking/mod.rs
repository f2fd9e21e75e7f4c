//! The client for programs with no async runtime. Each call blocks its thread until it is done.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use crossdock_client::{Mode, blocking};
//!
//! # fn run() -> crossdock_client::Result<()> {
//! let client = blocking::Client::connect("crossdock://guest:guest@localhost")?;
//! let session = client.session(Mode::Client)?;
//! session.send("/queue/orders", "two pallets")?;
//!
//! let mut consumer = session.consumer("/queue/orders")?;
//! while let Some(delivery) = consumer.receive_timeout(Duration::from_secs(1))? {
//!     println!("{}", delivery.as_text()?);
//!     delivery.ack()?;
//! }
//! client.close()
//! # }
//! ```
//!
//! A client has one thread of its own, so heartbeats, pipelined sends and reconnection go on between calls. On a thread
//! that belongs to a Tokio runtime, even by `spawn_blocking`, every call fails as
//! [`InvalidState`](crate::ErrorKind::InvalidState), having done nothing.

mod background;
mod session;

use std::sync::Arc;

use background::Background;
pub use session::{Consumer, Producer, Session};

use crate::{ClientBuilder, Mode, Result};

/// A blocking [`Client`](crate::Client). Clones share it.
///
/// Dropping the last of it and of its sessions, producers and consumers closes it, waiting for up to ten seconds.
#[derive(Clone, Debug)]
pub struct Client {
    inner: crate::Client,
    background: Arc<Background>,
}

impl Client {
    /// Connects with the default settings. See [`ClientBuilder::url`] for the forms of URL.
    pub fn connect(url: impl Into<String>) -> Result<Self> {
        Self::connect_with(crate::Client::builder().url(url))
    }

    /// Connects with these settings.
    pub fn connect_with(settings: ClientBuilder) -> Result<Self> {
        let (background, inner) = Background::connect(settings)?;
        Ok(Self { inner, background: Arc::new(background) })
    }

    /// Opens a session on a shared connection.
    pub fn session(&self, mode: Mode) -> Result<Session> {
        Ok(Session::new(self.wait(self.inner.session(mode))?, Arc::clone(&self.background)))
    }

    /// The async client within, for [`Client::wait`].
    pub fn as_async(&self) -> &crate::Client {
        &self.inner
    }

    /// Blocks on any call of the async client, which reaches all that has no blocking form.
    ///
    /// ```no_run
    /// # fn run(client: crossdock_client::blocking::Client) -> crossdock_client::Result<()> {
    /// let xa = client.wait(client.as_async().xa_session())?;
    /// let in_doubt = client.wait(xa.recover())?;
    /// # Ok(()) }
    /// ```
    pub fn wait<T>(&self, call: impl IntoFuture<Output = Result<T>>) -> Result<T> {
        self.background.wait(call)
    }

    /// Closes every session, and then the connections, as [`Client::close`](crate::Client::close) does.
    pub fn close(&self) -> Result<()> {
        self.wait(self.inner.close())
    }
}
