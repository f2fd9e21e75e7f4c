//! What a peer can get wrong. Each message is sent to that peer, so it speaks to a client's author.

use crossdock_message::{MAX_NAME_BYTES, MAX_NESTING};
use crossdock_session::Limits;

use crate::{MAX_SESSIONS, SEND_WINDOW};

/// Why bytes cannot be decoded. A codec that has returned one must not be given more input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProtocolError {
    #[error("the peer does not speak Crossdock's native protocol; check the port, and whether it expects TLS")]
    Foreign,
    #[error("the peer speaks versions {oldest} to {newest} of the native protocol, and none of them is known here")]
    Version { oldest: u32, newest: u32 },
    #[error("a frame of {len} bytes is over the limit of {max}")]
    FrameTooLarge { len: usize, max: usize },
    #[error("session {0} is over the highest session id, {MAX_SESSIONS}")]
    NoSuchSession(u32),
    #[error("a record is larger than this end takes")]
    RecordTooLarge,
    #[error("a field runs past the end of its record")]
    Truncated,
    #[error("a record has an invalid {0}")]
    Invalid(&'static str),
    #[error("the {what} {number} is unknown here")]
    Unknown { what: &'static str, number: u8 },
    #[error("a name or routing key is over {MAX_NAME_BYTES} bytes")]
    NameTooLong,
    #[error("lists and tables nest more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("{0}")]
    OutOfOrder(&'static str),
    #[error(
        "session {0} has sent beyond its credit of {SEND_WINDOW} bytes in {max} unanswered sends",
        max = Limits::MAX_UNANSWERED_SENDS
    )]
    CreditExceeded(u32),
}

pub(crate) type Result<T> = std::result::Result<T, ProtocolError>;
