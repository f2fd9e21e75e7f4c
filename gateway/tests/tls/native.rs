//! The native protocol's login, on each port that carries it.

use std::future::poll_fn;
use std::path::PathBuf;
use std::process;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use crossdock_native::{ClientCodec, Incoming};
use crossdock_session::{
    Answer, Command, Credentials, Event, EventKind, Reply, Request, RequestId, Secret, SessionId, Transport, Wire,
};
use crossdock_tcp::Stream;
use futures_util::FutureExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::authority::Authority;
use crate::clients::open_quic;
use crate::support::PATIENCE;

fn write_login(codec: &mut ClientCodec, wire: &mut Wire) {
    let command =
        Command::LogIn(Box::new(Credentials::Password { user: "guest".into(), password: Secret("guest".into()) }));
    let (session, id) = (SessionId::CONNECTION, RequestId::default());
    codec.encode(&Request { session, id, answer: Answer::Always, command }, wire);
    codec.flush(wire);
}

async fn logs_in<T: Transport>(mut transport: T) -> bool {
    let mut wire = if T::FRAMED { Wire::framed() } else { Wire::default() };
    let mut codec = ClientCodec::new(Duration::ZERO, &mut wire);
    write_login(&mut codec, &mut wire);
    poll_fn(|cx| transport.poll_write(cx, &mut wire)).await.unwrap();
    let (mut input, mut heard) = (BytesMut::new(), Vec::new());
    while heard.len() < 2 {
        assert!(timeout(PATIENCE, poll_fn(|cx| transport.poll_read(cx, &mut input))).await.unwrap().unwrap() > 0);
        codec.decode(&mut input, &mut heard).unwrap();
    }
    matches!(
        heard[..],
        [Incoming::Welcome { .. }, Incoming::Event(Event { kind: EventKind::Reply(_, Reply::Done), .. })]
    )
}

#[tokio::test]
async fn a_client_logs_in_over_every_transport() {
    let authority = Authority::new("ours");
    let broker = authority.start_broker("");
    let tcp = async |listener| TcpStream::connect(broker.address(listener)).await.unwrap();
    let connector = TlsConnector::from(Arc::new(authority.anonymous_client()));
    let tls = async |listener| connector.connect("localhost".try_into().unwrap(), tcp(listener).await).await.unwrap();

    assert!(logs_in(Stream::new(tcp("native").await)).await);
    assert!(logs_in(Stream::new(tls("native-tls").await)).await);
    assert!(logs_in(crossdock_websocket::connect(tcp("websocket").await, "localhost", "/ws").await.unwrap()).await);
    assert!(logs_in(crossdock_websocket::connect(tls("websocket-tls").await, "localhost", "/ws").await.unwrap()).await);
    assert!(
        logs_in(crossdock_quic::connect(broker.quic, "localhost", authority.anonymous_client()).await.unwrap()).await
    );
}

#[tokio::test]
async fn a_quic_client_has_one_stream_until_it_has_logged_in() {
    let authority = Authority::new("ours");
    let broker = authority.start_broker("");
    let connection = open_quic(broker.quic, &authority.anonymous_client(), "crossdock/1").await.unwrap();
    let (mut send, mut receive) = connection.open_bi().await.unwrap();
    let mut wire = Wire::default();
    let mut codec = ClientCodec::new(Duration::ZERO, &mut wire);
    send.write_chunk(wire.copy_to_bytes(wire.len())).await.unwrap();
    receive.read_exact(&mut [0; 8]).await.unwrap();
    assert!(connection.open_bi().now_or_never().is_none());

    write_login(&mut codec, &mut wire);
    send.write_chunk(wire.copy_to_bytes(wire.len())).await.unwrap();
    assert!(timeout(PATIENCE, connection.open_bi()).await.unwrap().is_ok());
}

#[test]
fn a_named_authority_takes_the_place_of_the_system_s_roots() {
    let (broker, strangers) = (Authority::new("ours").start_broker(""), tempfile::tempdir().unwrap());
    Authority::new("theirs").write_files(strangers.path());
    let bench = |authority: Option<PathBuf>| {
        let mut command = process::Command::new(env!("CARGO_BIN_EXE_crossdock"));
        command.args(["bench", &format!("crossdocks://localhost:{}", broker.address("native-tls").port())]);
        command.args(["--count", "1"]).env("SSL_CERT_FILE", broker.folder().join("ca.pem"));
        command.args(authority.into_iter().flat_map(|path| ["--ca".into(), path])).output().unwrap()
    };

    assert!(bench(None).status.success());
    let refused = bench(Some(strangers.path().join("ca.pem")));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("UnknownIssuer"), "{refused:?}");
}
