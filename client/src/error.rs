//! Why something failed, and whether doing it again is safe.
//!
//! [`Retry::NotDone`] is a promise: it is given only where the broker cannot have acted.

use std::fmt;
use std::sync::Arc;

use crossdock_session as broker;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A [kind](Error::kind) to match on, [advice](Error::retry) on trying again, and a cause for a person to read.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    retry: Retry,
    cause: String,
}

/// Whether to do again what failed. There will only ever be these three answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Nothing was done, and the cause may pass. Trying again is safe.
    NotDone,
    /// It may have been done, so trying again may do it twice.
    OutcomeUnknown,
    /// The same call would fail in the same way.
    Permanent,
}

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No broker could be reached.
    Unreachable,
    /// A certificate was not trusted, or could not be read.
    Tls,
    /// The broker does not accept the user and password.
    LoginRefused,
    /// The broker has no such virtual host.
    UnknownVirtualHost,
    /// The user may not do that, the name is reserved, or the queue has a consumer that keeps others out.
    AccessRefused,
    /// There is no such queue, exchange or XA branch (`XAER_NOTA`).
    NotFound,
    /// The queue or the client id belongs to another client.
    Locked,
    /// It does not fit what exists: a declaration that differs, or an XA id in use (`XAER_DUPID`).
    Conflict,
    /// A URL, a setting, a destination, a selector or a message is malformed (`XAER_INVAL`).
    InvalidArgument,
    /// The call makes no sense now, as a commit on a session that is not transacted (`XAER_PROTO`).
    InvalidState,
    /// The body is not of the kind that was asked for.
    InvalidBody,
    /// A full queue did not take the message.
    QueueFull,
    /// The broker's disk is nearly full. It takes messages again once consumers have made room.
    DiskFull,
    /// A body could not be read: from the application's reader, or from the broker's store.
    Unreadable,
    /// A message or a transaction is larger than the broker allows.
    LimitExceeded,
    /// The broker has rolled the XA branch back (`XA_RB*`).
    RolledBack,
    /// The connection broke during the transaction, so none of it took effect.
    TransactionCutOff,
    /// The connection broke.
    ConnectionLost,
    /// The delivery has gone back to its queue after a break, a rollback or a close, or the session has settled it.
    StaleDelivery,
    /// No reply came in time.
    TimedOut,
    /// The client, the session or the consumer has been closed.
    Closed,
    /// The peer does not speak the protocol as this client does.
    Protocol,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether to try again.
    pub fn retry(&self) -> Retry {
        self.0.retry
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        use ErrorKind::*;
        let retry = match kind {
            Unreachable | Locked | QueueFull | RolledBack | TransactionCutOff | StaleDelivery => Retry::NotDone,
            DiskFull | Unreadable => Retry::NotDone,
            ConnectionLost | TimedOut => Retry::OutcomeUnknown,
            _ => Retry::Permanent,
        };
        Self(Arc::new(Details { kind, retry, cause: cause.to_string() }))
    }

    pub(crate) fn with_retry(&self, retry: Retry) -> Self {
        Self(Arc::new(Details { kind: self.kind(), retry, cause: self.0.cause.clone() }))
    }

    /// Puts `context` before the cause.
    pub(crate) fn within(&self, context: impl fmt::Display) -> Self {
        Self(Arc::new(Details { kind: self.kind(), retry: self.retry(), cause: format!("{context}: {self}") }))
    }

    pub(crate) fn invalid(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, cause)
    }

    pub(crate) fn misplaced(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidState, cause)
    }

    pub(crate) fn closed(what: &str) -> Self {
        Self::new(ErrorKind::Closed, format_args!("the {what} has been closed"))
    }

    pub(crate) fn cut_off() -> Self {
        let cause = "the connection broke during the transaction, which was rolled back; do its work again";
        Self::new(ErrorKind::TransactionCutOff, cause)
    }

    pub(crate) fn upload_cut_off() -> Self {
        let cause = "the connection broke before the broker had the whole message; send it again from its start";
        Self::new(ErrorKind::ConnectionLost, cause).with_retry(Retry::NotDone)
    }

    pub(crate) fn stale() -> Self {
        let cause =
            "the delivery is no longer held; unless the session has acknowledged or committed it, it comes again";
        Self::new(ErrorKind::StaleDelivery, cause)
    }

    pub(crate) fn unexpected(reply: &broker::Reply) -> Self {
        Self::new(ErrorKind::Protocol, format_args!("the broker gave an answer that does not fit: {reply:?}"))
    }

    pub(crate) fn from_broker(error: &broker::Error) -> Self {
        use broker::ErrorKind as Theirs;
        let kind = match error.kind() {
            Theirs::LoginRefused => ErrorKind::LoginRefused,
            Theirs::UnknownVirtualHost => ErrorKind::UnknownVirtualHost,
            Theirs::AccessRefused => ErrorKind::AccessRefused,
            Theirs::NotFound => ErrorKind::NotFound,
            Theirs::Locked => ErrorKind::Locked,
            Theirs::Conflict => ErrorKind::Conflict,
            Theirs::InvalidArgument | Theirs::UnknownExchangeKind => ErrorKind::InvalidArgument,
            Theirs::UnknownDelivery => ErrorKind::StaleDelivery,
            Theirs::QueueFull => ErrorKind::QueueFull,
            Theirs::DiskFull => ErrorKind::DiskFull,
            Theirs::Unreadable => ErrorKind::Unreadable,
            Theirs::LimitExceeded => ErrorKind::LimitExceeded,
            Theirs::OutOfOrder => ErrorKind::InvalidState,
            Theirs::RolledBack => ErrorKind::RolledBack,
        };
        Self::new(kind, error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.cause)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { kind, retry, cause } = &*self.0;
        f.debug_struct("Error").field("kind", kind).field("retry", retry).field("cause", cause).finish()
    }
}

impl std::error::Error for Error {}
