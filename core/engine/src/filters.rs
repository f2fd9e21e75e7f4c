//! Reads the arguments that consumers and bindings have in common.

use crossdock_message::{Selector, Table, Value};
use crossdock_session::{Error, ErrorKind, argument};

pub(crate) fn invalid(name: &str, expected: &str, value: &Value) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("invalid arg '{name}': expected {expected}, not {value}"))
}

pub(crate) fn flag(arguments: &Table, name: &str) -> Result<bool, Error> {
    arguments.get(name).map_or(Ok(false), |value| value.as_bool().ok_or_else(|| invalid(name, "true or false", value)))
}

pub(crate) fn selector(arguments: &Table) -> Result<Option<Selector>, Error> {
    let Some(value) = arguments.get(argument::SELECTOR).filter(|value| **value != Value::Null) else { return Ok(None) };
    parse_selector(value.as_str().ok_or_else(|| invalid(argument::SELECTOR, "text", value))?)
}

/// As in JMS, a blank selector is none.
pub(crate) fn parse_selector(text: &str) -> Result<Option<Selector>, Error> {
    let parsed = (!text.trim().is_empty()).then(|| Selector::parse(text)).transpose();
    parsed.map_err(|error| Error::new(ErrorKind::InvalidArgument, format!("invalid selector: {error}")))
}
