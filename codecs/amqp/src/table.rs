//! Field tables, with the type tags of the 0-9-1 errata.
//!
//! [`Entries`] checks each entry in full, nesting included, without allocating. Only what it has passed is decoded.

use bytes::BufMut;
use crossdock_message::{MAX_NESTING, Table, Timestamp, Value};

use crate::reader::{Malformed, Reader};

/// Holds, as `[name, value]` pairs, the entries of another protocol's table whose names are over 255 bytes.
const LONG_NAMES: &str = "x-long-names";

/// A checked value, still encoded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawValue<'a> {
    tag: u8,
    /// Without any length in front.
    data: &'a [u8],
}

impl<'a> RawValue<'a> {
    /// `depth` counts the tables and arrays around the value.
    fn read(reader: &mut Reader<'a>, depth: usize) -> Result<Self, Malformed> {
        let tag = reader.u8()?;
        let data = match tag {
            b'V' => &[],
            b't' | b'b' | b'B' => reader.bytes(1)?,
            b's' | b'U' | b'u' => reader.bytes(2)?,
            b'I' | b'i' | b'f' => reader.bytes(4)?,
            b'D' => reader.bytes(5)?,
            b'l' | b'L' | b'd' | b'T' => reader.bytes(8)?,
            b'S' | b'x' => reader.long()?,
            b'A' | b'F' if depth >= MAX_NESTING => return Err(Malformed::TooDeep),
            b'A' | b'F' => {
                let data = reader.long()?;
                let mut inside = Reader::new(data);
                while !inside.is_empty() {
                    if tag == b'F' {
                        inside.short()?;
                    }
                    Self::read(&mut inside, depth + 1)?;
                }
                data
            }
            unknown => return Err(Malformed::UnknownFieldType(unknown)),
        };
        Ok(Self { tag, data })
    }

    pub(crate) fn as_string(self) -> Option<&'a [u8]> {
        (self.tag == b'S').then_some(self.data)
    }

    pub(crate) fn as_array(self) -> Option<impl Iterator<Item = RawValue<'a>>> {
        let mut reader = Reader::new(self.data);
        (self.tag == b'A').then(|| std::iter::from_fn(move || Self::read(&mut reader, 1).ok()))
    }

    pub(crate) fn decode(self) -> Result<Value, Malformed> {
        let mut data = Reader::new(self.data);
        Ok(match self.tag {
            b't' => Value::Bool(data.u8()? != 0),
            b'b' => Value::I8(data.u8()?.cast_signed()),
            b'B' => Value::U8(data.u8()?),
            b's' | b'U' => Value::I16(data.u16()?.cast_signed()),
            b'u' => Value::U16(data.u16()?),
            b'I' => Value::I32(data.u32()?.cast_signed()),
            b'i' => Value::U32(data.u32()?),
            b'l' | b'L' => Value::I64(data.u64()?.cast_signed()),
            b'f' => Value::F32(f32::from_bits(data.u32()?)),
            b'd' => Value::F64(f64::from_bits(data.u64()?)),
            b'D' => Value::Decimal { scale: data.u8()?, digits: data.u32()?.cast_signed().into() },
            b'T' => Value::Timestamp(Timestamp::from_secs(data.u64()?)),
            b'S' => text_or_bytes(self.data),
            b'x' => Value::Bytes(self.data.to_vec()),
            b'A' => Value::List(self.as_array().into_iter().flatten().map(Self::decode).collect::<Result<_, _>>()?),
            b'F' => Value::Table(decode(self.data)?),
            _ => Value::Null,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) value: RawValue<'a>,
    /// The name, the tag and the value as they were sent.
    pub(crate) encoded: &'a [u8],
}

/// Walks the inside of a table. It ends after the first error.
pub(crate) struct Entries<'a>(Reader<'a>);

impl<'a> Entries<'a> {
    pub(crate) fn new(table: &'a [u8]) -> Self {
        Self(Reader::new(table))
    }

    fn read(&mut self) -> Result<Entry<'a>, Malformed> {
        let start = self.0.rest();
        let name = self.0.short()?;
        let value = RawValue::read(&mut self.0, 1)?;
        Ok(Entry { name, value, encoded: &start[..start.len() - self.0.rest().len()] })
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Result<Entry<'a>, Malformed>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.read().inspect_err(|_| self.0 = Reader::new(&[])))
    }
}

/// Decodes the inside of a table.
pub(crate) fn decode(table: &[u8]) -> Result<Table, Malformed> {
    Entries::new(table)
        .map(|entry| entry.and_then(|entry| Ok((String::from_utf8_lossy(entry.name), entry.value.decode()?))))
        .collect()
}

/// AMQP's strings may hold any bytes.
pub(crate) fn text_or_bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| Value::Bytes(bytes.to_vec()), Value::from)
}

/// Appends the inside of a table.
pub(crate) fn encode(table: &Table, out: &mut Vec<u8>) {
    let mut long_names = Vec::new();
    for (name, value) in table.iter() {
        if u8::try_from(name.len()).is_ok() {
            put_entry(name, value, out);
        } else {
            long_names.push(Value::List(vec![name.as_str().into(), value.clone()]));
        }
    }
    if !long_names.is_empty() {
        put_entry(LONG_NAMES, &Value::List(long_names), out);
    }
}

fn put_entry(name: &str, value: &Value, out: &mut Vec<u8>) {
    out.put_u8(name.len() as u8);
    out.put_slice(name.as_bytes());
    put_value(value, out);
}

/// A number that AMQP has no type for goes as text, which loses no digit.
fn put_value(value: &Value, out: &mut Vec<u8>) {
    let mut put = |tag: u8, data: &[u8]| {
        out.put_u8(tag);
        out.put_slice(data);
    };
    match value {
        Value::Null => put(b'V', &[]),
        Value::Bool(flag) => put(b't', &[u8::from(*flag)]),
        Value::I8(number) => put(b'b', &number.to_be_bytes()),
        Value::U8(number) => put(b'B', &number.to_be_bytes()),
        Value::I16(number) => put(b's', &number.to_be_bytes()),
        Value::U16(number) => put(b'u', &number.to_be_bytes()),
        Value::I32(number) => put(b'I', &number.to_be_bytes()),
        Value::U32(number) => put(b'i', &number.to_be_bytes()),
        Value::I64(number) => put(b'l', &number.to_be_bytes()),
        Value::U64(number) if i64::try_from(*number).is_ok() => put(b'l', &number.to_be_bytes()),
        Value::U64(number) => put_value(&Value::String(number.to_string()), out),
        Value::F32(number) => put(b'f', &number.to_be_bytes()),
        Value::F64(number) => put(b'd', &number.to_be_bytes()),
        Value::Decimal { digits, scale } => match i32::try_from(*digits).map(i32::to_be_bytes) {
            Ok([a, b, c, d]) => put(b'D', &[*scale, a, b, c, d]),
            Err(_) => put_value(&Value::String(format!("{digits}e-{scale}")), out),
        },
        Value::Timestamp(time) => put(b'T', &time.as_secs().to_be_bytes()),
        Value::String(text) | Value::Untyped(text) => put_sized(b'S', out, |out| out.put_slice(text.as_bytes())),
        Value::Bytes(bytes) => put_sized(b'x', out, |out| out.put_slice(bytes)),
        Value::List(items) => put_sized(b'A', out, |out| items.iter().for_each(|item| put_value(item, out))),
        Value::Table(table) => put_sized(b'F', out, |out| encode(table, out)),
    }
}

fn put_sized(tag: u8, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    out.put_slice(&[tag, 0, 0, 0, 0]);
    let start = out.len();
    fill(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_be_bytes());
}
