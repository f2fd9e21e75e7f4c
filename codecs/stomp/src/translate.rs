//! Writes the headers of a message that another protocol sent, or that the broker has added to.
//!
//! Properties come first, and an application's header never takes the name of one, nor of a frame's own header.

use std::borrow::Cow;

use bytes::BytesMut;
use crossdock_message::{Message, Value};

use crate::escape::Version;
use crate::format::reply_destination;
use crate::header::{Key, KeySet};

pub(crate) fn put_headers(out: &mut BytesMut, version: Version, message: &Message) {
    let (annotations, properties) = (message.annotations(), message.properties());
    let extras = annotations.extras();
    let mut written = KeySet::default();
    let mut put = |key: Key, value: Option<&str>| {
        if let Some(value) = value {
            written.insert(key);
            version.put_header(out, key.name(), value);
        }
    };
    let mut digits = itoa::Buffer::new();
    put(Key::Persistent, annotations.persistent.then_some("true"));
    put(Key::Priority, annotations.priority.map(|priority| digits.format(priority)));
    put(Key::Expiration, extras.time_to_live.map(|lifetime| digits.format(lifetime.as_millis())));
    put(Key::Expires, extras.expires_at.map(|time| digits.format(time.as_millis())));
    put(Key::Timestamp, properties.timestamp.map(|time| digits.format(time.as_secs())));
    put(Key::ContentType, properties.content_type.as_deref());
    put(Key::ContentEncoding, properties.content_encoding.as_deref());
    put(Key::AmqpMessageId, properties.message_id.as_ref().map(text).as_deref());
    put(Key::CorrelationId, properties.correlation_id.as_ref().map(text).as_deref());
    put(Key::ReplyTo, properties.reply_to.as_deref().map(reply_destination).as_deref());
    put(Key::Type, properties.message_type.as_deref());
    put(Key::UserId, properties.user_id.as_deref());
    put(Key::AppId, properties.app_id.as_deref());

    for (name, value) in properties.headers.iter() {
        let key = Key::of(name);
        if !name.is_empty() && !key.is_vouched_for() && written.insert(key) {
            version.put_header(out, name, &text(value));
        }
    }
}

/// A typed value as a header's text.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) | Value::Untyped(text) => text.into(),
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => text.into(),
            _ => hex::encode(bytes).into(),
        },
        Value::Timestamp(time) => time.as_secs().to_string().into(),
        Value::U64(number) => number.to_string().into(),
        // Widened first, 0.1 would read 0.10000000149011612.
        Value::F32(number) => format!("{number:?}").into(),
        Value::List(_) | Value::Table(_) => json(value).to_string().into(),
        flag_or_number => flag_or_number.to_string().into(),
    }
}

fn json(value: &Value) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::List(items) => items.iter().map(json).collect(),
        Value::Table(table) => table.iter().map(|(name, value)| (name.as_str(), json(value))).collect(),
        Value::String(_) | Value::Untyped(_) | Value::Bytes(_) => text(value).into(),
        // JSON has no NaN and no infinities.
        flag_or_number => text(flag_or_number).parse().unwrap_or_default(),
    }
}
