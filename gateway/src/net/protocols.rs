//! Runs each connection's protocol against the engine.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use crossdock_amqp::Amqp;
use crossdock_cluster::Role;
use crossdock_engine::Peer;
use crossdock_native::{Cluster, Native};
use crossdock_quic::Sessions;
use crossdock_session::Transport;
use crossdock_stomp::Stomp;
use crossdock_tcp::Stream;
use tokio::io::{AsyncRead, AsyncWrite};

use super::after_login::AfterLogin;
use super::connections::{Connections, Service};
use super::driver::drive;
use crate::http::{self, App};

// The protocols, as operators see them.
const AMQP: &str = "AMQP 0-9-1";
const STOMP: &str = "STOMP";
const WEB_STOMP: &str = "Web STOMP";
const NATIVE: &str = "Native";

pub(super) struct Protocols {
    app: App,
    stomp: crossdock_stomp::Settings,
    router: Router,
}

impl Protocols {
    pub(super) fn new(app: App, stomp: crossdock_stomp::Settings) -> Arc<Self> {
        Arc::new(Self { router: http::router(app.clone()), app, stomp })
    }

    pub(super) fn serve<S>(
        self: &Arc<Self>,
        all: &Arc<Connections>,
        service: Service,
        stream: S,
        peer: Peer,
        accepted: Instant,
    ) where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        match service {
            Service::Amqp => {
                let protocol = Amqp::new(accepted, all.limits).offering_external(peer.certificate.is_some());
                let connection = self.app.engine.connect(Peer { protocol: AMQP, ..peer });
                all.spawn(drive(protocol, Stream::new(stream), connection, all.shutdown.child_token()));
            }
            Service::Stomp => self.stomp(all, STOMP, Stream::new(stream), peer, accepted),
            Service::Native => self.native(all, Stream::new(stream), peer, accepted),
            Service::WebSocket => {
                let (this, origins) = (Arc::clone(self), Arc::clone(&self.app.origins));
                let upgrade = crossdock_websocket::accept(stream, all.limits, move |page| origins.read().allows(page));
                all.after_handshake("WebSocket", accepted, upgrade, move |all, socket| match socket.is_native() {
                    true => this.native(all, socket, peer, accepted),
                    false => this.stomp(all, WEB_STOMP, socket, peer, accepted),
                });
            }
            Service::Http => {
                let peer = Peer { protocol: http::PROTOCOL, ..peer };
                all.spawn_until_shutdown(http::serve(self.router.clone(), stream, peer, all.limits.login_timeout))
            }
        }
    }

    fn stomp(
        &self,
        all: &Connections,
        name: &'static str,
        transport: impl Transport + Send + 'static,
        peer: Peer,
        accepted: Instant,
    ) {
        let connection = self.app.engine.connect(Peer { protocol: name, ..peer });
        all.spawn(drive(
            Stomp::new(accepted, all.limits, self.stomp),
            transport,
            connection,
            all.shutdown.child_token(),
        ));
    }

    fn native(&self, all: &Connections, transport: impl Transport + Send + 'static, peer: Peer, accepted: Instant) {
        let protocol = Native::new(accepted, all.limits).telling_of(self.cluster(&peer));
        let connection = self.app.engine.connect(Peer { protocol: NATIVE, ..peer }).multiplexed();
        all.spawn(drive(protocol, transport, connection, all.shutdown.child_token()));
    }

    pub(super) fn native_on_quic(&self, all: &Connections, quic: quinn::Connection, peer: Peer, accepted: Instant) {
        let sessions = Sessions::accept(quic.clone());
        // Until then a stranger can fill the buffers of one stream only.
        let protocol = AfterLogin::new(Native::new(accepted, all.limits), move || Sessions::allow_all(&quic));
        let connection = self.app.engine.connect(Peer { protocol: NATIVE, ..peer }).multiplexed();
        all.spawn(drive(protocol, sessions, connection, all.shutdown.child_token()));
    }

    fn cluster(&self, peer: &Peer) -> Option<Cluster> {
        let (node, is_tls) = self.app.cluster.as_ref()?;
        let members = node.status().members.into_iter().filter(|member| member.role != Role::Joining);
        let addresses = members.map(|member| member.address.into()).collect();
        Some(Cluster { is_leader: !peer.is_relayed, is_tls: *is_tls, addresses })
    }
}
