//! A node's settings outlast its engines: each starts from the latest, and a running one takes a reload at once.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use crossdock_cluster::{Node, Tenure};
use crossdock_engine::{Engine, Options};
use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::Seat;
use crate::config::Origins;
use crate::embed::Hooks;
use crate::error::internal;
use crate::instance::{Instance, Post, memory_share};
use crate::login::FileHashes;
use crate::net::{Relay, Server};
use crate::reload::{EngineReloader, Prepared};
use crate::tls::CertificateReloader;
use crate::{Config, ConfigError, Error, Reloaded};

pub(crate) struct NodeSettings {
    /// The broker's, whichever the caller runs on.
    pub(crate) runtime: Handle,
    node: Node,
    seat: Seat,
    hooks: Hooks,
    certificates: CertificateReloader,
    origins: Arc<RwLock<Origins>>,
    started_with: Config,
    /// Held throughout a reload, and while the first engine starts. The hashes spare a new leader the time that they take.
    latest: Mutex<(Config, FileHashes)>,
    /// The first engine's.
    reloader: RwLock<Option<EngineReloader>>,
    /// Those that run on this node, by their numbers.
    engines: RwLock<BTreeMap<usize, Engine>>,
}

impl NodeSettings {
    pub(super) fn new(
        node: Node,
        config: Config,
        hooks: Hooks,
        hashes: FileHashes,
        origins: Arc<RwLock<Origins>>,
        ports: &Server,
    ) -> Arc<Self> {
        let (runtime, certificates) = (Handle::current(), CertificateReloader(ports.tls().cloned()));
        let latest = Mutex::new((config.clone(), hashes));
        Arc::new(Self {
            runtime,
            seat: Seat::new(&node, &config),
            node,
            hooks,
            certificates,
            origins,
            started_with: config,
            latest,
            reloader: RwLock::default(),
            engines: RwLock::default(),
        })
    }

    pub(crate) fn engine(&self) -> Option<EngineReloader> {
        self.reloader.read().clone()
    }

    pub(super) async fn start_first(
        &self,
        tenure: &Tenure,
        relay: &Arc<Relay>,
        ports: &Server,
    ) -> Result<Instance, Error> {
        let latest = self.latest.lock().await;
        let (config, hashes) = latest.clone();
        let (config, prepared) = self.prepare(|| Ok(config), hashes).await?;
        let post = Post::First { seat: &self.seat, relay, ports };
        let instance = Instance::start(config, self.hooks.clone(), prepared, tenure.store(), post).await?;
        *self.reloader.write() = Some(instance.reloader.clone());
        self.engines.write().insert(tenure.engine(), instance.engine().clone());
        Ok(instance)
    }

    pub(super) async fn start_further(&self, tenure: &Tenure) -> Result<Instance, Error> {
        // Not under the lock, so that several can recover at once.
        let config = self.latest.lock().await.0.clone();
        let (prepared, post) = (Prepared::bare(&config), Post::Further { seat: &self.seat });
        let instance = Instance::start(config, Hooks::default(), prepared, tenure.store(), post).await?;
        let latest = self.latest.lock().await;
        self.reconfigure(instance.engine(), &latest.0);
        self.engines.write().insert(tenure.engine(), instance.engine().clone());
        Ok(instance)
    }

    pub(super) fn forget_engine(&self, engine: usize) {
        self.engines.write().remove(&engine);
        self.reloader.write().take_if(|_| engine == 0);
    }

    /// Divides the memory anew whenever there are more engines.
    pub(super) async fn follow_engines(&self) -> Infallible {
        let mut engines = self.node.watch_engines();
        loop {
            let latest = self.latest.lock().await;
            self.engines.read().values().for_each(|engine| self.reconfigure(engine, &latest.0));
            self.warn_of_too_few_engines(&latest.0);
            drop(latest);
            if engines.changed().await.is_err() {
                return pending().await;
            }
        }
    }

    fn reconfigure(&self, engine: &Engine, config: &Config) {
        let Options { virtual_hosts, queue_rules, memory_limit, .. } = Prepared::bare(config).options;
        engine.reconfigure(virtual_hosts, queue_rules, memory_share(memory_limit, Some(&self.seat)));
    }

    fn warn_of_too_few_engines(&self, config: &Config) {
        let in_use = self.node.engines();
        if let Some(setting) = config.cluster().and_then(|cluster| cluster.engines).filter(|it| *it < in_use) {
            tracing::warn!(setting, in_use, "`cluster.engines` is below the number in use, which never falls");
        }
    }

    pub(crate) async fn reload(
        &self,
        read: impl FnOnce() -> Result<Config, ConfigError> + Send + 'static,
    ) -> Result<Reloaded, Error> {
        let mut latest = self.latest.lock().await;
        let prepared = self.prepare(read, latest.1.clone()).await;
        let for_engine = prepared.as_ref().map(|(config, _)| config.clone()).map_err(ConfigError::unplaced);
        match self.engine() {
            // An engine that has stopped meanwhile has no say.
            Some(engine) => match engine.reload(|| for_engine).await {
                Err(mistake @ Error::Config(_)) if prepared.is_ok() => return Err(mistake),
                _ => {}
            },
            None if prepared.is_ok() => {
                let certificates = self.certificates.clone();
                // A failure has been logged, and the old certificates serve on.
                let _ = spawn_blocking(move || certificates.reload()).await;
            }
            None => {}
        }
        let (config, Prepared { hashes, .. }) = prepared?;
        let needs_restart = self.started_with.changes_that_need_a_restart(&config);
        *self.origins.write() = config.origins().clone();
        self.engines.read().range(1..).for_each(|(_, further)| self.reconfigure(further, &config));
        self.node.raise_engines_to(config.engines());
        self.warn_of_too_few_engines(&config);
        *latest = (config, hashes);
        Ok(Reloaded { needs_restart })
    }

    async fn prepare(
        &self,
        read: impl FnOnce() -> Result<Config, ConfigError> + Send + 'static,
        hashes: FileHashes,
    ) -> Result<(Config, Prepared), Error> {
        let embedded = self.hooks.authenticator.clone();
        let prepare =
            move || read().and_then(|config| Prepared::new(&config, embedded, &hashes).map(|it| (config, it)));
        Ok(spawn_blocking(prepare).await.map_err(internal)??)
    }
}
