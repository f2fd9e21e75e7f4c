//! A running broker, alone or as a node of a cluster.

use std::fmt;
use std::future::pending;
use std::net::SocketAddr;

use crossdock_bridge::BridgeHandle;
use tokio::task::spawn_blocking;

use crate::cluster::RunningNode;
use crate::embed::Hooks;
use crate::error::internal;
use crate::instance::{Instance, Post};
use crate::login::FileHashes;
use crate::net::Server;
use crate::reload::{Prepared, Target};
use crate::standby::claim_store;
use crate::{BrokerBuilder, Config, Error, Listener, Reloader};

/// A running broker. Dropping it cuts its clients off; [`Broker::shutdown`] stops it politely.
pub struct Broker(Kind);

enum Kind {
    Lone(Box<Instance>),
    Node(RunningNode),
}

impl Broker {
    /// Begins a broker for use inside an application.
    pub fn builder() -> BrokerBuilder {
        BrokerBuilder::new()
    }

    /// Starts a broker as `crossdock serve` does: recovers the store, and only then opens the ports and starts the
    /// bridges. With `store.shared`, it first waits for as long as another broker has the store. A cluster's node
    /// opens its ports at once, and serves whenever the cluster has a leader.
    pub async fn start(config: Config) -> Result<Self, Error> {
        Self::start_with(config, Hooks::default()).await
    }

    /// For the command. Like [`Broker::start`], but gives `None` if `stop` completes while it waits for a shared store.
    #[doc(hidden)]
    pub async fn start_unless(config: Config, stop: impl Future<Output = ()>) -> Result<Option<Self>, Error> {
        Self::stand_by(config, Hooks::default(), stop).await
    }

    pub(crate) async fn start_with(config: Config, hooks: Hooks) -> Result<Self, Error> {
        Ok(Self::stand_by(config, hooks, pending()).await?.expect("nothing stops the wait"))
    }

    async fn stand_by(config: Config, hooks: Hooks, stop: impl Future<Output = ()>) -> Result<Option<Self>, Error> {
        // First, so that a standby does not learn of a mistake only when it is needed. Hashing passwords blocks.
        let embedded = hooks.authenticator.clone();
        let prepare = move || Prepared::new(&config, embedded, &FileHashes::default()).map(|it| (it, config));
        let (prepared, config) = spawn_blocking(prepare).await.map_err(internal)??;
        if config.cluster().is_some() {
            return Ok(Some(Self(Kind::Node(RunningNode::start(config, hooks, prepared.hashes).await?))));
        }
        let Some(store) = claim_store(config.store(), stop).await? else { return Ok(None) };
        Ok(Some(Self(Kind::Lone(Box::new(Instance::start(config, hooks, prepared, store, Post::Lone).await?)))))
    }

    fn server(&self) -> &Server {
        match &self.0 {
            Kind::Lone(instance) => &instance.server,
            Kind::Node(node) => &node.server,
        }
    }

    /// The bridges of its configuration, in order. They stop with the broker, or when a reload changes them.
    /// In a cluster only the leader has them.
    pub fn bridges(&self) -> Vec<BridgeHandle> {
        self.reloader().bridges()
    }

    /// A handle that gives the broker new settings while it runs, as `crossdock serve` does on SIGHUP.
    pub fn reloader(&self) -> Reloader {
        Reloader(match &self.0 {
            Kind::Lone(instance) => Target::Engine(instance.reloader.clone()),
            Kind::Node(node) => Target::Node(node.settings.clone()),
        })
    }

    /// Begins a client that reaches this broker in process, with no socket.
    pub fn client(&self) -> crossdock_client::ClientBuilder {
        self.server().in_process.client(false)
    }

    /// Where a listener listens, unless it is off.
    pub fn address(&self, listener: Listener) -> Option<SocketAddr> {
        self.server().address(listener)
    }

    /// The certificate chain that the TLS and QUIC listeners present now, as PEM. `None` if they are all off.
    ///
    /// With no certificate configured, this is QUIC's self-signed one, for clients to trust.
    pub fn certificate_pem(&self) -> Option<String> {
        self.server().tls().map(|tls| tls.current().certificate_pem.clone())
    }

    /// Says goodbye to every client and flushes the store. When it returns, the ports and the data folder are free.
    pub async fn shutdown(self) -> Result<(), Error> {
        self.serve_until(async {}).await
    }

    /// Serves until `stop` completes, then says goodbye to every client and flushes the store.
    ///
    /// If the store fails first, it ends at once with that error. A node also ends once its cluster has removed it.
    pub async fn serve_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        match self.0 {
            Kind::Lone(mut instance) => tokio::select! {
                biased;
                () = stop => instance.stop().await,
                outcome = instance.failed() => outcome,
            },
            Kind::Node(node) => node.serve_until(stop).await,
        }
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("listeners", &self.server().addresses()).finish_non_exhaustive()
    }
}
