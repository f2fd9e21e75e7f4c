//! The header of a frame, and the head of a record. Transports route by the former, so it is the same in every version.

use crossdock_session::SessionId;

use crate::error::{ProtocolError, Result};
use crate::field::{MAX_NUMBER_BYTES, Put, Take};

/// The highest session id, and so the most sessions that one connection carries.
pub const MAX_SESSIONS: u32 = 2047;

pub const HEADER_BYTES: usize = 8;
/// The most that follows a header.
pub const MAX_FRAME_BYTES: usize = 128 * 1024;

pub struct Header {
    pub len: usize,
    pub session: SessionId,
}

impl Header {
    /// Judges each half as soon as it is there, so that another protocol's short greeting is not left waiting.
    #[inline]
    pub fn peek(mut input: &[u8], max: usize) -> Result<Option<Self>> {
        let Ok(len) = input.array().map(|len| u32::from_le_bytes(len) as usize) else { return Ok(None) };
        if len > max {
            return Err(ProtocolError::FrameTooLarge { len, max });
        }
        match input.array().map(u32::from_le_bytes) {
            Ok(session) if session > MAX_SESSIONS => Err(ProtocolError::NoSuchSession(session)),
            session => Ok(session.ok().map(|session| Self { len, session: SessionId(session) })),
        }
    }

    pub(crate) fn to_bytes(&self) -> [u8; HEADER_BYTES] {
        (u64::from(self.session.0) << 32 | self.len as u64).to_le_bytes()
    }
}

/// Starts a record. Unlike the fields and the body, it is never cut by the end of a frame.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) kind: u8,
    pub(crate) fields_len: usize,
    pub(crate) body_len: usize,
}

impl Head {
    pub(crate) const MAX_BYTES: usize = 1 + 2 * MAX_NUMBER_BYTES;

    #[inline(always)]
    pub(crate) fn decode(input: &mut &[u8]) -> Result<Self> {
        Ok(Self { kind: input.field()?, fields_len: input.field()?, body_len: input.field()? })
    }

    pub(crate) fn bytes(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(Self::MAX_BYTES);
        bytes.field(&self.kind).field(&self.fields_len).field(&self.body_len);
        bytes
    }

    /// Of what follows the head.
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.fields_len.saturating_add(self.body_len)
    }
}
