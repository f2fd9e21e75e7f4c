//! Finds native frames by their headers, which are all that this transport knows of the protocol.

use std::io;

use bytes::{Buf, BytesMut};

const HEADER_BYTES: usize = 8;
const MAX_PAYLOAD_BYTES: u32 = 128 * 1024;
/// Session ids are below this.
pub(crate) const MAX_SESSIONS: u32 = 2048;
/// The session that speaks for the whole connection.
pub(crate) const CONNECTION: u32 = 0;

pub(crate) struct Header {
    pub(crate) session: u32,
    /// With the header.
    pub(crate) frame_len: usize,
}

impl Header {
    /// `None` until the whole header is there.
    pub(crate) fn parse(bytes: &[u8]) -> io::Result<Option<Self>> {
        let ([length, session, ..], _) = bytes.as_chunks() else { return Ok(None) };
        let (length, session) = (u32::from_le_bytes(*length), u32::from_le_bytes(*session));
        if length > MAX_PAYLOAD_BYTES {
            return Err(violation(format!("a frame of {length} bytes is over the limit of {MAX_PAYLOAD_BYTES}")));
        }
        if session >= MAX_SESSIONS {
            return Err(violation(format!("session {session} is over the limit of {}", MAX_SESSIONS - 1)));
        }
        Ok(Some(Self { session, frame_len: HEADER_BYTES + length as usize }))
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
