//! Why a connection ends badly, and the ERROR frame that says so.
//!
//! A cause quotes the peer's text only through [`Quoted`], so it stays short and on one line.

use std::fmt;
use std::time::Duration;

use crossdock_message::{InvalidDirective, SelectorError};
use crossdock_session::{InvalidDestination, Wire};

use crate::escape::Version;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the first frame must be CONNECT or STOMP, not {0}; this port speaks STOMP")]
    NotConnected(Quoted),
    #[error("already connected; send CONNECT only once")]
    AlreadyConnected,
    #[error("none of the versions {0} is supported; offer 1.0, 1.1 or 1.2")]
    NoCommonVersion(Quoted),
    #[error("no login within {0:?}; send CONNECT, a blank line and a NUL byte")]
    LoginTimeout(Duration),
    #[error("nothing received for {} ms; send the heart-beats that CONNECT promised", .0.as_millis())]
    PeerSilent(Duration),
    #[error("the broker is shutting down; connect again later")]
    ShuttingDown,
    #[error("the broker has closed the connection: {0}")]
    Evicted(String),

    #[error("unknown command {0}; if it is part of the previous body, give that frame a content-length")]
    UnknownCommand(Quoted),
    #[error("the frame's headers are over the limit of {0} bytes; move data to the body")]
    HeadTooLarge(usize),
    #[error("a NUL byte came after {0}; end the headers with a blank line first")]
    NulInHead(Quoted),
    #[error("the frame's headers are not UTF-8")]
    HeadNotText,
    #[error("the header line {0} is not NAME:VALUE")]
    MalformedHeader(Quoted),
    #[error("the header line {0} has an undefined escape; write a backslash twice")]
    UndefinedEscape(Quoted),
    #[error("the body is over the limit of {0} bytes; send less or raise `max-message-size`")]
    BodyTooLarge(usize),
    #[error("only SEND may have a body; end other frames with a NUL byte after the blank line")]
    UnexpectedBody,
    #[error("no NUL byte follows the {0} bytes that content-length announced; count bytes, not characters")]
    WrongContentLength(usize),

    #[error("{command} needs the header `{header}`")]
    MissingHeader { command: &'static str, header: &'static str },
    #[error("the header `{header}` must be {expected}, not {value}")]
    InvalidHeader { header: &'static str, expected: &'static str, value: Quoted },
    #[error("{what} {text} is over the limit of {limit} bytes")]
    TooLong { what: &'static str, text: Quoted, limit: usize },
    #[error("over the limit of {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("invalid destination {0}: {1}")]
    InvalidDestination(Quoted, InvalidDestination),
    #[error(transparent)]
    InvalidDirective(#[from] InvalidDirective),
    #[error("invalid selector: {0}")]
    InvalidSelector(#[from] SelectorError),
    #[error("the header `{header}` cannot be used {circumstance}")]
    Misplaced { header: &'static str, circumstance: &'static str },
    #[error("the queue {0} would be taken for a wildcard like the others; subscribe to it separately")]
    LiteralAmongWildcards(Quoted),
    #[error("the subscription id {0} is in use; choose another or UNSUBSCRIBE first")]
    DuplicateSubscription(Quoted),
    #[error("there is no subscription {0} on this connection")]
    UnknownSubscription(Quoted),
    #[error("the durable subscription's id and destination are too long to name a queue; give `x-queue-name`")]
    DurableNameTooLong,
    #[error("the transaction {0} has already begun")]
    DuplicateTransaction(Quoted),
    #[error("there is no open transaction {0}; BEGIN it first")]
    UnknownTransaction(Quoted),

    #[error("there is no queue {0}, so the message was not stored; declare it, or send to /queue/ to have it made")]
    NoSuchQueue(Quoted),
    #[error("the subscription {0} has ended, because its queue was deleted")]
    Cancelled(Quoted),
    #[error(transparent)]
    Engine(crossdock_session::Error),
}

/// The start of some text from the peer.
#[derive(Debug)]
pub(crate) struct Quoted(String);

pub(crate) fn quote(text: impl AsRef<[u8]>) -> Quoted {
    const MAX_BYTES: usize = 255;
    let text = text.as_ref();
    let ellipsis = if text.len() > MAX_BYTES { "..." } else { "" };
    Quoted(String::from_utf8_lossy(&text[..text.len().min(MAX_BYTES)]).into_owned() + ellipsis)
}

impl fmt::Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// A fault, and the receipt that the frame at fault asked for, as that was written.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) fault: Fault,
    pub(crate) receipt: Option<Vec<u8>>,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault, receipt: None }
    }
}

impl Failure {
    pub(crate) fn report(&self, version: Version, wire: &mut Wire) {
        const MAX_CAUSE_BYTES: usize = 2048;
        let mut cause = self.fault.to_string();
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        match self.fault {
            Fault::ShuttingDown => tracing::debug!("closing a STOMP connection for the shutdown"),
            _ => tracing::warn!(?cause, "closing a STOMP connection"),
        }

        wire.put(b"ERROR\n");
        version.put_header(wire.buffer(), "message", &cause);
        if let Some(receipt) = &self.receipt {
            wire.put(&[b"receipt-id:", &receipt[..], b"\n"].concat());
        }
        if matches!(self.fault, Fault::NoCommonVersion(_)) {
            wire.put(b"version:1.0,1.1,1.2\n");
        }
        // Some clients show only the header, and others only the body.
        wire.put(format!("content-type:text/plain\ncontent-length:{}\n\n{cause}\0", cause.len()).as_bytes());
        wire.end_frame();
    }
}
