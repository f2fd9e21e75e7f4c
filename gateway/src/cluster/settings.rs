//! A node's settings outlast its engines: each starts from the latest, and a running one takes a reload at once.

use std::sync::Arc;

use crossdock_cluster::{Node, Tenure};
use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::config::Origins;
use crate::embed::Hooks;
use crate::error::internal;
use crate::instance::Instance;
use crate::login::FileHashes;
use crate::net::Server;
use crate::reload::{EngineReloader, Prepared};
use crate::{CertificateReloader, Config, ConfigError, Error, Reloaded};

pub(crate) struct NodeSettings {
    /// The broker's, whichever the caller runs on.
    pub(crate) runtime: Handle,
    hooks: Hooks,
    certificates: CertificateReloader,
    origins: Arc<RwLock<Origins>>,
    started_with: Config,
    /// Held throughout a reload, and while an engine starts. The hashes spare a new leader the time that they take.
    latest: Mutex<(Config, FileHashes)>,
    engine: RwLock<Option<EngineReloader>>,
}

impl NodeSettings {
    pub(super) fn new(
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
            hooks,
            certificates,
            origins,
            started_with: config,
            latest,
            engine: RwLock::default(),
        })
    }

    pub(crate) fn engine(&self) -> Option<EngineReloader> {
        self.engine.read().clone()
    }

    pub(super) async fn start_engine(&self, tenure: &Tenure, node: &Node, ports: &Server) -> Result<Instance, Error> {
        let latest = self.latest.lock().await;
        let (config, hashes) = latest.clone();
        let (config, prepared) = self.prepare(|| Ok(config), hashes).await?;
        let instance =
            Instance::start(config, self.hooks.clone(), prepared, tenure.store(), Some((node, ports))).await?;
        *self.engine.write() = Some(instance.reloader.clone());
        Ok(instance)
    }

    pub(super) fn forget_engine(&self) {
        self.engine.write().take();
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
