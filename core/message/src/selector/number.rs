//! Arithmetic and ordering under Java's numeric promotion (Java Language Specification, section 5.6).
//!
//! Peers choose the operands, so nothing here panics: integers wrap, and their division by zero has no result.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Sub};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Number {
    pub(super) fn negated(self) -> Self {
        match self {
            Self::Int(number) => Self::Int(number.wrapping_neg()),
            Self::Long(number) => Self::Long(number.wrapping_neg()),
            Self::Float(number) => Self::Float(-number),
            Self::Double(number) => Self::Double(-number),
        }
    }

    pub(super) fn apply(self, operator: Arithmetic, other: Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Double(_), _) | (_, Self::Double(_)) => {
                Self::Double(operator.on_floats(self.double(), other.double()))
            }
            (Self::Float(_), _) | (_, Self::Float(_)) => Self::Float(operator.on_floats(self.float(), other.float())),
            (Self::Int(_), Self::Int(_)) => Self::Int(operator.on_longs(self.long(), other.long())? as i32),
            _ => Self::Long(operator.on_longs(self.long(), other.long())?),
        })
    }

    /// `None` if either is NaN.
    pub(super) fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Double(_), _) | (_, Self::Double(_)) => self.double().partial_cmp(&other.double()),
            (Self::Float(_), _) | (_, Self::Float(_)) => self.float().partial_cmp(&other.float()),
            _ => Some(self.long().cmp(&other.long())),
        }
    }

    fn long(self) -> i64 {
        match self {
            Self::Int(number) => number.into(),
            Self::Long(number) => number,
            Self::Float(_) | Self::Double(_) => self.double() as i64,
        }
    }

    fn float(self) -> f32 {
        match self {
            // Going by way of a double would round twice.
            Self::Long(number) => number as f32,
            _ => self.double() as f32,
        }
    }

    fn double(self) -> f64 {
        match self {
            Self::Int(number) => number.into(),
            Self::Long(number) => number as f64,
            Self::Float(number) => number.into(),
            Self::Double(number) => number,
        }
    }
}

impl Arithmetic {
    fn on_longs(self, left: i64, right: i64) -> Option<i64> {
        match self {
            Self::Add => Some(left.wrapping_add(right)),
            Self::Subtract => Some(left.wrapping_sub(right)),
            Self::Multiply => Some(left.wrapping_mul(right)),
            Self::Divide => (right != 0).then(|| left.wrapping_div(right)),
        }
    }

    fn on_floats<F: Add<Output = F> + Sub<Output = F> + Mul<Output = F> + Div<Output = F>>(
        self,
        left: F,
        right: F,
    ) -> F {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
        }
    }
}
