//! Just enough of a client to say hello over TLS and over QUIC.

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use quinn::crypto::rustls::QuicClientConfig;
use quinn::{Connection, Endpoint, RecvStream, SendStream};
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::support::{Broker, PATIENCE};

pub(crate) const CONNECT: &[u8] = b"CONNECT\naccept-version:1.2\n\n\0";

pub(crate) type TlsStream = StreamOwned<ClientConnection, TcpStream>;
pub(crate) type Fallible<T> = Result<T, Box<dyn Error>>;

pub(crate) fn open_tls(address: SocketAddr, tls: &ClientConfig) -> TlsStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    StreamOwned::new(ClientConnection::new(Arc::new(tls.clone()), "localhost".try_into().unwrap()).unwrap(), socket)
}

/// Writes STOMP frames, and reads one.
pub(crate) fn exchange(stream: &mut (impl Read + Write), frames: &[u8]) -> io::Result<String> {
    stream.write_all(frames)?;
    let mut answer = Vec::new();
    BufReader::with_capacity(1, stream).read_until(0, &mut answer)?;
    Ok(String::from_utf8_lossy(&answer).into_owned())
}

pub(crate) async fn open_quic(address: SocketAddr, tls: &ClientConfig, alpn: &str) -> Fallible<Connection> {
    let mut tls = tls.clone();
    tls.alpn_protocols = vec![alpn.into()];
    let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
    Ok(Endpoint::client(([127, 0, 0, 1], 0).into())?.connect_with(config, address, "localhost")?.await?)
}

/// One STOMP connection on a QUIC stream.
pub(crate) struct QuicStomp(SendStream, RecvStream);

impl QuicStomp {
    pub(crate) async fn open(connection: &Connection) -> Fallible<Self> {
        let (send, receive) = connection.open_bi().await?;
        Ok(Self(send, receive))
    }

    pub(crate) async fn log_in(connection: &Connection) -> Fallible<Self> {
        let mut stomp = Self::open(connection).await?;
        assert!(stomp.exchange(CONNECT).await?.starts_with("CONNECTED"));
        Ok(stomp)
    }

    pub(crate) async fn exchange(&mut self, frames: &[u8]) -> io::Result<String> {
        self.0.write_all(frames).await?;
        let mut answer = String::new();
        while !answer.ends_with('\0') {
            answer.push(timeout(PATIENCE, self.1.read_u8()).await.unwrap()?.into());
        }
        Ok(answer.trim_start().to_owned())
    }
}

/// Whether this client can log in over TLS, and over QUIC.
pub(crate) fn admitted(broker: &Broker, tls: &ClientConfig) -> [bool; 2] {
    let over_tcp = exchange(&mut open_tls(broker.address("stomp-tls"), tls), CONNECT);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let over_quic =
        runtime.block_on(async { QuicStomp::log_in(&open_quic(broker.quic, tls, "stomp").await?).await.map(drop) });
    [over_tcp.is_ok_and(|answer| answer.starts_with("CONNECTED")), over_quic.is_ok()]
}
