//! An error as AMQP tells it: a condition for programs, and a description for people (section 2.8.14).

use std::fmt::Display;

use crossdock_message::InvalidDirective;
use crossdock_session::{Error, ErrorKind, IN_EXCLUSIVE_USE};

use crate::encoding::{Malformed, Put, descriptor};

/// So that any frame with an error fits the smallest that a peer may ask for.
const MAX_DESCRIPTION_BYTES: usize = 320;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Condition(&'static str);

impl Condition {
    pub(crate) const DECODE_ERROR: Self = Self("amqp:decode-error");
    pub(crate) const FORCED: Self = Self("amqp:connection:forced");
    pub(crate) const FRAMING_ERROR: Self = Self("amqp:connection:framing-error");
    pub(crate) const ILLEGAL_STATE: Self = Self("amqp:illegal-state");
    pub(crate) const INTERNAL_ERROR: Self = Self("amqp:internal-error");
    pub(crate) const INVALID_FIELD: Self = Self("amqp:invalid-field");
    pub(crate) const LIMIT_EXCEEDED: Self = Self("amqp:resource-limit-exceeded");
    pub(crate) const NOT_FOUND: Self = Self("amqp:not-found");
    pub(crate) const NOT_IMPLEMENTED: Self = Self("amqp:not-implemented");
    pub(crate) const PRECONDITION_FAILED: Self = Self("amqp:precondition-failed");
    pub(crate) const RESOURCE_DELETED: Self = Self("amqp:resource-deleted");
    pub(crate) const RESOURCE_LOCKED: Self = Self("amqp:resource-locked");
    pub(crate) const UNAUTHORIZED: Self = Self("amqp:unauthorized-access");
    pub(crate) const HANDLE_IN_USE: Self = Self("amqp:session:handle-in-use");
    pub(crate) const UNATTACHED_HANDLE: Self = Self("amqp:session:unattached-handle");
    pub(crate) const MESSAGE_SIZE_EXCEEDED: Self = Self("amqp:link:message-size-exceeded");
    pub(crate) const ROLLED_BACK: Self = Self("amqp:transaction:rollback");
    pub(crate) const UNKNOWN_TRANSACTION: Self = Self("amqp:transaction:unknown-id");

    pub(crate) fn because(self, cause: impl Display) -> Fault {
        let mut description = cause.to_string();
        description.truncate(description.floor_char_boundary(MAX_DESCRIPTION_BYTES));
        Fault { condition: self, description, invalid_field: None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) condition: Condition,
    pub(crate) description: String,
    pub(crate) invalid_field: Option<&'static str>,
}

impl Put<'_> {
    pub(crate) fn fault(&mut self, fault: &Fault) -> &mut Self {
        self.described(descriptor::ERROR).list(|put| {
            put.symbol(fault.condition.0).string(&fault.description);
            if let Some(field) = fault.invalid_field {
                put.map(|put| _ = put.symbol("invalid-field").symbol(field));
            }
        })
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let condition = match error.kind() {
            // The engine keeps a second consumer from an exclusive one by the same kind as it refuses a right.
            AccessRefused if error.cause().ends_with(IN_EXCLUSIVE_USE) => Condition::RESOURCE_LOCKED,
            LoginRefused | AccessRefused => Condition::UNAUTHORIZED,
            UnknownVirtualHost | NotFound => Condition::NOT_FOUND,
            Locked => Condition::RESOURCE_LOCKED,
            Conflict => Condition::PRECONDITION_FAILED,
            InvalidArgument | UnknownExchangeKind | UnknownDelivery => Condition::INVALID_FIELD,
            QueueFull | DiskFull | LimitExceeded => Condition::LIMIT_EXCEEDED,
            Unreadable => Condition::INTERNAL_ERROR,
            OutOfOrder => Condition::ILLEGAL_STATE,
            RolledBack => Condition::ROLLED_BACK,
        };
        condition.because(error)
    }
}

impl From<Malformed> for Fault {
    fn from(error: Malformed) -> Self {
        Condition::DECODE_ERROR.because(error)
    }
}

impl From<InvalidDirective> for Fault {
    fn from(error: InvalidDirective) -> Self {
        Condition::INVALID_FIELD.because(error)
    }
}
