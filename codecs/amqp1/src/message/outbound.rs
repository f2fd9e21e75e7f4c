//! Writes a message for an AMQP 1.0 consumer: as it came if it came that way, and otherwise by the JMS mapping.

use std::collections::BTreeSet;

use bytes::{BufMut, BytesMut};
use crossdock_message::{Amendments, Body, BodyKind, FormatTag, Message, Name, Properties, Table, Timestamp, Value};
use crossdock_session::Delivery;
use crossdock_stomp::client_side::header_text;

use super::*;
use crate::address::Address;
use crate::encoding::{Put, code};

/// The JMS mapping's numbers for the kinds of message.
const MAP_MESSAGE: i8 = 2;
const STREAM_MESSAGE: i8 = 4;
const TEXT_MESSAGE: i8 = 5;

/// A transfer's bytes, after those that [`Payload::begin`] has written.
pub(crate) struct Payload<'a> {
    /// None if it has been written already.
    pub(crate) body: Option<Body<'a>>,
    pub(crate) footer: &'a [u8],
}

impl<'a> Payload<'a> {
    /// Writes all that comes before the body's own bytes. The header's `ttl` is what is left of it (section 3.2.1).
    #[inline]
    pub(crate) fn begin(delivery: &'a Delivery, clock: fn() -> Timestamp, out: &mut BytesMut) -> Self {
        let (message, annotations) = (&delivery.message, delivery.message.annotations());
        let lifetime =
            annotations.expiry().map(|expiry| expiry.since(clock().max(annotations.received_at)).as_millis());
        Put::new(out).described(HEADER).list(|put| {
            put.flag(annotations.persistent).optional(annotations.priority, Put::ubyte);
            put.optional(lifetime.and_then(|millis| millis.max(1).try_into().ok()), Put::uint);
            put.flag(!delivery.redelivered).uint(delivery.attempts);
        });
        let stored = Some(message).filter(|it| it.format() == FormatTag::AMQP1);
        let (shape, footer) = match stored.and_then(|it| Sections::of(it.encoded_properties()).ok()) {
            Some(sections) => {
                put_own(&sections, message, out);
                (sections.shape, sections.footer.whole)
            }
            None => (put_foreign(message, out), &[][..]),
        };
        let (mut put, len) = (Put::new(out), message.body().len());
        match shape {
            Shape::Kept | Shape::Opaque => &mut put,
            Shape::Data => put.described(DATA).front(code::BINARY, len),
            Shape::String => put.described(VALUE).front(code::STRING, len),
            Shape::Binary => put.described(VALUE).front(code::BINARY, len),
        };
        Self { body: (shape != Shape::Kept).then(|| message.body()), footer }
    }
}

fn put_own(sections: &Sections<'_>, message: &Message, out: &mut BytesMut) {
    if message.annotations().is_amended() {
        put_amended(sections, &message.annotations().amendments(), out);
    } else {
        [sections.annotations, sections.properties, sections.application].iter().for_each(|it| out.put_slice(it.whole));
    }
    out.put_slice(sections.body.whole);
}

fn put_amended(sections: &Sections<'_>, amendments: &Amendments, out: &mut BytesMut) {
    let copy = |section: Item<'_>, put: &mut Put<'_>| {
        let stays = |name: &[u8]| !amendments.replaces(name) && name != DELIVERY_DELAY.as_bytes();
        for (name, value) in section.entries().into_iter().flatten().flatten().filter(|(name, _)| stays(name.content)) {
            put.raw(name.whole).raw(value.whole);
        }
    };
    let mut put = Put::new(out);
    put.described(MESSAGE_ANNOTATIONS).map(|put| {
        copy(sections.annotations, put);
        put_annotations(&amendments.added, put);
    });
    put.described(PROPERTIES).list(|put| {
        for (index, item) in sections.properties.fields().into_iter().flatten().flatten().enumerate() {
            // A client would discard a dead letter that still said that it had expired.
            _ = if index == field::EXPIRY_TIME && amendments.expiry_cleared { put.null() } else { put.raw(item.whole) };
        }
    });
    put.described(APPLICATION_PROPERTIES).map(|put| {
        copy(sections.application, put);
        put_application_properties(&amendments.added, put);
    });
}

fn put_foreign(message: &Message, out: &mut BytesMut) -> Shape {
    let (annotations, mut properties) = (message.annotations(), message.properties());
    let (group, sequence) = (annotations.extras().group.as_deref(), properties.headers.get(GROUP_SEQUENCE));
    let sequence = sequence.and_then(Value::as_integer).map(|number| number as u32);
    [GROUP, GROUP_SEQUENCE].iter().filter(|_| group.is_some()).for_each(|name| properties.headers.remove(name));
    let Properties { message_id, correlation_id, headers, .. } = &properties;
    let (to, to_kind) = Address::of_route(&annotations.exchange, &annotations.routing_key);
    let reply_to = properties.reply_to.as_deref().map(Address::from_neutral);
    let (value, is_text) = (structured_body(message), message.body().kind() == BodyKind::Text);
    let message_type = match &value {
        Some(Value::Table(_)) => Some(MAP_MESSAGE),
        Some(_) => Some(STREAM_MESSAGE),
        // A JMS client then goes by the content type.
        None => is_text.then_some(TEXT_MESSAGE),
    };

    let mut put = Put::new(out);
    put.described(MESSAGE_ANNOTATIONS).map(|put| {
        let reply_kind = reply_to.as_ref().map(|(_, kind)| *kind as i8);
        for (name, number) in
            [(MESSAGE_TYPE, message_type), (DESTINATION_KIND, Some(to_kind as i8)), (REPLY_KIND, reply_kind)]
        {
            number.inspect(|number| _ = put.symbol(name).value(&Value::I8(*number)));
        }
        properties.app_id.as_deref().inspect(|id| _ = put.symbol(APP_ID).string(id));
        put_annotations(headers, put);
    });
    put.described(PROPERTIES).list(|put| {
        put.id(&message_id.clone().unwrap_or_else(|| Value::String(annotations.identity.to_string())));
        put.optional(properties.user_id.as_deref().map(str::as_bytes), Put::binary).string(&to);
        put.optional(properties.message_type.as_deref(), Put::string);
        put.optional(reply_to.as_ref().map(|(address, _)| &**address), Put::string);
        put.optional(correlation_id.as_ref(), Put::id);
        for text in [&properties.content_type, &properties.content_encoding] {
            put.optional(text.as_deref().filter(|text| text.is_ascii()), Put::symbol);
        }
        put.optional(annotations.expiry(), Put::timestamp);
        put.timestamp(properties.timestamp.map_or(annotations.received_at, |time| time.as_intended()));
        put.optional(group, Put::string).optional(sequence.filter(|_| group.is_some()), Put::uint);
    });
    if !headers.is_empty() {
        put.described(APPLICATION_PROPERTIES).map(|put| put_application_properties(headers, put));
    }
    match value {
        Some(value) => {
            put.described(if message_type == Some(MAP_MESSAGE) { VALUE } else { SEQUENCE }).value(&value);
            Shape::Kept
        }
        None if is_text => Shape::String,
        None => Shape::Data,
    }
}

/// One that is not in memory could only be read by waiting, so it goes as bytes. So does a large one that is,
/// since values take many times the room of their encoding.
fn structured_body(message: &Message) -> Option<Value> {
    let body = message.body();
    let is_at_hand = body.extent().is_none() && body.len() <= crossdock_message::MAX_UNSPOOLED_BYTES;
    let is_readable = is_at_hand && matches!(body.kind(), BodyKind::Map | BodyKind::Stream);
    let value = is_readable.then(|| crossdock_native::decode_value(&mut &body.to_vec()[..]).ok()).flatten();
    value.filter(|value| matches!(value, Value::Table(_) | Value::List(_)))
}

/// Application properties may hold no list or map (section 3.2.5).
fn is_annotation(name: &str, value: &Value) -> bool {
    matches!(value, Value::List(_) | Value::Table(_)) && is_header(name.as_bytes()) && name.is_ascii()
}

/// A map's keys must differ, and of a repeated header the first counts.
fn distinct(headers: &Table) -> impl Iterator<Item = (&Name, &Value)> {
    let mut seen = BTreeSet::new();
    headers.iter().filter(move |(name, _)| seen.insert(*name))
}

fn put_annotations(headers: &Table, put: &mut Put<'_>) {
    for (name, value) in distinct(headers).filter(|(name, value)| is_annotation(name, value)) {
        put.symbol(name).value(value);
    }
}

fn put_application_properties(headers: &Table, put: &mut Put<'_>) {
    for (name, value) in distinct(headers).filter(|(name, value)| !is_annotation(name, value)) {
        match value {
            Value::List(_) | Value::Table(_) => put.string(name).string(&header_text(value)),
            simple => put.string(name).value(simple),
        };
    }
}
