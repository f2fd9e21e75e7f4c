//! The values that a selector computes with, and how they compare.
//!
//! Null makes an operation unknown, and unlike types make it false. Only untyped text ever changes type.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::number::{Arithmetic, Number};
use crate::Value;

/// Longer text never converts, so that mentioning a huge header many times does not parse it many times.
const MAX_CONVERTED_BYTES: usize = 128;

pub(super) enum Operand<'a> {
    /// Also the unknown of three-valued logic.
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    /// Always a [`Value::Untyped`].
    Untyped(&'a Value),
    /// Present but like nothing else: bytes, a list, a table, or arithmetic on what is not a number.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    pub(super) fn is_ordering(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    fn accepts(self, order: Option<Ordering>) -> bool {
        // As in Java, NaN differs from everything and is in no order.
        let Some(order) = order else { return self == Self::NotEqual };
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }
}

impl<'a> Operand<'a> {
    pub(super) fn text(text: &'a str) -> Self {
        Self::Text(text.into())
    }

    pub(super) fn long(number: u64) -> Self {
        Self::Number(Number::Long(number.try_into().unwrap_or(i64::MAX)))
    }

    pub(super) fn of(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::String(text) => Self::text(text),
            Value::Untyped(text) if text.len() > MAX_CONVERTED_BYTES => Self::text(text),
            Value::Untyped(_) => Self::Untyped(value),
            Value::Timestamp(time) => Self::long(time.as_millis()),
            other => number_of(other).map_or(Self::Opaque, Self::Number),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// As a condition, a value means `value = TRUE`.
    pub(super) fn truth(&self) -> Option<bool> {
        (!self.is_null()).then(|| self.as_bool() == Some(true))
    }

    pub(super) fn test_text(&self, test: impl FnOnce(&str) -> bool) -> Option<bool> {
        (!self.is_null()).then(|| self.as_text().is_some_and(test))
    }

    pub(super) fn compare(&self, comparison: Comparison, other: &Self) -> Option<bool> {
        if self.is_null() || other.is_null() {
            return None;
        }
        if !comparison.is_ordering() {
            let texts = || Some(self.as_text()? == other.as_text()?);
            let flags = || Some(self.as_bool()? == other.as_bool()?);
            if let Some(are_equal) = texts().or_else(flags) {
                return Some(are_equal == (comparison == Comparison::Equal));
            }
        }
        Some(self.as_number().zip(other.as_number()).is_some_and(|(left, right)| comparison.accepts(left.order(right))))
    }

    pub(super) fn apply(&self, operator: Arithmetic, other: &Self) -> Self {
        match self.as_number().zip(other.as_number()) {
            Some((left, right)) => left.apply(operator, right).map_or(Self::Null, Self::Number),
            None if self.is_null() || other.is_null() => Self::Null,
            None => Self::Opaque,
        }
    }

    pub(super) fn signed(&self, is_negated: bool) -> Self {
        match self.as_number() {
            Some(number) => Self::Number(if is_negated { number.negated() } else { number }),
            None if self.is_null() => Self::Null,
            None => Self::Opaque,
        }
    }

    fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Untyped(value) => value.as_str(),
            _ => None,
        }
    }

    fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(flag) => Some(*flag),
            Self::Untyped(value) => value.as_bool(),
            _ => None,
        }
    }

    fn as_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Untyped(value) => number_of(value),
            _ => None,
        }
    }
}

/// In the narrowest of Java's arithmetic types that holds every value of its own type.
fn number_of(value: &Value) -> Option<Number> {
    match *value {
        Value::I8(number) => Some(Number::Int(number.into())),
        Value::U8(number) => Some(Number::Int(number.into())),
        Value::I16(number) => Some(Number::Int(number.into())),
        Value::U16(number) => Some(Number::Int(number.into())),
        Value::I32(number) => Some(Number::Int(number)),
        Value::F32(number) => Some(Number::Float(number)),
        _ => value.as_integer().map(Number::Long).or_else(|| value.as_float().map(Number::Double)),
    }
}
