//! The header of a native frame, which is all that this transport knows of the protocol.

use std::io;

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

pub(crate) fn violation(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}
