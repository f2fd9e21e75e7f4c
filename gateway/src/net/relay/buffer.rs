//! A buffer to read into, which grows while reads fill it and shrinks again when they do not.

use bytes::BytesMut;

use super::upstream::PIPE_BYTES;

/// What an idle connection holds in each direction.
const SMALLEST: usize = 1024;

#[derive(Default)]
pub(super) struct Buffer {
    bytes: BytesMut,
    room: usize,
}

impl Buffer {
    pub(super) fn room(&mut self) -> &mut BytesMut {
        self.bytes.reserve(self.room.max(SMALLEST));
        &mut self.bytes
    }

    /// What has been read. Once that is dropped, its memory is used again.
    pub(super) fn take(&mut self) -> BytesMut {
        let read = self.bytes.split();
        let wanted = (4 * read.len()).clamp(SMALLEST, PIPE_BYTES);
        if 8 * wanted < self.room {
            *self = Self::default();
        }
        self.room = self.room.max(wanted);
        read
    }
}
