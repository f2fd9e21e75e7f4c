//! WebTransport over HTTP/3: one session on a connection, and one stream in that session.
//!
//! Of all that a stranger sends, only the request is parsed, and it is at most 16 KiB. Capsules are discarded as they
//! come, since web-transport-proto's reader buffers without limit behind a malformed one. The client's settings and
//! QPACK streams stay unread: we speak one version, and allow no dynamic table.

use std::io;
use std::time::Duration;

use http::StatusCode;
use http::header::ORIGIN;
use quinn::{Connection, RecvStream, SendStream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::io::InspectReader;
use web_transport_proto::{ConnectError, ConnectRequest, ConnectResponse, Frame, Settings, VarInt};

const PATH: &str = "/stomp";
/// The session's request, and the stream that carries STOMP.
const STREAMS: u32 = 2;
/// RFC 9114, 8.1.
const H3_NO_ERROR: u32 = 0x100;
/// How long a stream's last bytes may take to be acknowledged.
const DELIVERY_PATIENCE: Duration = Duration::from_secs(10);
/// A browser drops what a page has not read when its session ends, so the page gets this long to end it first.
const READING_PATIENCE: Duration = Duration::from_secs(2);
/// How long a client gets to hang up once its request has been refused or ended.
const LINGER: Duration = Duration::from_secs(1);

/// Answers a client's request for a session, and takes its first stream. It waits as long as the client takes, so the
/// caller sets the deadline.
///
/// A browser names the page that asks, and `allows_origin` says whether that page may. The future that comes with the
/// stream holds the session open, and ends it in order once the stream has been dropped.
pub async fn accept_web_transport(
    connection: Connection,
    allows_origin: impl Fn(&[u8]) -> bool,
) -> io::Result<(impl AsyncRead + AsyncWrite + Unpin + Send + 'static, impl Future<Output = ()> + Send + 'static)> {
    let mut session = Session::open(connection).await?;
    session.answer(allows_origin).await?;
    let (send, receive) = session.first_stream().await?;

    let (delivered, (in_use, dropped)) = (send.stopped(), oneshot::channel::<()>());
    let receive = InspectReader::new(receive, move |_| _ = &in_use);
    let last_words_read = async {
        let _ = dropped.await;
        let _ = timeout(DELIVERY_PATIENCE, delivered).await;
        tokio::time::sleep(READING_PATIENCE).await;
    };
    Ok((tokio::io::join(receive, send), session.last_until(last_words_read)))
}

/// Dropping it closes the connection.
struct Session {
    connection: Connection,
    /// HTTP/3 takes its end for an error.
    _control: SendStream,
    response: SendStream,
    request: RecvStream,
}

impl Session {
    async fn open(connection: Connection) -> io::Result<Self> {
        connection.set_max_concurrent_bi_streams(STREAMS.into());
        let (mut control, mut settings) = (connection.open_uni().await?, Settings::default());
        settings.enable_webtransport(1);
        settings.write(&mut control).await.map_err(io::Error::other)?;
        let (response, request) = connection.accept_bi().await?;
        Ok(Self { connection, _control: control, response, request })
    }

    async fn answer(&mut self, allows_origin: impl Fn(&[u8]) -> bool) -> io::Result<()> {
        let refusal = refusal(ConnectRequest::read(&mut self.request).await, allows_origin);
        let status = refusal.as_ref().map_or(StatusCode::OK, |(status, _)| *status);
        let answered = ConnectResponse::new(status).write(&mut self.response).await;
        let Some((_, cause)) = refusal else { return answered.map_err(io::Error::other) };
        self.end().await;
        Err(invalid_data(cause))
    }

    async fn first_stream(&mut self) -> io::Result<(SendStream, RecvStream)> {
        let session_id = u64::from(self.request.id());
        let opening = async {
            let (send, mut receive) = self.connection.accept_bi().await?;
            for expected in [Frame::WEBTRANSPORT.0.into_inner(), session_id] {
                if !VarInt::read(&mut receive).await.is_ok_and(|found| found.into_inner() == expected) {
                    return Err(invalid_data("the client opened a stream that is not of its session"));
                }
            }
            Ok((send, receive))
        };
        tokio::select! {
            biased;
            opened = opening => opened,
            () = discard(&mut self.request) => Err(invalid_data("the client ended its session before it opened a stream")),
        }
    }

    async fn last_until(mut self, done: impl Future<Output = ()>) {
        tokio::select! {
            // A client ends its session by ending its request.
            () = discard(&mut self.request) => {}
            () = done => self.end().await,
        }
    }

    /// Closing the connection at once would throw away what has not been sent.
    async fn end(&mut self) {
        // It fails only if the stream has ended already.
        let _ = self.response.finish();
        let _ = timeout(LINGER, self.connection.closed()).await;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.close(H3_NO_ERROR.into(), b"");
    }
}

fn refusal(
    request: Result<ConnectRequest, ConnectError>,
    allows_origin: impl Fn(&[u8]) -> bool,
) -> Option<(StatusCode, String)> {
    let request = match request {
        Ok(request) => request,
        Err(ConnectError::FieldSectionTooLarge) => {
            return Some((StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the request's headers are too large".into()));
        }
        Err(error) => return Some((StatusCode::BAD_REQUEST, format!("not a request for WebTransport: {error}"))),
    };
    let path = request.url.path();
    if path != PATH {
        return Some((StatusCode::NOT_FOUND, format!("there is nothing at {path:?}; STOMP is at {PATH}")));
    }
    let origin = request.headers.get(ORIGIN).filter(|origin| !allows_origin(origin.as_bytes()))?;
    Some((StatusCode::FORBIDDEN, format!("the origin {origin:?} is not in `web.allowed-origins`")))
}

/// Returns when the stream or its connection has ended.
async fn discard(stream: &mut RecvStream) {
    while let Ok(Some(_)) = stream.read_chunk(usize::MAX, true).await {
        // quinn's reads never yield by themselves.
        tokio::task::consume_budget().await;
    }
}

fn invalid_data(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}
