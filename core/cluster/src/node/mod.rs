//! One node of a cluster, as its owner sees it.

mod answering;
mod arrival;
mod duties;
mod membership;
mod office;
mod seat;
mod trimming;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crossdock_engine::store::StoreError;
use crossdock_store::{DiskSettings, Formats};
use parking_lot::RwLock;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

pub use self::answering::Relayed;
use self::seat::Seat;
use crate::net::Call;
use crate::storage::Home;
use crate::types::{Member, NodeId};
use crate::{Directory, Link, Status, Tenure};

pub struct Settings {
    pub directory: Arc<Directory>,
    pub folder: PathBuf,
    pub disk: DiskSettings,
    pub formats: Formats,
}

/// The leader that a node is in touch with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    id: NodeId,
    term: u64,
    member: Member,
    pub is_this_node: bool,
}

#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    directory: Arc<Directory>,
    home: Arc<Home>,
    /// None while Raft is not running.
    seat: RwLock<Option<Arc<Seat>>>,
    is_founding: RwLock<bool>,
    leader: watch::Sender<Option<Leader>>,
    is_draining: watch::Sender<bool>,
    stop: CancellationToken,
}

impl Node {
    /// Locks the data folder. The node does nothing until it is [run](Node::run).
    pub async fn claim(Settings { directory, folder, disk, formats }: Settings) -> Result<Self, StoreError> {
        let (name, is_alone) = (directory.own.name.clone(), directory.members.len() == 1);
        let home = spawn_blocking(move || Home::claim(&folder, &name, is_alone, formats, disk)).await??;
        Ok(Self(Arc::new(Shared {
            directory,
            home: Arc::new(home),
            seat: RwLock::default(),
            is_founding: RwLock::default(),
            leader: watch::Sender::new(None),
            is_draining: watch::Sender::new(false),
            stop: CancellationToken::new(),
        })))
    }

    /// The task ends when the node is stopped or removed, or its disk fails. Each time that it leads, it gives a tenure.
    pub fn run(&self) -> (JoinHandle<Result<(), StoreError>>, mpsc::Receiver<Tenure>) {
        let (shared, (offers, tenures)) = (Arc::clone(&self.0), mpsc::channel(1));
        let running = tokio::spawn(async move {
            let outcome = duties::live(&shared, &offers).await;
            shared.home.release();
            outcome
        });
        (running, tenures)
    }

    /// Hands leadership over first, if it has it and another node can take it.
    pub fn stop(&self) {
        self.0.is_draining.send_replace(true);
        self.0.stop.cancel();
    }

    pub fn leader(&self) -> watch::Receiver<Option<Leader>> {
        self.0.leader.subscribe()
    }

    /// True while the node should have no clients.
    pub fn is_draining(&self) -> watch::Receiver<bool> {
        self.0.is_draining.subscribe()
    }

    pub fn name(&self) -> &str {
        &self.0.directory.own.name
    }

    pub fn status(&self) -> Status {
        self.0.status()
    }

    /// A link that the leader's owner gets from [`Node::answer`].
    pub async fn relay_to(&self, leader: &Leader) -> io::Result<Link> {
        let from = self.0.seat().map_err(io::Error::other)?.id;
        let mut link = self.0.directory.link(&leader.member).await?;
        link.send(&Call::Relay { from }).await.map(|()| link)
    }
}

impl Shared {
    fn seat(&self) -> Result<Arc<Seat>, String> {
        self.seat.read().clone().ok_or_else(|| "the node has not joined a cluster".into())
    }

    fn status(&self) -> Status {
        let (node, leader) = (&self.directory.own.name, self.leader.borrow().as_ref().map(|leader| leader.id));
        match self.seat() {
            Ok(seat) => Status::of(node, leader, &seat.metrics()),
            Err(_) => Status { node: node.clone(), ..Status::default() },
        }
    }
}
