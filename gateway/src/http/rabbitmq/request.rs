//! Reads requests as leniently as RabbitMQ does.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Query, RawPathParams, Request};
use axum::http::request::Parts;
use crossdock_engine::access::Duty;
use crossdock_message::{Name, Table};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::values::table_from_json;

/// JSON, whatever the `Content-Type`. No body is an empty object.
pub(super) struct Body<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let bytes = Bytes::from_request(request, app).await.map_err(|it| Failure::new(it.status(), it.body_text()))?;
        parse(if bytes.is_empty() { b"{}" } else { &bytes }).map(Self)
    }
}

pub(super) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    // Serde would take a list for a struct's fields in order.
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err(Failure::bad_request("the body must be a JSON object"));
    }
    serde_json::from_slice(text).map_err(|error| Failure::bad_request(format!("the body cannot be read: {error}")))
}

pub(super) struct Parameters<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<App> for Parameters<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        Query::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|it| Failure::bad_request(it.body_text()))
    }
}

/// The virtual hosts that a request is about: the path's `{vhost}`, or else all that the caller may see.
pub(super) struct Scope {
    pub(super) caller: Caller,
    /// By name.
    pub(super) hosts: Vec<Name>,
}

impl FromRequestParts<App> for Scope {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        caller.require(Duty::Manage)?;
        let path = RawPathParams::from_request_parts(parts, app).await;
        let path = path.map_err(|rejection| Failure::bad_request(rejection.body_text()))?;
        let hosts = match path.iter().find(|(key, _)| *key == "vhost") {
            Some((_, host)) => vec![require_host(&caller, host).map(|()| host.into())?],
            None => caller.engine.hosts().into_iter().map(|it| it.name).filter(|host| caller.sees(host)).collect(),
        };
        Ok(Self { caller, hosts })
    }
}

impl Scope {
    pub(super) fn includes(&self, host: &Name) -> bool {
        self.hosts.binary_search(host).is_ok()
    }

    /// A virtual host that has been deleted meanwhile adds nothing.
    pub(super) fn gather<T>(
        &self,
        of: impl Fn(&Name) -> std::result::Result<Vec<T>, crossdock_session::Error>,
    ) -> Vec<T> {
        self.hosts.iter().flat_map(|host| of(host).unwrap_or_default()).collect()
    }
}

/// Fails unless the virtual host exists, and the caller may look into it.
pub(super) fn require_host(caller: &Caller, host: &str) -> Result<()> {
    caller.require_sight(host)?;
    caller.engine.host(host)?;
    Ok(())
}

/// rabbitmqadmin sends flags as text.
pub(super) fn flag<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<bool, D::Error> {
    match Value::deserialize(input)? {
        Value::Bool(flag) => Ok(flag),
        Value::Null => Ok(false),
        Value::String(text) if text.eq_ignore_ascii_case("true") => Ok(true),
        Value::String(text) if text.eq_ignore_ascii_case("false") || text.is_empty() => Ok(false),
        other => Err(D::Error::custom(format!("expected true or false, not {other}"))),
    }
}

/// Erlang has written an empty table as an empty list.
pub(super) fn table<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Table, D::Error> {
    match Value::deserialize(input)? {
        Value::Object(object) => table_from_json(&object).map_err(|failure| D::Error::custom(failure.reason)),
        Value::Null => Ok(Table::new()),
        Value::Array(items) if items.is_empty() => Ok(Table::new()),
        other => Err(D::Error::custom(format!("expected an object, not {other}"))),
    }
}

pub(super) fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> std::result::Result<T, D::Error> {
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
