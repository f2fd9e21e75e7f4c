//! MESSAGE: makes a frame of a delivery. What a subscription's frames have in common is written once.

use bytes::BytesMut;
use crossdock_message::{Annotations, BodyKind, FormatTag, Identity, Message};
use crossdock_session::{Delivery, Destination, Wire};
use memchr::memchr;

use crate::escape::Version;
use crate::format::{STORED_VERSION, stored_headers};
use crate::header::Key;
use crate::route::Route;
use crate::settle::AckMode;
use crate::translate;

#[derive(Debug)]
pub(crate) struct Recipient {
    version: Version,
    mode: AckMode,
    /// The frame up to the value of `destination`.
    opening: Box<[u8]>,
    /// The routes that most messages will have come by, and the `destination` that those get.
    usual_routes: Box<[(Route, Box<[u8]>)]>,
}

impl Recipient {
    /// `sources` must not be empty.
    pub(crate) fn new(version: Version, mode: AckMode, id: Option<&str>, sources: &[(Destination, Route)]) -> Self {
        let mut opening = b"MESSAGE\n".to_vec();
        if let Some(id) = id {
            version.put_header(&mut opening, Key::Subscription.name(), id);
        }
        opening.extend_from_slice(b"destination:");

        let spell = |(destination, route): &(Destination, Route)| {
            let mut spelled = BytesMut::new();
            match destination {
                // The real name means nothing to its owner.
                Destination::TempQueue(_) | Destination::TempTopic(_) => {
                    version.put_value(&mut spelled, &destination.to_string());
                }
                _ => put_destination(&mut spelled, version, &route.exchange, &route.key),
            }
            (route.clone(), spelled[..].into())
        };
        Self { version, mode, opening: opening.into(), usual_routes: sources.iter().map(spell).collect() }
    }

    pub(crate) fn mode(&self) -> AckMode {
        self.mode
    }

    pub(crate) fn write_message(&self, delivery: &Delivery, wire: &mut Wire) {
        let Annotations { exchange, routing_key, identity, .. } = delivery.message.annotations();
        let body = delivery.message.body();
        let out = wire.buffer();

        out.extend_from_slice(&self.opening);
        match self.usual_routes.iter().find(|(route, _)| route.key == *routing_key && route.exchange == *exchange) {
            Some((_, destination)) => out.extend_from_slice(destination),
            None => put_destination(out, self.version, exchange, routing_key),
        }
        out.extend_from_slice(b"\nmessage-id:");
        put_identity(out, *identity);
        if self.has_ack_header() {
            out.extend_from_slice(b"\nack:");
            self.mode.put_token(out, delivery.id);
        }
        if delivery.attempts > 0 {
            out.extend_from_slice(b"\nx-delivery-count:");
            put_number(out, delivery.attempts);
        }
        if delivery.redelivered {
            out.extend_from_slice(b"\nJMSXDeliveryCount:");
            put_number(out, u64::from(delivery.attempts) + 1);
        }
        // JMS brokers and their clients take the absence of a length to mean text.
        if body.kind() != BodyKind::Text {
            out.extend_from_slice(b"\ncontent-length:");
            put_number(out, body.len());
        }
        out.extend_from_slice(if delivery.redelivered { b"\nredelivered:true\n" } else { b"\nredelivered:false\n" });
        put_properties(out, self.version, &delivery.message);

        wire.put(b"\n");
        wire.put_body(body);
        wire.put(b"\0");
        wire.end_frame();
    }

    /// ActiveMQ's marker. Its id is that of no message, so a client that acknowledges every frame does no harm.
    pub(crate) fn write_end_of_browsing(&self, wire: &mut Wire) {
        let id = Identity::default();
        wire.put(&self.opening);
        wire.put(&self.usual_routes[0].1);
        if self.has_ack_header() {
            wire.put(format!("\nack:{id}").as_bytes());
        }
        wire.put(format!("\nmessage-id:{id}\nbrowser:end\n\n\0").as_bytes());
        wire.end_frame();
    }

    fn has_ack_header(&self) -> bool {
        self.mode != AckMode::Auto && self.version == Version::V1_2
    }
}

fn put_properties(out: &mut BytesMut, version: Version, message: &Message) {
    let stored = message.encoded_properties();
    if message.format() != FormatTag::STOMP || message.annotations().is_amended() {
        translate::put_headers(out, version, message);
    } else if version == STORED_VERSION || memchr(b'\\', stored).is_none() {
        out.extend_from_slice(stored);
    } else {
        stored_headers(stored).for_each(|(name, value)| version.put_header(out, &name, &value));
    }
}

/// Spells a route as [`Destination`] does, without allocating.
fn put_destination(out: &mut BytesMut, version: Version, exchange: &str, key: &str) {
    match exchange {
        "" => out.extend_from_slice(Destination::QUEUE.as_bytes()),
        Destination::TOPIC_EXCHANGE => out.extend_from_slice(Destination::TOPIC.as_bytes()),
        _ => {
            out.extend_from_slice(Destination::EXCHANGE.as_bytes());
            for (index, part) in exchange.split('/').enumerate() {
                out.extend_from_slice(if index == 0 { b"" } else { b"%2F" });
                version.put_value(out, part);
            }
            out.extend_from_slice(if key.is_empty() { b"" } else { b"/" });
        }
    }
    version.put_value(out, key);
}

/// Spells an [`Identity`] as its `Display` does, at a fraction of the cost.
fn put_identity(out: &mut BytesMut, identity: Identity) {
    let mut origin = [b'-'; 17];
    for (index, digit) in origin[..16].iter_mut().enumerate() {
        *digit = b"0123456789abcdef"[(identity.origin >> (60 - 4 * index)) as usize & 0xf];
    }
    out.extend_from_slice(&origin);
    put_number(out, identity.sequence);
}

fn put_number(out: &mut BytesMut, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
