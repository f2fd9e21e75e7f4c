//! Reads a request's parts, for every route. An unknown key is refused only where the type denies it.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::Uri;
use axum::http::request::Parts;
use crossdock_message::Name;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use super::App;
use super::error::{Failure, Result};

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        parse_query(parts.uri.query().unwrap_or_default()).map(Self)
    }
}

pub(super) fn parse_query<T: DeserializeOwned>(query: &str) -> Result<T> {
    // The parser would put in replacement characters.
    if percent_decode_str(query).decode_utf8().is_err() {
        return Err(Failure::bad_request("the query is not UTF-8 once it is percent-decoded"));
    }
    let uri = Uri::try_from(format!("/?{query}"));
    let uri = uri.map_err(|mistake| Failure::bad_request(format!("the query is invalid: {mistake}")))?;
    let parsed = axum::extract::Query::try_from_uri(&uri);
    parsed.map(|query| query.0).map_err(|mistake| Failure::bad_request(mistake.body_text()))
}

/// JSON, whatever its `Content-Type`, since `curl -d` sends another. No body is an empty object.
pub(super) struct Payload<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<App> for Payload<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let bytes = whole_body(request, app).await?;
        parse_json(if bytes.is_empty() { b"{}" } else { &bytes }).map(Self)
    }
}

/// Up to the route's limit.
pub(super) async fn whole_body(request: Request, app: &App) -> Result<Bytes> {
    Bytes::from_request(request, app).await.map_err(|mistake| Failure::new(mistake.status(), mistake.body_text()))
}

pub(super) fn parse_json<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    // Windows tools begin a file with a byte order mark.
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    // Serde would take an array for the fields in order.
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err(Failure::bad_request("expected a JSON object, in UTF-8"));
    }
    Json::from_bytes(text).map(|json| json.0).map_err(|mistake| Failure::bad_request(mistake.body_text()))
}

/// A path cannot hold the default exchange's empty name.
pub(super) fn exchange_in_path(name: Name) -> Name {
    if name == "amq.default" { Name::default() } else { name }
}
