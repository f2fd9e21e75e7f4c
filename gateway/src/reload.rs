//! Gives a running broker new settings.
//!
//! Everything that can fail is done before anything is changed, so a mistake changes nothing.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossdock_bridge::{Bridge, BridgeHandle};
use crossdock_engine::Options;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use crate::audit::Writer;
use crate::cluster::NodeSettings;
use crate::config::ThisBroker;
use crate::error::internal;
use crate::http::App;
use crate::instance::memory_share;
use crate::login::{Chain, FileHashes, Logins, Method};
use crate::tls::CertificateReloader;
use crate::{Config, ConfigError, Error};

/// What a configuration comes to once its files have been read and its passwords hashed.
pub(crate) struct Prepared {
    pub(crate) options: Options,
    pub(crate) chain: Chain,
    pub(crate) audit: Option<Writer>,
    pub(crate) hashes: FileHashes,
}

impl Prepared {
    /// Blocks.
    pub(crate) fn new(
        config: &Config,
        embedded: Option<Arc<dyn Method>>,
        earlier: &FileHashes,
    ) -> Result<Self, ConfigError> {
        config.check()?;
        let (chain, (accounts, hashes)) = (Chain::new(config, embedded)?, earlier.accounts(config.users())?);
        let audit = config.audit_file().map(Writer::open).transpose()?;
        Ok(Self { options: config.engine_options(accounts), chain, audit, hashes })
    }

    /// For a further engine, which has no users, quotas or audit log. It reads no file.
    pub(crate) fn bare(config: &Config) -> Self {
        let options = Options { access: Default::default(), ..config.engine_options(Vec::new()) };
        Self { options, chain: Chain::default(), audit: None, hashes: FileHashes::default() }
    }
}

/// The parts of a broker that a reload reaches.
pub(crate) struct Parts {
    pub(crate) app: App,
    pub(crate) logins: Logins,
    pub(crate) embedded: Option<Arc<dyn Method>>,
    pub(crate) certificates: CertificateReloader,
    pub(crate) this_broker: ThisBroker,
    pub(crate) started_with: Config,
}

struct Shared {
    parts: Parts,
    /// The broker's, whichever the caller runs on.
    runtime: Handle,
    /// Held throughout a reload.
    applied: Mutex<Applied>,
    is_stopped: AtomicBool,
}

struct Applied {
    hashes: FileHashes,
    /// One for each running bridge, in order.
    fingerprints: Vec<u64>,
}

#[derive(Clone)]
pub(crate) struct EngineReloader(Arc<Shared>);

/// Gives a running broker new settings, as `crossdock serve` does on SIGHUP.
///
/// It comes from [`Broker::reloader`](crate::Broker::reloader).
#[derive(Clone)]
pub struct Reloader(pub(crate) Target);

#[derive(Clone)]
pub(crate) enum Target {
    Engine(EngineReloader),
    Node(Arc<NodeSettings>),
}

/// What a reload has left undone.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reloaded {
    /// The settings, such as `listeners.amqp`, that differ from those in use and take effect only at a start.
    pub needs_restart: Vec<String>,
}

impl Reloader {
    /// Takes the users, rules, logins, limits, queue settings and bridges of `config`, and reads the certificates
    /// again. Only the bridges that have changed are restarted. On an error, nothing has changed.
    pub async fn reload(&self, config: Config) -> Result<Reloaded, Error> {
        self.reload_from(|| Ok(config)).await
    }

    /// For the command. Like [`Reloader::reload`], but calls `read` where it may block, and audits its mistake too.
    #[doc(hidden)]
    pub async fn reload_from(
        &self,
        read: impl FnOnce() -> Result<Config, ConfigError> + Send + 'static,
    ) -> Result<Reloaded, Error> {
        let target = self.0.clone();
        let runtime = match &self.0 {
            Target::Engine(engine) => &engine.0.runtime,
            Target::Node(node) => &node.runtime,
        };
        // A task of its own, so that dropping this future cannot leave the work half done.
        let reloading = runtime.spawn(async move {
            let outcome = match target {
                Target::Engine(engine) => engine.reload(read).await,
                Target::Node(node) => node.reload(read).await,
            };
            report(&outcome);
            outcome
        });
        reloading.await.map_err(internal)?
    }

    /// For the command: [`Broker::bridges`](crate::Broker::bridges), from a task that does not have the broker.
    #[doc(hidden)]
    pub fn bridges(&self) -> Vec<BridgeHandle> {
        match &self.0 {
            Target::Engine(engine) => engine.bridges(),
            Target::Node(node) => node.engine().as_ref().map(EngineReloader::bridges).unwrap_or_default(),
        }
    }
}

fn report(outcome: &Result<Reloaded, Error>) {
    match outcome {
        Ok(Reloaded { needs_restart }) => {
            if !needs_restart.is_empty() {
                tracing::warn!("these settings change only with a restart: {}", needs_restart.join(", "));
            }
            tracing::info!("reloaded the settings");
        }
        Err(cause) => tracing::error!(%cause, "keeping the old settings"),
    }
}

impl EngineReloader {
    pub(crate) fn new(parts: Parts, hashes: FileHashes) -> Self {
        let applied = Mutex::new(Applied { hashes, fingerprints: Vec::new() });
        Self(Arc::new(Shared { parts, runtime: Handle::current(), applied, is_stopped: AtomicBool::new(false) }))
    }

    fn bridges(&self) -> Vec<BridgeHandle> {
        self.0.parts.app.bridges.read().clone()
    }

    pub(crate) async fn reload(
        &self,
        read: impl FnOnce() -> Result<Config, ConfigError> + Send + 'static,
    ) -> Result<Reloaded, Error> {
        let outcome = self.apply(read).await;
        self.0.parts.app.audit.reload(outcome.as_ref().err().map(Error::to_string).as_deref());
        outcome
    }

    async fn apply(
        &self,
        read: impl FnOnce() -> Result<Config, ConfigError> + Send + 'static,
    ) -> Result<Reloaded, Error> {
        let mut applied = self.0.applied.lock().await;
        if self.0.is_stopped.load(Ordering::SeqCst) {
            return Err(internal("the broker has stopped"));
        }
        let (shared, earlier) = (Arc::clone(&self.0), applied.hashes.clone());
        let changing = spawn_blocking(move || {
            let (parts, config) = (&shared.parts, read()?);
            let bridges = parts.build_bridges(&config)?;
            let hashes = parts.take(&config, Prepared::new(&config, parts.embedded.clone(), &earlier)?);
            Ok::<_, ConfigError>((bridges, hashes, parts.started_with.changes_that_need_a_restart(&config)))
        });
        let (bridges, hashes, needs_restart) = changing.await.map_err(internal)??;
        applied.hashes = hashes;
        self.replace_bridges(&mut applied, bridges).await;
        Ok(Reloaded { needs_restart })
    }

    pub(crate) async fn start_bridges(&self) -> Result<(), Error> {
        let shared = Arc::clone(&self.0);
        let building = spawn_blocking(move || shared.parts.build_bridges(&shared.parts.started_with));
        let bridges = building.await.map_err(internal)??;
        self.replace_bridges(&mut *self.0.applied.lock().await, bridges).await;
        Ok(())
    }

    /// The old ones stop first, because a new one may need the same client id or subscription.
    async fn replace_bridges(&self, applied: &mut Applied, wanted: Vec<(u64, Bridge)>) {
        let running = applied.fingerprints.iter().copied().zip(self.bridges());
        let (kept, changed): (Vec<_>, Vec<_>) = running.partition(|(old, _)| wanted.iter().any(|(new, _)| new == old));
        join_all(changed.iter().map(|(_, bridge)| bridge.stop())).await;

        let mut bridges = self.0.parts.app.bridges.write();
        if !self.0.is_stopped.load(Ordering::SeqCst) {
            let keep_or_start = |(new, bridge): (u64, Bridge)| {
                let same = kept.iter().find(|(old, _)| *old == new);
                (new, same.map_or_else(|| bridge.start(), |(_, handle)| handle.clone()))
            };
            (applied.fingerprints, *bridges) = wanted.into_iter().map(keep_or_start).unzip();
        }
    }

    /// Lets a reload finish, refuses any more, and stops the bridges.
    pub(crate) async fn stop(&self) {
        self.0.is_stopped.store(true, Ordering::SeqCst);
        let _no_reload = self.0.applied.lock().await;
        join_all(self.bridges().iter().map(BridgeHandle::stop)).await;
    }

    /// Like [`EngineReloader::stop`], without waiting.
    pub(crate) fn abandon(&self) {
        self.0.is_stopped.store(true, Ordering::SeqCst);
        // The first poll gives the order. A clone of a handle would otherwise keep its bridge going.
        self.bridges().iter().for_each(|bridge| _ = bridge.stop().now_or_never());
    }
}

impl Parts {
    /// Each with its fingerprint, which is taken first, so that a file that changes meanwhile counts the next time.
    fn build_bridges(&self, config: &Config) -> Result<Vec<(u64, Bridge)>, ConfigError> {
        Ok(config.bridge_fingerprints()?.into_iter().zip(config.bridges(Some(&self.this_broker))?).collect())
    }

    /// Blocks.
    fn take(&self, config: &Config, Prepared { options, chain, audit, hashes }: Prepared) -> FileHashes {
        let memory_limit = memory_share(options.memory_limit, self.app.cluster.as_ref());
        self.app.engine.reconfigure(options.virtual_hosts, options.queue_rules, memory_limit);
        self.app.engine.reconfigure_access(options.access);
        self.logins.replace_chain(chain);
        *self.app.origins.write() = config.origins().clone();
        self.app.audit.switch_to(audit);
        // A failure has been logged, and the old certificates serve on.
        let _ = self.certificates.reload();
        hashes
    }
}

impl fmt::Debug for Reloader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reloader").finish_non_exhaustive()
    }
}
