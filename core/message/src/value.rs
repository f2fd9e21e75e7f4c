//! The values of headers and arguments, in a form that no protocol owns.
//!
//! Stores keep these by their serde names, so a variant may be added but never renamed.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Name, Timestamp};

/// How deep lists and tables may nest. Codecs refuse more on entry, which makes recursion over a [`Value`] safe.
pub const MAX_NESTING: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Null,
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
    /// `digits` divided by ten to the power of `scale`.
    Decimal {
        digits: i64,
        scale: u8,
    },
    Timestamp(Timestamp),
    String(String),
    /// Text from a protocol without types, which may stand for a number or a boolean where one is wanted.
    Untyped(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Table(Table),
}

impl Value {
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Untyped(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::I8(number) => Some((*number).into()),
            Self::U8(number) => Some((*number).into()),
            Self::I16(number) => Some((*number).into()),
            Self::U16(number) => Some((*number).into()),
            Self::I32(number) => Some((*number).into()),
            Self::U32(number) => Some((*number).into()),
            Self::I64(number) => Some(*number),
            Self::U64(number) => (*number).try_into().ok(),
            Self::Untyped(text) => text.trim().parse().ok(),
            _ => None,
        }
    }

    /// Any kind of number, rounded if need be.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::F32(number) => Some((*number).into()),
            Self::F64(number) => Some(*number),
            Self::U64(number) => Some(*number as f64),
            Self::Decimal { digits, scale } => Some(*digits as f64 / 10_f64.powi((*scale).into())),
            Self::Untyped(text) => text.trim().parse().ok().filter(|number: &f64| number.is_finite()),
            other => other.as_integer().map(|number| number as f64),
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            Self::Untyped(text) if text.trim().eq_ignore_ascii_case("true") => Some(true),
            Self::Untyped(text) if text.trim().eq_ignore_ascii_case("false") => Some(false),
            _ => None,
        }
    }

    /// Equality that overlooks what clients choose arbitrarily: the width of a number, and the order of a table.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::List(ours), Self::List(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.is_equivalent(b))
            }
            (Self::Table(ours), Self::Table(theirs)) => ours.is_equivalent(theirs),
            _ if self.as_text_bytes().is_some() || other.as_text_bytes().is_some() => {
                self.as_text_bytes() == other.as_text_bytes()
            }
            _ => match (self.as_integer(), other.as_integer(), self.as_float(), other.as_float()) {
                (Some(ours), Some(theirs), ..) => ours == theirs,
                (.., Some(ours), Some(theirs)) => ours == theirs || (ours.is_nan() && theirs.is_nan()),
                _ => self == other,
            },
        }
    }

    fn as_text_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            other => other.as_str().map(str::as_bytes),
        }
    }
}

/// For people. Text is quoted and escaped, so that the result is safe in a log.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::String(text) | Self::Untyped(text) => write!(f, "{text:?}"),
            Self::Timestamp(time) => write!(f, "the time {}", time.as_secs()),
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
            Self::List(items) => write!(f, "a list of {}", items.len()),
            Self::Table(table) => write!(f, "a table of {}", table.len()),
            number => match number.as_integer() {
                Some(integer) => write!(f, "{integer}"),
                None => write!(f, "{:?}", number.as_float().unwrap_or(f64::NAN)),
            },
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::I64(number)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

/// Named values in the order that they were sent. If a name repeats, the first counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Table(Vec<(Name, Value)>);

impl Table {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// Appends without looking for the name, so that decoding stays linear.
    pub fn push(&mut self, name: impl Into<Name>, value: impl Into<Value>) {
        self.0.push((name.into(), value.into()));
    }

    /// Replaces every value of that name.
    pub fn set(&mut self, name: impl Into<Name>, value: impl Into<Value>) {
        let name = name.into();
        self.remove(&name);
        self.push(name, value);
    }

    /// Removes every value of that name.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(key, _)| key != name);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Value)> {
        self.0.iter().map(|(name, value)| (name, value))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// See [`Value::is_equivalent`].
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.len() == other.len()
            && self.sorted().into_iter().zip(other.sorted()).all(|(a, b)| a.0 == b.0 && a.1.is_equivalent(b.1))
    }

    fn sorted(&self) -> Vec<(&Name, &Value)> {
        let mut entries: Vec<_> = self.iter().collect();
        entries.sort_by_key(|(name, _)| *name);
        entries
    }
}

impl<N: Into<Name>, V: Into<Value>> FromIterator<(N, V)> for Table {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl IntoIterator for Table {
    type Item = (Name, Value);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equivalence_overlooks_widths_and_table_order() {
        assert!(Value::U8(7).is_equivalent(&Value::I64(7)));
        assert!(Value::F32(7.0).is_equivalent(&Value::I16(7)));
        assert!(!Value::I64(i64::MAX).is_equivalent(&Value::I64(i64::MAX - 1)));
        let forwards: Table = [("a", 1), ("b", 2)].into_iter().collect();
        let backwards: Table = [("b", 2), ("a", 1)].into_iter().collect();
        assert!(forwards.is_equivalent(&backwards));
    }

    #[test]
    fn only_untyped_text_stands_for_a_number_and_it_never_equals_one() {
        assert_eq!(Value::Untyped("7".into()).as_integer(), Some(7));
        assert_eq!(Value::from("7").as_integer(), None);
        assert_eq!(Value::Untyped("inf".into()).as_float(), None);
        assert!(!Value::Untyped("7".into()).is_equivalent(&Value::I64(7)));
        assert!(Value::Untyped("7".into()).is_equivalent(&"7".into()));
    }
}
