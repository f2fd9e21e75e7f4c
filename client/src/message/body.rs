//! The kinds of body. Each is bytes underneath, so a reader of any protocol gets something.

use std::collections::BTreeMap;

use bytes::Bytes;
use crossdock_message as wire;
use serde::{Deserialize, Serialize};

use super::Message;
use crate::value::{check_value, map_of};
use crate::{Error, ErrorKind, Result, Value};

/// What the producer meant a body to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BodyKind {
    /// Bytes.
    Bytes,
    /// Text or JSON.
    Text,
    /// Values by name.
    Map,
    /// Values in order.
    Stream,
}

impl Message {
    /// JMS's `BytesMessage`. A large body is shared rather than copied.
    #[inline]
    pub fn bytes(body: impl Into<Bytes>) -> Self {
        Self::new(body.into(), wire::BodyKind::Bytes)
    }

    /// JMS's `TextMessage`. Text with a NUL in it travels as bytes, since STOMP could not carry it as text.
    pub fn text(body: impl Into<String>) -> Self {
        let body = body.into();
        let kind = if body.contains('\0') { wire::BodyKind::Bytes } else { wire::BodyKind::Text };
        Self::new(body.into(), kind)
    }

    /// JMS's `MapMessage`. Fails if a name is over 255 bytes, or values nest too deep.
    pub fn map<N: Into<String>, V: Into<Value>>(entries: impl IntoIterator<Item = (N, V)>) -> Result<Self> {
        let map = entries.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self::of_value(Value::Map(map), wire::BodyKind::Map)
    }

    /// JMS's `StreamMessage`. Fails as [`Message::map`] does.
    pub fn stream<V: Into<Value>>(items: impl IntoIterator<Item = V>) -> Result<Self> {
        Self::of_value(Value::List(items.into_iter().map(Into::into).collect()), wire::BodyKind::Stream)
    }

    /// Any serde value as JSON, in the place of JMS's `ObjectMessage`.
    pub fn json(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let text = serde_json::to_string(value).map_err(|error| invalid_body("cannot be written as JSON", error))?;
        Ok(Self::text(text).with_content_type("application/json"))
    }

    fn of_value(value: Value, kind: wire::BodyKind) -> Result<Self> {
        let (value, mut body) = (value.into_wire(), Vec::new());
        check_value(&value, 0)?;
        crossdock_native::encode_value(&value, &mut body);
        Ok(Self::new(body.into(), kind))
    }

    /// What the producer meant the body to be.
    pub fn kind(&self) -> BodyKind {
        match self.kind {
            wire::BodyKind::Bytes => BodyKind::Bytes,
            wire::BodyKind::Text => BodyKind::Text,
            wire::BodyKind::Map => BodyKind::Map,
            wire::BodyKind::Stream => BodyKind::Stream,
        }
    }

    /// The body, of whatever kind.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.body.as_deref().or_else(|| self.received.as_ref()?.body().as_inline()).unwrap_or_default()
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        self.body.clone().unwrap_or_else(|| Bytes::copy_from_slice(self.as_bytes()))
    }

    /// The body, if it is UTF-8. Its kind does not matter, since AMQP cannot mark text.
    pub fn as_text(&self) -> Result<&str> {
        str::from_utf8(self.as_bytes()).map_err(|error| invalid_body("is not text", error))
    }

    /// The entries of a map body.
    pub fn to_map(&self) -> Result<BTreeMap<String, Value>> {
        match self.decode(BodyKind::Map)? {
            wire::Value::Table(table) => Ok(map_of(&table)),
            other => Err(invalid_body("is not a map", other)),
        }
    }

    /// The items of a stream body.
    pub fn to_stream(&self) -> Result<Vec<Value>> {
        match self.decode(BodyKind::Stream)? {
            wire::Value::List(items) => Ok(items.iter().map(Value::from_wire).collect()),
            other => Err(invalid_body("is not a stream", other)),
        }
    }

    /// Reads the body as JSON.
    pub fn parse_json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(self.as_bytes()).map_err(|error| invalid_body("is not the JSON expected", error))
    }

    fn decode(&self, wanted: BodyKind) -> Result<wire::Value> {
        if self.kind() != wanted {
            return Err(invalid_body("is of another kind", format_args!("{:?}, not {wanted:?}", self.kind())));
        }
        crossdock_native::decode_value(&mut self.as_bytes()).map_err(|error| invalid_body("is malformed", error))
    }
}

fn invalid_body(fault: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidBody, format_args!("the body {fault}: {cause}"))
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<Vec<u8>> for Message {
    fn from(bytes: Vec<u8>) -> Self {
        Self::bytes(bytes)
    }
}

impl From<Bytes> for Message {
    fn from(bytes: Bytes) -> Self {
        Self::bytes(bytes)
    }
}
