//! The one property model through which every protocol reads every other's messages.

use std::fmt;

use crate::{Table, Timestamp, Value};

/// What a producer says about a message, apart from what the broker acts on: persistence, priority and lifetime are
/// [`Annotations`](crate::Annotations).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Properties {
    pub content_type: Option<String>,
    pub content_encoding: Option<String>,
    /// Usually text, but some clients send bytes.
    pub message_id: Option<Value>,
    pub correlation_id: Option<Value>,
    /// A queue's bare name, or a destination written as in STOMP, such as `/topic/prices`.
    pub reply_to: Option<String>,
    /// The application's name for this kind of message.
    pub message_type: Option<String>,
    pub user_id: Option<String>,
    pub app_id: Option<String>,
    pub timestamp: Option<Timestamp>,
    pub headers: Table,
}

/// Names a [`Format`] in stored data, so a value is never changed or reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FormatTag(pub u8);

impl FormatTag {
    pub const AMQP: Self = Self(1);
    pub const STOMP: Self = Self(2);
    pub const NATIVE: Self = Self(3);
    pub const AMQP1: Self = Self(4);
}

/// One protocol's encoding of properties.
///
/// A codec validates properties on entry, and what it accepts is stored: every later release must decode it.
pub trait Format: fmt::Debug + Send + Sync {
    fn tag(&self) -> FormatTag;

    /// Decodes what this format's codec accepted. Given other bytes it may return anything, but must not panic.
    fn decode(&self, encoded: &[u8]) -> Properties;
}
