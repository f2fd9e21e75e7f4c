//! Reads AMQP 1.0's encoding of values, in bounded depth and with memory in proportion to the input.
//!
//! `serde_amqp` has neither bound, and deep input overflows its stack. So it never sees a message, and sees a frame
//! only after this has read it. That is why it is stricter than the broker's codec, which passes over what it has no
//! use for. That codec converts the scalars, apart from those that it would round or mend.

use std::time::UNIX_EPOCH;

use crossdock_amqp1::encoding::code::{DESCRIBED, UUID};
use crossdock_amqp1::encoding::{Item, take_content, take_length, unsigned};
use crossdock_client::internal::value_of;
use crossdock_message::MAX_NESTING;

use crate::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("a value is malformed")]
    Malformed,
    #[error("values nest more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("it has too many sections, or too much beside its body")]
    TooBig,
}

type Result<T> = std::result::Result<T, Unreadable>;

/// What is left to read.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub(super) &'a [u8]);

impl<'a> Reader<'a> {
    /// A symbol, a character or a UUID becomes text, a decimal its bytes, and a described value the value alone.
    pub(super) fn value(&mut self) -> Result<Value> {
        self.nested(MAX_NESTING)
    }

    /// Passes over a value without looking inside it, however deep it is.
    pub(super) fn skip(&mut self) -> Result<Self> {
        let (start, mut values) = (self.0, 1_usize);
        while values > 0 {
            match self.byte()? {
                DESCRIBED => values += 1,
                code => {
                    self.content(code)?;
                    values -= 1;
                }
            }
        }
        Ok(Self(&start[..start.len() - self.0.len()]))
    }

    /// The items of a list, or the keys and values of a map in turn, unread. Null has none.
    pub(super) fn items(mut self) -> Result<Vec<Self>> {
        match self.byte()? {
            0x40 | 0x45 => Ok(Vec::new()),
            code @ (0xc0 | 0xc1 | 0xd0 | 0xd1) => {
                let mut content = Self(self.content(code)?);
                (0..content.length(code)?).map(|_| content.skip()).collect()
            }
            _ => Err(Unreadable::Malformed),
        }
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or(Unreadable::Malformed)
    }

    pub(super) fn content(&mut self, code: u8) -> Result<&'a [u8]> {
        take_content(&mut self.0, code).map_err(|_| Unreadable::Malformed)
    }

    fn length(&mut self, code: u8) -> Result<usize> {
        take_length(&mut self.0, code).map_err(|_| Unreadable::Malformed)
    }

    fn nested(&mut self, depth: usize) -> Result<Value> {
        let code = self.constructor(depth)?;
        self.of_type(code, depth)
    }

    fn constructor(&mut self, depth: usize) -> Result<u8> {
        let code = self.byte()?;
        if code != DESCRIBED {
            return Ok(code);
        }
        if !matches!(self.byte().and_then(|code| self.content(code).map(|_| code))?, 0x44 | 0x53 | 0x80 | 0xa3 | 0xb3) {
            return Err(Unreadable::Malformed);
        }
        self.constructor(depth.checked_sub(1).ok_or(Unreadable::TooDeep)?)
    }

    fn of_type(&mut self, code: u8, depth: usize) -> Result<Value> {
        let bytes = self.content(code)?;
        Ok(match code {
            0x73 => Value::String(char::from_u32(unsigned(bytes) as u32).ok_or(Unreadable::Malformed)?.into()),
            0x40..=0x44 | 0x50..=0x56 | 0x60 | 0x61 | 0x70..=0x72 | 0x80..=0x83 | UUID => {
                let scalar = Item { descriptor: None, code, content: bytes, whole: bytes }.to_value();
                value_of(&scalar.map_err(|_| Unreadable::Malformed)?)
            }
            0x74 | 0x84 | 0x94 | 0xa0 | 0xb0 => Value::Bytes(bytes.to_vec()),
            0xa1 | 0xb1 | 0xa3 | 0xb3 => {
                String::from_utf8(bytes.to_vec()).map_or_else(|error| Value::Bytes(error.into_bytes()), Value::String)
            }
            0x45 => Value::List(Vec::new()),
            0xc0 | 0xd0 | 0xe0 | 0xf0 => Value::List(Self(bytes).compound(code, depth)?),
            0xc1 | 0xd1 => {
                let items = Self(bytes).compound(code, depth)?;
                // Keys become text, and keys within keys would double its escapes at each level.
                if items.iter().step_by(2).any(|key| matches!(key, Value::List(_) | Value::Map(_))) {
                    return Err(Unreadable::Malformed);
                }
                let mut items = items.into_iter();
                Value::Map(std::iter::from_fn(|| Some((text(&items.next()?), items.next()?))).collect())
            }
            _ => return Err(Unreadable::Malformed),
        })
    }

    fn compound(mut self, code: u8, depth: usize) -> Result<Vec<Value>> {
        let depth = depth.checked_sub(1).ok_or(Unreadable::TooDeep)?;
        let (size, count) = (self.0.len(), self.length(code)?);
        // An array's items may take no bytes at all, so a few bytes could claim billions.
        if count > size || (code & 0xef == 0xc1 && count % 2 == 1) {
            return Err(Unreadable::Malformed);
        }
        let shared = if code >= 0xe0 && !self.0.is_empty() { Some(self.constructor(depth)?) } else { None };
        let item = |_| match shared {
            Some(code) => self.of_type(code, depth),
            None => self.nested(depth),
        };
        let items = (0..count).map(item).collect::<Result<_>>()?;
        // Or a decoder that goes by the count would read what this one passed over.
        if self.0.is_empty() { Ok(items) } else { Err(Unreadable::Malformed) }
    }
}

/// A value where only text will do: text as it is, bytes in hexadecimal, and the rest as JSON.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bytes(bytes) => hex::encode(bytes),
        Value::Bool(flag) => flag.to_string(),
        Value::U64(number) => number.to_string(),
        Value::F32(number) => number.to_string(),
        Value::F64(number) => number.to_string(),
        Value::Time(time) => time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().to_string(),
        Value::List(items) => format!("[{}]", items.iter().map(json).collect::<Vec<_>>().join(",")),
        Value::Map(map) => {
            let entries: Vec<_> = map.iter().map(|(key, value)| format!("{}:{}", quoted(key), json(value))).collect();
            format!("{{{}}}", entries.join(","))
        }
        other => other.as_i64().map_or_else(|| "null".into(), |number| number.to_string()),
    }
}

fn json(value: &Value) -> String {
    if matches!(value, Value::String(_) | Value::Bytes(_)) { quoted(&text(value)) } else { text(value) }
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => quoted.extend(['\\', letter]),
            ..' ' => quoted += &format!("\\u{:04x}", u32::from(letter)),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}
