//! The transport over loopback, against itself and against bare quinn streams.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use crossdock_quic::{ALPN_NATIVE, Sessions, connect, listen, server_config, widen_window};
use crossdock_session::{Transport, Wire};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{Connection, Endpoint};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(20);
const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 0);

struct Broker {
    endpoint: Endpoint,
    trust: ClientConfig,
}

impl Broker {
    fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone()).unwrap();
        let tls = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let tls = tls.with_single_cert(vec![made.cert.into()], made.signing_key.into()).unwrap();
        let endpoint = listen(ANY_PORT, server_config(tls).unwrap(), b"secret").unwrap();
        Self {
            endpoint,
            trust: ClientConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth(),
        }
    }

    async fn accept(&self) -> Connection {
        self.endpoint.accept().await.unwrap().await.unwrap()
    }

    async fn connect(&self) -> (Connection, Sessions) {
        let connecting = connect(self.endpoint.local_addr().unwrap(), "localhost", self.trust.clone());
        let (connection, client) = tokio::join!(self.accept(), connecting);
        (connection, client.unwrap())
    }

    /// The broker's end and the client's, after a greeting each way.
    async fn pair(&self) -> (Connection, Sessions, Sessions) {
        let (connection, mut client) = self.connect().await;
        let mut server = Sessions::accept(connection.clone());
        pass(&mut client, &mut server, 0, b"hello").await;
        Sessions::allow_all(&connection);
        pass(&mut server, &mut client, 0, b"welcome").await;
        (connection, server, client)
    }

    /// The broker's end, and a client that writes what it likes.
    async fn with_bare_client(&self) -> (Sessions, Connection) {
        let mut tls = self.trust.clone();
        tls.alpn_protocols = vec![ALPN_NATIVE.into()];
        let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let address = self.endpoint.local_addr().unwrap();
        let connecting = Endpoint::client(ANY_PORT).unwrap().connect_with(config, address, "localhost").unwrap();
        let (server, client) = tokio::join!(self.accept(), connecting);
        server.set_max_concurrent_bi_streams(8u32.into());
        (Sessions::accept(server), client.unwrap())
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn frame(session: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes(), &session.to_le_bytes(), payload].concat()
}

fn wire_of(frames: impl IntoIterator<Item = Vec<u8>>) -> Wire {
    let mut wire = Wire::framed();
    for frame in frames {
        wire.put(&frame);
        wire.end_frame();
    }
    wire
}

async fn write(end: &mut Sessions, mut wire: Wire) {
    timeout(PATIENCE, poll_fn(|cx| end.poll_write(cx, &mut wire))).await.unwrap().unwrap();
}

/// One batch, which must be of whole frames.
async fn read(end: &mut Sessions) -> io::Result<Vec<(u32, Vec<u8>)>> {
    let (mut input, mut frames) = (BytesMut::new(), Vec::new());
    let count = timeout(PATIENCE, poll_fn(|cx| end.poll_read(cx, &mut input))).await.unwrap()?;
    assert_eq!(count, input.len());
    while !input.is_empty() {
        let (length, session) = (input.get_u32_le(), input.get_u32_le());
        frames.push((session, input.split_to(length as usize).to_vec()));
    }
    Ok(frames)
}

async fn read_to_end(end: &mut Sessions) -> io::Result<Vec<(u32, Vec<u8>)>> {
    let mut all = Vec::new();
    loop {
        match read(end).await? {
            batch if batch.is_empty() => return Ok(all),
            batch => all.extend(batch),
        }
    }
}

async fn pass(from: &mut Sessions, to: &mut Sessions, session: u32, payload: &[u8]) {
    write(from, wire_of([frame(session, payload)])).await;
    assert_eq!(read(to).await.unwrap(), [(session, payload.to_vec())]);
}

#[tokio::test]
async fn closing_delivers_the_last_frames_of_every_session_in_order() {
    let (_, mut server, mut client) = Broker::new().pair().await;
    let payload = |round: u8, session| vec![round; if session == 1 { 128 * 1024 } else { 100 }];
    let frames = (0..3).flat_map(|round| (0..2048).map(move |session| frame(session, &payload(round, session))));
    let leaving = async {
        write(&mut client, wire_of(frames)).await;
        poll_fn(|cx| client.poll_close(cx)).await.unwrap();
        drop(client);
    };
    let mut received = tokio::join!(leaving, read_to_end(&mut server)).1.unwrap();
    received.sort_by_key(|(session, _)| *session);
    let expected = (0..2048).flat_map(|session| (0..3).map(move |round| (session, payload(round, session))));
    assert!(received.into_iter().eq(expected));
}

#[tokio::test]
async fn a_client_that_has_hung_up_still_gets_its_answers() {
    let (_, mut server, mut client) = Broker::new().pair().await;
    pass(&mut client, &mut server, 5, b"request").await;
    poll_fn(|cx| client.poll_close(cx)).await.unwrap();
    assert_eq!(read(&mut server).await.unwrap(), []);
    pass(&mut server, &mut client, 5, b"answer").await;
}

#[tokio::test]
async fn a_connection_survives_a_change_of_the_clients_address() {
    let (connection, mut server, mut client) = Broker::new().pair().await;
    pass(&mut client, &mut server, 1, b"before").await;
    let (old, rebinder) = (connection.remote_address(), client.rebinder());
    let new = std::thread::spawn(move || rebinder.rebind()).join().unwrap().unwrap();
    pass(&mut client, &mut server, 1, b"after").await;
    pass(&mut server, &mut client, 1, b"answer").await;
    assert!(new != old && new.ip().is_loopback());
    assert_eq!(connection.remote_address(), new);
}

#[tokio::test]
async fn a_stream_that_is_not_read_holds_up_no_other_and_its_backlog_is_bounded() {
    let (connection, mut client) = Broker::new().connect().await;
    connection.set_max_concurrent_bi_streams(2u32.into());
    widen_window(&connection);
    let bulk = |count| std::iter::repeat_n(frame(1, &[0; 128 * 1024]), count);
    let mut wire = wire_of(bulk(32).chain([frame(2, b"urgent")]).chain(bulk(64)));
    let second_stream = async {
        let (_stalled, mut second) = (connection.accept_bi().await.unwrap(), connection.accept_bi().await.unwrap());
        let mut received = [0; 14];
        second.1.read_exact(&mut received).await.unwrap();
        received
    };
    tokio::select! {
        written = poll_fn(|cx| client.poll_write(cx, &mut wire)) => panic!("nothing was held back: {written:?}"),
        received = timeout(PATIENCE, second_stream) => assert_eq!(received.unwrap()[..], frame(2, b"urgent")),
    }
    assert!(!wire.is_empty());
}

#[tokio::test]
async fn half_a_frame_holds_up_no_other_stream() {
    let (mut server, client) = Broker::new().with_bare_client().await;
    let (mut slow, mut quick) = (client.open_bi().await.unwrap(), client.open_bi().await.unwrap());
    let halves = frame(1, b"slow");
    slow.0.write_all(&halves[..10]).await.unwrap();
    quick.0.write_all(&frame(2, b"quick")).await.unwrap();
    assert_eq!(read(&mut server).await.unwrap(), [(2, b"quick".to_vec())]);
    slow.0.write_all(&halves[10..]).await.unwrap();
    assert_eq!(read(&mut server).await.unwrap(), [(1, b"slow".to_vec())]);
}

#[tokio::test]
async fn a_stream_may_be_split_at_any_byte() {
    let (mut server, client) = Broker::new().with_bare_client().await;
    let (mut split, mut other) = (client.open_bi().await.unwrap(), client.open_bi().await.unwrap());
    let bytes = [frame(1, b"one"), frame(1, b""), frame(1, b"three")].concat();
    let expected = [&b"one"[..], b"", b"three"].map(|payload| (1, payload.to_vec()));
    let in_two = (1..bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
    for pieces in in_two.chain([bytes.chunks(1).collect()]) {
        let mut arrived = Vec::new();
        for piece in &pieces {
            // A whole frame behind each piece shows when that has arrived.
            split.0.write_all(piece).await.unwrap();
            other.0.write_all(&frame(2, b"")).await.unwrap();
            while arrived.extract_if(.., |(session, _): &mut (u32, _)| *session == 2).count() == 0 {
                arrived.extend(read(&mut server).await.unwrap());
            }
        }
        while arrived.len() < expected.len() {
            arrived.extend(read(&mut server).await.unwrap());
        }
        assert_eq!(arrived, expected, "{pieces:?}");
    }
}

#[tokio::test]
async fn a_breach_of_the_framing_ends_the_connection_and_says_why() {
    let broker = Broker::new();
    for (streams, cause) in [
        (vec![[frame(1, b""), frame(2, b"")].concat()], "carried a frame of session 2"),
        (vec![frame(1, b""), frame(1, b"")], "has a stream already"),
        (vec![frame(2048, b"")], "over the highest session id, 2047"),
        (vec![vec![0xff; 8]], "over the limit of 131072"),
        (vec![vec![1; 3]], "in the middle of a frame"),
    ] {
        let (mut server, client) = broker.with_bare_client().await;
        for bytes in streams {
            client.open_bi().await.unwrap().0.write_all(&bytes).await.unwrap();
        }
        assert!(read_to_end(&mut server).await.unwrap_err().to_string().contains(cause), "{cause}");
        assert!(client.closed().await.to_string().contains(cause), "{cause}");
    }
}

#[tokio::test]
async fn a_certificate_that_is_not_trusted_is_refused() {
    let (broker, stranger) = (Broker::new(), Broker::new());
    let connecting = connect(broker.endpoint.local_addr().unwrap(), "localhost", stranger.trust);
    let (_, refused) = tokio::join!(async { broker.endpoint.accept().await.unwrap().await }, connecting);
    assert_eq!(refused.unwrap_err().kind(), io::ErrorKind::InvalidData);
}
