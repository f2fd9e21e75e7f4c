//! The client's side of the HTTP upgrade. It succeeds only if the server agrees to the native protocol.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tungstenite::handshake::client::{Response, generate_key};
use tungstenite::handshake::derive_accept_key;
use tungstenite::handshake::machine::TryParse;
use tungstenite::http::StatusCode;
use tungstenite::http::header::{SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_PROTOCOL};

use crate::WebSocket;
use crate::handshake::NATIVE;

const MAX_RESPONSE_BYTES: usize = 16 * 1024;

/// Asks `host` for the native protocol at `path`. The caller sets the deadline.
pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
    mut stream: S,
    host: &str,
    path: &str,
) -> io::Result<WebSocket<S>> {
    if !path.starts_with('/') || !host.bytes().chain(path.bytes()).all(|byte| byte.is_ascii_graphic()) {
        let cause = format!("{host:?} and {path:?} are not a host and a path");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    let key = generate_key();
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\nSec-WebSocket-Protocol: {NATIVE}\r\n\r\n"
    );
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;

    let (response, rest) = read_response(&mut stream).await?;
    let has = |name, value: &str| response.headers().get(name).is_some_and(|found| found == value);
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        Err(refused(format!("it answered {} at {path}", response.status())))
    } else if !has(SEC_WEBSOCKET_ACCEPT, &derive_accept_key(key.as_bytes())) {
        Err(refused("its Sec-WebSocket-Accept is wrong"))
    } else if !has(SEC_WEBSOCKET_PROTOCOL, NATIVE) {
        Err(refused(format!("it does not offer the subprotocol {NATIVE}")))
    } else {
        Ok(WebSocket::client(stream, rest))
    }
}

/// The response, and whatever came after it.
async fn read_response(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<(Response, Vec<u8>)> {
    let mut received = Vec::new();
    while received.len() < MAX_RESPONSE_BYTES {
        received.reserve(1024);
        if stream.read_buf(&mut received).await? == 0 {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the server hung up on the WebSocket upgrade"));
        }
        if let Some((len, response)) = Response::try_parse(&received).map_err(refused)? {
            return Ok((response, received.split_off(len)));
        }
    }
    Err(refused(format!("its headers are over the limit of {MAX_RESPONSE_BYTES} bytes")))
}

fn refused(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the server did not upgrade to WebSocket: {cause}"))
}
