//! Message bodies: small ones are copied out of the read buffer, larger ones share it, and the largest are spooled.

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};

use crate::text::TextCheck;
use crate::{CHUNK_BYTES, Draft, Extent, MAX_UNSPOOLED_BYTES, Spool};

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

/// A body that is not held in one piece with the properties.
#[derive(Clone, Debug)]
pub(crate) enum Apart {
    Chunks(Vec<Bytes>),
    Extent {
        extent: Extent,
        /// Known only of one that has just been collected.
        is_text: bool,
    },
}

/// A view of a message's body, which is inline, in chunks, or in an extent.
#[derive(Clone, Copy, Debug)]
pub struct Body<'a> {
    pub(crate) inline: &'a [u8],
    pub(crate) apart: Option<&'a Apart>,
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

    /// The whole body, if it is held in one piece with the properties.
    pub fn as_inline(self) -> Option<&'a [u8]> {
        self.apart.is_none().then_some(self.inline)
    }

    /// The pieces of a body that is in memory and not inline, to be shared.
    pub fn chunks(self) -> &'a [Bytes] {
        if let Some(Apart::Chunks(chunks)) = self.apart { chunks } else { &[] }
    }

    /// Where the body is, if it is not in memory.
    pub fn extent(self) -> Option<&'a Extent> {
        if let Some(Apart::Extent { extent, .. }) = self.apart { Some(extent) } else { None }
    }

    /// The pieces of a body that is in memory, in order. None is empty.
    pub fn slices(self) -> impl Iterator<Item = &'a [u8]> {
        assert!(self.extent().is_none(), "a body that is not in memory has to be read");
        std::iter::once(self.inline).chain(self.chunks().iter().map(Bytes::as_ref)).filter(|slice| !slice.is_empty())
    }

    /// Of a body that is in memory.
    pub fn to_vec(self) -> Vec<u8> {
        self.slices().collect::<Vec<_>>().concat()
    }

    /// Copies up to `most` bytes from `offset` on, wherever the body is. It may block if that is an extent.
    pub fn read(self, mut offset: usize, most: usize) -> io::Result<Vec<u8>> {
        let len = self.len.saturating_sub(offset).min(most);
        let mut bytes = Vec::with_capacity(len);
        let Some(extent) = self.extent() else {
            for slice in self.slices() {
                let rest = slice.get(offset..).unwrap_or_default();
                bytes.extend_from_slice(&rest[..rest.len().min(len - bytes.len())]);
                offset = offset.saturating_sub(slice.len());
            }
            return Ok(bytes);
        };
        while bytes.len() < len {
            let piece = extent.read(offset + bytes.len())?;
            bytes.extend_from_slice(&piece[..piece.len().min(len - bytes.len())]);
        }
        Ok(bytes)
    }

    /// Whether a body that has just arrived is UTF-8 without NUL.
    pub fn is_text(self) -> bool {
        if let Some(Apart::Extent { is_text, .. }) = self.apart {
            return *is_text;
        }
        let mut check = TextCheck::default();
        self.slices().for_each(|slice| check.add(slice));
        check.has_passed()
    }
}

/// Collects a body that arrives in pieces. It grows with what has arrived, never with what a peer has announced.
#[derive(Debug, Default)]
pub struct BodyBuilder {
    chunks: Vec<Bytes>,
    /// Small pieces, joined so that dripped bytes cost no more than they weigh.
    tail: Vec<u8>,
    len: usize,
    /// Has all but the tail, once the body is spooled.
    draft: Option<Box<(Arc<dyn Draft>, TextCheck)>>,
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
        if self.draft.is_none() && count >= SHARE_FROM.max(input.capacity() - input.len()) {
            self.share(input.split_to(count).freeze());
        } else {
            self.copy(&input[..count]);
            input.advance(count);
        }
    }

    pub fn share(&mut self, chunk: Bytes) {
        if self.draft.is_some() {
            return self.copy(&chunk);
        }
        self.seal_tail();
        self.len += chunk.len();
        self.chunks.push(chunk);
    }

    pub fn copy(&mut self, mut bytes: &[u8]) {
        self.len += bytes.len();
        if self.draft.is_none() {
            self.tail.extend_from_slice(bytes);
            if self.tail.len() >= 2 * SHARE_FROM {
                self.seal_tail();
            }
            return;
        }
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(CHUNK_BYTES - self.tail.len()));
            self.tail.reserve_exact(CHUNK_BYTES - self.tail.len());
            self.tail.extend_from_slice(now);
            if self.tail.len() == CHUNK_BYTES {
                self.seal_tail();
            }
            bytes = later;
        }
    }

    /// Call after adding to the body. Once it is large, it moves to the spool, and so does all that follows.
    pub fn spool_if_large(&mut self, spool: Option<&dyn Spool>) {
        if let Some(spool) = spool.filter(|_| self.len > MAX_UNSPOOLED_BYTES && self.draft.is_none()) {
            let held = std::mem::replace(self, Self::spooled(spool.begin()));
            held.chunks.iter().map(Bytes::as_ref).chain([&held.tail[..]]).for_each(|piece| self.copy(piece));
        }
    }

    fn spooled(draft: Arc<dyn Draft>) -> Self {
        Self { draft: Some(Box::new((draft, TextCheck::default()))), ..Self::default() }
    }

    fn seal_tail(&mut self) {
        if self.tail.is_empty() {
            return;
        }
        let chunk = Bytes::from(std::mem::take(&mut self.tail).into_boxed_slice());
        match self.draft.as_deref_mut() {
            Some((draft, check)) => {
                check.add(&chunk);
                Arc::clone(draft).append(chunk);
            }
            None => self.chunks.push(chunk),
        }
    }

    /// The inline part and the other, of which at most one has anything.
    pub(crate) fn finish(mut self) -> (Vec<u8>, Option<Apart>) {
        if self.draft.is_none() && self.chunks.is_empty() && self.tail.len() < SHARE_FROM {
            return (self.tail, None);
        }
        self.seal_tail();
        let apart = match self.draft.map(|draft| *draft) {
            Some((draft, check)) => {
                Apart::Extent { extent: Extent::whole(draft, self.len), is_text: check.has_passed() }
            }
            None => Apart::Chunks(self.chunks),
        };
        (Vec::new(), Some(apart))
    }
}
