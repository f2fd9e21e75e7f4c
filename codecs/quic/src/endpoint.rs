//! UDP sockets, and the settings of the connections on them.
//!
//! Every window is bounded. Until the broker allows it more, a client may open one bidirectional stream, and has one
//! stream's window for its whole connection.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{Connection, ConnectionError, Endpoint, EndpointConfig, TokioRuntime, TransportConfig, VarInt};
use quinn_proto::HashedConnectionIdGenerator;
use tokio::runtime::Handle;

use crate::Sessions;

/// Chooses the native protocol, with a stream for each session.
pub const ALPN_NATIVE: &[u8] = b"crossdock/1";
/// Chooses STOMP, with a stream for each STOMP connection.
pub const ALPN_STOMP: &[u8] = b"stomp";
/// Chooses HTTP/3, for STOMP over WebTransport.
pub const ALPN_WEB_TRANSPORT: &[u8] = b"h3";
/// The best first.
const ALPNS: [&[u8]; 3] = [ALPN_NATIVE, ALPN_STOMP, ALPN_WEB_TRANSPORT];

const STREAM_WINDOW_BYTES: u32 = 1 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;
/// HTTP/3's control stream, and QPACK's two (RFC 9114, 6.2).
const HTTP3_ONE_WAY_STREAMS: u32 = 3;
/// WebTransport requires that datagrams be allowed. None is read, and each pushes out the oldest.
const DATAGRAM_BUFFER_BYTES: usize = 1500;
const KEEP_ALIVE: Duration = Duration::from_secs(5);
const IDLE_TIMEOUT_MILLIS: u32 = 30_000;
/// Handshakes that have yet to be taken up, and what they may hold between them.
const MAX_WAITING_HANDSHAKES: usize = 4096;
const MAX_WAITING_BYTES: u64 = 16 << 20;

fn client_transport() -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(0u32.into())
        .max_concurrent_uni_streams(0u32.into())
        .datagram_receive_buffer_size(None)
        .stream_receive_window(STREAM_WINDOW_BYTES.into())
        .receive_window(CONNECTION_WINDOW_BYTES.into())
        .send_window(CONNECTION_WINDOW_BYTES.into())
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MILLIS).into()));
    config
}

/// It is fixed before ALPN is known, so every client is allowed what HTTP/3 needs.
fn server_transport() -> TransportConfig {
    let mut config = client_transport();
    config
        .max_concurrent_bidi_streams(1u32.into())
        .max_concurrent_uni_streams(HTTP3_ONE_WAY_STREAMS.into())
        .datagram_receive_buffer_size(Some(DATAGRAM_BUFFER_BYTES))
        .receive_window(STREAM_WINDOW_BYTES.into());
    config
}

/// Gives a client that may open many streams the room to use them.
pub fn widen_window(connection: &Connection) {
    connection.set_receive_window(CONNECTION_WINDOW_BYTES.into());
}

/// Whether a client that offers these by ALPN will get WebTransport.
pub fn chooses_web_transport<'a>(offered: impl Iterator<Item = &'a [u8]>) -> bool {
    let best = offered.filter_map(|offer| ALPNS.iter().position(|ours| *ours == offer)).min();
    best.is_some_and(|best| ALPNS[best] == ALPN_WEB_TRANSPORT)
}

/// The broker's settings, offering every protocol.
pub fn server_config(mut tls: rustls::ServerConfig) -> io::Result<quinn::ServerConfig> {
    tls.alpn_protocols = ALPNS.map(Vec::from).into();
    let crypto = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(crypto));
    config
        .transport_config(Arc::new(server_transport()))
        .max_incoming(MAX_WAITING_HANDSHAKES)
        .incoming_buffer_size_total(MAX_WAITING_BYTES);
    Ok(config)
}

/// Opens the broker's port.
///
/// A broker that restarts with the same `reset_secret` tells its old clients so at their next packet, where they would
/// otherwise wait out the idle timeout (RFC 9000, 10.3).
pub fn listen(address: SocketAddr, config: quinn::ServerConfig, reset_secret: &[u8]) -> io::Result<Endpoint> {
    let derive = |purpose: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, reset_secret), purpose);
    let mut endpoint = EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, derive(b"reset").as_ref())));
    // quinn answers only for connection ids that it could have made.
    let id_key = derive(b"connection ids").as_ref().iter().fold(0, |key, byte| key << 8 | u64::from(*byte));
    endpoint.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)));
    Endpoint::new(endpoint, Some(config), UdpSocket::bind(address)?, Arc::new(TokioRuntime))
}

/// Connects for the native protocol, from a socket of its own. A failure of TLS is [`io::ErrorKind::InvalidData`].
pub async fn connect(address: SocketAddr, server_name: &str, mut tls: rustls::ClientConfig) -> io::Result<Sessions> {
    tls.alpn_protocols = vec![ALPN_NATIVE.into()];
    let mut config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).map_err(invalid_input)?));
    config.transport_config(Arc::new(client_transport()));
    let local = local_address_for(address);
    let endpoint = Endpoint::new(EndpointConfig::default(), None, UdpSocket::bind(local)?, Arc::new(TokioRuntime))?;
    let connecting = endpoint.connect_with(config, address, server_name).map_err(invalid_input)?;
    let connection = connecting.await.map_err(handshake_error)?;
    Ok(Sessions::new(connection, Rebinder(Some(ClientSocket { endpoint, local, runtime: Handle::current() }))))
}

fn local_address_for(server: SocketAddr) -> SocketAddr {
    let ip: IpAddr = match server.ip() {
        IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_loopback() => Ipv6Addr::LOCALHOST.into(),
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    (ip, 0).into()
}

fn invalid_input(error: impl std::error::Error + Send + Sync + 'static) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, error)
}

pub(crate) fn handshake_error(error: ConnectionError) -> io::Error {
    let code = match &error {
        ConnectionError::TransportError(ours) => ours.code,
        ConnectionError::ConnectionClosed(theirs) => theirs.error_code,
        _ => return error.into(),
    };
    // RFC 9001, 4.8: these are TLS's alerts.
    let is_tls = (0x100..0x200).contains(&u64::from(code));
    io::Error::new(if is_tls { io::ErrorKind::InvalidData } else { io::ErrorKind::ConnectionRefused }, error)
}

/// Moves a client's connection to a new UDP socket, as after a change of network.
#[derive(Clone, Debug)]
pub struct Rebinder(Option<ClientSocket>);

#[derive(Clone, Debug)]
struct ClientSocket {
    endpoint: Endpoint,
    local: SocketAddr,
    runtime: Handle,
}

impl Rebinder {
    pub(crate) const BROKER: Self = Self(None);

    /// Gives the new local address. It may be called from any thread.
    pub fn rebind(&self) -> io::Result<SocketAddr> {
        let Some(ClientSocket { endpoint, local, runtime }) = &self.0 else {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "only a client can change its address"));
        };
        let _in_runtime = runtime.enter();
        endpoint.rebind(UdpSocket::bind(local)?)?;
        endpoint.local_addr()
    }
}
