//! Messages on their way in, for Crossdock's routes and RabbitMQ's alike.
//!
//! What comes in is kept in the native protocol's format, and passes that protocol's checks.

use std::sync::Arc;

use axum::body::{Body, HttpBody as _};
use axum::http::StatusCode;
use crossdock_engine::{Alarm, Engine};
use crossdock_message::{Annotations, BodyBuilder, BodyKind, Message, Properties};
use crossdock_session::{Command, Limits, QueueSpec, Reply, Send};
use futures_util::StreamExt;

use super::alarms;
use super::error::{Failure, Result};
use super::session::Session;
use super::uploads::Upload;

/// The engine holds back a connection that has sent, but each request is a new one. So ask before reading a body.
pub(super) fn check_room(engine: &Engine) -> Result<()> {
    // A low disk refuses only what would be written to it.
    let Some(alarm) = engine.alarms().into_iter().find(|alarm| *alarm != Alarm::Disk) else { return Ok(()) };
    let reason = format!("{}; this message was not taken, so send it again later", alarms::cause(&alarm));
    Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, reason))
}

/// Hands on a request's body piece by piece. One that announces more than `limit` bytes is refused unread.
pub(super) async fn read_body(
    body: Body,
    limit: usize,
    upload: &mut Upload,
    mut keep: impl FnMut(&[u8]),
) -> Result<()> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let (mut pieces, mut room) = (body.into_data_stream(), limit);
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|error| Failure::bad_request(format!("the body did not arrive whole: {error}")))?;
        room = room.checked_sub(piece.len()).ok_or_else(|| too_large(limit))?;
        upload.grow(piece.len())?;
        keep(&piece);
    }
    Ok(())
}

fn too_large(limit: usize) -> Failure {
    let way_out = if limit < Limits::MAX_WHOLE_SIZE { "raise `max-message-size`" } else { "use another protocol" };
    let reason = format!("the body is over the limit of {limit} bytes; send less or {way_out}");
    Failure::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
}

/// A body that is meant as text, and is not, travels as bytes.
pub(super) fn compose(
    annotations: Annotations,
    properties: &Properties,
    body: BodyBuilder,
    limits: &Limits,
) -> Result<Message> {
    if body.len() > limits.max_message_size {
        return Err(too_large(limits.max_message_size));
    }
    let mut encoded = Vec::new();
    crossdock_native::encode_properties(properties, &mut encoded);
    let is_text = properties.content_type.as_deref().is_some_and(is_textual);
    let message = Message::from_builder(annotations, crossdock_native::FORMAT, &encoded, body);
    let message = message.with_body_kind(if is_text { BodyKind::Text } else { BodyKind::Bytes });
    Ok(crossdock_native::admit(message, limits)?)
}

fn is_textual(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    essence.starts_with("text/") || ["/json", "+json", "/xml", "+xml"].iter().any(|end| essence.ends_with(end))
}

/// False if it is `mandatory` and no queue took it. Otherwise it is as durable as it asks to be.
pub(super) async fn send(
    session: &mut Session,
    message: Message,
    mandatory: bool,
    create: Option<QueueSpec>,
) -> Result<bool> {
    let send = Send { message, mandatory, transaction: None, upload: None, create: create.map(Arc::new) };
    Ok(!matches!(session.call(Command::Send(send)).await?, Reply::Returned(_)))
}
