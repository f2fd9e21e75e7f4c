//! Requests to the broker, and what their failures mean to an operator.
//!
//! A name reaches a URL only as one encoded segment or value, so it can never choose the route.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::failure::{Exit, Failure, Result};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub(super) enum Login {
    Password { user: String, password: String },
    Token(String),
}

pub(super) struct Api {
    client: Client,
    base: String,
    host: String,
    login: Login,
    timeout: Duration,
}

impl Api {
    pub(super) fn new(client: Client, url: &Url, host: &str, login: Login, timeout: Duration) -> Self {
        Self { client, base: url.as_str().trim_end_matches('/').into(), host: host.into(), login, timeout }
    }

    pub(super) fn request(&self, method: Method, path: &[&str]) -> Request<'_> {
        let path = path.iter().map(|&segment| segment.into()).collect();
        Request { api: self, method, path, query: Vec::new(), body: None, timeout: Some(self.timeout) }
    }

    /// Under `/v1/vhosts/{vhost}`.
    pub(super) fn in_host(&self, method: Method, path: &[&str]) -> Request<'_> {
        self.request(method, &[&["v1", "vhosts", &self.host], path].concat())
    }

    /// Under `/v1/vhosts/{vhost}/queues/{queue}`. The name is in the query, where even `..` is only a name.
    pub(super) fn in_queue(&self, method: Method, queue: &str, path: &[&str]) -> Request<'_> {
        self.in_host(method, &[&["queues", "-"], path].concat()).query("queue", queue)
    }

    fn silence(&self, error: &reqwest::Error, method: &Method) -> Failure {
        let (base, cause) = (&self.base, root_cause(error));
        if error.is_builder() {
            return Exit::Usage.because(format!("cannot make the request: {cause}"));
        }
        if error.is_connect() {
            let advice = match cause.contains("certificate") {
                true => "--ca names the authority to trust, and --url must have a name that is in the certificate",
                false => "is it running, and is that its HTTP port (--url)?",
            };
            return Exit::Unreachable.because(format!("cannot reach the broker at {base}: {cause}")).and(advice);
        }
        let failure = Exit::Unreachable.because(match error.is_timeout() {
            true => format!("the broker at {base} did not answer in time (--timeout)"),
            false => format!("no answer from the broker at {base}: {cause}"),
        });
        if method == Method::GET { failure } else { failure.and("the request may or may not have taken effect") }
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> Failure {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let Some(reason) = body["reason"].as_str() else {
            let is_gateway = matches!(status.as_u16(), 502..=504);
            return if is_gateway { Exit::Unreachable } else { Exit::Failed }.because(self.stranger(status));
        };
        match (status, &self.login) {
            // RabbitMQ's routes answer 401 for a missing right too, so only the reason tells the two apart.
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Login::Password { user, .. }) => {
                Exit::Refused.because(format!("the broker refused the user {user:?} (--user): {reason}"))
            }
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Login::Token(_)) => {
                Exit::Refused.because(format!("the broker refused the token: {reason}"))
            }
            (StatusCode::NOT_FOUND, _) => Exit::NotFound.because(reason),
            _ => Exit::Failed.because(reason),
        }
    }

    fn stranger(&self, answer: impl Display) -> String {
        format!("{} did not answer as Crossdock does ({answer}); is that its HTTP port (--url)?", self.base)
    }
}

#[derive(Clone)]
#[must_use]
pub(super) struct Request<'a> {
    api: &'a Api,
    method: Method,
    path: Vec<String>,
    query: Vec<String>,
    /// With its content type.
    body: Option<(String, Vec<u8>)>,
    timeout: Option<Duration>,
}

impl Request<'_> {
    pub(super) fn query(mut self, name: &str, value: impl Display) -> Self {
        self.query.push(format!("{}={}", encode(name), encode(&value.to_string())));
        self
    }

    pub(super) fn query_if(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |request, value| request.query(name, value))
    }

    pub(super) fn body(self, content_type: &str, body: Vec<u8>) -> Self {
        Self { body: Some((content_type.into(), body)), ..self }
    }

    pub(super) fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string().into())
    }

    /// The broker is meant to take up to `wait` over it.
    pub(super) fn waiting(self, wait: Duration) -> Self {
        Self { timeout: self.timeout.map(|timeout| timeout.saturating_add(wait)), ..self }
    }

    /// For a job that takes as long as there are messages.
    pub(super) fn without_timeout(self) -> Self {
        Self { timeout: None, ..self }
    }

    /// For a route that answers with nothing. A page from some other server must not pass for a confirmation.
    pub(super) async fn send(self) -> Result<()> {
        self.fetch().await
    }

    /// Up to `limit` items of a list, from `offset` on.
    pub(super) async fn fetch_pages(self, offset: u64, limit: u64, page_size: u64) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        loop {
            let had = items.len() as u64;
            let size = page_size.min(limit - had);
            let request = self.clone().query("offset", offset.saturating_add(had)).query("limit", size);
            items.extend(request.fetch::<Vec<Value>>().await?);
            if (items.len() as u64) < had + size || had + size == limit {
                return Ok(items);
            }
        }
    }

    /// An answer with no content reads as `null`.
    pub(super) async fn fetch<T: DeserializeOwned>(self) -> Result<T> {
        let (api, method) = (self.api, self.method.clone());
        let response = self.begin().await?;
        let may_be_empty = matches!(response.status(), StatusCode::CREATED | StatusCode::NO_CONTENT);
        let body = response.bytes().await.map_err(|error| api.silence(&error, &method))?;
        let json = if may_be_empty && body.is_empty() { b"null".as_slice() } else { &body };
        serde_json::from_slice(json).map_err(|error| Exit::Failed.because(api.stranger(error)))
    }

    /// Hands on the answer piece by piece.
    pub(super) async fn download(self, mut keep: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (api, method) = (self.api, self.method.clone());
        let mut response = self.begin().await?;
        while let Some(piece) = response.chunk().await.map_err(|error| api.silence(&error, &method))? {
            keep(&piece)?;
        }
        Ok(())
    }

    /// Gives an answer only if it is a success.
    async fn begin(self) -> Result<Response> {
        let (api, url) = (self.api, self.url()?);
        let mut request = api.client.request(self.method.clone(), url);
        request = match &api.login {
            Login::Password { user, password } => request.basic_auth(user, Some(password)),
            Login::Token(token) => request.bearer_auth(token),
        };
        if let Some((content_type, body)) = self.body {
            request = request.header(CONTENT_TYPE, content_type).body(body);
        }
        if let Some(timeout) = self.timeout {
            request = request.timeout(timeout);
        }
        let response = request.send().await.map_err(|error| api.silence(&error, &self.method))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(api.refusal(status, &response.bytes().await.map_err(|error| api.silence(&error, &self.method))?))
    }

    fn url(&self) -> Result<String> {
        let mut url = self.api.base.clone();
        for segment in &self.path {
            // However they are encoded, URLs read these as steps between folders.
            if matches!(segment.as_str(), "" | "." | "..") {
                return Err(Exit::Usage.because(format!("the name {segment:?} cannot be written in a URL")));
            }
            url.extend(["/", &encode(segment)]);
        }
        Ok(if self.query.is_empty() { url } else { format!("{url}?{}", self.query.join("&")) })
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The layers above it say only that a request failed.
pub(super) fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
