//! Runs lapin over a socket that the bridge has dialled, so that TLS is the same as for every other protocol.
//!
//! lapin's thread lasts as long as its socket does, and a blocked connection cannot even send its close. So the
//! socket has a [`Lifeline`]: once that is dropped, reads fail and the thread ends.

use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_rs::traits::Reactor;
use async_rs::util::RuntimeParts;
use async_rs::{Runtime, Tokio};
use futures_util::Stream;
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Connection, ConnectionProperties};
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::sync::oneshot;

use super::inbound::Inbound;
use crate::address::Socket;

pub(super) type Lifeline = oneshot::Sender<()>;

/// Logs in, and tells whether the broker is RabbitMQ. The host and port in `uri` are not used.
pub(super) async fn handshake(
    socket: Box<dyn Socket>,
    uri: AMQPUri,
    properties: ConnectionProperties,
) -> lapin::Result<((Connection, Lifeline), bool)> {
    let ((lifeline, cut), (greeting, mut greeted)) = (oneshot::channel(), oneshot::channel());
    let wire = Mutex::new(Some(Wire { socket, inbound: Inbound::new(greeting), cut: Some(cut) }));
    let hand_over = async move |_, _| {
        let wire = wire.lock().ok().and_then(|mut wire| wire.take());
        Ok(AsyncTcpStream::Plain(wire.ok_or_else(no_dialling)?))
    };
    let runtime = Runtime::new(RuntimeParts::new(Tokio::current(), Timers(Tokio::current())));
    let connection = Connection::connector(uri, runtime, hand_over, properties).await?;
    Ok(((connection, lifeline), greeted.try_recv() == Ok(true)))
}

fn no_dialling() -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, "only the bridge makes connections")
}

/// Tokio's timers. lapin takes the type of its socket from the same trait.
#[derive(Clone, Debug)]
struct Timers(Tokio);

impl Reactor for Timers {
    type TcpStream = Wire;
    type Sleep = tokio::time::Sleep;

    fn register<H>(
        &self,
        _: H,
    ) -> io::Result<impl futures_io::AsyncRead + futures_io::AsyncWrite + Send + Unpin + 'static> {
        Err::<Wire, _>(no_dialling())
    }

    fn sleep(&self, time: Duration) -> Self::Sleep {
        self.0.sleep(time)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn tcp_connect_addr(&self, _: SocketAddr) -> impl Future<Output = io::Result<Wire>> + Send + 'static {
        std::future::ready(Err(no_dialling()))
    }
}

struct Wire {
    socket: Box<dyn Socket>,
    inbound: Inbound,
    /// `None` once the lifeline has gone.
    cut: Option<oneshot::Receiver<()>>,
}

impl futures_io::AsyncRead for Wire {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        self.cut.take_if(|cut| Pin::new(cut).poll(cx).is_ready());
        if self.cut.is_none() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let Self { socket, inbound, .. } = &mut *self;
        loop {
            let count = inbound.take(buffer)?;
            if count > 0 || buffer.is_empty() || ready!(pin!(socket.read_buf(inbound.space())).poll(cx))? == 0 {
                return Poll::Ready(Ok(count));
            }
        }
    }
}

impl futures_io::AsyncWrite for Wire {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    /// lapin asks for this only when the broker has gone silent, so there is nobody to wait for.
    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
