//! Why a command failed: a kind for the codec to translate, and a cause for a person to act on.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    kind: ErrorKind,
    cause: Box<str>,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<Box<str>>) -> Self {
        Self { kind, cause: cause.into() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// It may quote the client's own text, at any length.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    LoginRefused,
    UnknownVirtualHost,
    /// A reserved name, an internal exchange, or a queue that has an exclusive consumer.
    AccessRefused,
    NotFound,
    /// The queue or the client id belongs to another connection.
    Locked,
    /// The command does not fit what exists: a declaration that differs, or a guard on a deletion.
    Conflict,
    InvalidArgument,
    UnknownExchangeKind,
    UnknownDelivery,
    /// Nothing was stored in that queue, so sending to it again is safe.
    QueueFull,
    /// Nothing was stored, and sending again is safe.
    DiskFull,
    /// The body of a message could not be read back.
    Unreadable,
    /// One of the stated limits, such as the size of a transaction.
    LimitExceeded,
    /// The command makes no sense now, as on a session that is not open.
    OutOfOrder,
    /// The broker has rolled the XA branch back: it timed out, or some of its work was lost.
    RolledBack,
}

/// Ends the cause of an [`ErrorKind::AccessRefused`] that is due to another consumer.
pub const IN_EXCLUSIVE_USE: &str = "in exclusive use";
