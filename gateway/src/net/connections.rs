//! Gives each connection a task, in which it shakes hands and then runs its protocol.
//!
//! One login timeout, counted from the accept, covers TLS, the WebSocket upgrade and the protocol's own greeting.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use crossdock_amqp::Amqp;
use crossdock_engine::{Engine, Peer};
use crossdock_native::Native;
use crossdock_quic::Sessions;
use crossdock_session::{Limits, Transport};
use crossdock_stomp::Stomp;
use crossdock_tcp::Stream;
use parking_lot::RwLock;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::after_login::AfterLogin;
use super::driver::drive;
use crate::config::Origins;
use crate::http;

// The protocols, as operators see them.
const AMQP: &str = "AMQP 0-9-1";
pub(super) const STOMP: &str = "STOMP";
const WEB_STOMP: &str = "Web STOMP";
const NATIVE: &str = "Native";

/// What a stream of bytes carries, once any TLS is off it.
#[derive(Clone, Copy)]
pub(super) enum Service {
    Amqp,
    Stomp,
    WebSocket,
    Http,
    Native,
}

/// What every connection shares.
pub(super) struct Connections {
    engine: Engine,
    pub(super) limits: Limits,
    stomp: crossdock_stomp::Settings,
    router: Router,
    origins: Arc<RwLock<Origins>>,
    pub(super) tasks: TaskTracker,
    /// Asks tasks to end. Each polls a child of it, because polling a token takes its lock.
    pub(super) shutdown: CancellationToken,
    /// Ends them.
    pub(super) cut_off: CancellationToken,
}

impl Connections {
    pub(super) fn new(app: http::App, limits: Limits, stomp: crossdock_stomp::Settings) -> Self {
        let (engine, origins) = (app.engine.clone(), Arc::clone(&app.origins));
        let (router, cut_off) = (http::router(app), CancellationToken::new());
        let (tasks, shutdown) = (TaskTracker::new(), cut_off.child_token());
        Self { engine, limits, stomp, router, origins, tasks, shutdown, cut_off }
    }

    pub(super) fn serve<S>(self: &Arc<Self>, service: Service, stream: S, peer: Peer, accepted: Instant)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        match service {
            Service::Amqp => {
                let protocol = Amqp::new(accepted, self.limits).offering_external(peer.certificate.is_some());
                let connection = self.engine.connect(Peer { protocol: AMQP, ..peer });
                self.spawn(drive(protocol, Stream::new(stream), connection, self.shutdown.child_token()));
            }
            Service::Stomp => self.spawn(self.stomp(STOMP, Stream::new(stream), peer, accepted)),
            Service::Native => self.spawn(self.native(Stream::new(stream), peer, accepted)),
            Service::WebSocket => {
                let origins = Arc::clone(&self.origins);
                let upgrade = crossdock_websocket::accept(stream, self.limits, move |page| origins.read().allows(page));
                self.after_handshake("WebSocket", accepted, upgrade, move |this, socket| match socket.is_native() {
                    true => this.spawn(this.native(socket, peer, accepted)),
                    false => this.spawn(this.stomp(WEB_STOMP, socket, peer, accepted)),
                });
            }
            Service::Http => {
                let peer = Peer { protocol: http::PROTOCOL, ..peer };
                self.spawn_until_shutdown(http::serve(self.router.clone(), stream, peer, self.limits.login_timeout))
            }
        }
    }

    pub(super) fn stomp<T: Transport>(
        &self,
        name: &'static str,
        transport: T,
        peer: Peer,
        accepted: Instant,
    ) -> impl Future<Output = ()> + use<T> {
        let protocol = Stomp::new(accepted, self.limits, self.stomp);
        drive(protocol, transport, self.engine.connect(Peer { protocol: name, ..peer }), self.shutdown.child_token())
    }

    fn native<T: Transport>(&self, transport: T, peer: Peer, accepted: Instant) -> impl Future<Output = ()> + use<T> {
        let connection = self.engine.connect(Peer { protocol: NATIVE, ..peer }).multiplexed();
        drive(Native::new(accepted, self.limits), transport, connection, self.shutdown.child_token())
    }

    pub(super) fn serve_native_on_quic(&self, quic: quinn::Connection, peer: Peer, accepted: Instant) {
        let sessions = Sessions::accept(quic.clone());
        // Until then a stranger can fill the buffers of one stream only.
        let protocol = AfterLogin::new(Native::new(accepted, self.limits), move || Sessions::allow_all(&quic));
        let connection = self.engine.connect(Peer { protocol: NATIVE, ..peer }).multiplexed();
        self.spawn(drive(protocol, sessions, connection, self.shutdown.child_token()));
    }

    /// Runs a handshake in a task that ends with it, so that a connection does not go on holding its memory.
    pub(super) fn after_handshake<T: Send, E: Display + Send>(
        self: &Arc<Self>,
        kind: &'static str,
        accepted: Instant,
        handshake: impl Future<Output = Result<T, E>> + Send + 'static,
        proceed: impl FnOnce(&Arc<Self>, T) + Send + 'static,
    ) {
        let (this, patience) = (Arc::clone(self), self.limits.login_timeout.saturating_sub(accepted.elapsed()));
        self.spawn_until_shutdown(async move {
            match timeout(patience, handshake).await {
                Ok(Ok(outcome)) => proceed(&this, outcome),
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

    fn spawn_until(&self, end: &CancellationToken, task: impl Future<Output = ()> + Send + 'static) {
        // Boxed, or each wrapper around it would hold a copy of its own.
        self.tasks.spawn(end.child_token().run_until_cancelled_owned(Box::pin(task)).in_current_span());
    }
}
