//! Turns an AMQP 1.0 message into a parcel.
//!
//! It never fails and never loses a body: what has no neutral form stays in AMQP's encoding, and [`ENCODED`] says so.

use std::collections::HashSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use crossdock_amqp1::encoding::code::{DESCRIBED, UUID};
use crossdock_amqp1::encoding::descriptor::{
    self, APPLICATION_PROPERTIES, DATA, FOOTER, HEADER, MESSAGE_ANNOTATIONS, PROPERTIES, SEQUENCE, VALUE,
};
use crossdock_amqp1::mapping::{APP_ID, GROUP, GROUP_SEQUENCE, REPLY_KIND, ULONG_PREFIX, UUID_PREFIX, is_header};

use super::dialect::Dialect;
use super::reader::{self, Reader, Unreadable};
use crate::{BodyKind, Parcel, Value};

/// A header: `body` if the parcel's body is a message's body sections, or `message` if it is all of its sections.
pub(super) const ENCODED: &str = "x-amqp10-encoded";
/// Names that describe one delivery, rather than the message.
const OF_DELIVERY: [&str; 6] =
    ["x-exchange", "x-routing-key", "x-delivery-count", "x-acquired-count", "JMSXDeliveryCount", "_AMQ_PREFIX"];
/// Where Artemis puts the content type of a message that was sent to it over STOMP.
const ARTEMIS_CONTENT_TYPE: &str = "_AMQ_CONTENT_TYPE";
/// What is decoded takes many times its size, so there are bounds on all but the body.
const MAX_SECTIONS: usize = 1 << 16;
const MAX_SECTION_BYTES: usize = 1 << 20;

pub(super) struct Section<'a> {
    code: u64,
    pub(super) value: Reader<'a>,
    whole: &'a [u8],
}

impl Section<'_> {
    pub(super) fn is_body(&self) -> bool {
        matches!(self.code, DATA | SEQUENCE | VALUE)
    }
}

pub(super) fn sections(payload: &[u8]) -> Result<Vec<Section<'_>>, Unreadable> {
    let (mut rest, mut sections) = (Reader(payload), Vec::new());
    while !rest.0.is_empty() {
        let whole = rest.skip()?.0;
        let mut value = Reader(whole);
        if value.byte()? != DESCRIBED || { value }.skip()?.0.len() > MAX_SECTION_BYTES {
            return Err(Unreadable::Malformed);
        }
        let code = match value.value()? {
            Value::U64(code) => Some(code),
            Value::String(name) => descriptor::named(name.as_bytes()),
            _ => None,
        };
        let code = code.filter(|code| (HEADER..=FOOTER).contains(code)).ok_or(Unreadable::Malformed)?;
        let section = Section { code, value, whole };
        if sections.len() == MAX_SECTIONS || (!section.is_body() && whole.len() > MAX_SECTION_BYTES) {
            return Err(Unreadable::TooBig);
        }
        sections.push(section);
    }
    Ok(sections)
}

pub(super) fn parcel(payload: &Bytes, dialect: Dialect) -> Parcel {
    let mut parcel = Parcel::new(Bytes::new());
    if let Err(error) = read(payload, dialect, &mut parcel) {
        tracing::warn!("an AMQP 1.0 message crosses whole, as bytes, because {error}");
        (parcel.body, parcel.kind) = (payload.clone(), BodyKind::Bytes);
        parcel.set_header(ENCODED, "message");
    }
    let mut names = HashSet::new();
    parcel.headers.retain(|(name, _)| !OF_DELIVERY.contains(&name.as_str()) && names.insert(name.clone()));
    parcel
}

fn read(payload: &Bytes, dialect: Dialect, parcel: &mut Parcel) -> Result<(), Unreadable> {
    let sections = sections(payload)?;
    let items = |code| sections.iter().find(|it| it.code == code).map_or(Ok(Vec::new()), |it| it.value.items());

    let header = items(HEADER)?;
    parcel.persistent = field(&header, 0)?.as_bool().unwrap_or(false);
    parcel.priority = field(&header, 1)?.as_i64().and_then(|priority| priority.try_into().ok());
    let lifetime = field(&header, 2)?.as_i64().and_then(|millis| u32::try_from(millis).ok()).filter(|it| *it > 0);

    let properties = items(PROPERTIES)?;
    let text = |index| field(&properties, index).map(|value| value.as_str().map(str::to_owned));
    let time = |index| match field(&properties, index)? {
        Value::Time(time) if time > UNIX_EPOCH => Ok(Some(time)),
        _ => Ok(None),
    };
    parcel.message_id = id(&properties, 0)?;
    parcel.message_type = text(3)?;
    parcel.correlation_id = id(&properties, 5)?;
    parcel.content_type = text(6)?;
    parcel.content_encoding = text(7)?;
    // Brokers pass on the lifetime that the producer gave, not what is left of it.
    parcel.expires_at = time(8)?.or(lifetime.map(|millis| SystemTime::now() + Duration::from_millis(millis.into())));
    parcel.timestamp = time(9)?;
    if let Some(group) = text(10)? {
        parcel.set_header(GROUP, Value::String(group));
        if let Some(sequence) = field(&properties, 11)?.as_i64().filter(|it| *it != 0) {
            parcel.set_header(GROUP_SEQUENCE, Value::I32(sequence as i32));
        }
    }

    for entry in items(APPLICATION_PROPERTIES)?.chunks(2) {
        match (reader::text(&field(entry, 0)?), field(entry, 1)?) {
            (name, Value::String(text)) if name == ARTEMIS_CONTENT_TYPE && parcel.content_type.is_none() => {
                parcel.content_type = Some(text);
            }
            header => parcel.headers.push(header),
        }
    }
    let mut replies_to_topic = false;
    for entry in items(MESSAGE_ANNOTATIONS)?.chunks(2) {
        match reader::text(&field(entry, 0)?) {
            name if name == REPLY_KIND => replies_to_topic = field(entry, 1)?.as_i64() == Some(1),
            name if name == APP_ID => parcel.app_id = field(entry, 1)?.as_str().map(str::to_owned),
            name if is_header(name.as_bytes()) => parcel.headers.push((name, field(entry, 1)?)),
            _ => {}
        }
    }
    parcel.reply_to = text(4)?.map(|address| dialect.reply_to(address, replies_to_topic));
    read_body(payload, &sections, parcel)
}

fn read_body(payload: &Bytes, sections: &[Section<'_>], parcel: &mut Parcel) -> Result<(), Unreadable> {
    let mut parts = Vec::new();
    let body = || sections.iter().filter(|section| section.is_body());
    for Section { code, value, .. } in body() {
        let mut value = *value;
        match (*code, value.byte()?) {
            (DATA | VALUE, code @ (0x40 | 0xa0 | 0xb0)) => parts.push(value.content(code)?),
            (VALUE, code @ (0xa1 | 0xb1)) => {
                let text = value.content(code)?;
                if !text.contains(&0) && str::from_utf8(text).is_ok() && body().nth(1).is_none() {
                    parcel.kind = BodyKind::Text;
                }
                parts.push(text);
            }
            _ => {
                parts = body().map(|section| section.whole).collect();
                parcel.set_header(ENCODED, "body");
                break;
            }
        }
    }
    parcel.body = if let [only] = parts[..] { payload.slice_ref(only) } else { parts.concat().into() };
    Ok(())
}

/// A list may stop before its last fields, which are then null.
fn field(fields: &[Reader<'_>], index: usize) -> Result<Value, Unreadable> {
    fields.get(index).copied().map_or(Ok(Value::Null), |mut field| field.value())
}

fn id(fields: &[Reader<'_>], index: usize) -> Result<Option<Value>, Unreadable> {
    Ok(match field(fields, index)? {
        Value::Null => None,
        Value::String(uuid) if fields[index].0[0] == UUID => Some(Value::String(format!("{UUID_PREFIX}{uuid}"))),
        id => Some(id),
    })
}

/// Ids of different types are different ids, so each is marked as in AMQP's JMS mapping.
pub(super) fn stable_id(parcel: &Parcel) -> Option<String> {
    match parcel.message_id.as_ref()? {
        Value::String(id) => Some(id.clone()).filter(|id| !id.is_empty()),
        id @ Value::Bytes(_) => Some(format!("ID:AMQP_BINARY:{}", reader::text(id))),
        id => Some(format!("{ULONG_PREFIX}{}", reader::text(id))),
    }
}
