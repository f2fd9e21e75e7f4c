//! The values of properties, arguments, and map and stream bodies.
//!
//! Whatever goes to the broker is checked here first: a frame that it could not decode would cost every session on
//! the connection its socket.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crossdock_message::{self as wire, MAX_NAME_BYTES, MAX_NESTING, Name, Table, Timestamp};

use crate::{Error, Result};

/// A typed value. The `as_*` methods convert as JMS does: numbers widen, and text is parsed.
///
/// ```
/// # use crossdock_client::Value;
/// assert_eq!(Value::from(7_i16).as_i64(), Some(7));
/// assert_eq!(Value::from("7").as_i64(), Some(7));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Null,
    /// JMS's `boolean`.
    Bool(bool),
    /// JMS's `byte`.
    I8(i8),
    /// JMS's `short`.
    I16(i16),
    /// JMS's `int`.
    I32(i32),
    /// JMS's `long`.
    I64(i64),
    /// An unsigned number. Narrower ones arrive as the next wider signed kind.
    U64(u64),
    /// JMS's `float`.
    F32(f32),
    /// JMS's `double`. AMQP's decimals arrive as this too.
    F64(f64),
    /// A time, to the millisecond.
    Time(SystemTime),
    /// Text. Every header from STOMP arrives as this.
    String(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// Values in order.
    List(Vec<Value>),
    /// Values by name.
    Map(BTreeMap<String, Value>),
}

impl Value {
    /// The text, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The bytes, if it is bytes.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    /// A flag, or the text `true` or `false`.
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            other => other.as_str()?.trim().to_ascii_lowercase().parse().ok(),
        }
    }

    /// A whole number that fits, or text that spells one.
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::I8(number) => Some((*number).into()),
            Self::I16(number) => Some((*number).into()),
            Self::I32(number) => Some((*number).into()),
            Self::I64(number) => Some(*number),
            Self::U64(number) => (*number).try_into().ok(),
            other => other.as_str()?.trim().parse().ok(),
        }
    }

    /// Any number, rounded if need be, or text that spells one.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::F32(number) => Some((*number).into()),
            Self::F64(number) => Some(*number),
            Self::U64(number) => Some(*number as f64),
            Self::String(text) => text.trim().parse().ok(),
            other => other.as_i64().map(|number| number as f64),
        }
    }

    pub(crate) fn into_wire(self) -> wire::Value {
        match self {
            Self::Null => wire::Value::Null,
            Self::Bool(flag) => wire::Value::Bool(flag),
            Self::I8(number) => wire::Value::I8(number),
            Self::I16(number) => wire::Value::I16(number),
            Self::I32(number) => wire::Value::I32(number),
            Self::I64(number) => wire::Value::I64(number),
            Self::U64(number) => wire::Value::U64(number),
            Self::F32(number) => wire::Value::F32(number),
            Self::F64(number) => wire::Value::F64(number),
            Self::Time(time) => wire::Value::Timestamp(time.into()),
            Self::String(text) => wire::Value::String(text),
            Self::Bytes(bytes) => wire::Value::Bytes(bytes),
            Self::List(items) => wire::Value::List(items.into_iter().map(Self::into_wire).collect()),
            Self::Map(map) => wire::Value::Table(map.into_iter().map(|(name, it)| (name, it.into_wire())).collect()),
        }
    }

    pub(crate) fn from_wire(value: &wire::Value) -> Self {
        match value {
            wire::Value::Null => Self::Null,
            wire::Value::Bool(flag) => Self::Bool(*flag),
            wire::Value::I8(number) => Self::I8(*number),
            wire::Value::U8(number) => Self::I16((*number).into()),
            wire::Value::I16(number) => Self::I16(*number),
            wire::Value::U16(number) => Self::I32((*number).into()),
            wire::Value::I32(number) => Self::I32(*number),
            wire::Value::U32(number) => Self::I64((*number).into()),
            wire::Value::I64(number) => Self::I64(*number),
            wire::Value::U64(number) => Self::U64(*number),
            wire::Value::F32(number) => Self::F32(*number),
            wire::Value::F64(number) => Self::F64(*number),
            wire::Value::Decimal { .. } => value.as_float().map_or(Self::Null, Self::F64),
            wire::Value::Timestamp(time) => system_time(*time).map_or(Self::U64(time.as_millis()), Self::Time),
            wire::Value::String(text) | wire::Value::Untyped(text) => Self::String(text.clone()),
            wire::Value::Bytes(bytes) => Self::Bytes(bytes.clone()),
            wire::Value::List(items) => Self::List(items.iter().map(Self::from_wire).collect()),
            wire::Value::Table(table) => Self::Map(map_of(table)),
        }
    }
}

macro_rules! conversions {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Bool, i8 => I8, u8 => I16, i16 => I16, u16 => I32, i32 => I32, u32 => I64, i64 => I64, u64 => U64,
    f32 => F32, f64 => F64, SystemTime => Time, &str => String, String => String, &[u8] => Bytes, Vec<u8> => Bytes,
    Vec<Value> => List, BTreeMap<String, Value> => Map
}

/// If a name repeats, the first counts.
pub(crate) fn map_of(table: &Table) -> BTreeMap<String, Value> {
    let mut map = BTreeMap::new();
    for (name, value) in table.iter() {
        map.entry(name.to_string()).or_insert_with(|| Value::from_wire(value));
    }
    map
}

pub(crate) fn system_time(time: Timestamp) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_millis(time.as_millis()))
}

pub(crate) fn checked_name(what: &str, name: &str) -> Result<Name> {
    if name.len() > MAX_NAME_BYTES {
        return Err(Error::invalid(format_args!("{what} may have {MAX_NAME_BYTES} bytes, not {}", name.len())));
    }
    Ok(name.into())
}

/// `depth` is the number of lists and tables around the value.
pub(crate) fn check_value(value: &wire::Value, depth: usize) -> Result<()> {
    match value {
        wire::Value::List(_) | wire::Value::Table(_) if depth + 1 >= MAX_NESTING => {
            Err(Error::invalid(format_args!("lists and maps must nest less than {MAX_NESTING} deep")))
        }
        wire::Value::List(items) => items.iter().try_for_each(|item| check_value(item, depth + 1)),
        wire::Value::Table(table) => check_table(table, depth),
        _ => Ok(()),
    }
}

pub(crate) fn check_table(table: &Table, depth: usize) -> Result<()> {
    table.iter().try_for_each(|(name, value)| checked_name("a name", name).and_then(|_| check_value(value, depth + 1)))
}

pub(crate) fn check_arguments(arguments: &Table) -> Result<()> {
    check_table(arguments, 0)?;
    let mut encoded = Vec::new();
    crossdock_native::encode_value(&wire::Value::Table(arguments.clone()), &mut encoded);
    check_encoded_size("arguments", &encoded)
}

pub(crate) fn check_encoded_size(what: &str, encoded: &[u8]) -> Result<()> {
    let (size, limit) = (encoded.len(), crossdock_native::MAX_PROPERTIES_BYTES);
    if size > limit { Err(Error::invalid(format_args!("{what} may take {limit} bytes, not {size}"))) } else { Ok(()) }
}
