//! Packs records into frames.
//!
//! A frame stays open while one session's small records follow each other, and its length is filled in when it ends.
//! Until then nothing may be taken from the wire, or shared into it.

use std::ops::Range;

use bytes::Bytes;
use crossdock_message::{Body, SHARE_FROM};
use crossdock_session::{SessionId, Wire};

use crate::field::Put;
use crate::frame::{HEADER_BYTES, Head, Header, MAX_FRAME_BYTES};
use crate::record::Recent;

/// Small records fill a frame to about this size. The peer acts only on whole frames, and carries the start of one
/// over from read to read, so larger ones would cost more than their headers save.
const BATCH_BYTES: usize = 16 * 1024;
/// Small pieces are gathered until there are this many bytes, since the wire takes a few large ones faster.
const STAGED_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct Writer {
    /// The open frame's session, and where its header is in the wire's buffer.
    open: Option<(SessionId, usize)>,
    /// The end of the open frame, which the wire has yet to be given.
    staged: Vec<u8>,
    recent: Recent,
}

impl Writer {
    /// Writes a record without a body. `fill` appends its fields and gives its kind.
    #[inline]
    pub(crate) fn record(&mut self, session: SessionId, wire: &mut Wire, fill: impl FnOnce(&mut Vec<u8>) -> u8) {
        self.record_with_body(session, wire, 0, None, |fields, _| fill(fields));
    }

    /// `size` must be near the record's, because only one that stays in the open frame may refer to what is [`Recent`].
    #[inline]
    pub(crate) fn record_with_body(
        &mut self,
        session: SessionId,
        wire: &mut Wire,
        size: usize,
        body: Option<Body<'_>>,
        fill: impl FnOnce(&mut Vec<u8>, &mut Recent) -> u8,
    ) {
        // However small, such a body gets frames of its own.
        let is_deferred = body.and_then(Body::extent).is_some();
        let is_full = |start| is_deferred || wire.buffer().len() + self.staged.len() - start + size > BATCH_BYTES;
        if self.open.filter(|(open, _)| *open == session).map(|(_, start)| start).is_none_or(is_full) {
            self.begin_frame(session, wire);
        }
        // The kind and the length of the fields are filled in afterwards, the latter nearly always in one byte.
        let (start, body_len) = (self.staged.len(), body.map_or(0, Body::len));
        self.staged.extend_from_slice(&[0, 0]);
        let fields_start = self.staged.field(&body_len).len();
        let kind = fill(&mut self.staged, &mut self.recent);
        let head = Head { kind, fields_len: self.staged.len() - fields_start, body_len };
        let is_small = body_len < SHARE_FROM && !is_deferred;
        if head.fields_len < 0x80 && is_small {
            self.staged[start..start + 2].copy_from_slice(&[kind, head.fields_len as u8]);
        } else if is_small && head.len() <= MAX_FRAME_BYTES - BATCH_BYTES - Head::MAX_BYTES {
            self.staged.splice(start..fields_start, head.bytes());
        } else {
            let fields = self.staged.split_off(fields_start);
            self.staged.truncate(start);
            return self.write_large(session, wire, head, &fields, body);
        }
        match body.map_or(Some(&[][..]), Body::as_inline) {
            Some(inline) if self.staged.len() + body_len < STAGED_BYTES => self.staged.extend_from_slice(inline),
            _ => {
                self.unstage(wire);
                body.iter().flat_map(|body| body.slices()).for_each(|slice| wire.put(slice));
            }
        }
    }

    pub(crate) fn recent(&self) -> &Recent {
        &self.recent
    }

    /// Makes the wire ready to be written.
    pub(crate) fn flush(&mut self, wire: &mut Wire) {
        self.end_frame(wire);
        self.staged.shrink_to(2 * STAGED_BYTES);
    }

    /// A heart-beat is an empty frame.
    pub(crate) fn beat(&mut self, wire: &mut Wire) {
        self.end_frame(wire);
        wire.put(&Header { len: 0, session: SessionId::CONNECTION }.to_bytes());
        wire.end_frame();
    }

    fn unstage(&mut self, wire: &mut Wire) {
        wire.put(&self.staged);
        self.staged.clear();
    }

    fn begin_frame(&mut self, session: SessionId, wire: &mut Wire) {
        self.end_frame(wire);
        self.open = Some((session, wire.buffer().len()));
        wire.put(&[0; HEADER_BYTES]);
    }

    fn end_frame(&mut self, wire: &mut Wire) {
        let Some((session, start)) = self.open.take() else { return };
        self.recent.forget();
        self.unstage(wire);
        match wire.buffer()[start..].split_at_mut(HEADER_BYTES) {
            (_, []) => wire.buffer().truncate(start),
            (header, contents) => {
                header.copy_from_slice(&Header { len: contents.len(), session }.to_bytes());
                wire.end_frame();
            }
        }
    }

    /// Gives the record frames of its own, and shares its body.
    fn write_large(&mut self, session: SessionId, wire: &mut Wire, head: Head, fields: &[u8], body: Option<Body<'_>>) {
        self.end_frame(wire);
        let head_bytes = head.bytes();
        let mut cutter = Cutter { session, unframed: head_bytes.len() + head.len(), room: 0 };
        for copied in [&head_bytes, fields, body.and_then(Body::as_inline).unwrap_or_default()] {
            cutter.write(copied.len(), wire, |wire, range| wire.put(&copied[range]));
        }
        let mut share = move |piece: Bytes, wire: &mut Wire| {
            cutter.write(piece.len(), wire, |wire, range| wire.share(piece.slice(range)));
        };
        match body.and_then(Body::extent) {
            Some(extent) => wire.defer(extent.clone(), share),
            None => body.iter().flat_map(|body| body.chunks()).for_each(|chunk| share(chunk.clone(), wire)),
        }
    }
}

/// Spreads a known number of bytes over full frames.
struct Cutter {
    session: SessionId,
    unframed: usize,
    /// What the current frame still lacks.
    room: usize,
}

impl Cutter {
    fn write(&mut self, len: usize, wire: &mut Wire, mut write_piece: impl FnMut(&mut Wire, Range<usize>)) {
        let mut start = 0;
        while start < len {
            if self.room == 0 {
                self.room = self.unframed.min(MAX_FRAME_BYTES);
                self.unframed -= self.room;
                wire.put(&Header { len: self.room, session: self.session }.to_bytes());
            }
            let piece = self.room.min(len - start);
            write_piece(wire, start..start + piece);
            start += piece;
            self.room -= piece;
            if self.room == 0 {
                wire.end_frame();
            }
        }
    }
}
