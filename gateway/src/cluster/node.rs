//! A running node: ports that are always open, and behind them an engine for each time that it leads.

use std::sync::Arc;

use crossdock_cluster::{Deposed, Node, Settings, Tenure};
use parking_lot::RwLock;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_blocking};

use super::{NodeSettings, directory};
use crate::data::FORMATS;
use crate::embed::Hooks;
use crate::error::internal;
use crate::login::FileHashes;
use crate::net::{Local, Server};
use crate::tls::Tls;
use crate::{Config, Error};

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
        let claiming =
            Node::claim(Settings { directory, folder: store.data_dir().into(), disk: store.disk, formats: &FORMATS });
        let node = claiming.await.map_err(Error::Store)?;
        let (tls, config) = spawn_blocking(move || (Tls::open(&config), config)).await.map_err(internal)?;

        let (local, origins) = (watch::Sender::new(None), Arc::new(RwLock::new(config.origins().clone())));
        let server = Server::of_node(node.clone(), local.subscribe(), &config, Arc::clone(&origins), tls?)?;
        let (settings, server) = (NodeSettings::new(config, hooks, hashes, origins, &server), Arc::new(server));
        let (running, tenures) = node.run();
        let office = Office { node: node.clone(), ports: Arc::clone(&server), settings: Arc::clone(&settings), local };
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
    node: Node,
    ports: Arc<Server>,
    settings: Arc<NodeSettings>,
    local: watch::Sender<Option<Local>>,
}

impl Office {
    /// Ends with the node.
    async fn serve(self, mut tenures: mpsc::Receiver<Tenure>) -> Result<(), Error> {
        while let Some(tenure) = tenures.recv().await {
            let outcome = self.lead(&tenure).await;
            self.local.send_replace(None);
            self.settings.forget_engine();
            match outcome {
                Ok(()) => {}
                Err(Error::Store(cause)) if cause.is::<Deposed>() => tracing::warn!("{cause}"),
                Err(Error::Store(cause)) => tenure.fail(cause),
                Err(error) => {
                    self.node.stop();
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    async fn lead(&self, tenure: &Tenure) -> Result<(), Error> {
        let (mut instance, lease) =
            (self.settings.start_engine(tenure, &self.node, &self.ports).await?, tenure.lease());
        self.local.send_replace(Some(instance.server.as_local(lease.clone())));
        tracing::info!("this node leads, and serves");
        tokio::select! {
            () = tenure.asked_to_resign() => instance.stop().await,
            () = lease.ended() => instance.abandon().await.and(Err(Error::Store(Deposed.into()))),
            outcome = instance.failed() => outcome,
        }
    }
}
