//! Gives each connection a task, in which it shakes hands and then runs its protocol.
//!
//! One login timeout, counted from the accept, covers TLS, the WebSocket upgrade and the protocol's own greeting.

use std::fmt::Display;
use std::sync::Arc;

use crossdock_engine::Peer;
use crossdock_session::Limits;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::lobby::{Arrival, Lobby};
use super::protocols::Protocols;

/// What a stream of bytes carries, once any TLS is off it. Nodes tell each other by these names.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Service {
    Amqp,
    Stomp,
    WebSocket,
    Http,
    Native,
    /// Only ever from a node.
    Trunk,
    /// Only ever from the first engine, to an engine that holds parts of clustered queues.
    Steward,
}

/// What every connection shares.
pub(super) struct Connections {
    protocols: Arc<Protocols>,
    pub(super) limits: Limits,
    pub(super) lobby: Arc<Lobby>,
    pub(super) tasks: TaskTracker,
    /// Asks tasks to end. Each polls a child of it, because polling a token takes its lock.
    pub(super) shutdown: CancellationToken,
    /// Ends them.
    pub(super) cut_off: CancellationToken,
}

impl Connections {
    pub(super) fn new(protocols: Protocols, limits: Limits) -> Self {
        let cut_off = CancellationToken::new();
        Self {
            protocols: Arc::new(protocols),
            limits,
            lobby: Arc::default(),
            tasks: TaskTracker::new(),
            shutdown: cut_off.child_token(),
            cut_off,
        }
    }

    /// Whether other nodes of a cluster come in that way too.
    pub(super) fn takes_links(&self, service: Service) -> bool {
        matches!(service, Service::Native) && self.protocols.is_node()
    }

    pub(super) fn serve<S>(self: &Arc<Self>, service: Service, stream: S, peer: Peer, arrival: Arrival)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        self.protocols.serve(self, service, stream, peer, arrival);
    }

    pub(super) fn serve_native_on_quic(&self, quic: quinn::Connection, peer: Peer, arrival: Arrival) {
        self.protocols.native_on_quic(self, quic, peer, arrival);
    }

    pub(super) fn serve_web_transport(self: &Arc<Self>, quic: quinn::Connection, peer: Peer, arrival: Arrival) {
        self.protocols.web_transport(self, quic, peer, arrival);
    }

    /// Runs a handshake in a task that ends with it, so that a connection does not go on holding its memory.
    pub(super) fn after_handshake<T: Send, E: Display + Send>(
        self: &Arc<Self>,
        kind: &'static str,
        arrival: Arrival,
        handshake: impl Future<Output = Result<T, E>> + Send + 'static,
        proceed: impl FnOnce(&Arc<Self>, T, Arrival) + Send + 'static,
    ) {
        let (this, patience) = (Arc::clone(self), self.limits.login_timeout.saturating_sub(arrival.at.elapsed()));
        self.spawn_stranger_until_shutdown(&arrival.clone(), async move {
            match timeout(patience, handshake).await {
                Ok(Ok(outcome)) => proceed(&this, outcome, arrival),
                Ok(Err(error)) => tracing::info!(error = error.to_string(), "the {kind} handshake failed"),
                Err(_) => tracing::info!("the {kind} handshake took too long"),
            }
        });
    }

    /// For a task that has a goodbye to say.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_until(&self.cut_off, task);
    }

    pub(super) fn spawn_until_shutdown(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_until(&self.shutdown, task);
    }

    /// As [`Connections::spawn`], but the task also ends if its connection has to make way in the lobby.
    pub(super) fn spawn_stranger(&self, arrival: &Arrival, task: impl Future<Output = ()> + Send + 'static) {
        arrival.watch(self.spawn_until(&self.cut_off, task));
    }

    pub(super) fn spawn_stranger_until_shutdown(
        &self,
        arrival: &Arrival,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        arrival.watch(self.spawn_until(&self.shutdown, task));
    }

    fn spawn_until(&self, end: &CancellationToken, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        // Boxed, or each wrapper around it would hold a copy of its own.
        self.tasks.spawn(end.child_token().run_until_cancelled_owned(Box::pin(task)).in_current_span()).abort_handle()
    }
}
