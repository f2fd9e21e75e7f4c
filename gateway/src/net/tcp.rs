//! Plain TCP as a transport.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use crossdock_session::{Transport, Wire};
use tokio::io::AsyncWrite;
use tokio::net::TcpStream;
use tokio_util::io::{poll_read_buf, poll_write_buf};

/// The least room that a read is given.
const READ_SIZE: usize = 128 * 1024;

pub(super) struct Tcp(pub(super) TcpStream);

impl Transport for Tcp {
    const FRAMED: bool = false;

    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut BytesMut) -> Poll<io::Result<usize>> {
        ready!(self.0.poll_read_ready(cx))?;
        input.reserve(READ_SIZE);
        poll_read_buf(Pin::new(&mut self.0), cx, input)
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<()>> {
        while !wire.is_empty() {
            if ready!(poll_write_buf(Pin::new(&mut self.0), cx, wire))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
        }
        Poll::Ready(Ok(()))
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
