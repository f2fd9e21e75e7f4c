//! Bodies on their way out, for Crossdock's routes and RabbitMQ's alike.

use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use crossdock_message::Message;
use crossdock_session::Limits;
use tokio::task::spawn_blocking;

use super::error::{Failure, Result};

/// An answer takes no further message once it holds this many bytes of them.
pub(super) const ANSWER_BYTES: usize = 16 << 20;

/// The start of a body, or all of it.
pub(super) struct Excerpt {
    bytes: Vec<u8>,
    pub(super) is_truncated: bool,
}

impl Excerpt {
    /// Fails with 413 if that is more than HTTP carries.
    pub(super) async fn read(message: &Message, max_bytes: usize) -> Result<Self> {
        let (size, most) = (message.body().len(), Limits::MAX_WHOLE_SIZE);
        if size.min(max_bytes) > most {
            let reason = format!(
                "the next message has {size} bytes, and HTTP carries at most {most}; receive it over another protocol"
            );
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, reason));
        }
        let read = if message.body().extent().is_some() && max_bytes > 0 {
            let message = message.clone();
            spawn_blocking(move || message.body().read(0, max_bytes)).await.unwrap_or_else(|error| Err(error.into()))
        } else {
            message.body().read(0, max_bytes)
        };
        let bytes = read.map_err(|error| {
            tracing::error!(%error, "cannot read a message's body");
            Failure::new(StatusCode::SERVICE_UNAVAILABLE, "a body cannot be read at present; the log has the cause")
        })?;
        Ok(Self { is_truncated: bytes.len() < size, bytes })
    }

    /// If it is UTF-8 without NUL. A character that the cut has split is left out.
    pub(super) fn text(&self) -> Option<&str> {
        let end = match str::from_utf8(&self.bytes) {
            Ok(text) => text.len(),
            Err(error) if self.is_truncated && error.error_len().is_none() => error.valid_up_to(),
            Err(_) => return None,
        };
        str::from_utf8(&self.bytes[..end]).ok().filter(|text| !text.contains('\0'))
    }

    pub(super) fn base64(&self) -> String {
        BASE64_STANDARD.encode(&self.bytes)
    }
}
