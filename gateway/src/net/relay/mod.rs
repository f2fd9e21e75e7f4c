//! A node's clients are served by whichever node leads. Their bytes are passed on as they are, once any TLS is off them.
//!
//! Even the leader's own clients come this way, so that nothing reaches any client without the leader's lease, and so
//! that there is someone left to tell them when the engine is gone.

mod farewell;
mod pump;
mod quic;
mod upstream;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdock_cluster::{Io, Leader, Lease, MAGIC, Node, Relayed};
use crossdock_engine::Peer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use self::farewell::Cause;
pub(super) use self::quic::quic_as_stream;
use self::upstream::{Introduction, Upstream};
use super::connections::{Connections, Service};

/// How long a new client waits for the cluster to have a leader.
const PATIENCE: Duration = Duration::from_secs(5);
/// Health checks come over HTTP, and give up sooner.
const HTTP_PATIENCE: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(20);
/// How long a draining leader's engine gets to see its clients off itself.
const GRACE: Duration = Duration::from_secs(5);

/// The engine that runs on this node.
#[derive(Clone)]
pub(crate) struct Local {
    pub(super) connections: Arc<Connections>,
    pub(super) lease: Lease,
}

pub(super) struct Relay {
    node: Node,
    local: watch::Receiver<Option<Local>>,
}

impl Relay {
    pub(super) fn new(node: Node, local: watch::Receiver<Option<Local>>) -> Arc<Self> {
        Arc::new(Self { node, local })
    }

    pub(super) fn serve(
        self: &Arc<Self>,
        all: &Connections,
        service: Service,
        mut client: Box<dyn Io>,
        peer: Peer,
        accepted: Instant,
    ) {
        let (this, shutdown) = (Arc::clone(self), all.shutdown.child_token());
        let patience = all.limits.login_timeout.saturating_sub(accepted.elapsed());
        all.spawn(async move {
            // Other nodes come to the native port too.
            let mut front = vec![0; if matches!(service, Service::Native) { MAGIC.len() } else { 0 }];
            let reading = shutdown.run_until_cancelled(timeout(patience, client.read_exact(&mut front))).await;
            if !front.is_empty() && !matches!(reading, Some(Ok(Ok(_)))) {
                return;
            }
            if front != MAGIC {
                return this.serve_client(service, client, peer, &front).await;
            }
            if let Some(Some(relayed)) = shutdown.run_until_cancelled(this.node.answer(client)).await {
                this.serve_relayed(relayed).await;
            }
        });
    }

    async fn serve_client(&self, service: Service, client: Box<dyn Io>, peer: Peer, front: &[u8]) {
        // The bridges are the engine's, and need it until it has stopped.
        let is_bridge = peer.is_broker;
        let draining = || async {
            if is_bridge || self.node.is_draining().wait_for(|is_draining| *is_draining).await.is_err() {
                std::future::pending::<()>().await;
            }
        };
        let patience = if matches!(service, Service::Http) { HTTP_PATIENCE } else { PATIENCE };
        let found = tokio::select! {
            biased;
            () = draining() => Err(Cause::Draining),
            found = timeout(patience, self.find_leader(service, peer)) => found.map_err(|_| Cause::NoLeader),
        };
        let (mut upstream, leader) = match found {
            Ok(found) => found,
            Err(cause) => return pump::refuse(service, client, cause).await,
        };
        // If this fails, so will reading.
        let _ = upstream.input.write_all(front).await;
        let interruption = async {
            let mut now = self.node.leader();
            tokio::select! {
                _ = now.wait_for(|now| *now != leader), if leader.is_some() => Cause::LeaderLost,
                () = async {
                    draining().await;
                    sleep(if leader.is_none() { GRACE } else { Duration::ZERO }).await;
                } => Cause::Draining,
            }
        };
        pump::to_client(service, client, upstream, interruption).await;
    }

    /// Gives the leader too, unless that is this node.
    async fn find_leader(&self, service: Service, peer: Peer) -> (Upstream, Option<Leader>) {
        loop {
            if let Some(local) = self.local() {
                return (Upstream::local(&local, service, peer), None);
            }
            let mut leaders = self.node.leader();
            let leader = leaders.borrow_and_update().clone().filter(|leader| !leader.is_this_node && !peer.is_broker);
            if let Some(leader) = leader {
                let asking = async { Upstream::remote(self.node.relay_to(&leader).await.ok()?, service, &peer).await };
                tokio::select! {
                    upstream = asking => if let Some(upstream) = upstream { return (upstream, Some(leader)) },
                    _ = leaders.changed() => continue,
                }
            }
            sleep(RETRY_AFTER).await;
        }
    }

    fn local(&self) -> Option<Local> {
        self.local
            .borrow()
            .clone()
            .filter(|local| !local.lease.has_ended() && !local.connections.shutdown.is_cancelled())
    }

    /// Another node's client. Hanging up at once tells that node to ask again.
    async fn serve_relayed(&self, mut relayed: Relayed) {
        let Ok(Ok(introduction)) = timeout(PATIENCE, relayed.link.receive::<Introduction>()).await else { return };
        let Some(local) = self.local() else { return };
        if relayed.link.send(&()).await.is_ok() {
            let (service, peer) = introduction.into_parts();
            let (upstream, deserted) = (Upstream::local(&local, service, peer), relayed.deserted(local.lease.clone()));
            drop(local);
            tokio::select! {
                () = pump::to_node(relayed.link.into_stream(), upstream) => {}
                () = deserted => {}
            }
        }
    }
}
