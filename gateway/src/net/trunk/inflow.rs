//! A large body on its way from the leader to a client. It can be read once, in order, as it arrives.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use crossdock_message::{Blob, CHUNK_BYTES, Extent};
use parking_lot::Mutex;
use tokio::sync::mpsc::{Receiver, channel};
use tokio_util::sync::PollSender;

const CHUNKS_AHEAD: usize = 2;

/// Dropping it fails the reader, unless all has arrived.
pub(super) struct Inflow {
    chunks: PollSender<Bytes>,
    missing: usize,
}

/// With the number of the next chunk, and the one before that, which a reader may take in parts.
#[derive(Debug)]
struct Arriving(Mutex<(Receiver<Bytes>, u64, Bytes)>);

impl Inflow {
    pub(super) fn of(len: usize) -> (Self, Extent) {
        let (chunks, arriving) = channel(CHUNKS_AHEAD);
        let body = Extent::whole(Arc::new(Arriving(Mutex::new((arriving, 0, Bytes::new())))), len);
        (Self { chunks: PollSender::new(chunks), missing: len }, body)
    }

    /// Takes whole chunks from `input`, and tells whether the body is complete. Pending while the reader is behind.
    /// Once nobody holds the body, the rest is discarded.
    pub(super) fn poll_feed(&mut self, cx: &mut Context<'_>, input: &mut BytesMut) -> Poll<bool> {
        while self.missing > 0 && input.len() >= self.missing.min(CHUNK_BYTES) {
            let len = self.missing.min(CHUNK_BYTES);
            if ready!(self.chunks.poll_reserve(cx)).is_ok() {
                let _ = self.chunks.send_item(Bytes::copy_from_slice(&input[..len]));
            }
            input.advance(len);
            self.missing -= len;
        }
        Poll::Ready(self.missing == 0)
    }
}

impl Blob for Arriving {
    fn read_chunk(&self, index: u64) -> io::Result<Bytes> {
        let (chunks, next, last) = &mut *self.0.lock();
        if index + 1 == *next {
            return Ok(last.clone());
        } else if index != *next {
            return Err(io::Error::other("a body that comes from the leader is read once, in order"));
        }
        (*last, *next) = (chunks.blocking_recv().ok_or_else(|| io::Error::other("the leader has gone"))?, index + 1);
        Ok(last.clone())
    }
}
