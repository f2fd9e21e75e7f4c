//! Carries a protocol's bytes on a stream.
//!
//! A write is done only once it is flushed, because TLS holds back what the socket would not take.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use crossdock_session::{Transport, Wire};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::{poll_read_buf, poll_write_buf};

/// The least room that a read is given.
const READ_BYTES: usize = 128 * 1024;
/// TLS yields a record at a time, so reads are joined until there is this much.
const BATCH_BYTES: usize = 64 * 1024;

/// A transport over TCP, TLS, one QUIC stream or a pipe in memory.
#[derive(Debug)]
pub struct Stream<S> {
    stream: S,
    /// To report after the bytes that came before it.
    failure: Option<io::Error>,
}

impl<S> Stream<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, failure: None }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Transport for Stream<S> {
    const FRAMED: bool = false;

    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut BytesMut) -> Poll<io::Result<usize>> {
        input.reserve(READ_BYTES);
        let mut count = 0;
        while count < BATCH_BYTES && self.failure.is_none() {
            // After a short read tokio knows that the socket is empty, so asking again costs no system call.
            match poll_read_buf(Pin::new(&mut self.stream), cx, input) {
                Poll::Pending if count == 0 => return Poll::Pending,
                Poll::Pending | Poll::Ready(Ok(0)) => break,
                Poll::Ready(Ok(more)) => count += more,
                // Many clients skip TLS's goodbye. Frames carry their own ends, so none can be cut short unseen.
                Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                Poll::Ready(Err(error)) => self.failure = Some(error),
            }
        }
        Poll::Ready(self.failure.take_if(|_| count == 0).map_or(Ok(count), Err))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<()>> {
        while !wire.is_empty() {
            if ready!(poll_write_buf(Pin::new(&mut self.stream), cx, wire))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
