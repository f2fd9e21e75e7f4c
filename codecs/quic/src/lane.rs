//! One session's stream, with the part of a frame that has arrived and the frames that wait to leave.
//!
//! A lane is polled with wakers of its own, and gives out only whole frames of one session.

use std::io;
use std::mem::take;
use std::pin::pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Bytes, BytesMut};
use quinn::{RecvStream, SendStream};

use crate::frame::Gatherer;

/// How many packets' worth a lane may read in one turn.
const CHUNKS_PER_TURN: usize = 32;

pub(crate) struct Lane {
    /// `None` while a client waits to be allowed one more stream.
    pub(crate) stream: Option<(SendStream, RecvStream)>,
    pub(crate) read_waker: Waker,
    write_waker: Waker,
    arriving: Gatherer,
    sending: Bytes,
    /// Frames are joined here, because quinn pays for each piece that it is given.
    queued: BytesMut,
}

pub(crate) enum Arrival {
    /// Some bytes came, though perhaps no whole frame.
    Bytes,
    Finished,
}

impl Lane {
    pub(crate) fn new(session: Option<u32>, read_waker: Waker, write_waker: Waker) -> Self {
        let (sending, queued) = Default::default();
        Self { stream: None, read_waker, write_waker, arriving: Gatherer::new(session), sending, queued }
    }

    /// Takes one turn's worth from the stream, and appends the frames that this completes.
    pub(crate) fn poll_read(&mut self, input: &mut BytesMut) -> Poll<io::Result<Arrival>> {
        let Some((_, stream)) = &mut self.stream else { return Poll::Pending };
        let mut chunks = [const { Bytes::new() }; CHUNKS_PER_TURN];
        let read = ready!(pin!(stream.read_chunks(&mut chunks)).poll(&mut Context::from_waker(&self.read_waker)));
        Poll::Ready(match read? {
            Some(count) => self.arriving.add(&chunks[..count], input).map(|()| Arrival::Bytes),
            None => self.arriving.finish().map(|()| Arrival::Finished),
        })
    }

    pub(crate) fn session(&self) -> Option<u32> {
        self.arriving.session
    }

    pub(crate) fn unsent_len(&self) -> usize {
        self.sending.len() + self.queued.len()
    }

    pub(crate) fn queue(&mut self, frame: &[u8]) {
        self.queued.extend_from_slice(frame);
    }

    /// Hands quinn as much as the peer allows.
    pub(crate) fn write(&mut self) -> io::Result<()> {
        let Some((stream, _)) = &mut self.stream else { return Ok(()) };
        while !(self.sending.is_empty() && self.queued.is_empty()) {
            if self.sending.is_empty() {
                self.sending = take(&mut self.queued).freeze();
            }
            let writing = pin!(stream.write_chunks(std::slice::from_mut(&mut self.sending)));
            let Poll::Ready(written) = writing.poll(&mut Context::from_waker(&self.write_waker)) else { break };
            written?;
        }
        Ok(())
    }
}
