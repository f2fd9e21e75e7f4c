//! Carries a protocol's frames in WebSocket messages.
//!
//! Outgoing, each frame is one message, because browsers' clients count on it. Incoming, messages are joined into a
//! stream, because those clients split and join frames as they like.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use crossdock_session::{Limits, Transport, Wire};
use tokio::io::{AsyncRead, AsyncWrite};
use tungstenite::error::ProtocolError;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig, WebSocketContext};
use tungstenite::{Error, Message};

use crate::nonblocking::{NonBlocking, or_pending};

/// What an idle connection holds, until a larger WebSocket frame stretches the buffer: tungstenite never shrinks it.
const READ_BUFFER_BYTES: usize = 4 * 1024;
/// Messages are joined until there is this much to write.
const WRITE_BATCH_BYTES: usize = 32 * 1024;
/// A larger message goes in fragments, so that the write buffer never grows to its size.
const FRAGMENT_BYTES: usize = 64 * 1024;
const READ_BATCH_BYTES: usize = 128 * 1024;
/// Bounds a read of pings or empty messages, which add no bytes.
const READ_BATCH_MESSAGES: usize = 4096;
/// Until the login is answered, which in STOMP is when the broker first speaks.
const MAX_LOGIN_MESSAGE_BYTES: usize = 64 * 1024;
/// Room for a frame's headers beside the largest body.
const HEADER_ALLOWANCE: usize = 128 * 1024;
/// A message holds one native frame, which is about half of this at most.
const MAX_NATIVE_MESSAGE_BYTES: usize = 256 * 1024;
/// Room for many of AMQP's frames, which a client may put in one message.
const MAX_AMQP_MESSAGE_BYTES: usize = 4 << 20;

/// The protocol that the two ends have agreed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carried {
    Stomp,
    Amqp1,
    Native,
}

/// Either end of a WebSocket connection. See [`accept`](crate::accept) and [`connect`](crate::connect).
#[derive(Debug)]
pub struct WebSocket<S> {
    stream: S,
    context: WebSocketContext,
    carried: Carried,
    /// The limit on messages that takes effect with the first write.
    limit_after_login: Option<usize>,
    /// If there is one, only a write after it has been set counts.
    has_logged_in: Option<Arc<AtomicBool>>,
    /// The rest of a message that did not fit a batch.
    unread: Bytes,
    /// Why nothing more will arrive, to report after what came before it.
    ending: Option<io::Result<()>>,
    /// The rest of a message that is going out in fragments.
    unwritten: Bytes,
    /// That message goes on in the wire's next frame.
    is_partial: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> WebSocket<S> {
    pub(crate) fn server(stream: S, received: Vec<u8>, carried: Carried, limits: Limits) -> Self {
        let (limit, limit_after_login) = match carried {
            Carried::Stomp => (MAX_LOGIN_MESSAGE_BYTES, Some(limits.max_whole_size().saturating_add(HEADER_ALLOWANCE))),
            Carried::Amqp1 => (MAX_AMQP_MESSAGE_BYTES, None),
            Carried::Native => (MAX_NATIVE_MESSAGE_BYTES, None),
        };
        Self { carried, limit_after_login, ..Self::new(stream, received, Role::Server, limit) }
    }

    pub(crate) fn client(stream: S, received: Vec<u8>) -> Self {
        Self::new(stream, received, Role::Client, MAX_NATIVE_MESSAGE_BYTES)
    }

    fn new(stream: S, received: Vec<u8>, role: Role, max_message_bytes: usize) -> Self {
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .write_buffer_size(WRITE_BATCH_BYTES)
            .max_write_buffer_size(2 * (WRITE_BATCH_BYTES + FRAGMENT_BYTES))
            .max_message_size(Some(max_message_bytes))
            .max_frame_size(Some(max_message_bytes));
        Self {
            stream,
            context: WebSocketContext::from_partially_read(received, role, Some(config)),
            carried: Carried::Native,
            limit_after_login: None,
            has_logged_in: None,
            unread: Bytes::new(),
            ending: None,
            unwritten: Bytes::new(),
            is_partial: false,
        }
    }

    /// Keeps messages small until the flag is set, for a protocol in which the broker speaks before the login.
    #[must_use]
    pub fn awaiting_login(mut self, has_logged_in: Arc<AtomicBool>) -> Self {
        (self.limit_after_login, self.has_logged_in) =
            (self.context.get_config().max_message_size, Some(has_logged_in));
        self.set_limit(MAX_LOGIN_MESSAGE_BYTES);
        self
    }

    fn set_limit(&mut self, bytes: usize) {
        self.context.set_config(|config| (config.max_message_size, config.max_frame_size) = (Some(bytes), Some(bytes)));
    }

    pub fn carried(&self) -> Carried {
        self.carried
    }

    /// Takes the next message into `unread`, or sets `ending`. tungstenite answers pings and closes as it reads.
    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut stream = NonBlocking { stream: &mut self.stream, cx };
        match ready!(or_pending(self.context.read(&mut stream))) {
            Ok(message @ (Message::Text(_) | Message::Binary(_))) => self.unread = message.into_data(),
            Ok(Message::Close(_)) => {
                // The peer is leaving whether or not it gets the echo.
                let _ = self.context.flush(&mut stream);
                self.ending = Some(Ok(()));
            }
            Ok(_) => {}
            Err(
                Error::ConnectionClosed
                | Error::AlreadyClosed
                | Error::Protocol(ProtocolError::ResetWithoutClosingHandshake),
            ) => self.ending = Some(Ok(())),
            Err(Error::Io(error)) => self.ending = Some(Err(error)),
            Err(error) => {
                tracing::warn!(cause = ?error.to_string(), "closing a WebSocket connection");
                // The error is reported whether or not the peer can be told.
                let _ = self.context.close(&mut stream, Some(complaint(&error)));
                self.ending = Some(Err(io::Error::new(io::ErrorKind::InvalidData, error)));
            }
        }
        Poll::Ready(())
    }

    fn next_fragment(&mut self, wire: &mut Wire) -> Option<Frame> {
        let mut kind = Data::Continue;
        if self.unwritten.is_empty() {
            let (is_first, is_partial) = (!self.is_partial, wire.next_is_partial());
            (self.unwritten, self.is_partial) = (wire.pop_frame()?, is_partial);
            if is_first {
                // A browser drops the connection over text that is not UTF-8.
                let is_text = self.carried == Carried::Stomp && !is_partial && str::from_utf8(&self.unwritten).is_ok();
                kind = if is_text { Data::Text } else { Data::Binary };
            }
        }
        let fragment = take_front(&mut self.unwritten, FRAGMENT_BYTES);
        Some(Frame::message(fragment, OpCode::Data(kind), self.unwritten.is_empty() && !self.is_partial))
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match ready!(or_pending(self.context.flush(&mut NonBlocking { stream: &mut self.stream, cx }))) {
            Ok(()) | Err(Error::ConnectionClosed | Error::AlreadyClosed) => Poll::Ready(Ok(())),
            Err(error) => Poll::Ready(Err(write_error(error))),
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Transport for WebSocket<S> {
    const FRAMED: bool = true;

    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut BytesMut) -> Poll<io::Result<usize>> {
        let mut count = 0;
        for _ in 0..READ_BATCH_MESSAGES {
            let piece = take_front(&mut self.unread, READ_BATCH_BYTES - count);
            input.extend_from_slice(&piece);
            count += piece.len();

            // A message that follows the login must wait for the higher limit.
            let may_be_login = self.limit_after_login.is_some();
            if count == READ_BATCH_BYTES || (count > 0 && (may_be_login || self.ending.is_some())) {
                return Poll::Ready(Ok(count));
            } else if let Some(ending) = &mut self.ending {
                return Poll::Ready(std::mem::replace(ending, Ok(())).map(|()| 0));
            } else if self.poll_message(cx).is_pending() {
                return if count > 0 { Poll::Ready(Ok(count)) } else { Poll::Pending };
            }
        }
        if count > 0 {
            return Poll::Ready(Ok(count));
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<()>> {
        if !wire.is_empty()
            && self.has_logged_in.as_ref().is_none_or(|it| it.load(Relaxed))
            && let Some(limit) = self.limit_after_login.take()
        {
            self.set_limit(limit);
        }
        // Starting from an empty buffer, and stopping when the peer does, keeps the buffer within its limit.
        ready!(self.poll_flush(cx))?;
        while let Some(fragment) = self.next_fragment(wire) {
            // A fragment that would block has been buffered.
            let written =
                self.context.write(&mut NonBlocking { stream: &mut self.stream, cx }, Message::Frame(fragment));
            ready!(or_pending(written)).map_err(write_error)?;
        }
        self.poll_flush(cx)
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_flush(cx))?;
        if self.context.can_write() {
            let goodbye = CloseFrame { code: CloseCode::Normal, reason: "".into() };
            let closed = self.context.close(&mut NonBlocking { stream: &mut self.stream, cx }, Some(goodbye));
            ready!(or_pending(closed)).map_err(write_error)?;
        }
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// Unlike `split_to`, taking everything lets go of the memory.
fn take_front(bytes: &mut Bytes, most: usize) -> Bytes {
    if bytes.len() <= most { std::mem::take(bytes) } else { bytes.split_to(most) }
}

fn complaint(error: &Error) -> CloseFrame {
    /// A control frame holds 125 bytes, and the code takes two.
    const MAX_REASON_BYTES: usize = 123;
    let (code, mut reason) = match error {
        Error::Capacity(cause) => (CloseCode::Size, cause.to_string()),
        Error::Utf8(_) => (CloseCode::Invalid, "a text message is not UTF-8; send it as binary".into()),
        other => (CloseCode::Protocol, other.to_string()),
    };
    reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
    CloseFrame { code, reason: reason.into() }
}

fn write_error(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        closed => io::Error::new(io::ErrorKind::BrokenPipe, closed),
    }
}
