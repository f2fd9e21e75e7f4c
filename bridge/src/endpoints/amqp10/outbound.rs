//! Turns a parcel into an AMQP 1.0 message.
//!
//! No header is left out: one of a type that application properties cannot hold becomes text.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::{BufMut, Bytes};
use crossdock_amqp1::encoding::code::DESCRIBED;
use crossdock_amqp1::encoding::descriptor::{DATA, VALUE};
use crossdock_amqp1::mapping::{APP_ID, GROUP, GROUP_SEQUENCE, REPLY_KIND, UUID_PREFIX};
use crossdock_session::Destination;
use fe2o3_amqp_types::messaging::{ApplicationProperties, Header, MessageAnnotations, MessageId, Properties};
use fe2o3_amqp_types::primitives::{self, OrderedMap, SimpleValue, Symbol, Timestamp};

use super::dialect::Dialect;
use super::inbound::{ENCODED, sections};
use super::reader::text;
use super::wire::encode;
use crate::{BodyKind, Failure, Parcel, Value};

const DUPLICATE_ID: &str = "_AMQ_DUPL_ID";

pub(super) fn payload(parcel: &Parcel, dialect: Dialect) -> Result<Bytes, Failure> {
    let size = u32::try_from(parcel.body.len()).map_err(|_| Failure::Refused("the body is over 4 GiB".into()))?;
    let lifetime = parcel.remaining_lifetime();
    let header = Header {
        durable: parcel.persistent,
        priority: parcel.priority.map(Into::into).unwrap_or_default(),
        ttl: lifetime.and_then(|lifetime| lifetime.as_millis().try_into().ok()),
        ..Header::default()
    };
    let mut properties = Properties {
        message_id: parcel.message_id.as_ref().map(id),
        subject: parcel.message_type.clone(),
        correlation_id: parcel.correlation_id.as_ref().map(id),
        content_type: parcel.content_type.as_deref().map(Symbol::from),
        content_encoding: parcel.content_encoding.as_deref().map(Symbol::from),
        absolute_expiry_time: parcel.expires_at.map(timestamp),
        creation_time: parcel.timestamp.map(timestamp),
        ..Properties::default()
    };

    let mut annotations = OrderedMap::new();
    if let Some(app_id) = &parcel.app_id {
        annotations.insert(Symbol::from(APP_ID).into(), app_id.as_str().into());
    }
    if let Some(reply_to) = &parcel.reply_to {
        let parsed = Destination::has_prefix(reply_to).then(|| reply_to.parse().ok()).flatten();
        let destination = parsed.unwrap_or_else(|| Destination::Queue(reply_to.into()));
        properties.reply_to = Some(dialect.address(&destination).unwrap_or_else(|_| reply_to.clone()));
        let kind = matches!(destination, Destination::Topic(_)).into();
        annotations.insert(Symbol::from(REPLY_KIND).into(), primitives::Value::Byte(kind));
    }

    let is_encoded = parcel.header(ENCODED).and_then(Value::as_str) == Some("body")
        && sections(&parcel.body).is_ok_and(|all| !all.is_empty() && all.iter().all(|section| section.is_body()));
    let mut application = OrderedMap::new();
    for (name, value) in &parcel.headers {
        match (name.as_str(), value.as_i64().and_then(|number| i32::try_from(number).ok())) {
            (ENCODED, _) if is_encoded => {}
            (GROUP, _) => properties.group_id = Some(text(value)),
            (GROUP_SEQUENCE, Some(sequence)) if parcel.header(GROUP).is_some() => {
                properties.group_sequence = Some(sequence as u32);
            }
            // Artemis overlooks an id of any other type.
            (DUPLICATE_ID, _) => _ = application.insert(name.clone(), SimpleValue::String(text(value))),
            _ => _ = application.insert(name.clone(), simple(value)),
        }
    }

    let mut payload = encode(&header);
    if !annotations.is_empty() {
        payload.extend(encode(&MessageAnnotations(annotations)));
    }
    payload.extend(encode(&properties));
    if !application.is_empty() {
        payload.extend(encode(&ApplicationProperties(application)));
    }
    if !is_encoded {
        // By hand, since the typed sections would each own a copy of the body.
        let is_text = parcel.kind == BodyKind::Text && str::from_utf8(&parcel.body).is_ok();
        let (section, constructor) = if is_text { (VALUE, 0xb1) } else { (DATA, 0xb0) };
        payload.extend([DESCRIBED, 0x53, section as u8, constructor]);
        payload.put_u32(size);
    }
    payload.extend_from_slice(&parcel.body);
    Ok(payload.into())
}

fn simple(value: &Value) -> SimpleValue {
    match value {
        Value::Null => SimpleValue::Null,
        Value::Bool(flag) => SimpleValue::Bool(*flag),
        Value::I8(number) => SimpleValue::Byte(*number),
        Value::I16(number) => SimpleValue::Short(*number),
        Value::I32(number) => SimpleValue::Int(*number),
        Value::I64(number) => SimpleValue::Long(*number),
        Value::U64(number) => SimpleValue::Ulong(*number),
        Value::F32(number) => SimpleValue::Float((*number).into()),
        Value::F64(number) => SimpleValue::Double((*number).into()),
        Value::Time(time) => SimpleValue::Timestamp(timestamp(*time)),
        Value::Bytes(bytes) => SimpleValue::Binary(bytes.clone().into()),
        other => SimpleValue::String(text(other)),
    }
}

fn id(value: &Value) -> MessageId {
    let uuid = |id: &str| {
        let digits = id.strip_prefix(UUID_PREFIX)?.replace('-', "");
        u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32)
    };
    match (value, value.as_str().and_then(uuid)) {
        (_, Some(uuid)) => MessageId::Uuid(uuid.to_be_bytes().into()),
        (Value::U64(number), _) => MessageId::Ulong(*number),
        (Value::Bytes(bytes), _) => MessageId::Binary(bytes.clone().into()),
        _ => MessageId::String(text(value)),
    }
}

fn timestamp(time: SystemTime) -> Timestamp {
    i64::try_from(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()).unwrap_or(i64::MAX).into()
}
