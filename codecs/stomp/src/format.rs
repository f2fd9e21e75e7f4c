//! How a STOMP message's headers are stored, and what they mean to other protocols.
//!
//! The encoding is the header lines of a 1.2 MESSAGE, less those that describe the frame, so a delivery copies it.
//! Stores keep it, so every later release must decode it.

use std::borrow::Cow;

use crossdock_message::{Format, FormatTag, Properties, Timestamp, Value};
use crossdock_session::Destination;
use foldhash::HashSet;

use crate::escape::{Version, unescape};
use crate::header::Key;

pub static FORMAT: &dyn Format = &HeaderLines;

pub(crate) const STORED_VERSION: Version = Version::V1_2;

#[derive(Debug)]
struct HeaderLines;

impl Format for HeaderLines {
    fn tag(&self) -> FormatTag {
        FormatTag::STOMP
    }

    fn decode(&self, encoded: &[u8]) -> Properties {
        let mut properties = Properties::default();
        let mut seen = HashSet::default();
        for (name, value) in stored_headers(encoded).filter(|(name, _)| seen.insert(name.clone())) {
            let value = value.into_owned();
            match Key::of(&name) {
                // These are annotations.
                Key::Persistent | Key::Priority | Key::Expiration => {}
                Key::Expires if value.trim_ascii().parse::<u64>().is_ok() => {}
                Key::ContentType => properties.content_type = Some(value),
                Key::ContentEncoding => properties.content_encoding = Some(value),
                Key::AmqpMessageId => properties.message_id = Some(Value::String(value)),
                Key::CorrelationId => properties.correlation_id = Some(Value::String(value)),
                Key::ReplyTo => {
                    properties.reply_to = Some(value.strip_prefix(Destination::REPLY_QUEUE).unwrap_or(&value).into());
                }
                Key::Type => properties.message_type = Some(value),
                Key::UserId => properties.user_id = Some(value),
                Key::AppId => properties.app_id = Some(value),
                Key::Timestamp if let Ok(secs) = value.parse() => {
                    properties.timestamp = Some(Timestamp::from_secs(secs))
                }
                _ => properties.headers.push(name, Value::Untyped(value)),
            }
        }
        properties
    }
}

pub(crate) fn stored_headers(encoded: &[u8]) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    let lines = str::from_utf8(encoded).unwrap_or_default().split('\n');
    lines.filter_map(|line| line.split_once(':')).map(|(name, value)| (unescape(name), unescape(value)))
}

/// Where a STOMP client should send its reply, given a destination or a queue's bare name.
pub(crate) fn reply_destination(address: &str) -> Cow<'_, str> {
    if address.is_empty() || Destination::has_prefix(address) {
        address.into()
    } else {
        [Destination::REPLY_QUEUE, address].concat().into()
    }
}
