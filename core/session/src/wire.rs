//! Bytes on their way to a peer: small pieces are joined, and large bodies are shared rather than copied.
//!
//! A body that is not in memory is [`Deferred`], along with all that came before it. The driver writes those first, and
//! reads each body as the peer takes it.

use std::collections::VecDeque;
use std::fmt;
use std::io::IoSlice;

use bytes::{Buf, Bytes, BytesMut};
use crossdock_message::{Body, CHUNK_BYTES, Extent};

/// Below this, a copy is cheaper than one more slice in the system call.
const SHARE_FROM: usize = 8 * 1024;

/// Codecs write to it, and transports read it as a [`Buf`].
#[derive(Debug, Default)]
pub struct Wire {
    sealed: VecDeque<Bytes>,
    sealed_len: usize,
    tail: BytesMut,
    frames: Option<Frames>,
    deferred: VecDeque<Deferred>,
}

type Framer = Box<dyn FnMut(Bytes, &mut Wire) + Send>;

/// A body that is yet to be read, behind the bytes that must go before it.
pub struct Deferred {
    pub front: Wire,
    /// What is left of the body.
    pub rest: Extent,
    framer: Framer,
}

impl Deferred {
    /// Takes the next piece of the body.
    pub fn feed(&mut self, piece: Bytes) {
        self.rest.start += piece.len();
        self.rest.len -= piece.len();
        (self.framer)(piece, &mut self.front);
    }
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deferred").field("front", &self.front).field("rest", &self.rest).finish_non_exhaustive()
    }
}

#[derive(Debug, Default)]
struct Frames {
    /// Each with whether its frame goes on in the next.
    lengths: VecDeque<(usize, bool)>,
    total: usize,
}

impl Wire {
    /// For a transport that sends each frame as a message of its own, and reads with [`Wire::pop_frame`].
    pub fn framed() -> Self {
        Self { frames: Some(Frames::default()), ..Self::default() }
    }

    /// The end of the output, to append to.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.tail
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
    }

    pub fn share(&mut self, bytes: Bytes) {
        if bytes.len() < SHARE_FROM {
            return self.put(&bytes);
        }
        self.sealed_len += self.tail.len() + bytes.len();
        if !self.tail.is_empty() {
            self.sealed.push_back(self.tail.split().freeze());
        }
        self.sealed.push_back(bytes);
    }

    /// Puts a body within the open frame.
    pub fn put_body(&mut self, body: Body<'_>) {
        match (body.as_inline(), body.extent()) {
            (Some(inline), _) => self.put(inline),
            (None, None) => body.chunks().iter().for_each(|chunk| self.share(chunk.clone())),
            (None, Some(extent)) => self.defer(extent.clone(), |piece, wire| {
                wire.share(piece);
                wire.cut(true);
            }),
        }
    }

    /// Has `framer` write each piece of the body here, once that has been read.
    pub fn defer(&mut self, body: Extent, framer: impl FnMut(Bytes, &mut Wire) + Send + 'static) {
        let (frames, deferred) = (self.frames.as_ref().map(|_| Frames::default()), std::mem::take(&mut self.deferred));
        let front = std::mem::replace(self, Self { frames, deferred, ..Self::default() });
        self.deferred.push_back(Deferred { front, rest: body, framer: Box::new(framer) });
    }

    /// What must be written before anything that this wire holds, the first at the front.
    pub fn deferred(&mut self) -> &mut VecDeque<Deferred> {
        &mut self.deferred
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Marks the end of a frame or a heart-beat. A protocol that may run over a framed transport must.
    pub fn end_frame(&mut self) {
        self.cut(false);
    }

    fn cut(&mut self, goes_on: bool) {
        let len = self.len();
        if let Some(frames) = &mut self.frames {
            frames.lengths.push_back((len - frames.total, goes_on));
            frames.total = len;
        }
    }

    /// Whether [`Wire::pop_frame`] would give only a part of a frame, as it does of one with a deferred body.
    pub fn next_is_partial(&self) -> bool {
        self.frames.as_ref().and_then(|frames| frames.lengths.front()).is_some_and(|(_, goes_on)| *goes_on)
    }

    pub fn pop_frame(&mut self) -> Option<Bytes> {
        let frames = self.frames.as_mut()?;
        let (len, _) = frames.lengths.pop_front()?;
        frames.total -= len;
        Some(if self.sealed.is_empty() { self.tail.split_to(len).freeze() } else { self.copy_to_bytes(len) })
    }

    /// Leaves out what is deferred.
    pub fn len(&self) -> usize {
        self.sealed_len + self.tail.len()
    }

    /// All that waits to be written, though no deferred body counts for more than a chunk.
    pub fn weight(&self) -> usize {
        self.len() + self.deferred.iter().map(|it| it.front.len() + it.rest.len.min(CHUNK_BYTES)).sum::<usize>()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Buf for Wire {
    fn remaining(&self) -> usize {
        self.len()
    }

    fn chunk(&self) -> &[u8] {
        self.sealed.front().map_or(&self.tail, |chunk| chunk)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let chunks = self.sealed.iter().map(Bytes::as_ref).chain([&self.tail[..]]).filter(|chunk| !chunk.is_empty());
        slices.iter_mut().zip(chunks).map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(front) = self.sealed.front_mut() {
            let step = count.min(front.len());
            front.advance(step);
            self.sealed_len -= step;
            count -= step;
            if !front.is_empty() {
                return;
            }
            self.sealed.pop_front();
        }
        if count == self.tail.len() {
            // Unlike advancing, this keeps the whole buffer for the next batch.
            self.tail.clear();
        } else {
            self.tail.advance(count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copied_and_shared_pieces_keep_their_order_and_their_frames() {
        let large = Bytes::from(vec![7; SHARE_FROM]);
        let mut wire = Wire::framed();
        wire.put(b"head");
        wire.share(large.clone());
        wire.put(b"end");
        wire.end_frame();
        wire.put(b"next");
        wire.end_frame();

        let mut slices = [IoSlice::new(&[]); 8];
        assert_eq!(wire.chunks_vectored(&mut slices), 3);
        assert_eq!(slices[1].as_ptr(), large.as_ptr());
        assert_eq!(wire.pop_frame().unwrap(), [b"head", &large[..], b"end"].concat());
        assert_eq!(wire.pop_frame().unwrap(), "next");
        assert!(wire.pop_frame().is_none() && wire.is_empty());
    }
}
