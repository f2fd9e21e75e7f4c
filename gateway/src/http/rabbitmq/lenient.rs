//! Reads fields as leniently as RabbitMQ does.

use crossdock_message::{Name, Table};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::http::values::table_from_json;

/// rabbitmqadmin sends flags as text.
pub(super) fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    match Value::deserialize(input)? {
        Value::Bool(flag) => Ok(flag),
        Value::Null => Ok(false),
        Value::String(text) if text.eq_ignore_ascii_case("true") => Ok(true),
        Value::String(text) if text.eq_ignore_ascii_case("false") || text.is_empty() => Ok(false),
        other => Err(D::Error::custom(format!("expected true or false, not {other}"))),
    }
}

/// Erlang has written an empty table as an empty list.
pub(super) fn table<'de, D: Deserializer<'de>>(input: D) -> Result<Table, D::Error> {
    match Value::deserialize(input)? {
        Value::Object(object) => table_from_json(&object).map_err(|failure| D::Error::custom(failure.reason)),
        Value::Null => Ok(Table::new()),
        Value::Array(items) if items.is_empty() => Ok(Table::new()),
        other => Err(D::Error::custom(format!("expected an object, not {other}"))),
    }
}

pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

/// A list, or text with commas.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "tags must be a list of names, or one text with commas")]
pub(super) enum Tags {
    List(Vec<String>),
    Text(String),
}

impl Tags {
    pub(super) fn names(&self) -> Vec<Name> {
        let tags: Vec<&str> = match self {
            Self::List(tags) => tags.iter().map(String::as_str).collect(),
            Self::Text(text) => text.split(',').collect(),
        };
        tags.into_iter().map(str::trim).filter(|tag| !tag.is_empty()).map(Name::from).collect()
    }
}

/// RabbitMQ's tools often write one as text.
#[derive(Clone, Copy)]
pub(super) struct Number(pub(super) u64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let number = value.as_u64().or_else(|| value.as_str()?.trim().parse().ok());
        number.map(Self).ok_or_else(|| D::Error::custom("expected a whole number, from 0"))
    }
}
