//! Writes a wire to its transport, and reads each deferred body one chunk ahead of the peer.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use crossdock_message::Extent;
use crossdock_session::{Transport, Wire};
use tokio::task::{JoinHandle, spawn_blocking};

/// Between tries, while the store is away.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Outflow {
    reading: Option<JoinHandle<io::Result<Bytes>>>,
    /// All that the transport has taken.
    pub(super) written: usize,
}

impl Outflow {
    /// As [`Transport::poll_write`]. A body that cannot be read is an error: its frame could never be finished.
    #[inline]
    pub(super) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        transport: &mut impl Transport,
        wire: &mut Wire,
    ) -> Poll<io::Result<()>> {
        while let Some(deferred) = wire.deferred().front_mut() {
            if deferred.rest.len > 0 && self.reading.is_none() {
                self.reading = Some(read_ahead(deferred.rest.clone()));
            }
            ready!(self.write(cx, transport, &mut deferred.front))?;
            let Some(reading) = &mut self.reading else {
                wire.deferred().pop_front();
                continue;
            };
            let outcome = ready!(Pin::new(reading).poll(cx));
            self.reading = None;
            match outcome? {
                Ok(piece) => deferred.feed(piece),
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
                Err(error) => {
                    tracing::error!(%error, "cannot read a message's body, so its connection is cut off");
                    return Poll::Ready(Err(error));
                }
            }
        }
        self.write(cx, transport, wire)
    }

    #[inline]
    fn write(&mut self, cx: &mut Context<'_>, transport: &mut impl Transport, wire: &mut Wire) -> Poll<io::Result<()>> {
        let before = wire.len();
        let outcome = transport.poll_write(cx, wire);
        self.written = self.written.wrapping_add(before - wire.len());
        outcome
    }
}

fn read_ahead(body: Extent) -> JoinHandle<io::Result<Bytes>> {
    spawn_blocking(move || {
        let piece = body.read(0);
        if piece.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy) {
            std::thread::sleep(RETRY_PAUSE);
        }
        piece
    })
}
