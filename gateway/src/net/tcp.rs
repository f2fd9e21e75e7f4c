//! Accepts TCP connections, with TLS or without. The loop itself never waits for a peer.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossdock_engine::Peer;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use super::connections::{Connections, Service};
use crate::Listener;
use crate::tls::Tls;

const BACKLOG: u32 = 4096;
/// Accepting fails for want of descriptors, which only time can mend.
const ACCEPT_RETRY: Duration = Duration::from_millis(200);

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
        loop {
            match self.socket.accept().await.and_then(|accepted| accepted.0.set_nodelay(true).map(|()| accepted)) {
                Ok((stream, address)) => self.serve(&connections, stream, address),
                Err(error) => {
                    tracing::warn!(listener = self.listener.name(), %error, "cannot accept a connection");
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    fn serve(&self, connections: &Arc<Connections>, stream: TcpStream, address: SocketAddr) {
        let _in_span = tracing::error_span!("connection", protocol = self.listener.name(), peer = %address).entered();
        tracing::debug!("accepted");
        let (service, accepted) = (self.service, Instant::now());
        let peer = Peer { address: Some(address), local_address: stream.local_addr().ok(), ..Peer::default() };
        let Some(tls) = &self.tls else {
            return connections.serve(service, stream, peer, accepted);
        };
        let handshake = TlsAcceptor::from(Arc::clone(&tls.current().tcp)).accept(stream);
        connections.after_handshake("TLS", accepted, handshake, move |connections, stream| {
            let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
            let certificate = chain.first().map(|certificate| certificate.to_vec());
            connections.serve(service, stream, Peer { certificate, is_encrypted: true, ..peer }, accepted);
        });
    }
}
