//! JMS message selectors: the language of Jakarta Messaging 3, section 3.8.1.
//!
//! A peer writes the selector and a queue evaluates it under its lock. So parsing enforces every limit, and evaluation
//! cannot fail, panic or backtrack. `docs/selectors.md` lists the choices that the specification leaves open.

mod error;
mod expression;
mod field;
mod lexer;
mod like;
mod number;
mod numeral;
mod operand;
mod parser;

use std::fmt;

pub use error::SelectorError;
use error::{Cause, Fault};
use expression::Expression;

use crate::Probe;

const MAX_BYTES: usize = 64 * 1024;

/// A condition on a message's properties, compiled once.
pub struct Selector {
    text: Box<str>,
    condition: Expression,
}

impl Selector {
    /// Blank text selects every message.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let parsed = if text.len() > MAX_BYTES {
            Err(Fault::new(text.floor_char_boundary(MAX_BYTES), Cause::TooLong))
        } else {
            parser::parse(text)
        };
        parsed.map(|condition| Self { text: text.into(), condition }).map_err(|fault| fault.locate_in(text))
    }

    /// Whether the condition is true, rather than false or unknown.
    pub fn matches(&self, probe: &Probe<'_>) -> bool {
        self.condition.truth(probe) == Some(true)
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Selector").field(&self.text).finish()
    }
}
