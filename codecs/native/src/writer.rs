//! Packs records into frames.
//!
//! A frame stays open while one session's small records follow each other, and its length is filled in when it ends.
//! Until then nothing may be taken from the wire, or shared into it.

use crossdock_message::{Body, SHARE_FROM};
use crossdock_session::{SessionId, Wire};

use crate::frame::{HEADER_BYTES, Head, Header, MAX_FRAME_BYTES};
use crate::record::Recent;

/// Small records fill a frame to about this size. The peer acts only on whole frames, and carries the start of one
/// over from read to read, so larger ones would cost more than their headers save.
const BATCH_BYTES: usize = 16 * 1024;
/// Room for fields that is kept from one batch to the next.
const KEPT_BYTES: usize = 1024;

#[derive(Default)]
pub(crate) struct Writer {
    /// The open frame's session, and where its header is in the wire's buffer.
    open: Option<(SessionId, usize)>,
    fields: Vec<u8>,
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
        if self.open.is_some_and(|(open, start)| open != session || wire.buffer().len() - start + size > BATCH_BYTES) {
            self.end_frame(wire);
        }
        self.fields.clear();
        let kind = fill(&mut self.fields, &mut self.recent);
        let head = Head { kind, fields_len: self.fields.len(), body_len: body.map_or(0, Body::len) };
        if head.body_len >= SHARE_FROM || head.len() > MAX_FRAME_BYTES - BATCH_BYTES - Head::MAX_BYTES {
            return self.write_large(session, wire, head, body);
        }
        if self.open.is_none() {
            self.open = Some((session, wire.buffer().len()));
            wire.put(&[0; HEADER_BYTES]);
        }
        let (bytes, len) = head.to_bytes();
        wire.put(&bytes[..len]);
        wire.put(&self.fields);
        if let Some(body) = body {
            match body.as_inline() {
                Some(inline) => wire.put(inline),
                None => body.slices().for_each(|slice| wire.put(slice)),
            }
        }
    }

    pub(crate) fn recent(&self) -> &Recent {
        &self.recent
    }

    /// Makes the wire ready to be written.
    pub(crate) fn flush(&mut self, wire: &mut Wire) {
        self.end_frame(wire);
        self.fields.clear();
        self.fields.shrink_to(KEPT_BYTES);
    }

    /// A heart-beat is an empty frame.
    pub(crate) fn beat(&mut self, wire: &mut Wire) {
        self.end_frame(wire);
        wire.put(&Header { len: 0, session: SessionId::CONNECTION }.to_bytes());
        wire.end_frame();
    }

    fn end_frame(&mut self, wire: &mut Wire) {
        self.recent.forget();
        if let Some((session, start)) = self.open.take() {
            let (header, contents) = wire.buffer()[start..].split_at_mut(HEADER_BYTES);
            header.copy_from_slice(&Header { len: contents.len(), session }.to_bytes());
            wire.end_frame();
        }
    }

    /// Gives the record frames of its own, and shares its body.
    fn write_large(&mut self, session: SessionId, wire: &mut Wire, head: Head, body: Option<Body<'_>>) {
        self.end_frame(wire);
        let (bytes, len) = head.to_bytes();
        let mut cutter = Cutter { wire, session, unframed: len + head.len(), room: 0 };
        for copied in [&bytes[..len], &self.fields, body.and_then(Body::as_inline).unwrap_or_default()] {
            cutter.write(copied.len(), |wire, range| wire.put(&copied[range]));
        }
        for chunk in body.iter().flat_map(|body| body.chunks()) {
            cutter.write(chunk.len(), |wire, range| wire.share(chunk.slice(range)));
        }
    }
}

/// Spreads a known number of bytes over full frames.
struct Cutter<'a> {
    wire: &'a mut Wire,
    session: SessionId,
    unframed: usize,
    /// What the current frame still lacks.
    room: usize,
}

impl Cutter<'_> {
    fn write(&mut self, len: usize, mut write_piece: impl FnMut(&mut Wire, std::ops::Range<usize>)) {
        let mut start = 0;
        while start < len {
            if self.room == 0 {
                self.room = self.unframed.min(MAX_FRAME_BYTES);
                self.unframed -= self.room;
                self.wire.put(&Header { len: self.room, session: self.session }.to_bytes());
            }
            let piece = self.room.min(len - start);
            write_piece(self.wire, start..start + piece);
            start += piece;
            self.room -= piece;
            if self.room == 0 {
                self.wire.end_frame();
            }
        }
    }
}
