//! The message as an application sees it.
//!
//! A received one shares the bytes that arrived, and decodes its properties only when first asked for one.

mod body;
mod encode;
mod parts;
mod properties;

use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use crossdock_message::{self as wire, Properties};

pub use body::BodyKind;
pub use parts::MessageParts;

use crate::Destination;
use crate::value::system_time;

/// A body, typed properties, and how it is to be delivered. As in JMS, it is persistent unless told otherwise.
///
/// ```
/// # use std::time::Duration;
/// # use crossdock_client::Message;
/// let message = Message::text("two pallets")
///     .with_property("weight", 740)
///     .with_priority(7)
///     .with_delay(Duration::from_secs(60));
/// assert_eq!(message.property("weight").and_then(|weight| weight.as_i64()), Some(740));
/// ```
#[derive(Clone)]
pub struct Message {
    /// None if the body is inline in `received`.
    body: Option<Bytes>,
    kind: wire::BodyKind,
    received: Option<wire::Message>,
    properties: OnceLock<Box<Properties>>,
    persistent: bool,
    priority: Option<u8>,
    time_to_live: Option<Duration>,
}

impl Message {
    /// JMS's priority for a message that has none.
    const USUAL_PRIORITY: u8 = 4;

    #[inline]
    fn new(body: Bytes, kind: wire::BodyKind) -> Self {
        let properties = OnceLock::new();
        Self {
            body: Some(body),
            kind,
            received: None,
            properties,
            persistent: true,
            priority: None,
            time_to_live: None,
        }
    }

    #[inline]
    pub(crate) fn received(message: wire::Message) -> Self {
        let (body, annotations) = (message.body(), message.annotations());
        Self {
            body: match body.chunks() {
                [] => None,
                [whole] => Some(whole.clone()),
                _ => Some(body.to_vec().into()),
            },
            kind: body.kind(),
            properties: OnceLock::new(),
            persistent: annotations.persistent,
            priority: annotations.priority,
            time_to_live: None,
            received: Some(message),
        }
    }

    /// Whether a durable queue keeps the message through a restart of the broker.
    #[must_use]
    pub fn with_persistence(mut self, persistent: bool) -> Self {
        self.persistent = persistent;
        self
    }

    /// From 0 to 9 on a queue that this client has made. Higher goes first, and the default is 4.
    #[must_use]
    pub fn with_priority(mut self, priority: u8) -> Self {
        self.priority = Some(priority);
        self
    }

    /// How long the message may wait in a queue before it expires.
    #[must_use]
    pub fn with_time_to_live(mut self, time_to_live: Duration) -> Self {
        self.time_to_live = Some(time_to_live);
        self
    }

    /// See [`Message::with_persistence`].
    pub fn is_persistent(&self) -> bool {
        self.persistent
    }

    /// See [`Message::with_priority`].
    pub fn priority(&self) -> u8 {
        self.priority.unwrap_or(Self::USUAL_PRIORITY)
    }

    /// When a received message would have expired.
    pub fn expires_at(&self) -> Option<SystemTime> {
        system_time(self.received.as_ref()?.annotations().expiry()?)
    }

    /// Where a received message was sent to.
    pub fn destination(&self) -> Option<Destination> {
        Some(Destination::sent_to(self.received.as_ref()?.annotations()))
    }

    pub(crate) fn expiring_by(mut self, time_to_live: Duration) -> Self {
        self.time_to_live.get_or_insert(time_to_live);
        self
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("kind", &self.kind())
            .field("bytes", &self.as_bytes().len())
            .field("persistent", &self.persistent)
            .field("properties", &self.properties())
            .finish_non_exhaustive()
    }
}
