//! Reads a client that writes each frame by itself in batches, as a network card moderates its interrupts.
//!
//! A JMS client makes one write for each message and each acknowledgement, and waking for it costs many times what
//! handling it does. So between reads the socket naps: the kernel wakes us only for a full batch, until a timer ends it.

mod pace;

use std::any::Any;
use std::io::{self, IoSlice};
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use pace::Pace;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};
use tokio_rustls::server::TlsStream;

/// The timer rounds up to its next tick, so a nap lasts two or three milliseconds.
const NAP: Duration = Duration::from_millis(2);
const FULL_BATCH_BYTES: libc::c_int = 64 * 1024;

/// Before Linux 4.18, lowering the mark did not report what had arrived meanwhile.
static KERNEL_CAN_NAP: LazyLock<bool> = LazyLock::new(|| {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    release.split(|letter: char| !letter.is_ascii_digit()).map_while(|number| number.parse::<u32>().ok()).ge([4, 18])
});

pub(super) struct Paced<S> {
    stream: S,
    pace: Pace,
    /// Since the stream was last found empty.
    bytes_read: usize,
    nap: Option<Pin<Box<Sleep>>>,
}

impl<S: Any> Paced<S> {
    pub(super) fn new(stream: S) -> Self {
        Self { stream, pace: Pace::new(Instant::now()), bytes_read: 0, nap: None }
    }

    fn socket(&self) -> Option<&TcpStream> {
        let stream: &dyn Any = &self.stream;
        stream.downcast_ref().or_else(|| Some(stream.downcast_ref::<TlsStream<TcpStream>>()?.get_ref().0))
    }

    fn rest(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        let bytes = std::mem::take(&mut self.bytes_read);
        if bytes > 0
            && self.pace.wants_nap(Instant::now(), bytes)
            && self.nap.is_none()
            && let Some(socket) = self.socket().filter(|_| *KERNEL_CAN_NAP)
            && wake_at(socket, FULL_BATCH_BYTES).is_ok()
        {
            self.nap = Some(Box::pin(sleep(NAP)));
        }
        match self.nap.take_if(|nap| nap.as_mut().poll(cx).is_ready()).and(self.socket()) {
            Some(socket) => wake_at(socket, 1),
            None => Ok(()),
        }
    }
}

/// Sets how many bytes make the socket readable. Its end or an error always does.
#[allow(unsafe_code, reason = "neither rustix nor socket2 has SO_RCVLOWAT; docs/performance.md has its figures")]
fn wake_at(socket: &TcpStream, bytes: libc::c_int) -> io::Result<()> {
    let (value, len) = ((&raw const bytes).cast(), size_of_val(&bytes) as libc::socklen_t);
    // SAFETY: the descriptor is open while `socket` is borrowed, and the call only reads the `len` bytes of `bytes`.
    let outcome = unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, len) };
    if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl<S: AsyncRead + Unpin + Any> AsyncRead for Paced<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        self.bytes_read += buffer.filled().len() - before;
        if read.is_pending() {
            self.rest(cx)?;
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Paced<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn a_lone_byte_that_arrives_during_a_nap_is_read_after_it() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let mut paced = Paced::new(listener.accept().await.unwrap().0);
        // A new socket counts as readable until a read finds it empty.
        assert!(paced.read_u8().now_or_never().is_none());
        let (start, nap) = (Instant::now(), Duration::from_millis(50));
        wake_at(paced.socket().unwrap(), FULL_BATCH_BYTES).unwrap();
        paced.nap = Some(Box::pin(sleep(nap)));

        client.write_u8(7).await.unwrap();

        assert_eq!(timeout(Duration::from_secs(20), paced.read_u8()).await.unwrap().unwrap(), 7);
        assert!(start.elapsed() >= nap);
    }
}
