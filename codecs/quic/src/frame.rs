//! Finds native frames by their headers, which are all that this transport knows of the protocol.

use std::io;

use bytes::{Buf, BytesMut};
use crossdock_native::{HEADER_BYTES, MAX_FRAME_BYTES, MAX_SESSIONS};
use crossdock_session::SessionId;

/// One for each session, and one for the connection.
pub(crate) const MAX_STREAMS: u32 = MAX_SESSIONS + 1;
pub(crate) const CONNECTION: u32 = SessionId::CONNECTION.0;

pub(crate) struct Header {
    pub(crate) session: u32,
    /// With the header.
    pub(crate) frame_len: usize,
}

impl Header {
    /// `None` until the whole header is there.
    pub(crate) fn parse(bytes: &[u8]) -> io::Result<Option<Self>> {
        let header = crossdock_native::Header::peek(bytes, MAX_FRAME_BYTES).map_err(|it| violation(it.to_string()))?;
        Ok(header.map(|header| Self { session: header.session.0, frame_len: HEADER_BYTES + header.len }))
    }
}

/// Makes whole frames of one stream's bytes. They must all be of one session.
pub(crate) struct Gatherer {
    /// The broker learns it from the first frame.
    pub(crate) session: Option<u32>,
    partial: BytesMut,
}

impl Gatherer {
    pub(crate) fn new(session: Option<u32>) -> Self {
        Self { session, partial: BytesMut::new() }
    }

    /// Appends to `frames` those that the chunks complete.
    pub(crate) fn add(&mut self, chunks: &[impl AsRef<[u8]>], frames: &mut BytesMut) -> io::Result<()> {
        self.partial.reserve(chunks.iter().map(|chunk| chunk.as_ref().len()).sum());
        chunks.iter().for_each(|chunk| self.partial.extend_from_slice(chunk.as_ref()));
        let whole = self.whole_frames_len()?;
        frames.extend_from_slice(&self.partial[..whole]);
        self.partial.advance(whole);
        if self.partial.is_empty() {
            self.partial = BytesMut::new();
        }
        Ok(())
    }

    /// For when the stream has ended.
    pub(crate) fn finish(&self) -> io::Result<()> {
        if self.partial.is_empty() { Ok(()) } else { Err(violation("a stream ended in the middle of a frame")) }
    }

    fn whole_frames_len(&mut self) -> io::Result<usize> {
        let mut whole = 0;
        while let Some(Header { session, frame_len }) = Header::parse(&self.partial[whole..])? {
            let own = *self.session.get_or_insert(session);
            if session != own {
                return Err(violation(format!("the stream of session {own} carried a frame of session {session}")));
            }
            if self.partial.len() - whole < frame_len {
                break;
            }
            whole += frame_len;
        }
        Ok(whole)
    }
}

pub(crate) fn violation(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}
