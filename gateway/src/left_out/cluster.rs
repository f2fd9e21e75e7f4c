//! Stands in for `cluster/` without the feature `cluster`. The settings refuse `[cluster]`, so no node ever exists.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossdock_engine::Peer;
use crossdock_engine::store::StoreError;
use tokio::runtime::Handle;

use crate::config::Feature;
use crate::embed::Hooks;
use crate::login::FileHashes;
use crate::net::Server;
use crate::reload::EngineReloader;
use crate::{ClusterStatus, Config, ConfigError, Error, Reloaded};

pub(crate) const MAX_ENGINES: usize = 1;

pub(crate) type Deposed = Infallible;

pub(crate) fn check(_: &Config) -> Result<(), ConfigError> {
    Err(ConfigError::unplaced(Feature::CLUSTER.lack()))
}

/// Only a node's data folder has a file `node`.
pub(crate) fn journal_in(folder: &Path) -> Result<PathBuf, StoreError> {
    if folder.join("node").is_file() { Err(Feature::CLUSTER.lack().into()) } else { Ok(folder.into()) }
}

pub(crate) fn further_engines_in(_: &Path) -> Vec<(usize, PathBuf)> {
    Vec::new()
}

pub(crate) struct RunningNode {
    pub(crate) server: Arc<Server>,
    pub(crate) settings: Arc<NodeSettings>,
}

impl RunningNode {
    pub(crate) async fn start(_: Config, _: Hooks, _: FileHashes) -> Result<Self, Error> {
        Err(ConfigError::unplaced(Feature::CLUSTER.lack()).into())
    }

    pub(crate) async fn serve_until(self, _: impl Future<Output = ()>) -> Result<(), Error> {
        match self.settings.seat {}
    }
}

pub(crate) struct NodeSettings {
    pub(crate) runtime: Handle,
    seat: Seat,
}

impl NodeSettings {
    pub(crate) fn engine(&self) -> Option<EngineReloader> {
        match self.seat {}
    }

    pub(crate) async fn reload(&self, _: impl FnOnce() -> Result<Config, ConfigError>) -> Result<Reloaded, Error> {
        match self.seat {}
    }
}

#[derive(Clone)]
pub(crate) enum Seat {}

impl Seat {
    pub(crate) fn engines(&self) -> usize {
        match *self {}
    }

    pub(crate) async fn status(&self) -> ClusterStatus {
        match *self {}
    }

    pub(crate) async fn indispensable(&self, _: &Peer) -> Option<String> {
        match *self {}
    }

    pub(crate) fn greeting(&self, _: &Peer) -> crossdock_native::Cluster {
        match *self {}
    }
}
