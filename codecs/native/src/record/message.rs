//! A message within a record: its annotations and properties among the fields, and its body as the record's.

use std::borrow::Cow;

use bytes::Bytes;
use crossdock_message::{Annotations, Body, BodyBuilder, BodyKind, Extras, MAX_NAME_BYTES, Message, Name, SHARE_FROM};

use super::Recent;
use crate::credit::cost_without_properties;
use crate::error::{ProtocolError, Result};
use crate::field::{Put, Take};
use crate::properties::{self, FORMAT};
use crate::reader::Payload;

/// Who wrote the record. The broker adds its own stamps, and keeps blind copies to itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    Client,
    Broker,
}

pub(super) struct Outgoing<'a> {
    message: &'a Message,
    properties: Cow<'a, [u8]>,
}

impl<'a> Outgoing<'a> {
    #[inline(always)]
    pub(super) fn new(message: &'a Message) -> Self {
        Self { message, properties: properties::outgoing(message) }
    }

    /// No less than its share of the record, leaving the route aside.
    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        cost_without_properties(self.message) + self.properties.len()
    }

    #[inline(always)]
    pub(super) fn body(&self) -> Option<Body<'a>> {
        Some(self.message.body())
    }

    #[inline(always)]
    pub(super) fn encode(&self, author: Author, recent: &mut Recent, out: &mut Vec<u8>) {
        let annotations = self.message.annotations();
        let (Annotations { exchange, routing_key, .. }, extras) = (annotations, annotations.extras());
        let has_route = recent.route.as_ref().is_none_or(|last| (&last.1, &last.0) != (routing_key, exchange));
        let kind = Some(self.message.body().kind() as u8).filter(|kind| *kind != BodyKind::Bytes as u8);
        let blind_keys = if author == Author::Client { &extras.blind_copy_keys[..] } else { &[] };
        let has_copies = !extras.copy_keys.is_empty() || !blind_keys.is_empty();
        out.flags([
            has_route,
            annotations.persistent,
            annotations.priority.is_some(),
            kind.is_some(),
            extras.time_to_live.is_some(),
            extras.expires_at.is_some(),
            has_copies,
        ]);
        if has_route {
            out.field(exchange).field(routing_key);
            recent.route = Some((exchange.clone(), routing_key.clone()));
        }
        out.optional(annotations.priority.as_ref()).optional(kind.as_ref());
        out.optional(extras.time_to_live.as_ref()).optional(extras.expires_at.as_ref());
        if has_copies {
            out.list(&extras.copy_keys).list(blind_keys);
        }
        if author == Author::Broker {
            out.field(&annotations.identity).field(&annotations.received_at);
        }
        out.sized(&self.properties);
    }
}

#[inline(always)]
pub(super) fn decode(author: Author, input: &mut &[u8], body: Payload<'_>, recent: &mut Recent) -> Result<Message> {
    let [has_route, persistent, has_priority, has_kind, has_lifetime, has_expiry, has_copies] = input.flags()?;
    if has_route {
        // Noted before it is judged, so that the records that repeat a bad route fail too, and go nowhere else.
        recent.route = None;
        recent.route = Some((Name::from(input.text()?), Name::from(input.text()?)));
    }
    let (exchange, routing_key) = recent.route.as_ref().ok_or(ProtocolError::Invalid("repeat of an earlier route"))?;
    if exchange.len().max(routing_key.len()) > MAX_NAME_BYTES {
        return Err(ProtocolError::NameTooLong);
    }
    let (priority, kind) = (input.optional(has_priority)?, input.optional(has_kind)?);
    let has_extras = has_lifetime || has_expiry || has_copies;
    let extras = if has_extras { Some(decode_extras(input, [has_lifetime, has_expiry, has_copies])?) } else { None };
    let (identity, received_at) = match author {
        Author::Broker => (input.field()?, input.field()?),
        Author::Client => Default::default(),
    };
    let properties = input.sized()?;
    let (exchange, routing_key) = (exchange.clone(), routing_key.clone());
    let annotations = Annotations { exchange, routing_key, persistent, priority, identity, received_at, extras };
    let message = match body {
        Payload::Lent(body) if body.len() < SHARE_FROM => Message::new(annotations, FORMAT, properties, body),
        Payload::Lent(body) => {
            let mut builder = BodyBuilder::default();
            builder.share(Bytes::copy_from_slice(body));
            Message::from_builder(annotations, FORMAT, properties, builder)
        }
        Payload::Joined(builder) => Message::from_builder(annotations, FORMAT, properties, builder),
        Payload::Dropped => return Err(ProtocolError::RecordTooLarge),
    };
    // A kind from a later release is still bytes.
    Ok(match kind.and_then(BodyKind::from_number) {
        Some(kind) => message.with_body_kind(kind),
        None => message,
    })
}

fn decode_extras(input: &mut &[u8], [has_lifetime, has_expiry, has_copies]: [bool; 3]) -> Result<Box<Extras>> {
    let (time_to_live, expires_at) = (input.optional(has_lifetime)?, input.optional(has_expiry)?);
    let (copy_keys, blind_copy_keys) = if has_copies { (input.list()?, input.list()?) } else { Default::default() };
    Ok(Box::new(Extras { time_to_live, expires_at, copy_keys, blind_copy_keys, ..Extras::default() }))
}
