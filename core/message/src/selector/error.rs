//! Why a selector was refused, and where.
//!
//! These messages reach logs and protocol frames, so a peer's text enters them only as a short, escaped [`Excerpt`].

use std::fmt;

use super::MAX_BYTES;
use super::like::MAX_GAPPED_CHARS;
use super::parser::{MAX_DEPTH, MAX_SEARCHES};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} at position {position}")]
pub struct SelectorError {
    cause: Cause,
    /// In characters, from 1.
    position: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Cause {
    #[error("expected {expected} but found {found}")]
    Unexpected { expected: &'static str, found: Excerpt },
    #[error("expected {expected} but found {found}")]
    WrongType { expected: &'static str, found: &'static str },
    #[error("unexpected character {0}")]
    StrayCharacter(Excerpt),
    #[error("unclosed quote")]
    UnclosedQuote,
    #[error("malformed or out-of-range number {0}")]
    BadNumber(Excerpt),
    #[error("only IS NULL and IS NOT NULL can use the NULL")]
    NullAsValue,
    #[error("the pattern ends with its escape character")]
    DanglingEscape,
    #[error("the pattern has a `_` among more than {MAX_GAPPED_CHARS} characters between two `%`")]
    GappedPieceTooLong,
    #[error("more than {MAX_SEARCHES} patterns have text between two `%`")]
    TooManySearches,
    #[error("parentheses nest more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the selector passes its limit of {MAX_BYTES} bytes")]
    TooLong,
}

/// A cause at a byte offset. Characters are counted only once, when it is reported.
#[derive(Debug)]
pub(super) struct Fault {
    offset: usize,
    /// Boxed, because every frame of the parser's recursion has room for several faults.
    cause: Box<Cause>,
}

impl Fault {
    pub(super) fn new(offset: usize, cause: Cause) -> Self {
        Self { offset, cause: Box::new(cause) }
    }

    pub(super) fn locate_in(self, text: &str) -> SelectorError {
        SelectorError { cause: *self.cause, position: text[..self.offset].chars().count() + 1 }
    }
}

/// The start of a token. Only the end of the selector is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Excerpt(String);

impl Excerpt {
    const MAX_BYTES: usize = 24;

    pub(super) fn of(token: &str) -> Self {
        let kept = &token[..token.floor_char_boundary(Self::MAX_BYTES)];
        Self([kept, if kept.len() < token.len() { "..." } else { "" }].concat())
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { f.write_str("the end") } else { write!(f, "{:?}", self.0) }
    }
}
