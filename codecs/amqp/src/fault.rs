//! What a close frame says about an error: RabbitMQ's reply code and text, and the method at fault.

use std::fmt;

use amq_protocol::protocol::{AMQPClass, channel, connection};
use amq_protocol::types::ShortString;
use crossdock_session::{Error, ErrorKind};

use crate::method::MethodId;
use crate::reader::Malformed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    SyntaxError = 502,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    NotAllowed = 530,
    NotImplemented = 540,
}

impl Code {
    fn name(self) -> &'static str {
        match self {
            Self::ConnectionForced => "CONNECTION_FORCED",
            Self::AccessRefused => "ACCESS_REFUSED",
            Self::NotFound => "NOT_FOUND",
            Self::ResourceLocked => "RESOURCE_LOCKED",
            Self::PreconditionFailed => "PRECONDITION_FAILED",
            Self::FrameError => "FRAME_ERROR",
            Self::SyntaxError => "SYNTAX_ERROR",
            Self::CommandInvalid => "COMMAND_INVALID",
            Self::ChannelError => "CHANNEL_ERROR",
            Self::UnexpectedFrame => "UNEXPECTED_FRAME",
            Self::NotAllowed => "NOT_ALLOWED",
            Self::NotImplemented => "NOT_IMPLEMENTED",
        }
    }

    #[cold]
    pub(crate) fn because(self, cause: impl fmt::Display) -> Fault {
        // A cause may quote the client, and a short string may not hold NUL.
        let text = ShortString::truncated(format!("{} - {cause}", self.name()).replace('\0', "\\0"));
        Fault(Box::new(Details { code: self, text, method: MethodId::NONE }))
    }
}

/// Boxed, so that a `Result` on the hot path fits in a register.
#[derive(Debug)]
pub(crate) struct Fault(Box<Details>);

#[derive(Debug)]
struct Details {
    code: Code,
    text: ShortString,
    method: MethodId,
}

impl Fault {
    #[must_use]
    pub(crate) fn during(mut self, method: MethodId) -> Self {
        self.0.method = method;
        self
    }

    /// Whether it is one of the specification's soft errors, which on a channel leave the connection open.
    pub(crate) fn is_soft(&self) -> bool {
        (400..500).contains(&(self.0.code as u16))
    }

    pub(crate) fn text(&self) -> &str {
        self.0.text.as_str()
    }

    pub(crate) fn into_channel_close(self) -> AMQPClass {
        let Details { code, text: reply_text, method: MethodId(class_id, method_id) } = *self.0;
        let close = channel::Close { reply_code: code as u16, reply_text, class_id, method_id };
        AMQPClass::Channel(channel::AMQPMethod::Close(close))
    }

    pub(crate) fn into_connection_close(self) -> AMQPClass {
        let Details { code, text: reply_text, method: MethodId(class_id, method_id) } = *self.0;
        let close = connection::Close { reply_code: code as u16, reply_text, class_id, method_id };
        AMQPClass::Connection(connection::AMQPMethod::Close(close))
    }
}

impl From<Malformed> for Fault {
    fn from(malformed: Malformed) -> Self {
        match malformed {
            // The frame is sound, and only breaks a limit of ours.
            Malformed::TooDeep => Code::PreconditionFailed.because(malformed),
            _ => Code::SyntaxError.because(malformed),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match error.kind() {
            ErrorKind::LoginRefused | ErrorKind::AccessRefused => Code::AccessRefused,
            ErrorKind::UnknownVirtualHost => Code::NotAllowed,
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::Locked => Code::ResourceLocked,
            ErrorKind::Conflict
            | ErrorKind::InvalidArgument
            | ErrorKind::UnknownExchangeKind
            | ErrorKind::UnknownDelivery
            | ErrorKind::QueueFull
            | ErrorKind::DiskFull
            | ErrorKind::Unreadable
            | ErrorKind::RolledBack
            | ErrorKind::LimitExceeded => Code::PreconditionFailed,
            ErrorKind::OutOfOrder => Code::CommandInvalid,
        };
        code.because(error)
    }
}

/// Why a channel or a connection is closing, kept until the engine has answered everything before the close.
///
/// Both fields are set when the two sides' closes cross.
#[derive(Debug, Default)]
pub(crate) struct Ending {
    pub(crate) fault: Option<Fault>,
    pub(crate) client_closed: bool,
}
