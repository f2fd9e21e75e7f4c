//! The client: JMS's connection, on as many sockets as its sessions need.

use std::fmt;
use std::sync::Arc;

use crate::pool::Pool;
use crate::{ClientBuilder, Error, ErrorKind, Mode, Result, Session, XaSession};

/// A pool of connections to a broker. Clones share it.
///
/// It closes in the background once it and all that was made from it have been dropped. A program that is about to
/// exit should call [`Client::close`], which waits.
#[derive(Clone)]
pub struct Client {
    pub(crate) pool: Arc<Pool>,
}

impl Client {
    /// Connects with the default settings. See [`ClientBuilder::url`] for the forms of URL.
    pub async fn connect(url: impl Into<String>) -> Result<Self> {
        Self::builder().url(url).connect().await
    }

    /// Starts from the default settings.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    pub(crate) fn of(pool: Pool) -> Self {
        Self { pool: Arc::new(pool) }
    }

    /// Opens a session on a shared connection. It waits for the broker only if that takes a new connection.
    pub async fn session(&self, mode: Mode) -> Result<Session> {
        Ok(Session::new(self.clone(), self.pool.shared_channel().await?, mode, false))
    }

    /// Opens a session with a connection and a task of its own, for one that is busy enough to want a core.
    pub async fn dedicated_session(&self, mode: Mode) -> Result<Session> {
        Ok(Session::new(self.clone(), self.pool.dedicated_channel().await?, mode, false))
    }

    /// Opens a session that can work for XA transactions.
    pub async fn xa_session(&self) -> Result<XaSession> {
        Ok(XaSession::of(Session::new(self.clone(), self.pool.shared_channel().await?, Mode::Auto, true)))
    }

    /// How many connections are up now.
    pub fn connection_count(&self) -> usize {
        self.pool.links().iter().filter(|link| link.is_connected()).count()
    }

    /// See [`ClientBuilder::client_id`].
    pub fn client_id(&self) -> Option<&str> {
        self.pool.profile.client_id.as_deref()
    }

    /// Moves each QUIC connection to a new local address, as after a change of network, and tells how many there
    /// were. Their sessions go on undisturbed.
    pub fn rebind(&self) -> Result<usize> {
        let rebinders: Vec<_> = self.pool.links().iter().filter_map(|link| link.rebinder()).collect();
        let failed = |error| Error::new(ErrorKind::Unreachable, format_args!("cannot move to a new address: {error}"));
        rebinders.iter().try_for_each(|rebinder| rebinder.rebind().map(drop)).map_err(failed)?;
        Ok(rebinders.len())
    }

    /// [Closes](Session::close) every session, and then the connections. It gives the first of their errors.
    ///
    /// If the broker is away, unconfirmed sends get one [`connect_timeout`](ClientBuilder::connect_timeout) more.
    pub async fn close(&self) -> Result<()> {
        let mut outcome = Ok(());
        for channel in self.pool.begin_closing() {
            outcome = outcome.and(channel.closed().await);
        }
        for link in self.pool.links() {
            link.ended().await;
        }
        outcome
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, connections) = (self.client_id(), self.connection_count());
        f.debug_struct("Client").field("client_id", &id).field("connections", &connections).finish_non_exhaustive()
    }
}
