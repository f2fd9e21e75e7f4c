//! What a browser cannot be made to send, or does not show. Chromium's own tests are in `interop-tests/node`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use axum::http::header::ORIGIN;
use quinn::{Connection, ConnectionError, RecvStream, SendStream};
use tokio::time::timeout;
use url::Url;
use web_transport_proto::{ConnectError, ConnectRequest, ConnectResponse};

use crate::authority::Authority;
use crate::clients::{CONNECT, QuicStomp, open_quic};
use crate::support::{Broker, PATIENCE, eventually};

/// The type of a WebTransport stream, and the id of the first session.
const STREAM_HEADER: &[u8] = &[0x40, 0x41, 0];

struct Site {
    broker: Broker,
    authority: Authority,
}

struct Session {
    connection: Connection,
    request: SendStream,
    response: RecvStream,
}

impl Site {
    fn start(settings: &str) -> Self {
        let authority = Authority::new("ca");
        Self { broker: authority.start_broker(settings), authority }
    }

    async fn connect(&self) -> Connection {
        open_quic(self.broker.quic, &self.authority.anonymous_client(), "h3").await.unwrap()
    }

    async fn ask(&self, bytes: &[u8]) -> (u16, Session) {
        let connection = self.connect().await;
        let (mut request, mut response) = connection.open_bi().await.unwrap();
        request.write_all(bytes).await.unwrap();
        let status = match timeout(PATIENCE, ConnectResponse::read(&mut response)).await.unwrap() {
            Ok(ConnectResponse { status, .. }) | Err(ConnectError::WrongStatus(Some(status))) => status,
            Err(error) => panic!("no status: {error}"),
        };
        (status.as_u16(), Session { connection, request, response })
    }

    async fn open_session(&self) -> Session {
        let (status, session) = self.ask(&request("/stomp", None)).await;
        assert_eq!(status, 200);
        session
    }

    fn get(&self, path: &str) -> String {
        let (mut socket, mut answer) = (TcpStream::connect(self.broker.http).unwrap(), String::new());
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let guest = "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=";
        write!(socket, "GET {path} HTTP/1.1\r\nHost: localhost\r\n{guest}\r\nConnection: close\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer
    }
}

impl Session {
    async fn log_in(&self) -> QuicStomp {
        let mut stomp = QuicStomp::open(&self.connection).await.unwrap();
        let answer = stomp.exchange(&[STREAM_HEADER, CONNECT].concat()).await.unwrap();
        assert!(answer.starts_with("CONNECTED"), "{answer}");
        stomp
    }
}

fn request(path: &str, origin: Option<&str>) -> Vec<u8> {
    let mut request = ConnectRequest::new(Url::parse(&format!("https://localhost{path}")).unwrap());
    request.headers.extend(origin.map(|origin| (ORIGIN, origin.parse().unwrap())));
    let mut bytes = Vec::new();
    request.encode(&mut bytes).unwrap();
    bytes
}

async fn assert_closed_by_broker(connection: &Connection) {
    let reason = timeout(PATIENCE, connection.closed()).await.unwrap();
    assert!(matches!(reason, ConnectionError::ApplicationClosed(_)), "{reason}");
}

#[tokio::test]
async fn a_wrong_request_is_refused_with_a_status_and_closed() {
    let site = Site::start("[web]\nallowed-origins = ['https://shop.example']");
    assert_eq!(site.ask(&request("/stomp?tab=1", Some("https://shop.example"))).await.0, 200);
    let (plain_get, gigabyte_of_headers) = (vec![1, 5, 0, 0, 0xd1, 0xd7, 0xc1], vec![1, 0xbf, 0xff, 0xff, 0xff]);
    let mut refused = Vec::new();
    for (bytes, expected) in [
        (request("/stomp", Some("https://other.example")), 403),
        (request("/stomp", Some("null")), 403),
        (request("/ws", Some("https://shop.example")), 404),
        (plain_get, 400),
        (gigabyte_of_headers, 431),
    ] {
        let (status, session) = site.ask(&bytes).await;
        assert_eq!(status, expected);
        refused.push(session);
    }
    for session in refused {
        assert_closed_by_broker(&session.connection).await;
    }
    eventually(|| site.broker.log().find("is not in `web.allowed-origins`"));
}

#[tokio::test]
async fn damaged_requests_each_get_a_status() {
    let (site, mut random) = (Site::start(""), fastrand::Rng::with_seed(1));
    for _ in 0..100 {
        let mut headers = request("/stomp", Some("http://localhost"));
        // The frame's type and length stay, or the broker would wait for more.
        for _ in 0..random.usize(1..4) {
            let place = random.usize(3..headers.len());
            headers[place] = random.u8(..);
        }
        let (status, _) = site.ask(&headers).await;
        assert!([200, 400, 403, 404].contains(&status), "{status} for {headers:?}");
    }
}

#[tokio::test]
async fn the_request_and_the_stream_may_be_split_at_any_byte() {
    let site = Site::start("");
    let frames = b"SUBSCRIBE\nid:1\ndestination:q\n\n\0SEND\ndestination:q\n\nfreight\0";
    let (headers, stream) = (request("/stomp", None), [STREAM_HEADER, CONNECT, frames].concat());
    let connection = site.connect().await;
    let (mut request, mut response) = connection.open_bi().await.unwrap();
    drip(&mut request, &headers).await;
    assert_eq!(timeout(PATIENCE, ConnectResponse::read(&mut response)).await.unwrap().unwrap().status, 200);
    let (mut send, mut receive) = connection.open_bi().await.unwrap();
    drip(&mut send, &stream).await;
    let mut heard = Vec::new();
    while !heard.ends_with(b"\n\nfreight\0") {
        let chunk = timeout(PATIENCE, receive.read_chunk(usize::MAX, true)).await.unwrap().unwrap();
        heard.extend(chunk.unwrap_or_else(|| panic!("it has ended after {}", heard.escape_ascii())).bytes);
    }
}

/// The pauses give each byte a packet of its own.
async fn drip(stream: &mut SendStream, bytes: &[u8]) {
    for byte in bytes.chunks(1) {
        stream.write_all(byte).await.unwrap();
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

#[tokio::test]
async fn the_login_timeout_covers_every_step() {
    let site = Site::start("[limits]\nlogin-timeout = '4s'");
    let (no_request, no_stream, no_login) = tokio::join!(site.connect(), site.open_session(), site.open_session());
    let mut silent = QuicStomp::open(&no_login.connection).await.unwrap();
    assert!(silent.exchange(STREAM_HEADER).await.unwrap().starts_with("ERROR"));
    for connection in [&no_request, &no_stream.connection, &no_login.connection] {
        assert_closed_by_broker(connection).await;
    }
}

#[tokio::test]
async fn a_stream_of_another_session_is_not_served() {
    let site = Site::start("");
    let session = site.open_session().await;
    let mut stomp = QuicStomp::open(&session.connection).await.unwrap();
    assert!(stomp.exchange(&[&[0x40, 0x41, 4], CONNECT].concat()).await.is_err());
    assert_closed_by_broker(&session.connection).await;
}

#[tokio::test]
async fn a_stranger_gets_few_streams_and_one_window_between_them() {
    let site = Site::start("");
    let session = site.open_session().await;
    let (connection, a_while) = (&session.connection, Duration::from_millis(300));
    let (mut streams, mut taken) = (Vec::new(), 0);
    for _ in 0..3 {
        let mut stream = connection.open_uni().await.unwrap();
        while let Ok(written) = timeout(a_while, stream.write(&[0; 1 << 16])).await {
            taken += written.unwrap();
            assert!(taken <= 1 << 20);
        }
        streams.push(stream);
    }
    let _for_stomp = connection.open_bi().await.unwrap();
    assert!(timeout(a_while, connection.open_uni()).await.is_err());
    assert!(timeout(a_while, connection.open_bi()).await.is_err());
}

#[tokio::test]
async fn what_follows_a_malformed_capsule_is_not_kept() {
    let site = Site::start("[limits]\nlogin-timeout = '60s'");
    let mut session = site.open_session().await;
    let (before, empty_close) = (site.broker.peak_heap(), [0, 3, 0x68, 0x43, 0]);
    session.request.write_all(&empty_close).await.unwrap();
    let data_frame = [&[0, 0x80, 1, 0, 0][..], &[0; 1 << 16]].concat();
    for _ in 0..384 {
        session.request.write_all(&data_frame).await.unwrap();
    }
    assert!(site.broker.peak_heap() < before + (16 << 20), "it kept much of the 24 MiB");
}

#[tokio::test]
async fn operators_see_the_connection_until_its_session_ends() {
    let site = Site::start("");
    let mut session = site.open_session().await;
    let _stomp = session.log_in().await;
    assert!(site.get("/metrics").contains(r#"connections{protocol="WebTransport STOMP"} 1"#));
    session.request.finish().unwrap();
    assert_closed_by_broker(&session.connection).await;
    eventually(|| site.get("/metrics").find(r#"connections{protocol="WebTransport STOMP"} 0"#));
}

#[tokio::test]
async fn a_stopping_broker_sends_an_error_then_ends_the_session_then_the_connection() {
    let mut site = Site::start("");
    let mut session = site.open_session().await;
    let mut stomp = session.log_in().await;
    site.broker.terminate();
    assert!(stomp.exchange(b"").await.unwrap().starts_with("ERROR"));
    assert_eq!(timeout(PATIENCE, session.response.read_to_end(0)).await.unwrap(), Ok(Vec::new()));
    assert_closed_by_broker(&session.connection).await;
    assert!(site.broker.wait().success());
}

#[test]
fn a_configured_certificate_needs_no_hash() {
    assert!(Site::start("").get("/webtransport").ends_with(r#"{"sha256":null}"#));
}

#[tokio::test]
async fn a_node_of_a_cluster_serves_it_too() {
    let (authority, folder) = (Authority::new("ca"), tempfile::tempdir().unwrap());
    authority.write_files(folder.path());
    // Below the ports that the system hands out, so that it stays free.
    let port = (11_000..12_000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
    let settings = format!(
        "[tls]\ncertificate = 'broker.pem'\nkey = 'broker.key'\n\
         [cluster]\nnode = 'a'\nsecret = 'ours'\nmembers = {{ a = '127.0.0.1:{port}' }}"
    );
    let site = Site { broker: Broker::listening(folder, &settings, "native", port), authority };
    eventually(|| site.broker.log().find("this node leads"));

    let session = site.open_session().await;
    let mut stomp = session.log_in().await;
    let frames = b"SUBSCRIBE\nid:1\ndestination:/queue/q\n\n\0SEND\ndestination:/queue/q\n\nfreight\0";
    assert!(stomp.exchange(frames).await.unwrap().ends_with("freight\0"));
    assert!(site.get("/metrics").contains(r#"connections{protocol="WebTransport STOMP"} 1"#));
}
