//! A message as JSON, the same whether it is browsed or received.

use crossdock_engine::admin::WaitingMessage;
use crossdock_message::{History, Timestamp, Value};
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::error::Result;
use crate::http::excerpt::Excerpt;
use crate::http::values::{table_to_json, value_to_json};

#[derive(Serialize, ToSchema)]
pub(super) struct Message {
    /// The broker's own, which lasts through redeliveries and restarts.
    id: String,
    body: String,
    encoding: Encoding,
    /// Of the whole body, in bytes.
    size: usize,
    truncated: bool,
    content_type: Option<String>,
    content_encoding: Option<String>,
    message_id: Option<String>,
    correlation_id: Option<String>,
    reply_to: Option<String>,
    #[serde(rename = "type")]
    message_type: Option<String>,
    /// The sender, if it gave its name. The broker has checked it.
    user_id: Option<String>,
    app_id: Option<String>,
    exchange: String,
    routing_key: String,
    priority: Option<u8>,
    persistent: bool,
    /// The sender's, or else when the broker took or last dead-lettered the message.
    timestamp: u64,
    /// By the message's own lifetime. Its queue's may end sooner.
    expires_at: Option<u64>,
    /// When it is due, if it is scheduled or waits to be redelivered.
    not_before: Option<u64>,
    /// Earlier deliveries from this queue that have failed.
    attempts: u32,
    redelivered: bool,
    #[schema(value_type = Object)]
    headers: serde_json::Value,
    /// The latest first.
    deaths: Vec<Death>,
}

/// `text` for a body that is UTF-8 without NUL.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    Text,
    Base64,
}

/// The times that one queue gave a message up for one reason.
#[derive(Serialize, ToSchema)]
struct Death {
    queue: String,
    /// `rejected`, `expired`, `maxlen` or `delivery_limit`.
    reason: &'static str,
    count: i64,
    /// Of the first.
    time: u64,
}

impl Message {
    pub(super) async fn read(waiting: &WaitingMessage, max_body: usize) -> Result<Self> {
        let WaitingMessage { message, attempts, redelivered, not_before, .. } = waiting;
        let (annotations, properties) = (message.annotations(), message.properties());
        let excerpt = Excerpt::read(message, max_body).await?;
        let (body, encoding) = match excerpt.text() {
            Some(text) => (text.to_owned(), Encoding::Text),
            None => (excerpt.base64(), Encoding::Base64),
        };
        // A client that sends a dead letter again leaves its history in the headers only.
        let history = annotations.extras().history.clone();
        let history = history.unwrap_or_else(|| History::from_headers(&properties.headers));
        let deaths = history.deaths().iter().map(|death| Death {
            queue: death.queue.to_string(),
            reason: death.reason.as_str(),
            count: death.count,
            time: death.time.as_millis(),
        });
        Ok(Self {
            id: annotations.identity.to_string(),
            body,
            encoding,
            size: message.body().len(),
            truncated: excerpt.is_truncated,
            content_type: properties.content_type,
            content_encoding: properties.content_encoding,
            message_id: properties.message_id.as_ref().map(id_text),
            correlation_id: properties.correlation_id.as_ref().map(id_text),
            reply_to: properties.reply_to,
            message_type: properties.message_type,
            user_id: properties.user_id,
            app_id: properties.app_id,
            exchange: annotations.exchange.to_string(),
            routing_key: annotations.routing_key.to_string(),
            priority: annotations.priority,
            persistent: annotations.persistent,
            timestamp: properties.timestamp.unwrap_or(annotations.received_at).as_millis(),
            expires_at: annotations.expiry().map(Timestamp::as_millis),
            not_before: not_before.map(Timestamp::as_millis),
            attempts: *attempts,
            redelivered: *redelivered,
            headers: table_to_json(&properties.headers),
            deaths: deaths.collect(),
        })
    }
}

fn id_text(id: &Value) -> String {
    match value_to_json(id) {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    }
}
