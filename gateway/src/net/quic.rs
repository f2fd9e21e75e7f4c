//! Accepts QUIC connections, and serves the protocol that each chose by ALPN.
//!
//! A UDP packet may name any sender, so under load a client must prove its address before it costs any memory.

use std::net::{Ipv4Addr, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdock_engine::Peer;
use crossdock_quic::{ALPN_STOMP, ALPN_WEB_TRANSPORT};
use quinn::crypto::rustls::HandshakeData;
use quinn::{Connection, ConnectionError, Endpoint};
use rustls::pki_types::CertificateDer;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::io::InspectReader;
use tokio_util::task::TaskTracker;

use super::connections::{Connections, Service};
use super::lobby::Arrival;
use crate::Listener;
use crate::tls::Tls;

const MAX_HANDSHAKES: usize = 4096;
/// Past this many, a handshake takes one more round trip.
const MAX_UNPROVEN_HANDSHAKES: usize = 256;
/// How many STOMP connections one QUIC connection may carry at a time.
const MAX_STOMP_STREAMS: u32 = 64;
/// How long it gets to send its last packets, which no kernel will do once the process has gone.
const CLOSING_GRACE: Duration = Duration::from_secs(1);
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn accept(connections: Arc<Connections>, endpoint: Endpoint, tls: Arc<Tls>) {
    let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
    let local_address = endpoint.local_addr().ok();
    while let Some(incoming) = endpoint.accept().await {
        let (address, unproven) = (incoming.remote_address(), Arrival::exempt());
        let _in_span = tracing::error_span!("connection", protocol = Listener::Quic.name(), peer = %address).entered();
        let is_busy = MAX_HANDSHAKES - handshakes.available_permits() >= MAX_UNPROVEN_HANDSHAKES;
        if is_busy && !incoming.remote_address_validated() {
            // It fails only for an address that is validated.
            let _ = incoming.retry();
        } else if let Ok(permit) = Arc::clone(&handshakes).try_acquire_owned() {
            tracing::debug!("accepted");
            let (config, lobby) = (Arc::clone(&tls.current().quic), Arc::clone(&connections.lobby));
            let handshake = async move {
                let _permit = permit;
                let connection = incoming.accept_with(config)?.await?;
                // Only now, or a packet in another's name could push a stranger out.
                lobby.wait_for_room().await;
                Ok::<_, ConnectionError>(connection)
            };
            connections.after_handshake("QUIC", unproven, handshake, move |connections, connection, unproven| {
                let arrival = connections.lobby.enter(unproven.at);
                let (address, certificate) = (Some(address), client_certificate(&connection));
                let peer = Peer {
                    address,
                    certificate,
                    local_address,
                    is_encrypted: true,
                    shares_address: true,
                    ..Peer::default()
                };
                match chosen_protocol(&connection).as_deref() {
                    Some(ALPN_STOMP) => {
                        let serving = serve_stomp(Arc::clone(connections), connection, peer, arrival.clone());
                        connections.spawn_stranger_until_shutdown(&arrival, serving);
                    }
                    Some(ALPN_WEB_TRANSPORT) => connections.serve_web_transport(connection, peer, arrival),
                    _ => connections.serve_native_on_quic(connection, peer, arrival),
                }
            });
        } else {
            incoming.refuse();
        }
    }
}

/// Returns once the last packets have gone and the port is free, so that another broker can take it.
pub(super) async fn close(endpoint: Endpoint) {
    endpoint.close(0u32.into(), b"the broker is stopping");
    let Ok(address) = endpoint.local_addr() else { return };
    if timeout(CLOSING_GRACE, endpoint.wait_idle()).await.is_err() {
        tracing::debug!("QUIC did not close in time");
        // A slow peer would hold the port for seconds more. Twice, since quinn also keeps its previous socket.
        for _ in 0..2 {
            let _ = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|spare| endpoint.rebind(spare));
        }
    }
    drop(endpoint);
    // quinn's own task lets go of the socket a moment later, and gives no sign. Another process may then take it.
    let deadline = Instant::now() + RELEASE_PATIENCE;
    while UdpSocket::bind(address).is_err() && Instant::now() < deadline {
        sleep(Duration::from_millis(1)).await;
    }
}

fn chosen_protocol(connection: &Connection) -> Option<Vec<u8>> {
    connection.handshake_data()?.downcast::<HandshakeData>().ok()?.protocol
}

fn client_certificate(connection: &Connection) -> Option<Vec<u8>> {
    let chain = connection.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?;
    chain.first().map(|certificate| certificate.to_vec())
}

/// Keep-alives would hold an unused connection for ever, so one with no stream is closed after a login timeout.
async fn serve_stomp(connections: Arc<Connections>, connection: Connection, peer: Peer, arrival: Arrival) {
    connection.set_max_concurrent_bi_streams(MAX_STOMP_STREAMS.into());
    crossdock_quic::widen_window(&connection);
    let streams = TaskTracker::new();
    streams.close();
    loop {
        let unused = async {
            streams.wait().await;
            sleep(connections.limits.login_timeout).await;
        };
        let (send, receive) = tokio::select! {
            Ok(stream) = connection.accept_bi() => stream,
            _ = connection.closed() => return,
            () = unused => return connection.close(0u32.into(), b"no stream is open"),
        };
        // The stream holds this until it is dropped.
        let in_use = streams.token();
        let receive = InspectReader::new(receive, move |_| _ = in_use.task_tracker());
        connections.serve(Service::Stomp, tokio::io::join(receive, send), peer.clone(), arrival.renewed());
    }
}
