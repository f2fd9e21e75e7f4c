//! Converts between AMQP's property list and a message's properties, in both directions.
//!
//! An AMQP message leaves with the bytes that it came with, apart from the fields that the broker must change.

use crossdock_message::{Format, FormatTag, Message, Properties, Table, Timestamp, Value};

use crate::properties::{PERSISTENT, Property, PropertyList};
use crate::table;

/// How stores and other protocols read the properties of a message that came in over AMQP 0-9-1.
pub static FORMAT: &dyn Format = &AmqpFormat;

const DELIVERY_COUNT: &str = "x-delivery-count";

#[derive(Debug)]
struct AmqpFormat;

impl Format for AmqpFormat {
    fn tag(&self) -> FormatTag {
        FormatTag::AMQP
    }

    fn decode(&self, encoded: &[u8]) -> Properties {
        let list = PropertyList::split(encoded);
        let text = |property| list.get(property).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let seconds = list.get(Property::Timestamp).and_then(|bytes| bytes.try_into().ok()).map(u64::from_be_bytes);
        Properties {
            content_type: text(Property::ContentType),
            content_encoding: text(Property::ContentEncoding),
            message_id: list.get(Property::MessageId).map(table::text_or_bytes),
            correlation_id: list.get(Property::CorrelationId).map(table::text_or_bytes),
            reply_to: text(Property::ReplyTo),
            message_type: text(Property::Type),
            user_id: text(Property::UserId),
            app_id: text(Property::AppId),
            timestamp: seconds.map(Timestamp::from_secs),
            headers: list.get(Property::Headers).and_then(|headers| table::decode(headers).ok()).unwrap_or_default(),
        }
    }
}

/// The property list that a client gets with `message`. One that has to be made is kept in `made`.
#[inline]
pub(crate) fn outgoing<'a>(message: &'a Message, delivery_count: Option<u32>, made: &'a mut Vec<u8>) -> &'a [u8] {
    *made = if message.format() != FormatTag::AMQP {
        translate(message, delivery_count)
    } else if delivery_count.is_some() || message.annotations().is_amended() {
        splice(message, delivery_count)
    } else {
        return message.encoded_properties();
    };
    made
}

/// Puts the broker's headers into the producer's list.
fn splice(message: &Message, delivery_count: Option<u32>) -> Vec<u8> {
    let mut amendments = message.annotations().amendments();
    if let Some(count) = delivery_count {
        amendments.added.push(DELIVERY_COUNT, i64::from(count));
    }

    let mut list = PropertyList::split(message.encoded_properties());
    let mut headers = list.headers_without(|name| amendments.replaces(name));
    table::encode(&amendments.added, &mut headers);
    list.set(Property::Headers, Some(&headers));
    if amendments.expiry_cleared {
        list.set(Property::Expiration, None);
    }
    list.join()
}

/// Encodes another protocol's properties. One that does not fit a short string becomes a header.
fn translate(message: &Message, delivery_count: Option<u32>) -> Vec<u8> {
    let Properties {
        content_type,
        content_encoding,
        message_id,
        correlation_id,
        reply_to,
        message_type,
        user_id,
        app_id,
        timestamp,
        mut headers,
    } = message.properties();
    let strings = [
        (Property::ContentType, "x-content-type", content_type.map(Value::String)),
        (Property::ContentEncoding, "x-content-encoding", content_encoding.map(Value::String)),
        (Property::MessageId, "x-message-id", message_id),
        (Property::CorrelationId, "x-correlation-id", correlation_id),
        (Property::ReplyTo, "x-reply-to", reply_to.map(Value::String)),
        (Property::Type, "x-type", message_type.map(Value::String)),
        (Property::UserId, "x-user-id", user_id.map(Value::String)),
        (Property::AppId, "x-app-id", app_id.map(Value::String)),
    ];
    let mut list = PropertyList::default();
    for (property, header, value) in &strings {
        let Some(value) = value else { continue };
        match as_short_string(value) {
            Some(bytes) => list.set(*property, Some(bytes)),
            None => headers.set(*header, value.clone()),
        }
    }
    if let Some(count) = delivery_count {
        headers.set(DELIVERY_COUNT, i64::from(count));
    }

    let annotations = message.annotations();
    let headers = encode_unless_empty(&headers);
    let seconds = timestamp.map(|time| time.as_secs().to_be_bytes());
    let lifetime = annotations.expiry().map(|expiry| expiry.since(annotations.received_at).as_millis().to_string());
    list.set(Property::Headers, headers.as_deref());
    list.set(Property::DeliveryMode, annotations.persistent.then_some(&[PERSISTENT]));
    list.set(Property::Priority, annotations.priority.as_ref().map(std::slice::from_ref));
    list.set(Property::Expiration, lifetime.as_ref().map(String::as_bytes));
    list.set(Property::Timestamp, seconds.as_ref().map(|bytes| &bytes[..]));
    list.join()
}

fn as_short_string(value: &Value) -> Option<&[u8]> {
    let bytes = match value {
        Value::Bytes(bytes) => bytes,
        other => other.as_str()?.as_bytes(),
    };
    u8::try_from(bytes.len()).is_ok().then_some(bytes)
}

fn encode_unless_empty(headers: &Table) -> Option<Vec<u8>> {
    let mut encoded = Vec::new();
    table::encode(headers, &mut encoded);
    (!encoded.is_empty()).then_some(encoded)
}
