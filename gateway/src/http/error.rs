//! A failed request, in RabbitMQ's form: `{"error": …, "reason": …}`.

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use crossdock_session::ErrorKind;
use serde_json::json;

const MAX_REASON_BYTES: usize = 4096;

pub(super) type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) reason: String,
}

impl Failure {
    pub(super) fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }

    pub(super) fn bad_request(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub(super) fn not_found(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, reason)
    }

    pub(super) fn forbidden(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, reason)
    }
}

impl From<crossdock_session::Error> for Failure {
    fn from(error: crossdock_session::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::LoginRefused => StatusCode::UNAUTHORIZED,
            ErrorKind::AccessRefused => StatusCode::FORBIDDEN,
            ErrorKind::UnknownVirtualHost | ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::QueueFull => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            ErrorKind::Unreadable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error.cause())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let error = match self.status {
            StatusCode::NOT_FOUND => "Object Not Found",
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "not_authorised",
            StatusCode::BAD_REQUEST => "bad_request",
            other => other.canonical_reason().unwrap_or("error"),
        };
        (self.status, Json(json!({ "error": error, "reason": self.reason }))).into_response()
    }
}

/// Gives the same form to what the framework refuses by itself, such as an unknown path.
pub(super) async fn as_json(response: Response) -> Response {
    let is_json = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let text = to_bytes(body, MAX_REASON_BYTES).await.unwrap_or_default();
    let reason = if text.is_empty() { head.status.to_string() } else { String::from_utf8_lossy(&text).into() };
    let (ours, body): (_, Body) = Failure::new(head.status, reason).into_response().into_parts();
    head.headers.remove(CONTENT_LENGTH);
    head.headers.extend(ours.headers);
    Response::from_parts(head, body)
}
