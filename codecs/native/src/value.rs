//! Typed values, each behind a byte that names its type.
//!
//! Stores keep these in properties and in map bodies, so a type's number and layout never change.

use crossdock_message::{MAX_NESTING, Table, Timestamp, Value};

use crate::error::{ProtocolError, Result};
use crate::field::{Field, Put, Take};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const I8: u8 = 3;
const U8: u8 = 4;
const I16: u8 = 5;
const U16: u8 = 6;
const I32: u8 = 7;
const U32: u8 = 8;
const I64: u8 = 9;
const U64: u8 = 10;
const F32: u8 = 11;
const F64: u8 = 12;
const DECIMAL: u8 = 13;
pub(crate) const TIMESTAMP: u8 = 14;
pub(crate) const STRING: u8 = 15;
const UNTYPED: u8 = 16;
const BYTES: u8 = 17;
const LIST: u8 = 18;
pub(crate) const TABLE: u8 = 19;

/// Appends `value`.
pub fn encode_value(value: &Value, out: &mut Vec<u8>) {
    let mut fixed = |kind: u8, bytes: &[u8]| out.field(&kind).extend_from_slice(bytes);
    match value {
        Value::Null => fixed(NULL, &[]),
        Value::Bool(flag) => fixed(if *flag { TRUE } else { FALSE }, &[]),
        Value::I8(number) => fixed(I8, &number.to_le_bytes()),
        Value::U8(number) => fixed(U8, &number.to_le_bytes()),
        Value::I16(number) => fixed(I16, &number.to_le_bytes()),
        Value::U16(number) => fixed(U16, &number.to_le_bytes()),
        Value::I32(number) => fixed(I32, &number.to_le_bytes()),
        Value::U32(number) => fixed(U32, &number.to_le_bytes()),
        Value::I64(number) => fixed(I64, &number.to_le_bytes()),
        Value::U64(number) => fixed(U64, &number.to_le_bytes()),
        Value::F32(number) => fixed(F32, &number.to_le_bytes()),
        Value::F64(number) => fixed(F64, &number.to_le_bytes()),
        Value::Decimal { digits, scale } => out.field(&DECIMAL).field(scale).extend(digits.to_le_bytes()),
        Value::Timestamp(time) => fixed(TIMESTAMP, &time.as_millis().to_le_bytes()),
        Value::String(text) => _ = out.field(&STRING).sized(text.as_bytes()),
        Value::Untyped(text) => _ = out.field(&UNTYPED).sized(text.as_bytes()),
        Value::Bytes(bytes) => _ = out.field(&BYTES).sized(bytes),
        Value::List(items) => {
            out.field(&LIST).field(&items.len());
            items.iter().for_each(|item| encode_value(item, out));
        }
        Value::Table(table) => table.encode(out.field(&TABLE)),
    }
}

/// Reads one value from the front of `input`.
pub fn decode_value(input: &mut &[u8]) -> Result<Value> {
    decode_within(input, MAX_NESTING)
}

/// `levels` is how many lists and tables may still open.
fn decode_within(input: &mut &[u8], levels: usize) -> Result<Value> {
    Ok(match input.field()? {
        NULL => Value::Null,
        FALSE => Value::Bool(false),
        TRUE => Value::Bool(true),
        I8 => Value::I8(i8::from_le_bytes(input.array()?)),
        U8 => Value::U8(input.field()?),
        I16 => Value::I16(i16::from_le_bytes(input.array()?)),
        U16 => Value::U16(u16::from_le_bytes(input.array()?)),
        I32 => Value::I32(input.field()?),
        U32 => Value::U32(u32::from_le_bytes(input.array()?)),
        I64 => Value::I64(i64::from_le_bytes(input.array()?)),
        U64 => Value::U64(u64::from_le_bytes(input.array()?)),
        F32 => Value::F32(f32::from_le_bytes(input.array()?)),
        F64 => Value::F64(f64::from_le_bytes(input.array()?)),
        DECIMAL => Value::Decimal { scale: input.field()?, digits: i64::from_le_bytes(input.array()?) },
        TIMESTAMP => Value::Timestamp(Timestamp::from_millis(u64::from_le_bytes(input.array()?))),
        STRING => Value::String(input.text()?.into()),
        UNTYPED => Value::Untyped(input.text()?.into()),
        BYTES => Value::Bytes(input.sized()?.into()),
        LIST => {
            let levels = descend(levels)?;
            Value::List((0..input.field::<u64>()?).map(|_| decode_within(input, levels)).collect::<Result<_>>()?)
        }
        TABLE => Value::Table(decode_entries(input, descend(levels)?)?),
        number => return Err(ProtocolError::Unknown { what: "type of value", number }),
    })
}

fn decode_entries(input: &mut &[u8], levels: usize) -> Result<Table> {
    (0..input.field::<u64>()?).map(|_| Ok((input.text()?, decode_within(input, levels)?))).collect()
}

/// Passes over exactly what [`decode_value`] takes, without allocating.
pub(crate) fn skip_value(input: &mut &[u8]) -> Result<()> {
    skip_within(input, MAX_NESTING)
}

fn skip_within(input: &mut &[u8], levels: usize) -> Result<()> {
    let mut contents = *input;
    match contents.field()? {
        STRING | UNTYPED => _ = contents.text()?,
        BYTES => _ = contents.sized()?,
        kind @ (LIST | TABLE) => {
            let levels = descend(levels)?;
            for _ in 0..contents.field::<u64>()? {
                if kind == TABLE {
                    contents.text()?;
                }
                skip_within(&mut contents, levels)?;
            }
        }
        _ => return decode_value(input).map(drop),
    }
    *input = contents;
    Ok(())
}

fn descend(levels: usize) -> Result<usize> {
    levels.checked_sub(1).ok_or(ProtocolError::TooDeep)
}

/// Headers and arguments. The table itself does not count as a level.
impl Field for Table {
    fn encode(&self, out: &mut Vec<u8>) {
        out.field(&self.len());
        self.iter().for_each(|(name, value)| encode_value(value, out.sized(name.as_bytes())));
    }

    fn decode(input: &mut &[u8]) -> Result<Self> {
        decode_entries(input, MAX_NESTING)
    }
}
