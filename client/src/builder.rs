//! A client's settings. They are all checked by `connect`, and none that holds a secret is ever shown.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crossdock_native::MAX_SESSIONS;
use crossdock_session::{ClientKey, Secret};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::link::{Dialer, Endpoint, Pem, Profile, Routes, Trust, custom_dialer, tls_config};
use crate::pool::Pool;
use crate::value::checked_name;
use crate::{Client, Error, Result};

/// Sets up a [`Client`].
///
/// ```no_run
/// # async fn run() -> crossdock_client::Result<()> {
/// let client = crossdock_client::Client::builder()
///     .url("quic://a.example.com")
///     .url("crossdocks://b.example.com")
///     .credentials("ana", "secret")
///     .trust_pem_file("ca.pem")
///     .connect()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    targets: Vec<Target>,
    login: Option<(String, Secret)>,
    virtual_host: Option<String>,
    client_id: Option<String>,
    sessions_per_connection: usize,
    spare_sessions: usize,
    trust: Trust,
    identity: Option<(Pem, Pem)>,
    heartbeat: Duration,
    connect_timeout: Duration,
    back_off: (Duration, Duration),
    reconnect_limit: Option<Duration>,
    learns_members: bool,
}

#[derive(Clone)]
enum Target {
    Url(String),
    Custom(Dialer),
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self {
            targets: Vec::new(),
            login: None,
            virtual_host: None,
            client_id: None,
            sessions_per_connection: 10,
            spare_sessions: 2,
            trust: Trust::default(),
            identity: None,
            heartbeat: Duration::from_secs(10),
            connect_timeout: Duration::from_secs(10),
            back_off: (Duration::from_millis(50), Duration::from_secs(5)),
            reconnect_limit: None,
            learns_members: true,
        }
    }
}

impl ClientBuilder {
    /// Adds a broker to try. They are tried in order, starting from the one that last worked.
    ///
    /// | Form | Default port |
    /// |---|---|
    /// | `crossdock://user:password@host:port/vhost`; likewise `quic://` | 4747 |
    /// | `crossdocks://`, for TLS | 4748 |
    /// | `ws://user:password@host:port/path?vhost=name`, where the default path is `/ws`; likewise `wss://` | 80, 443 |
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.targets.push(Target::Url(url.into()));
        self
    }

    /// Adds a broker that is reached by a stream of the application's own making, such as a tunnel.
    /// `dial` is called for each connection and reconnection.
    pub fn dial_with<D, F, S>(mut self, dial: D) -> Self
    where
        D: Fn() -> F + Send + Sync + 'static,
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        self.targets.push(Target::Custom(custom_dialer(dial)));
        self
    }

    /// Whether to use the members that a cluster tells of, beside the URLs given here. By default it does.
    ///
    /// Turn it off behind a load balancer, or to stay on one node.
    pub fn learn_members(mut self, learns: bool) -> Self {
        self.learns_members = learns;
        self
    }

    /// The login, for each URL that has none of its own.
    pub fn credentials(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.login = Some((user.into(), Secret(password.into().into_bytes())));
        self
    }

    /// The virtual host, for each URL that names none. The default is `/`.
    pub fn virtual_host(mut self, name: impl Into<String>) -> Self {
        self.virtual_host = Some(name.into());
        self
    }

    /// JMS's client id: a name that only one client may have at a time, to which its subscriptions belong.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.client_id = Some(id.into());
        self
    }

    /// How many sessions share a socket: 10 by default, and at most 2,047. With 1, none do.
    pub fn sessions_per_connection(mut self, count: usize) -> Self {
        self.sessions_per_connection = count;
        self
    }

    /// How many sessions to keep open ahead of need: 2 by default. No socket is ever opened for their sake.
    pub fn spare_sessions(mut self, count: usize) -> Self {
        self.spare_sessions = count;
        self
    }

    /// Trusts the certificates in a PEM file, in place of the system's roots. Each call adds to the earlier ones.
    pub fn trust_pem_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.trust.named.push(Pem::File(path.into()));
        self
    }

    /// Trusts the certificates in PEM text. See [`trust_pem_file`](Self::trust_pem_file).
    pub fn trust_pem(mut self, text: impl Into<Vec<u8>>) -> Self {
        self.trust.named.push(Pem::Text(text.into()));
        self
    }

    /// Trusts the system's roots even though other certificates are named.
    pub fn trust_system_roots(mut self) -> Self {
        self.trust.also_system = true;
        self
    }

    /// The PEM files of a certificate chain and its key, to show to a broker that asks.
    pub fn client_certificate_files(mut self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.identity = Some((Pem::File(chain.into()), Pem::File(key.into())));
        self
    }

    /// Like [`ClientBuilder::client_certificate_files`], from PEM text.
    pub fn client_certificate_pem(mut self, chain: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.identity = Some((Pem::Text(chain.into()), Pem::Text(key.into())));
        self
    }

    /// How often each end speaks when idle: 10 seconds by default, and never if zero. Three times as long a silence
    /// counts as a break.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.heartbeat = interval;
        self
    }

    /// How long each URL gets to connect and log in: 10 seconds by default.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// The pause between rounds of reconnection, which doubles from `first` to `longest`: by default from 50
    /// milliseconds to 5 seconds. Each is shortened at random by up to half.
    pub fn reconnect_back_off(mut self, first: Duration, longest: Duration) -> Self {
        self.back_off = (first, longest);
        self
    }

    /// How long to try to reconnect before a connection's sessions fail. By default there is no limit, and zero
    /// turns reconnection off.
    pub fn reconnect_limit(mut self, limit: Duration) -> Self {
        self.reconnect_limit = Some(limit);
        self
    }

    /// Opens the first connection. It tries each URL once, so that a mistake shows at once.
    pub async fn connect(self) -> Result<Client> {
        let (sessions_per_connection, spare_sessions) = (self.sessions_per_connection, self.spare_sessions);
        if !(1..=MAX_SESSIONS as usize).contains(&sessions_per_connection) {
            return Err(Error::invalid(format_args!("`sessions_per_connection` must be from 1 to {MAX_SESSIONS}")));
        }
        let profile = Arc::new(self.into_profile().await?);
        Ok(Client::of(Pool::connect(profile, sessions_per_connection, spare_sessions).await?))
    }

    async fn into_profile(self) -> Result<Profile> {
        let (endpoints, (first_delay, longest_delay)) = (self.endpoints()?, self.back_off);
        if first_delay.is_zero() || first_delay > longest_delay {
            return Err(Error::invalid("`reconnect_back_off` must start above zero, and not above its longest pause"));
        }
        if self.client_id.as_deref() == Some("") {
            return Err(Error::invalid("a client id must not be empty"));
        }
        let (trust, identity) = (self.trust, self.identity);
        let tls = if endpoints.iter().any(Endpoint::is_secure) {
            let config = tokio::task::spawn_blocking(move || tls_config(&trust, identity.as_ref()));
            Some(config.await.map_err(|_| Error::closed("runtime"))??)
        } else {
            if !trust.named.is_empty() || identity.is_some() {
                tracing::warn!("certificates are set, but no URL uses TLS; write crossdocks://, wss:// or quic://");
            }
            None
        };
        Ok(Profile {
            routes: Routes::new(endpoints, self.learns_members),
            tls,
            key: ClientKey(uuid::Uuid::new_v4().as_u128()),
            client_id: self.client_id.map(|id| checked_name("a client id", &id)).transpose()?,
            heartbeat: self.heartbeat,
            connect_timeout: self.connect_timeout,
            first_delay,
            longest_delay,
            reconnect_limit: self.reconnect_limit,
            temporary_queues: Default::default(),
        })
    }

    fn endpoints(&self) -> Result<Vec<Endpoint>> {
        if self.targets.is_empty() {
            return Err(Error::invalid("there is no broker to connect to; give one with `ClientBuilder::url`"));
        }
        let virtual_host =
            self.virtual_host.as_deref().map(|it| checked_name("a virtual host's name", it)).transpose()?;
        let login = match &self.login {
            Some((user, password)) => Some((checked_name("a user's name", user)?, password.clone())),
            None => None,
        };
        let endpoints = self.targets.iter().zip(1..).map(|(target, number)| {
            let mut endpoint = match target {
                Target::Url(url) => {
                    Endpoint::parse(url).map_err(|it| it.within(format!("URL {number} is not valid")))?
                }
                Target::Custom(dial) => Endpoint::custom(Arc::clone(dial)),
            };
            endpoint.login = endpoint.login.or_else(|| login.clone());
            endpoint.virtual_host = endpoint.virtual_host.or_else(|| virtual_host.clone());
            Ok(endpoint)
        });
        endpoints.collect()
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints = self.endpoints().map(|all| all.iter().map(Endpoint::to_string).collect::<Vec<_>>());
        f.debug_struct("ClientBuilder")
            .field("urls", &endpoints)
            .field("client_id", &self.client_id)
            .field("sessions_per_connection", &self.sessions_per_connection)
            .finish_non_exhaustive()
    }
}
