//! A node's clients are served by whichever node leads, even if that is the same.
//!
//! AMQP and STOMP end at the client's node, and go on by a trunk. HTTP and the native protocol are passed on as bytes,
//! since their clients connect again by themselves.

mod buffer;
mod cause;
mod framed;
mod pump;
mod upstream;

use std::future::pending;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossdock_cluster::{Group, Io, Lease, MAGIC, MAX_ENGINES, Node, Relayed};
use crossdock_engine::{Peer, Via};
use crossdock_session::Transport;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select};
use parking_lot::RwLock;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

pub(super) use self::cause::Cause;
use self::upstream::{Introduction, Upstream};
use super::connections::{Connections, Service};
use super::lobby::Arrival;
use crate::Listener;

/// How long a client waits for the cluster to have a leader.
const PATIENCE: Duration = Duration::from_secs(5);
/// Health checks come over HTTP, and give up sooner.
const HTTP_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(20);
/// A node speaks at once, and a silent client must not sit on a descriptor that is kept for one.
const NODES_GREETING: Duration = Duration::from_secs(1);
/// How long a draining node leaves an answer time to come.
const GRACE: Duration = Duration::from_millis(500);

/// An engine that runs on this node.
#[derive(Clone)]
pub(crate) struct Local {
    pub(super) connections: Arc<Connections>,
    pub(super) lease: Lease,
}

/// The engines that run on this node, by their numbers.
#[derive(Default)]
pub(crate) struct Locals([RwLock<Option<Local>>; MAX_ENGINES]);

impl Locals {
    pub(crate) fn set(&self, engine: usize, local: Option<Local>) {
        *self.0[engine].write() = local;
    }

    fn serving(&self, engine: usize) -> Option<Local> {
        let local = self.0[engine].read().clone();
        local.filter(|local| !local.lease.has_ended() && !local.connections.shutdown.is_cancelled())
    }
}

/// The way to the leader of one engine.
pub(crate) struct Relay {
    node: Node,
    group: Arc<Group>,
    locals: Arc<Locals>,
    /// Once they are open.
    pub(super) listeners: Arc<OnceLock<Vec<(Listener, SocketAddr)>>>,
}

impl Relay {
    /// It leads to the first engine.
    pub(crate) fn new(node: Node, locals: Arc<Locals>) -> Arc<Self> {
        Arc::new(Self { group: node.first_group(), node, locals, listeners: Arc::default() })
    }

    pub(crate) fn node(&self) -> &Node {
        &self.node
    }

    /// How many engines are in use. It only ever rises.
    pub(crate) fn engines(&self) -> usize {
        self.node.engines()
    }

    /// There is one for every number below [`Relay::engines`].
    pub(crate) fn of_engine(self: &Arc<Self>, engine: usize) -> Option<Arc<Self>> {
        let (locals, listeners) = (Arc::clone(&self.locals), Arc::clone(&self.listeners));
        Some(Arc::new(Self { node: self.node.clone(), group: self.node.group(engine)?, locals, listeners }))
    }

    /// The engines that run on this node now.
    pub(crate) fn led_here(&self) -> Vec<usize> {
        (0..self.engines()).filter(|engine| self.locals.serving(*engine).is_some()).collect()
    }

    pub(super) fn serve(
        self: &Arc<Self>,
        all: &Connections,
        service: Service,
        mut client: Box<dyn Io>,
        peer: Peer,
        arrival: Arrival,
    ) {
        let (this, shutdown) = (Arc::clone(self), all.shutdown.child_token());
        let allowed = if arrival.must_be_node { NODES_GREETING } else { all.limits.login_timeout };
        let patience = allowed.saturating_sub(arrival.at.elapsed());
        all.spawn_stranger(&arrival.clone(), async move {
            // Other nodes come to the native port too. And the leader is not troubled with a client that says nothing.
            let mut front = [0; MAGIC.len()];
            let reading = shutdown.run_until_cancelled(timeout(patience, client.read_exact(&mut front))).await;
            if !matches!(reading, Some(Ok(Ok(_)))) {
                return;
            }
            if arrival.must_be_node && front != MAGIC {
                return tracing::warn!("refused a client, since descriptors are short; raise the limit on open files");
            }
            // Only the leader can tell whether it logs in, and has a lobby of its own.
            arrival.admit();
            if front != MAGIC || !matches!(service, Service::Native) || peer.is_broker {
                return this.serve_client(service, client, peer, &front).await;
            }
            if let Some(Some(relayed)) = shutdown.run_until_cancelled(this.node.answer(client)).await {
                this.serve_relayed(relayed).await;
            }
        });
    }

    /// For the native protocol over a transport that keeps its frames apart.
    pub(super) fn serve_framed(
        self: &Arc<Self>,
        all: &Connections,
        (transport, after_login): (impl Transport + Send + 'static, impl FnOnce() + Send + 'static),
        peer: Peer,
        arrival: Arrival,
    ) {
        let (stream, carrying) = framed::as_stream(transport, after_login);
        all.spawn(carrying);
        self.serve(all, Service::Native, Box::new(stream), peer, arrival);
    }

    pub(super) fn draining(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut is_draining = self.node.is_draining();
        async move { _ = is_draining.wait_for(|is_draining| *is_draining).await }
    }

    async fn serve_client(&self, service: Service, client: Box<dyn Io>, peer: Peer, front: &[u8]) {
        // The bridges are the engine's, and need it until it has stopped.
        let draining = if peer.is_broker { pending().boxed() } else { self.draining().then(|()| sleep(GRACE)).boxed() };
        match (self.find_leader(service, peer).await, service) {
            (Ok((mut upstream, leader_lost)), _) => {
                // If this fails, so will reading.
                let _ = upstream.input.write_all(front).await;
                pump::pump(client, upstream, async { _ = select(leader_lost, draining).await }).await;
            }
            (Err(cause), Service::Http) => pump::refuse(client, cause.as_http().as_bytes()).await,
            (Err(cause), _) => tracing::debug!(cause = cause.text(), "refused a client"),
        }
    }

    /// Also gives what completes once this node has lost touch with that leader.
    pub(super) async fn find_leader(
        &self,
        service: Service,
        peer: Peer,
    ) -> Result<(Upstream, BoxFuture<'static, ()>), Cause> {
        let patience = if matches!(service, Service::Http) { HTTP_PATIENCE } else { PATIENCE };
        // These are the first engine's, and work until that has stopped.
        let outlasts_draining = peer.is_broker || matches!(service, Service::Steward);
        tokio::select! {
            biased;
            () = self.draining(), if !outlasts_draining => Err(Cause::Draining),
            found = timeout(patience, self.keep_looking(service, &peer)) => found.map_err(|_| Cause::NoLeader),
        }
    }

    async fn keep_looking(&self, service: Service, peer: &Peer) -> (Upstream, BoxFuture<'static, ()>) {
        loop {
            if let Some(local) = self.locals.serving(self.group.engine()) {
                let upstream = Upstream::local(&local, service, peer.clone()).await;
                // An engine that resigns has closed its connections first.
                let lease = local.lease;
                return (upstream, async move { lease.ended().await }.boxed());
            }
            let mut leaders = self.group.leader();
            let leader = leaders.borrow_and_update().clone().filter(|leader| !leader.is_this_node && !peer.is_broker);
            if let Some(leader) = leader {
                let asking = async {
                    Upstream::remote(self.group.relay_to(&leader).await.ok()?, self.introduce(service, peer)).await
                };
                let upstream = tokio::select! {
                    upstream = asking => upstream,
                    _ = leaders.changed() => continue,
                };
                if let Some(upstream) = upstream {
                    return (upstream, async move { _ = leaders.changed().await }.boxed());
                }
            }
            sleep(RETRY_AFTER).await;
        }
    }

    fn introduce(&self, service: Service, peer: &Peer) -> Introduction {
        let listeners = self.listeners.get().filter(|_| matches!(service, Service::Http)).into_iter().flatten();
        let listeners = listeners.map(|(listener, address)| (listener.name().into(), *address)).collect();
        Introduction::of(service, peer.clone(), Via { node: self.node.name().into(), listeners })
    }

    /// Another node's client. Hanging up at once tells that node to ask again.
    async fn serve_relayed(&self, mut relayed: Relayed) {
        let Ok(Ok(introduction)) = timeout(PATIENCE, relayed.link.receive::<Introduction>()).await else { return };
        let Some(local) = self.locals.serving(relayed.engine) else { return };
        let (service, peer) = introduction.into_parts();
        // A further engine checks no login, so no client's own bytes may reach it.
        let is_allowed = relayed.engine == 0 || matches!(service, Service::Trunk | Service::Steward);
        if is_allowed && relayed.link.send(&()).await.is_ok() {
            let upstream = Upstream::local(&local, service, peer).await;
            let deserted = relayed.deserted(local.lease.clone());
            drop(local);
            pump::pump(relayed.link.into_stream(), upstream, deserted).await;
        }
    }
}
