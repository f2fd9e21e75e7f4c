//! Checks a published property list, and copies what the broker acts on into annotations.
//!
//! Whatever passes here is stored and forwarded unread, so every byte of it is checked.

use std::time::Duration;

use crossdock_message::{Annotations, Directive, MAX_NAME_BYTES, Name};

use super::consumers::DIRECT_REPLY_TO;
use crate::fault::{Code, Fault};
use crate::properties::{self, PERSISTENT, Property, PropertyList};
use crate::table::{Entries, RawValue};

/// Gives the list to keep: the same bytes, unless `BCC` must be hidden or `reply-to` must name the `reply_queue`.
#[inline(always)]
pub(super) fn admit<'a>(
    encoded: &'a [u8],
    reply_queue: Option<&Name>,
    annotations: &mut Annotations,
    rewritten: &'a mut Vec<u8>,
) -> Result<&'a [u8], Fault> {
    let (mut has_blind_copies, mut reply_to) = (false, None);
    properties::visit(encoded, |property, value| {
        match property {
            Property::Headers => has_blind_copies = admit_headers(value, annotations)?,
            Property::DeliveryMode => annotations.persistent = value == [PERSISTENT],
            Property::Priority => annotations.priority = value.first().copied(),
            Property::Expiration => annotations.extras_mut().time_to_live = Some(expiration(value)?),
            Property::UserId => annotations.extras_mut().claimed_user = Some(name("the user_id property", value)?),
            Property::ReplyTo if value == DIRECT_REPLY_TO.as_bytes() => {
                let missing = || Code::PreconditionFailed.because("fast reply consumer does not exist");
                reply_to = Some(reply_queue.ok_or_else(missing)?);
            }
            _ => {}
        }
        Ok::<_, Fault>(())
    })?;
    if !has_blind_copies && reply_to.is_none() {
        return Ok(encoded);
    }
    *rewritten = rewrite(encoded, reply_to);
    Ok(rewritten)
}

pub(super) fn name(what: &str, bytes: &[u8]) -> Result<Name, Fault> {
    match str::from_utf8(bytes) {
        Ok(text) if text.len() <= MAX_NAME_BYTES => Ok(text.into()),
        _ => {
            Err(Code::PreconditionFailed.because(format_args!("{what} must be UTF-8 of up to {MAX_NAME_BYTES} bytes")))
        }
    }
}

/// True if there is a `BCC` header.
fn admit_headers(headers: &[u8], annotations: &mut Annotations) -> Result<bool, Fault> {
    let (mut copies, mut blind_copies) = (None, None);
    let mut applied = Vec::new();
    for entry in Entries::new(headers) {
        let entry = entry?;
        match entry.name {
            b"CC" => copies = copies.or(Some(entry.value)),
            b"BCC" => blind_copies = blind_copies.or(Some(entry.value)),
            name if let Some(directive) = Directive::named(name)
                && !applied.contains(&directive) =>
            {
                applied.push(directive);
                let outcome = directive.apply(&entry.value.decode()?, annotations);
                outcome.map_err(|cause| Code::PreconditionFailed.because(format_args!("invalid message: {cause}")))?;
            }
            _ => {}
        }
    }
    if let Some(value) = copies {
        annotations.extras_mut().copy_keys = routing_keys("CC", value)?;
    }
    if let Some(value) = blind_copies {
        annotations.extras_mut().blind_copy_keys = routing_keys("BCC", value)?;
    }
    Ok(blind_copies.is_some())
}

/// As in RabbitMQ, an item that is not a string is no routing key.
fn routing_keys(header: &str, value: RawValue<'_>) -> Result<Vec<Name>, Fault> {
    let Some(items) = value.as_array() else {
        let cause = format!("invalid message: the {header} header must be an array of routing keys");
        return Err(Code::PreconditionFailed.because(cause));
    };
    items.filter_map(RawValue::as_string).map(|key| name("a routing key in CC or BCC", key)).collect()
}

fn expiration(value: &[u8]) -> Result<Duration, Fault> {
    let text = String::from_utf8_lossy(value);
    text.parse().map(Duration::from_millis).map_err(|_| {
        let cause = format!("invalid expiration '{text}': it must be a whole number of milliseconds, from 0");
        Code::PreconditionFailed.because(cause)
    })
}

fn rewrite(encoded: &[u8], reply_to: Option<&Name>) -> Vec<u8> {
    let mut list = PropertyList::split(encoded);
    let headers = list.get(Property::Headers).map(|_| list.headers_without(|name| name == b"BCC"));
    list.set(Property::Headers, headers.as_deref());
    if let Some(queue) = reply_to {
        list.set(Property::ReplyTo, Some(queue.as_bytes()));
    }
    list.join()
}
