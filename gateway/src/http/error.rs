//! A failed request, in RabbitMQ's form: `{"error": …, "reason": …}`.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use crossdock_session::ErrorKind;
use serde_json::json;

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
