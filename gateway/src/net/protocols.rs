//! Runs each connection's protocol: against an engine, or on a cluster's node against whichever engine leads.

use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use axum::Router;
use bytes::BytesMut;
use crossdock_amqp::Amqp;
use crossdock_amqp1::Amqp1;
use crossdock_engine::Peer;
use crossdock_native::Native;
use crossdock_quic::Sessions;
use crossdock_session::{Limits, Protocol, Transport};
use crossdock_stomp::Stomp;
use crossdock_tcp::Stream;
use crossdock_websocket::Carried;
use parking_lot::RwLock;
use tokio::io::{AsyncRead, AsyncWrite};

use super::after_login::AfterLogin;
use super::connections::{Connections, Service};
use super::driver::{drive, drive_from};
use super::lobby::Arrival;
use super::pacing::Paced;
use super::relay::Relay;
use super::sniffing::read_front;
use super::spread::Spread;
use super::{rounds, trunk};
use crate::config::Origins;
use crate::http::{self, App};

// The protocols, as operators see them.
const AMQP: &str = "AMQP 0-9-1";
const AMQP1: &str = "AMQP 1.0";
const STOMP: &str = "STOMP";
const WEB_STOMP: &str = "Web STOMP";
const WEB_TRANSPORT_STOMP: &str = "WebTransport STOMP";
const NATIVE: &str = "Native";
pub(crate) const NAMES: [&str; 6] = [AMQP, AMQP1, STOMP, WEB_STOMP, WEB_TRANSPORT_STOMP, NATIVE];

pub(super) struct Protocols {
    server: Server,
    stomp: crossdock_stomp::Settings,
    origins: Arc<RwLock<Origins>>,
    stewards_turn: Arc<tokio::sync::Mutex<()>>,
}

enum Server {
    /// The router is built for the first HTTP client. A further engine never has one, nor do most embedded brokers.
    Engine(Box<App>, OnceLock<Router>),
    Leader(Arc<Relay>),
}

impl Protocols {
    pub(super) fn of_engine(app: App, stomp: crossdock_stomp::Settings) -> Self {
        let (origins, router) = (Arc::clone(&app.origins), OnceLock::new());
        Self { server: Server::Engine(Box::new(app), router), stomp, origins, stewards_turn: Arc::default() }
    }

    pub(super) fn of_node(relay: Arc<Relay>, stomp: crossdock_stomp::Settings, origins: Arc<RwLock<Origins>>) -> Self {
        Self { server: Server::Leader(relay), stomp, origins, stewards_turn: Arc::default() }
    }

    pub(super) fn is_node(&self) -> bool {
        matches!(self.server, Server::Leader(_))
    }

    pub(super) fn serve<S>(
        self: &Arc<Self>,
        all: &Arc<Connections>,
        service: Service,
        stream: S,
        peer: Peer,
        arrival: Arrival,
    ) where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        match (service, &self.server) {
            (Service::Amqp, _) => self.serve_either_amqp(all, stream, peer, arrival),
            (Service::Stomp, _) => {
                let protocol = Stomp::new(arrival.at, all.limits, self.stomp);
                self.run(all, protocol, Stream::new(stream), Peer { protocol: STOMP, ..peer }, arrival);
            }
            (Service::WebSocket, _) => self.upgrade(all, stream, peer, arrival),
            (_, Server::Leader(relay)) => relay.serve(all, service, Box::new(stream), peer, arrival),
            (Service::Native, Server::Engine(app, _)) => {
                native(app, all, Stream::new(stream), peer, arrival, || {});
            }
            (Service::Http, Server::Engine(app, router)) => {
                let router = router.get_or_init(|| http::router(App::clone(app)));
                let peer = Peer { protocol: http::PROTOCOL, ..peer };
                let serving = http::serve(router.clone(), stream, peer, arrival.clone(), all.limits.login_timeout);
                all.spawn_stranger_until_shutdown(&arrival, serving);
            }
            (Service::Steward, Server::Engine(app, _)) => {
                all.spawn_until_shutdown(rounds::obey(app.engine.clone(), Arc::clone(&self.stewards_turn), stream));
            }
            (Service::Trunk, Server::Engine(app, _)) => trunk::serve(all, Box::new(stream), app.engine.connect(peer)),
        }
    }

    fn serve_either_amqp<S>(self: &Arc<Self>, all: &Arc<Connections>, mut stream: S, peer: Peer, arrival: Arrival)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let (this, has_certificate) = (Arc::clone(self), peer.certificate.is_some());
        let reading = async move { read_front(&mut stream).await.map(|front| (front, stream)) };
        all.after_handshake("AMQP", arrival, reading, move |all, ((front, is_amqp1), stream), arrival| {
            if is_amqp1 {
                let protocol = amqp1(arrival.at, all.limits, has_certificate);
                this.run_from(
                    front,
                    all,
                    protocol,
                    Stream::new(Paced::new(stream)),
                    Peer { protocol: AMQP1, ..peer },
                    arrival,
                );
            } else {
                let protocol = Amqp::new(arrival.at, all.limits).offering_external(has_certificate);
                this.run_from(front, all, protocol, Stream::new(stream), Peer { protocol: AMQP, ..peer }, arrival);
            }
        });
    }

    fn upgrade<S>(self: &Arc<Self>, all: &Arc<Connections>, stream: S, peer: Peer, arrival: Arrival)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let (this, origins) = (Arc::clone(self), Arc::clone(&self.origins));
        let upgrade = crossdock_websocket::accept(stream, all.limits, move |page| origins.read().allows(page));
        all.after_handshake("WebSocket", arrival, upgrade, move |all, socket, arrival| match &this.server {
            _ if socket.carried() == Carried::Amqp1 => {
                let protocol = amqp1(arrival.at, all.limits, peer.certificate.is_some());
                let socket = socket.awaiting_login(arrival.admission());
                this.run(all, protocol, socket, Peer { protocol: AMQP1, ..peer }, arrival);
            }
            _ if socket.carried() == Carried::Stomp => {
                this.run(
                    all,
                    Stomp::new(arrival.at, all.limits, this.stomp),
                    socket,
                    Peer { protocol: WEB_STOMP, ..peer },
                    arrival,
                );
            }
            Server::Engine(app, _) => native(app, all, socket, peer, arrival, || {}),
            Server::Leader(relay) => relay.serve_framed(all, (socket, || {}), peer, arrival),
        });
    }

    pub(super) fn native_on_quic(&self, all: &Connections, quic: quinn::Connection, peer: Peer, arrival: Arrival) {
        let sessions = Sessions::accept(quic.clone());
        // Until then a stranger can fill the buffers of one stream only.
        let after_login = move || Sessions::allow_all(&quic);
        match &self.server {
            Server::Engine(app, _) => native(app, all, sessions, peer, arrival, after_login),
            Server::Leader(relay) => relay.serve_framed(all, (sessions, after_login), peer, arrival),
        }
    }

    pub(super) fn web_transport(
        self: &Arc<Self>,
        all: &Arc<Connections>,
        quic: quinn::Connection,
        peer: Peer,
        arrival: Arrival,
    ) {
        let (this, origins) = (Arc::clone(self), Arc::clone(&self.origins));
        let opening = crossdock_quic::accept_web_transport(quic, move |page| origins.read().allows(page));
        all.after_handshake("WebTransport", arrival, opening, move |all, (stream, session), arrival| {
            all.spawn(session);
            let protocol = Stomp::new(arrival.at, all.limits, this.stomp);
            this.run(all, protocol, Stream::new(stream), Peer { protocol: WEB_TRANSPORT_STOMP, ..peer }, arrival);
        });
    }

    fn run(
        &self,
        all: &Connections,
        protocol: impl Protocol + Send + 'static,
        transport: impl Transport + Send + 'static,
        peer: Peer,
        arrival: Arrival,
    ) {
        self.run_from(BytesMut::new(), all, protocol, transport, peer, arrival);
    }

    /// `front` has been read from the transport already.
    fn run_from(
        &self,
        front: BytesMut,
        all: &Connections,
        protocol: impl Protocol + Send + 'static,
        transport: impl Transport + Send + 'static,
        peer: Peer,
        arrival: Arrival,
    ) {
        let (shutdown, guest) = (all.shutdown.child_token(), arrival.clone());
        let admit = move || guest.admit();
        match &self.server {
            Server::Engine(app, _) => {
                let backend = AfterLogin::new(app.engine.connect(peer), admit);
                all.spawn_stranger(&arrival, drive_from(front, protocol, transport, backend, shutdown));
            }
            Server::Leader(relay) => {
                let backend = AfterLogin::new(Spread::new(relay, peer), admit);
                all.spawn_stranger(&arrival, drive_from(front, protocol, transport, backend, shutdown));
            }
        }
    }
}

fn native(
    app: &App,
    all: &Connections,
    transport: impl Transport + Send + 'static,
    peer: Peer,
    arrival: Arrival,
    after_login: impl FnOnce() + Send + 'static,
) {
    let (protocol, guest) = (native_codec(app, all, &peer, &arrival), arrival.clone());
    let connection = AfterLogin::new(app.engine.connect(Peer { protocol: NATIVE, ..peer }).multiplexed(), move || {
        guest.admit();
        after_login();
    });
    all.spawn_stranger(&arrival, drive(protocol, transport, connection, all.shutdown.child_token()));
}

fn native_codec(app: &App, all: &Connections, peer: &Peer, arrival: &Arrival) -> Native {
    Native::new(arrival.at, all.limits).telling_of(app.cluster.as_ref().map(|seat| seat.greeting(peer)))
}

fn amqp1(accepted: Instant, limits: Limits, has_certificate: bool) -> Amqp1 {
    Amqp1::new(accepted, limits).offering_external(has_certificate).counting_down_by(|| SystemTime::now().into())
}
