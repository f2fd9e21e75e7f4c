//! One node of a cluster, as its owner sees it. It takes part in one Raft group for each engine.

mod answering;
mod arrival;
mod balance;
mod duties;
mod founding;
mod group;
mod membership;
mod office;
mod orders;
mod promotion;
mod seat;
mod supervision;
mod trimming;

use std::path::PathBuf;
use std::sync::Arc;

use crossdock_engine::store::StoreError;
use crossdock_store::{DiskSettings, Formats};
use parking_lot::RwLock;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_blocking};

pub use self::answering::Relayed;
pub use self::group::{Group, Leader};
pub(crate) use self::membership::NOT_LEADING;
use crate::census::Census;
use crate::operator::with_leaders_views;
use crate::storage::{Home, engine_folder, engines_in};
use crate::{Directory, Status, Tenure};

pub struct Settings {
    pub directory: Arc<Directory>,
    pub folder: PathBuf,
    pub disk: DiskSettings,
    pub formats: Formats,
    /// The least number of engines.
    pub engines: usize,
}

#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    settings: Settings,
    first: Arc<Group>,
    /// By engine, from the first.
    groups: RwLock<Vec<Arc<Group>>>,
    /// How many groups there are.
    engines: watch::Sender<usize>,
}

impl Node {
    /// Locks the data folder. The node does nothing until it is [run](Node::run).
    pub async fn claim(settings: Settings) -> Result<Self, StoreError> {
        let (directory, folder) = (Arc::clone(&settings.directory), settings.folder.clone());
        let (name, is_alone) = (directory.own.name.clone(), directory.members.len() == 1);
        let claim = move || {
            let home = Home::claim(&folder, &name, is_alone, settings.formats, settings.disk)?;
            Ok::<_, StoreError>((home, engines_in(&folder)))
        };
        let (home, on_disk) = spawn_blocking(claim).await??;
        let census = Census { engines: on_disk.max(settings.engines), established: home.identity().established };
        let first = Arc::new(Group::first(directory, home));
        first.census.learn(census);
        let groups = RwLock::new(vec![Arc::clone(&first)]);
        let node = Self(Arc::new(Shared { settings, first, groups, engines: watch::Sender::new(1) }));
        node.claim_further().await.map(|()| node)
    }

    /// Adds a group for each engine that the node has learnt of.
    async fn claim_further(&self) -> Result<(), StoreError> {
        let Settings { ref folder, disk, formats, .. } = self.0.settings;
        for engine in self.engines()..self.0.first.census.get().engines {
            let (folder, name) = (engine_folder(folder, engine), self.name().to_owned());
            let home = spawn_blocking(move || Home::claim(&folder, &name, false, formats, disk)).await??;
            self.0.groups.write().push(Arc::new(Group::further(&self.0.first, engine, home)));
            self.0.engines.send_replace(engine + 1);
        }
        Ok(())
    }

    /// The task ends when the node is stopped or removed, or its disk fails. Each time that it leads an engine, it gives
    /// a tenure.
    pub fn run(&self) -> (JoinHandle<Result<(), StoreError>>, mpsc::Receiver<Tenure>) {
        let (offers, tenures) = mpsc::channel(1);
        (tokio::spawn(supervision::supervise(self.clone(), offers)), tenures)
    }

    /// First hands over what it leads, if another node can take it.
    pub fn stop(&self) {
        self.0.first.is_draining.send_replace(true);
        self.0.first.stop.cancel();
    }

    /// How many engines are in use. It only ever rises.
    pub fn engines(&self) -> usize {
        *self.0.engines.borrow()
    }

    pub fn watch_engines(&self) -> watch::Receiver<usize> {
        self.0.engines.subscribe()
    }

    /// The whole cluster soon has at least so many.
    pub fn raise_engines_to(&self, engines: usize) {
        self.0.first.census.learn(Census { engines, ..Census::default() });
    }

    pub fn first_group(&self) -> Arc<Group> {
        Arc::clone(&self.0.first)
    }

    /// There is one for every number below [`Node::engines`].
    pub fn group(&self, engine: usize) -> Option<Arc<Group>> {
        self.0.groups.read().get(engine).cloned()
    }

    fn groups(&self) -> Vec<Arc<Group>> {
        self.0.groups.read().clone()
    }

    /// True while the node should have no clients.
    pub fn is_draining(&self) -> watch::Receiver<bool> {
        self.0.first.is_draining.subscribe()
    }

    pub fn name(&self) -> &str {
        &self.0.first.directory.own.name
    }

    /// The first engine's group, as this node sees it.
    pub fn status(&self) -> Status {
        self.0.first.status()
    }

    /// Each engine's group, as its leader sees it if that answers.
    pub async fn survey(&self) -> Vec<Status> {
        with_leaders_views(&self.0.first.directory, self.views()).await
    }

    fn views(&self) -> Vec<Status> {
        self.groups().iter().map(|group| group.status()).collect()
    }
}
