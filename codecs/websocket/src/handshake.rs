//! The HTTP upgrade. Any other request gets an answer that says what this port is for.

use std::io;

use crossdock_session::Limits;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tungstenite::handshake::machine::TryParse;
use tungstenite::handshake::server::{Request, create_response, write_response};
use tungstenite::http::header::{ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use tungstenite::http::{HeaderValue, StatusCode};

use crate::{Carried, WebSocket};

const PATH: &str = "/ws";
pub(crate) const NATIVE: &str = "crossdock.v1";
/// The best first.
const SUBPROTOCOLS: [(&str, Carried); 6] = [
    (NATIVE, Carried::Native),
    ("amqp", Carried::Amqp1),
    ("AMQPWSB10", Carried::Amqp1),
    ("v12.stomp", Carried::Stomp),
    ("v11.stomp", Carried::Stomp),
    ("v10.stomp", Carried::Stomp),
];
/// Browsers send every cookie of the host, whatever the port.
const MAX_REQUEST_BYTES: usize = 32 * 1024;

struct Upgrade {
    request_len: usize,
    response: Vec<u8>,
    carried: Carried,
}

struct Refusal {
    status: StatusCode,
    cause: String,
}

/// Answers a client's opening request. It waits as long as the client takes, so the caller sets the deadline.
///
/// A browser names the page that asks, and `allows_origin` says whether that page may.
pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
    mut stream: S,
    limits: Limits,
    allows_origin: impl Fn(&[u8]) -> bool,
) -> io::Result<WebSocket<S>> {
    let mut received = Vec::new();
    read_request(&mut stream, &mut received).await?;
    match upgrade(&received, allows_origin) {
        Ok(Upgrade { request_len, response, carried }) => {
            stream.write_all(&response).await?;
            stream.flush().await?;
            Ok(WebSocket::server(stream, received.split_off(request_len), carried, limits))
        }
        Err(Refusal { status, cause }) => {
            let body = format!(
                "{cause}\nThis port serves STOMP, AMQP 1.0 and the native protocol over WebSocket, at the path {PATH}.\n"
            );
            let response = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                 Content-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n\
                 Content-Length: {}\r\n\r\n{body}",
                body.len()
            );
            stream.write_all(response.as_bytes()).await?;
            stream.shutdown().await?;
            Err(io::Error::new(io::ErrorKind::InvalidData, cause))
        }
    }
}

/// Reads until there is enough to judge: a blank line, too much, or a start that no upgrade has.
async fn read_request(stream: &mut (impl AsyncRead + Unpin), received: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let searched = received.len().saturating_sub(2);
        received.reserve(1024);
        let room = (MAX_REQUEST_BYTES - received.len()) as u64;
        if (&mut *stream).take(room).read_buf(received).await? == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer hung up before its WebSocket upgrade"));
        }
        let mut lines = received[searched..].split_inclusive(|&byte| byte == b'\n').skip(1);
        let has_blank_line = lines.any(|line| matches!(line, b"\n" | b"\r\n"));
        let may_be_get = received.iter().zip(b"GET ").all(|(ours, expected)| ours == expected);
        if has_blank_line || !may_be_get || received.len() == MAX_REQUEST_BYTES {
            return Ok(());
        }
    }
}

fn upgrade(received: &[u8], allows_origin: impl Fn(&[u8]) -> bool) -> Result<Upgrade, Refusal> {
    let refuse = |status, cause| Refusal { status, cause };
    let (request_len, request) = match Request::try_parse(received) {
        // The parser would skip blank lines in front, but only if the rest had come in the same read.
        Ok(_) if !received.starts_with(b"GET ") => {
            return Err(refuse(StatusCode::BAD_REQUEST, "the request is not an HTTP GET".into()));
        }
        Ok(Some(parsed)) => parsed,
        Ok(None) if received.len() == MAX_REQUEST_BYTES => {
            let cause = format!("the request's headers are over the limit of {MAX_REQUEST_BYTES} bytes");
            return Err(refuse(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, cause));
        }
        Ok(None) => return Err(refuse(StatusCode::BAD_REQUEST, "the request is not an HTTP GET".into())),
        Err(error) => return Err(refuse(StatusCode::BAD_REQUEST, format!("the request is not an HTTP GET: {error}"))),
    };
    let (path, subprotocol) = (request.uri().path(), choose_subprotocol(&request));
    let carried = subprotocol.map_or(Carried::Stomp, |(_, carried)| carried);
    // AMQP's clients have no path unless they are given one.
    if path != PATH && (path, carried) != ("/", Carried::Amqp1) {
        return Err(refuse(StatusCode::NOT_FOUND, format!("there is nothing at {path:?}")));
    }
    if let Some(origin) = request.headers().get_all(ORIGIN).iter().find(|origin| !allows_origin(origin.as_bytes())) {
        return Err(refuse(StatusCode::FORBIDDEN, format!("the origin {origin:?} is not in `web.allowed-origins`")));
    }
    let not_an_upgrade = |error| refuse(StatusCode::UPGRADE_REQUIRED, format!("not a WebSocket upgrade: {error}"));
    let mut response = create_response(&request).map_err(not_an_upgrade)?;
    if let Some((subprotocol, _)) = subprotocol {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(subprotocol));
    }
    let mut encoded = Vec::new();
    write_response(&mut encoded, &response).map_err(not_an_upgrade)?;
    Ok(Upgrade { request_len, response: encoded, carried })
}

/// With none in common, RFC 6455 leaves it to the client whether to go on.
fn choose_subprotocol(request: &Request) -> Option<(&'static str, Carried)> {
    let lists = || request.headers().get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|list| list.to_str().ok());
    let is_offered =
        |(ours, _): &(&str, _)| lists().flat_map(|list| list.split(',')).any(|offered| offered.trim() == *ours);
    SUBPROTOCOLS.into_iter().find(is_offered)
}
