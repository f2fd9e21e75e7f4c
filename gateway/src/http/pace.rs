//! Gives up on clients that dawdle over a request's body, or stop reading an answer.
//!
//! Only the time spent waiting for the client counts, so a long poll or a blocked producer may take as long as it must.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::BoxError;
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

/// Each of these in a body earns its client one more second.
const BYTES_A_SECOND: u32 = 4096;
/// The kernel asks for more only once much of its buffer has gone, which on a slow link takes a while.
const WRITE_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct PacedBody {
    body: Incoming,
    patience: Duration,
    /// How long the client may yet keep us waiting. Never more than `patience`.
    credit: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl PacedBody {
    pub(super) fn new(body: Incoming, patience: Duration) -> Self {
        Self { body, patience, credit: patience, waiting: None }
    }
}

impl Body for PacedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = &mut *self;
        let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(cx) else {
            ready!(this.waiting.get_or_insert_with(|| Box::pin(sleep(this.credit))).as_mut().poll(cx));
            return Poll::Ready(Some(Err("the body came too slowly".into())));
        };
        let left = this.waiting.take().map_or(this.credit, |timer| timer.deadline() - Instant::now());
        let bytes = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()).map_or(0, Bytes::len);
        this.credit = this.patience.min(left + Duration::from_secs(bytes as u64) / BYTES_A_SECOND);
        Poll::Ready(frame.map(|frame| frame.map_err(BoxError::from)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub(super) struct PacedSocket<S> {
    socket: S,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl<S: Unpin> PacedSocket<S> {
    pub(super) fn new(socket: S) -> Self {
        Self { socket, stalled: None }
    }

    fn pace<T>(
        &mut self,
        cx: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut S>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let written = write(Pin::new(&mut self.socket), cx);
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        ready!(self.stalled.get_or_insert_with(|| Box::pin(sleep(WRITE_PATIENCE))).as_mut().poll(cx));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client has stopped reading")))
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for PacedSocket<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for PacedSocket<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.pace(cx, |socket, cx| socket.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.pace(cx, |socket, cx| socket.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pace(cx, AsyncWrite::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pace(cx, AsyncWrite::poll_shutdown)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn a_write_that_nobody_reads_fails_when_patience_runs_out() {
        let (ours, _theirs) = tokio::io::duplex(1);
        let mut socket = PacedSocket::new(ours);
        socket.write_all(b"a").await.unwrap();
        socket.stalled = Some(Box::pin(sleep(Duration::from_millis(1))));
        assert_eq!(socket.write_all(b"b").await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
