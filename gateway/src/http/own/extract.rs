//! The paths and queries that these routes share. Every query and body here must deny unknown fields.

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::http::App;
use crate::http::error::{Failure, Result};
use crate::http::extract::{Query, parse_query};

/// The most that one answer lists of anything but messages.
pub(super) const MAX_ITEMS: usize = 10_000;

pub(super) struct Path<T>(pub(super) T);

impl<T: DeserializeOwned + Send> FromRequestParts<App> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, app).await;
        path.map(|path| Self(path.0)).map_err(|mistake| Failure::bad_request(mistake.body_text()))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct InHost {
    /// The virtual host, so `%2F` for `/`.
    pub(super) vhost: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

pub(super) type NoQuery = Query<Nothing>;

/// Reads the pairs that start with `prefix` apart from the others.
pub(super) fn split_query<A: DeserializeOwned, B: DeserializeOwned>(uri: &Uri, prefix: &str) -> Result<(A, B)> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let (matching, others): (Vec<_>, Vec<_>) = pairs.partition(|pair| pair.starts_with(prefix));
    Ok((parse_query(&matching.join("&"))?, parse_query(&others.join("&"))?))
}

/// The queue that a route is about, and the rest of the query.
pub(super) struct AtQueue<T = Nothing> {
    pub(super) vhost: String,
    pub(super) queue: String,
    pub(super) query: T,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct QueuePath {
    /// The virtual host, so `%2F` for `/`.
    vhost: String,
    /// The queue's name.
    queue: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct QueueOverride {
    /// In place of the name in the path, where clients would not leave `.` or `..` alone.
    queue: Option<String>,
}

impl<T: DeserializeOwned> FromRequestParts<App> for AtQueue<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Path(QueuePath { vhost, queue }) = Path::from_request_parts(parts, app).await?;
        let (QueueOverride { queue: instead }, query) = split_query(&parts.uri, "queue=")?;
        Ok(Self { vhost, queue: instead.unwrap_or(queue), query })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    /// How many to pass over.
    pub(super) offset: Option<usize>,
    #[param(default = 10000, maximum = 10000)]
    pub(super) limit: Option<usize>,
}

impl Page {
    pub(super) fn of<I: IntoIterator>(self, items: I) -> Result<impl Iterator<Item = I::Item>> {
        let limit = within("limit", self.limit.unwrap_or(MAX_ITEMS), 0, MAX_ITEMS)?;
        Ok(items.into_iter().skip(self.offset.unwrap_or(0)).take(limit))
    }
}

pub(super) fn within<N: PartialOrd + std::fmt::Display>(key: &str, value: N, least: N, most: N) -> Result<N> {
    if value < least || value > most {
        return Err(Failure::bad_request(format!("`{key}` is {value}, and must be from {least} to {most}")));
    }
    Ok(value)
}
