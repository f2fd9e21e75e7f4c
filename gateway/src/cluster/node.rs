//! A running node: ports that are always open, and behind them an instance each time that it leads an engine.

use std::sync::Arc;
use std::time::Duration;

use crossdock_cluster::{Deposed, Node, Settings, Tenure};
use parking_lot::RwLock;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio::time::timeout;
use tracing::{Instrument, Span};

use super::NodeSettings;
use super::dial::directory;
use crate::data::FORMATS;
use crate::embed::Hooks;
use crate::error::internal;
use crate::login::FileHashes;
use crate::net::{Locals, Relay, Server};
use crate::tls::Tls;
use crate::{Config, Error};

/// After an engine could not start for a file of its settings.
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct RunningNode {
    node: Node,
    pub(crate) server: Arc<Server>,
    pub(crate) settings: Arc<NodeSettings>,
    work: JoinHandle<Result<(), Error>>,
}

impl RunningNode {
    pub(crate) async fn start(config: Config, hooks: Hooks, hashes: FileHashes) -> Result<Self, Error> {
        let (own, store) = (config.clone(), config.store());
        let directory = spawn_blocking(move || directory(&own)).await.map_err(internal)??;
        let (folder, engines) = (store.data_dir().into(), config.engines());
        let claiming = Node::claim(Settings { directory, folder, disk: store.disk, formats: &FORMATS, engines });
        let node = claiming.await.map_err(Error::Store)?;
        let (tls, config) = spawn_blocking(move || (Tls::open(&config), config)).await.map_err(internal)?;

        let (locals, origins) = (Arc::<Locals>::default(), Arc::new(RwLock::new(config.origins().clone())));
        let relay = Relay::new(node.clone(), Arc::clone(&locals));
        let server = Arc::new(Server::of_node(&relay, &config, Arc::clone(&origins), tls?)?);
        let settings = NodeSettings::new(node.clone(), config, hooks, hashes, origins, &server);
        let (running, tenures) = node.run();
        let office = Arc::new(Office { relay, ports: Arc::clone(&server), settings: Arc::clone(&settings), locals });
        let work = tokio::spawn(async move {
            let served = office.serve(tenures).await;
            served.and(running.await.map_err(internal)?.map_err(Error::Store))
        });
        Ok(Self { node, server, settings, work })
    }

    /// The ports stay open to the end, since the other nodes need them for the hand-over.
    pub(crate) async fn serve_until(mut self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let ended = tokio::select! {
            ended = &mut self.work => ended,
            () = stop => {
                self.node.stop();
                (&mut self.work).await
            }
        };
        self.node.stop();
        self.server.shut_down().await;
        ended.map_err(internal)?
    }
}

impl Drop for RunningNode {
    fn drop(&mut self) {
        self.server.cut_off()();
        self.node.stop();
    }
}

struct Office {
    relay: Arc<Relay>,
    ports: Arc<Server>,
    settings: Arc<NodeSettings>,
    locals: Arc<Locals>,
}

impl Office {
    /// Ends with the node.
    async fn serve(self: Arc<Self>, mut tenures: mpsc::Receiver<Tenure>) -> Result<(), Error> {
        let (mut held, mut outcome) = (JoinSet::new(), Ok(()));
        let mut following = Box::pin(self.settings.follow_engines());
        let mut is_running = true;
        while is_running || !held.is_empty() {
            tokio::select! {
                tenure = tenures.recv(), if is_running => match tenure {
                    Some(tenure) => _ = held.spawn(Arc::clone(&self).hold(tenure)),
                    None => is_running = false,
                },
                Some(ended) = held.join_next() => {
                    if let Err(error) = ended.map_err(internal).and_then(|ended| ended) {
                        self.relay.node().stop();
                        outcome = outcome.and(Err(error));
                    }
                }
                never = &mut following => match never {},
            }
        }
        outcome
    }

    async fn hold(self: Arc<Self>, tenure: Tenure) -> Result<(), Error> {
        let (engine, lease) = (tenure.engine(), tenure.lease());
        let span = if engine == 0 { Span::none() } else { tracing::error_span!("engine", number = engine) };
        let outcome = self.lead(&tenure).instrument(span.clone()).await;
        self.locals.set(engine, None);
        self.settings.forget_engine(engine);
        match outcome {
            Err(Error::Store(cause)) if cause.is::<Deposed>() => tracing::warn!(parent: &span, "{cause}"),
            Err(Error::Store(cause)) => tenure.fail(cause),
            Err(Error::Config(cause)) => {
                tracing::error!(parent: &span, %cause, "this node cannot lead until that is mended");
                _ = timeout(RETRY_AFTER, lease.ended()).await;
                tenure.decline();
            }
            outcome => return outcome,
        }
        Ok(())
    }

    async fn lead(&self, tenure: &Tenure) -> Result<(), Error> {
        let mut instance = match tenure.engine() {
            0 => self.settings.start_first(tenure, &self.relay, &self.ports).await?,
            _ => self.settings.start_further(tenure).await?,
        };
        let lease = tenure.lease();
        self.locals.set(tenure.engine(), Some(instance.server.as_local(lease.clone())));
        tracing::info!("this node leads, and serves");
        tokio::select! {
            () = tenure.asked_to_resign() => instance.stop().await,
            () = lease.ended() => instance.abandon().await.and(Err(Error::Store(Deposed.into()))),
            outcome = instance.failed() => outcome,
        }
    }
}
