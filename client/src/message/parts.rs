//! A message as plain data, for code that carries messages to or from another system.
//!
//! Nothing is filled in or respelled on the way, so what a producer left out stays left out.

use std::collections::HashSet;
use std::time::SystemTime;

use bytes::Bytes;
use crossdock_message::{self as wire, Properties};

use super::{BodyKind, Message};
use crate::Value;
use crate::value::system_time;

/// Up to this many properties, a search for repeats is quicker than a set.
const FEW: usize = 16;

/// What a producer gave a [`Message`], without the defaults that its methods supply. The lifetime is not among it: see
/// [`Message::expires_at`] and [`Message::with_time_to_live`].
///
/// ```
/// # use crossdock_client::{Message, MessageParts};
/// let mut parts = MessageParts::new("two pallets");
/// parts.app_id = Some("billing".into());
/// assert_eq!(parts.priority, None);
/// assert_eq!(Message::from(parts.clone()).to_parts(), parts);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MessageParts {
    /// The body. A map or a stream is in the native protocol's encoding.
    pub body: Bytes,
    /// What the body is. Text that is not UTF-8, or has a NUL, arrives as bytes.
    pub kind: BodyKind,
    /// See [`Message::with_persistence`].
    pub persistent: bool,
    /// See [`Message::with_priority`].
    pub priority: Option<u8>,
    /// The producer's id: usually text, but some clients send bytes or a number.
    pub id: Option<Value>,
    /// See [`Message::with_correlation_id`].
    pub correlation_id: Option<Value>,
    /// A queue's bare name, or a destination such as `/topic/prices`.
    pub reply_to: Option<String>,
    /// The MIME type of the body.
    pub content_type: Option<String>,
    /// How the body is compressed or encoded.
    pub content_encoding: Option<String>,
    /// See [`Message::with_type`].
    pub message_type: Option<String>,
    /// The application that sent it.
    pub app_id: Option<String>,
    /// See [`Message::with_timestamp`].
    pub timestamp: Option<SystemTime>,
    /// The application's properties, in order. If a name repeats, the first counts.
    pub properties: Vec<(String, Value)>,
}

impl MessageParts {
    /// Those of [`Message::bytes`]: a persistent message with no properties.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self {
            body: body.into(),
            kind: BodyKind::Bytes,
            persistent: true,
            priority: None,
            id: None,
            correlation_id: None,
            reply_to: None,
            content_type: None,
            content_encoding: None,
            message_type: None,
            app_id: None,
            timestamp: None,
            properties: Vec::new(),
        }
    }
}

/// Lends out a body that is held in one piece with its properties.
struct InlineBody(wire::Message);

impl AsRef<[u8]> for InlineBody {
    fn as_ref(&self) -> &[u8] {
        self.0.body().as_inline().unwrap_or_default()
    }
}

impl Message {
    /// Takes the message apart. The body is shared rather than copied.
    pub fn to_parts(&self) -> MessageParts {
        let inline = || self.received.clone().map(InlineBody).map(Bytes::from_owner);
        let given = match self.properties.get() {
            Some(decoded) => Properties::clone(decoded),
            None => self.received.as_ref().map(wire::Message::properties).unwrap_or_default(),
        };
        MessageParts {
            body: self.body.clone().or_else(inline).unwrap_or_default(),
            kind: self.kind(),
            persistent: self.persistent,
            priority: self.priority,
            id: given.message_id.as_ref().map(Value::from_wire),
            correlation_id: given.correlation_id.as_ref().map(Value::from_wire),
            reply_to: given.reply_to,
            content_type: given.content_type,
            content_encoding: given.content_encoding,
            message_type: given.message_type,
            app_id: given.app_id,
            timestamp: given.timestamp.and_then(system_time),
            properties: without_repeats(
                given.headers.iter().map(|(name, it)| (name.to_string(), Value::from_wire(it))),
            ),
        }
    }

    /// The broker's own id for a received message, whatever id its producer gave. It is the same on every redelivery
    /// and after a restart. The copies of one send share it, and no other message does.
    pub fn broker_id(&self) -> Option<String> {
        Some(self.received.as_ref()?.annotations().identity.to_string())
    }
}

impl From<MessageParts> for Message {
    fn from(parts: MessageParts) -> Self {
        let kind = match parts.kind {
            BodyKind::Bytes => wire::BodyKind::Bytes,
            BodyKind::Text => wire::BodyKind::Text,
            BodyKind::Map => wire::BodyKind::Map,
            BodyKind::Stream => wire::BodyKind::Stream,
        };
        let properties = Properties {
            content_type: parts.content_type,
            content_encoding: parts.content_encoding,
            message_id: parts.id.map(Value::into_wire),
            correlation_id: parts.correlation_id.map(Value::into_wire),
            reply_to: parts.reply_to,
            message_type: parts.message_type,
            user_id: None,
            app_id: parts.app_id,
            timestamp: parts.timestamp.map(Into::into),
            headers: without_repeats(parts.properties).into_iter().map(|(name, it)| (name, it.into_wire())).collect(),
        };
        let (properties, persistent, priority) = (Box::new(properties).into(), parts.persistent, parts.priority);
        Self { properties, persistent, priority, ..Self::new(parts.body, kind) }
    }
}

fn without_repeats(entries: impl IntoIterator<Item = (String, Value)>) -> Vec<(String, Value)> {
    let mut entries: Vec<_> = entries.into_iter().collect();
    let repeats = |index: usize| entries[..index].iter().any(|(name, _)| *name == entries[index].0);
    if entries.len() > FEW || (1..entries.len()).any(repeats) {
        let mut seen = HashSet::new();
        entries.retain(|(name, _)| seen.insert(name.clone()));
    }
    entries
}
