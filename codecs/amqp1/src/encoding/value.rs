//! Converts between AMQP's types and the neutral ones.

use crossdock_message::{MAX_NESTING, Table, Timestamp, Value};

use super::code::*;
use super::read::unsigned;
use super::{Item, Malformed, Put, Result};

const DECIMAL_128: u8 = 0x94;
/// IEEE 754's binary encoding of that type: a sign, a biased exponent, and the digits below this bit.
const EXPONENT_SHIFT: u32 = 113;
const EXPONENT_BIAS: u128 = 6176;

impl Item<'_> {
    /// A symbol, a character or a UUID becomes text, an array a list, and a described value the value alone. A decimal
    /// that does not fit becomes its bytes.
    pub fn to_value(self) -> Result<Value> {
        self.to_value_within(MAX_NESTING)
    }

    fn to_value_within(self, levels: usize) -> Result<Value> {
        let number = || unsigned(self.content);
        let is_list = self.is(LIST) || self.is(ARRAY) || self.code == EMPTY_LIST;
        // An empty one is a level too, as it is to whoever reads the value next.
        if levels == 0 && (is_list || self.is(MAP)) {
            return Err(Malformed::TooDeep);
        }
        let inner = |item: Self| item.to_value_within(levels - 1);
        Ok(match self.code {
            NULL => Value::Null,
            0x41 | 0x42 | 0x56 => Value::Bool(self.flag()?),
            0x50 => Value::U8(number() as u8),
            0x60 => Value::U16(number() as u16),
            0x43 | 0x52 | 0x70 => Value::U32(number() as u32),
            0x44 | 0x53 | 0x80 => Value::U64(number()),
            0x51 => Value::I8(number() as i8),
            0x61 => Value::I16(number() as i16),
            0x54 => Value::I32((number() as i8).into()),
            0x71 => Value::I32(number() as i32),
            0x55 => Value::I64((number() as i8).into()),
            0x81 => Value::I64(number() as i64),
            0x72 => Value::F32(f32::from_bits(number() as u32)),
            0x82 => Value::F64(f64::from_bits(number())),
            0x73 => Value::String(char::from_u32(number() as u32).unwrap_or(char::REPLACEMENT_CHARACTER).into()),
            // A time before 1970 has no neutral form.
            TIMESTAMP if (number() as i64) < 0 => Value::I64(number() as i64),
            TIMESTAMP => Value::Timestamp(Timestamp::from_millis(number())),
            UUID => Value::String(uuid::Uuid::from_slice(self.content).unwrap_or_default().to_string()),
            DECIMAL_128 if let Some(decimal) = decimal(self.content) => decimal,
            _ if self.is(STRING) || self.is(SYMBOL) => Value::String(String::from_utf8_lossy(self.content).into()),
            _ if self.is(MAP) => {
                let entry =
                    |entry: Result<(Self, Self)>| entry.and_then(|(key, value)| Ok((key.to_name()?, inner(value)?)));
                Value::Table(self.entries()?.map(entry).collect::<Result<Table>>()?)
            }
            _ if is_list => Value::List(self.fields()?.map(|item| inner(item?)).collect::<Result<_>>()?),
            _ => Value::Bytes(self.content.into()),
        })
    }

    /// A compound key is not looked into: as JSON, keys within keys would double their escapes at each level.
    fn to_name(self) -> Result<String> {
        match self.to_value_within(0) {
            Ok(Value::String(text)) => Ok(text),
            Ok(other) => Ok(crossdock_stomp::client_side::header_text(&other).into_owned()),
            Err(Malformed::TooDeep) => Ok(self.whole.escape_ascii().to_string()),
            Err(malformed) => Err(malformed),
        }
    }
}

fn decimal(content: &[u8]) -> Option<Value> {
    let bits = u128::from_be_bytes(content.try_into().ok()?);
    let scale = EXPONENT_BIAS.checked_sub(bits << 1 >> (EXPONENT_SHIFT + 1))?.try_into().ok()?;
    let magnitude = (bits & ((1 << EXPONENT_SHIFT) - 1)) as i128;
    Some(Value::Decimal { digits: if bits >> 127 == 1 { -magnitude } else { magnitude }.try_into().ok()?, scale })
}

impl Put<'_> {
    pub(crate) fn value(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Null => self.null(),
            Value::Bool(flag) => self.flag(*flag),
            Value::U8(number) => self.ubyte(*number),
            Value::U16(number) => self.ushort(*number),
            Value::U32(number) => self.uint(*number),
            Value::U64(number) => self.ulong(*number),
            Value::I8(number) => self.fixed(0x51, &number.to_be_bytes()),
            Value::I16(number) => self.fixed(0x61, &number.to_be_bytes()),
            Value::I32(number) => self.fixed(0x71, &number.to_be_bytes()),
            Value::I64(number) => self.fixed(0x81, &number.to_be_bytes()),
            Value::F32(number) => self.fixed(0x72, &number.to_be_bytes()),
            Value::F64(number) => self.fixed(0x82, &number.to_be_bytes()),
            Value::Decimal { digits, scale } => {
                let (sign, exponent) = (u128::from(*digits < 0), EXPONENT_BIAS - u128::from(*scale));
                let bits = sign << 127 | exponent << EXPONENT_SHIFT | u128::from(digits.unsigned_abs());
                self.fixed(DECIMAL_128, &bits.to_be_bytes())
            }
            Value::Timestamp(time) => self.timestamp(*time),
            Value::String(text) | Value::Untyped(text) => self.string(text),
            Value::Bytes(bytes) => self.binary(bytes),
            Value::List(items) => self.list(|put| items.iter().for_each(|item| _ = put.value(item))),
            Value::Table(table) => {
                self.map(|put| table.iter().for_each(|(name, value)| _ = put.string(name).value(value)))
            }
        }
    }

    pub(crate) fn timestamp(&mut self, time: Timestamp) -> &mut Self {
        self.fixed(TIMESTAMP, &i64::try_from(time.as_millis()).unwrap_or(i64::MAX).to_be_bytes())
    }
}
