//! Accepts TCP connections, with TLS or without. The loop itself never waits for a peer.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdock_engine::Peer;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use super::connections::{Connections, Service};
use super::descriptors;
use super::lobby::Arrival;
use crate::Listener;
use crate::tls::Tls;

const BACKLOG: u32 = 4096;
/// Accepting fails for want of descriptors, which only time can mend.
const ACCEPT_RETRY: Duration = Duration::from_millis(200);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Port {
    pub(super) listener: Listener,
    pub(super) service: Service,
    pub(super) socket: TcpListener,
    pub(super) tls: Option<Arc<Tls>>,
}

pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit this, which finds peers that vanish without heart-beats.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl Port {
    pub(super) async fn accept(self, connections: Arc<Connections>) {
        let mut last_complaint = None::<Instant>;
        let mut complain = |cause: &dyn Display| {
            if last_complaint.is_none_or(|then| then.elapsed() >= COMPLAIN_EVERY) {
                last_complaint = Some(Instant::now());
                tracing::warn!(listener = self.listener.name(), error = %cause, "cannot accept a connection");
            }
        };
        // Clients that wait for a leader must not hold up the votes that would give them one. A place in that lobby is
        // free again with a connection's first bytes, so nobody waits for one.
        let takes_links = connections.takes_links(self.service);
        let lobby = if takes_links { Arc::default() } else { Arc::clone(&connections.lobby) };
        let is_privileged = takes_links || matches!(self.service, Service::Http);
        loop {
            match self.socket.accept().await.and_then(|accepted| accepted.0.set_nodelay(true).map(|()| accepted)) {
                Ok((stream, _)) if !descriptors::can_spare(&stream, is_privileged) => {
                    complain(&"the last descriptors are kept for the store; raise the limit on open files");
                }
                Ok((stream, address)) => {
                    if !takes_links {
                        lobby.wait_for_room().await;
                    }
                    let mut arrival = lobby.enter(Instant::now());
                    arrival.must_be_node = takes_links && !descriptors::can_spare(&stream, false);
                    self.serve(&connections, stream, address, arrival);
                }
                Err(error) => {
                    complain(&error);
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    fn serve(&self, connections: &Arc<Connections>, stream: TcpStream, address: SocketAddr, arrival: Arrival) {
        let _in_span = tracing::error_span!("connection", protocol = self.listener.name(), peer = %address).entered();
        tracing::debug!("accepted");
        let service = self.service;
        let peer = Peer { address: Some(address), local_address: stream.local_addr().ok(), ..Peer::default() };
        let Some(tls) = &self.tls else {
            return connections.serve(service, stream, peer, arrival);
        };
        let handshake = TlsAcceptor::from(Arc::clone(&tls.current().tcp)).accept(stream);
        connections.after_handshake("TLS", arrival, handshake, move |connections, stream, arrival| {
            let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
            let certificate = chain.first().map(|certificate| certificate.to_vec());
            connections.serve(service, stream, Peer { certificate, is_encrypted: true, ..peer }, arrival);
        });
    }
}
