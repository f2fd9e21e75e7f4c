//! Converts between field tables and a parcel's values.
//!
//! What AMQP has no room for is spelled as the broker's own AMQP codec spells it, so nothing is left out.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lapin::types::{AMQPValue, FieldTable, ShortString};

use crate::{Failure, Value};

/// Holds, as `[name, value]` pairs, the entries whose names are over 255 bytes.
const LONG_NAMES: &str = "x-long-names";

pub(super) fn decode(value: &AMQPValue) -> Value {
    match value {
        AMQPValue::Void => Value::Null,
        AMQPValue::Boolean(flag) => (*flag).into(),
        AMQPValue::ShortShortInt(number) => (*number).into(),
        AMQPValue::ShortShortUInt(number) => (*number).into(),
        AMQPValue::ShortInt(number) => (*number).into(),
        AMQPValue::ShortUInt(number) => (*number).into(),
        AMQPValue::LongInt(number) => (*number).into(),
        AMQPValue::LongUInt(number) => (*number).into(),
        AMQPValue::LongLongInt(number) => (*number).into(),
        AMQPValue::Float(number) => (*number).into(),
        AMQPValue::Double(number) => (*number).into(),
        AMQPValue::DecimalValue(it) => Value::F64(f64::from(it.value.cast_signed()) / 10_f64.powi(it.scale.into())),
        AMQPValue::Timestamp(seconds) => time(*seconds).map_or(Value::U64(*seconds), Value::Time),
        AMQPValue::ShortString(text) => text.as_str().into(),
        AMQPValue::LongString(text) => {
            str::from_utf8(text.as_bytes()).map_or_else(|_| text.as_bytes().into(), Value::from)
        }
        AMQPValue::ByteArray(bytes) => bytes.as_slice().into(),
        AMQPValue::FieldArray(items) => Value::List(items.as_slice().iter().map(decode).collect()),
        AMQPValue::FieldTable(table) => {
            Value::Map(table.inner().iter().map(|(name, value)| (name.to_string(), decode(value))).collect())
        }
    }
}

pub(super) fn encode(value: &Value) -> Result<AMQPValue, Failure> {
    Ok(match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::I8(number) => AMQPValue::ShortShortInt(*number),
        Value::I16(number) => AMQPValue::ShortInt(*number),
        Value::I32(number) => AMQPValue::LongInt(*number),
        Value::I64(number) => AMQPValue::LongLongInt(*number),
        Value::U64(number) => i64::try_from(*number).map_or_else(|_| text(&number.to_string()), AMQPValue::LongLongInt),
        Value::F32(number) => AMQPValue::Float(*number),
        Value::F64(number) => AMQPValue::Double(*number),
        Value::Time(time) => AMQPValue::Timestamp(seconds(*time)),
        Value::String(string) => text(string),
        Value::Bytes(bytes) => AMQPValue::ByteArray(bytes.as_slice().into()),
        Value::List(items) => list(items.iter().map(encode).collect::<Result<_, _>>()?),
        Value::Map(map) => AMQPValue::FieldTable(encode_table(map.iter().map(|(name, it)| (name.as_str(), it)))?),
        other => return Err(Failure::Refused(format!("AMQP 0-9-1 has no type for {other:?}"))),
    })
}

pub(super) fn encode_table<'a>(entries: impl Iterator<Item = (&'a str, &'a Value)>) -> Result<FieldTable, Failure> {
    let (mut table, mut long_names) = (FieldTable::default(), Vec::new());
    for (name, value) in entries {
        match ShortString::try_new(name) {
            Ok(name) => _ = table.insert(name, encode(value)?),
            Err(_) => long_names.push(list(vec![text(name), encode(value)?])),
        }
    }
    if !long_names.is_empty() {
        table.insert(LONG_NAMES.into(), list(long_names));
    }
    Ok(table)
}

pub(super) fn time(seconds: u64) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

pub(super) fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

fn list(items: Vec<AMQPValue>) -> AMQPValue {
    AMQPValue::FieldArray(items.into())
}
