//! Makes the transport that an endpoint names.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crossdock_tcp::Stream;
use futures_util::future::{BoxFuture, select_ok};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::sleep;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::endpoint::{Remote, Scheme, Way};
use super::{Endpoint, Profile, Socket};
use crate::{Error, ErrorKind, Result};

/// How long one of a host's addresses gets before the next is tried beside it (RFC 8305, 5).
const HEAD_START: Duration = Duration::from_millis(250);

/// The application's own way to the broker. It takes the interval of heart-beats.
pub(crate) type Dialer = Arc<dyn Fn(Duration) -> BoxFuture<'static, io::Result<Socket>> + Send + Sync>;

pub(crate) fn custom_dialer<D, F, S>(dial: D) -> Dialer
where
    D: Fn() -> F + Send + Sync + 'static,
    F: Future<Output = io::Result<S>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    Arc::new(move |heartbeat| {
        let stream = dial();
        Box::pin(async move { Ok(Socket::new(Stream::new(stream.await?), heartbeat)) })
    })
}

impl Profile {
    pub(super) async fn dial(&self, endpoint: &Endpoint) -> Result<Socket> {
        let socket = match &endpoint.way {
            Way::Custom(dial) => dial(self.heartbeat).await,
            Way::Remote(remote) => self.dial_remote(remote).await,
        };
        let mut socket = socket.map_err(|error| {
            if endpoint.is_secure() && error.kind() == io::ErrorKind::InvalidData {
                let advice = "see `ClientBuilder::trust_pem_file` and `client_certificate_files`";
                Error::new(ErrorKind::Tls, format_args!("{error} ({advice})"))
            } else {
                Error::new(ErrorKind::Unreachable, error)
            }
        })?;
        socket.is_secure = endpoint.is_secure();
        Ok(socket)
    }

    async fn dial_remote(&self, remote: &Remote) -> io::Result<Socket> {
        let (heartbeat, authority, path) = (self.heartbeat, remote.authority(), &remote.path);
        Ok(match remote.scheme {
            Scheme::Tcp => Socket::new(Stream::new(tcp(remote).await?), heartbeat),
            Scheme::Tls => Socket::new(Stream::new(self.tls(remote).await?), heartbeat),
            Scheme::WebSocket => {
                Socket::new(crossdock_websocket::connect(tcp(remote).await?, &authority, path).await?, heartbeat)
            }
            Scheme::SecureWebSocket => {
                Socket::new(crossdock_websocket::connect(self.tls(remote).await?, &authority, path).await?, heartbeat)
            }
            Scheme::Quic => {
                let connect = |address| crossdock_quic::connect(address, &remote.host, self.tls_config());
                let sessions = first_to_answer(remote, connect).await?;
                let rebinder = Some(sessions.rebinder());
                let mut socket = Socket::new(sessions, heartbeat);
                socket.rebinder = rebinder;
                socket
            }
        })
    }

    async fn tls(&self, remote: &Remote) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(remote.host.clone()).map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(self.tls_config())).connect(name, tcp(remote).await?).await
    }

    fn tls_config(&self) -> rustls::ClientConfig {
        self.tls.clone().expect("there is one if any endpoint is secure")
    }
}

async fn tcp(remote: &Remote) -> io::Result<TcpStream> {
    let stream = first_to_answer(remote, TcpStream::connect).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn first_to_answer<T, F>(remote: &Remote, connect: impl Fn(SocketAddr) -> F) -> io::Result<T>
where
    F: Future<Output = io::Result<T>>,
{
    let addresses: Vec<_> = lookup_host((remote.host.as_str(), remote.port)).await?.collect();
    if addresses.is_empty() {
        return Err(io::Error::new(io::ErrorKind::NotFound, "the host has no address"));
    }
    // Each failure lets one more attempt start early, so a refusal costs no time.
    let failures = &tokio::sync::Semaphore::new(0);
    let attempts = addresses.into_iter().zip(0..).map(|(address, place)| {
        let attempt = connect(address);
        Box::pin(async move {
            if place > 0 {
                tokio::select! {
                    () = sleep(HEAD_START * place) => {}
                    Ok(permit) = failures.acquire() => permit.forget(),
                }
            }
            match attempt.await {
                // The host has answered, and its other addresses would have the same certificate.
                Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(Err(error)),
                outcome => outcome.map(Ok).inspect_err(|_| failures.add_permits(1)),
            }
        })
    });
    select_ok(attempts.collect::<Vec<_>>()).await?.0
}
