//! A message on its way across, in a form that no protocol owns.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use crossdock_client::{BodyKind, Value};

/// A message on its way across. An endpoint carries over as much of it as its protocol can.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Parcel {
    /// The body. A map or a stream is in the native protocol's encoding.
    pub body: Bytes,
    /// What the body is.
    pub kind: BodyKind,
    /// Whether it is to survive a restart.
    pub persistent: bool,
    /// Its priority, if it was given one.
    pub priority: Option<u8>,
    /// When it expires.
    pub expires_at: Option<SystemTime>,
    /// The id that its producer gave it.
    pub message_id: Option<Value>,
    /// The message that it belongs with.
    pub correlation_id: Option<Value>,
    /// A queue's bare name, or a destination such as `/topic/prices`.
    pub reply_to: Option<String>,
    /// The MIME type of the body.
    pub content_type: Option<String>,
    /// How the body is compressed or encoded.
    pub content_encoding: Option<String>,
    /// The application's name for this kind of message.
    pub message_type: Option<String>,
    /// The application that sent it.
    pub app_id: Option<String>,
    /// When its producer says that it was made.
    pub timestamp: Option<SystemTime>,
    /// The application's headers, in order and without repeats. Those that describe one delivery are left out.
    pub headers: Vec<(String, Value)>,
}

impl Parcel {
    /// A persistent message of bytes, with no properties.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self {
            body: body.into(),
            kind: BodyKind::Bytes,
            persistent: true,
            priority: None,
            expires_at: None,
            message_id: None,
            correlation_id: None,
            reply_to: None,
            content_type: None,
            content_encoding: None,
            message_type: None,
            app_id: None,
            timestamp: None,
            headers: Vec::new(),
        }
    }

    #[cfg(test)]
    pub(crate) fn transient(body: impl Into<Bytes>) -> Self {
        Self { persistent: false, ..Self::new(body) }
    }

    /// The header of that name.
    pub fn header(&self, name: &str) -> Option<&Value> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }

    /// Makes this the last header, in place of any of that name.
    pub fn set_header(&mut self, name: &str, value: impl Into<Value>) {
        self.take_header(name);
        self.headers.push((name.to_owned(), value.into()));
    }

    /// Removes the header of that name.
    pub fn take_header(&mut self, name: &str) -> Option<Value> {
        let index = self.headers.iter().position(|(other, _)| other == name)?;
        Some(self.headers.remove(index).1)
    }

    /// The time until it expires. Never zero, which some brokers take for "never": the target's rules then expire it.
    pub fn remaining_lifetime(&self) -> Option<Duration> {
        let left = self.expires_at?.duration_since(SystemTime::now()).unwrap_or_default();
        Some(left.max(Duration::from_millis(1)))
    }
}
