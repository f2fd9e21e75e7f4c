//! Message bodies: small ones are copied out of the read buffer, large ones share it.

use bytes::{Buf, Bytes, BytesMut};

/// Pieces of this size and more are shared rather than copied. A smaller one would pin far more than it holds.
pub const SHARE_FROM: usize = 32 * 1024;

/// What the producer meant a body to be. Stores keep the number, so one is never changed or reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BodyKind {
    #[default]
    Bytes = 0,
    /// Valid UTF-8 without NUL, sent in a way that marks it as text.
    Text = 1,
    /// A table in the native protocol's encoding of values. Other protocols carry it as bytes.
    Map = 2,
    /// Likewise, a list.
    Stream = 3,
}

impl BodyKind {
    pub fn from_number(number: u8) -> Option<Self> {
        [Self::Bytes, Self::Text, Self::Map, Self::Stream].into_iter().find(|kind| *kind as u8 == number)
    }
}

/// A view of a message's body.
#[derive(Clone, Copy, Debug)]
pub struct Body<'a> {
    pub(crate) inline: &'a [u8],
    pub(crate) chunks: &'a [Bytes],
    pub(crate) len: usize,
    pub(crate) kind: BodyKind,
}

impl<'a> Body<'a> {
    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    pub fn kind(self) -> BodyKind {
        self.kind
    }

    /// The whole body, if it is held in one piece with the properties. Otherwise see [`Body::chunks`].
    pub fn as_inline(self) -> Option<&'a [u8]> {
        self.chunks.is_empty().then_some(self.inline)
    }

    /// The pieces of a body that is not inline, to be shared.
    pub fn chunks(self) -> &'a [Bytes] {
        self.chunks
    }

    /// The pieces of any body, in order. None is empty.
    pub fn slices(self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::once(self.inline).chain(self.chunks.iter().map(Bytes::as_ref)).filter(|slice| !slice.is_empty())
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.slices().collect::<Vec<_>>().concat()
    }
}

/// Collects a body that arrives in pieces. It grows with what has arrived, never with what a peer has announced.
#[derive(Debug, Default)]
pub struct BodyBuilder {
    chunks: Vec<Bytes>,
    /// Small pieces, joined so that dripped bytes cost no more than they weigh.
    tail: Vec<u8>,
    len: usize,
}

impl BodyBuilder {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Moves the first `count` bytes of `input` to the end of the body.
    pub fn take_from(&mut self, input: &mut BytesMut, count: usize) {
        // Sharing would also keep alive the part of the buffer that was never filled.
        if count >= SHARE_FROM.max(input.capacity() - input.len()) {
            self.share(input.split_to(count).freeze());
        } else {
            self.copy(&input[..count]);
            input.advance(count);
        }
    }

    pub fn share(&mut self, chunk: Bytes) {
        self.seal_tail();
        self.len += chunk.len();
        self.chunks.push(chunk);
    }

    pub fn copy(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        self.tail.extend_from_slice(bytes);
        if self.tail.len() >= 2 * SHARE_FROM {
            self.seal_tail();
        }
    }

    fn seal_tail(&mut self) {
        if !self.tail.is_empty() {
            self.chunks.push(std::mem::take(&mut self.tail).into_boxed_slice().into());
        }
    }

    /// The inline part and the chunks, of which at most one has anything.
    pub(crate) fn finish(mut self) -> (Vec<u8>, Vec<Bytes>) {
        if !self.chunks.is_empty() || self.tail.len() >= SHARE_FROM {
            self.seal_tail();
        }
        (self.tail, self.chunks)
    }
}
