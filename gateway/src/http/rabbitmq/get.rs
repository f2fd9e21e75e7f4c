//! RabbitMQ's route that gets messages from a queue.

use axum::Json;
use axum::extract::Path;
use axum::routing::post;
use crossdock_engine::access::Duty;
use crossdock_message::Timestamp;
use crossdock_session::{Command, Delivery, Outcome, Reply, Target};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::Routes;
use super::lenient::Number;
use super::publish::PERSISTENT;
use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::excerpt::{ANSWER_BYTES, Excerpt};
use crate::http::extract::Payload;
use crate::http::session::{Session, settlement};
use crate::http::values::{table_to_json, value_to_json};

const MAX_COUNT: u64 = 10_000;

pub(super) fn routes() -> Routes {
    vec![("queues/{vhost}/{name}/get", post(get))]
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wish {
    count: Number,
    ackmode: AckMode,
    encoding: Encoding,
    truncate: Option<Number>,
    // Clients repeat the path, and say `ackmode` again for brokers older than 3.7.
    #[serde(rename = "vhost")]
    _vhost: Option<IgnoredAny>,
    #[serde(rename = "name", alias = "queue")]
    _name: Option<IgnoredAny>,
    #[serde(rename = "requeue")]
    _requeue: Option<IgnoredAny>,
}

#[derive(Clone, Copy, Deserialize)]
enum AckMode {
    #[serde(rename = "ack_requeue_true", alias = "reject_requeue_true")]
    Peek,
    #[serde(rename = "ack_requeue_false")]
    Take,
    #[serde(rename = "reject_requeue_false")]
    Reject,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    Auto,
    Base64,
}

/// Nothing is settled until all has been fetched, so a peek sees no message twice.
async fn get(
    caller: Caller,
    Path((host, queue)): Path<(String, String)>,
    Payload(wish): Payload<Wish>,
) -> Result<Json<Vec<Value>>> {
    caller.require(Duty::Manage)?;
    let max_bytes = wish.truncate.and_then(|Number(bytes)| bytes.try_into().ok()).unwrap_or(usize::MAX);
    let mut session = Session::open(&caller, &host).await?;
    let (mut shown, mut bytes) = (Vec::new(), 0);
    while (shown.len() as u64) < wish.count.0.min(MAX_COUNT) && bytes < ANSWER_BYTES {
        let fetch = Command::Fetch { queue: queue.as_str().into(), auto_accept: false };
        let Reply::Fetched { delivery, remaining } = session.call(fetch).await? else { break };
        bytes += delivery.message.encoded_properties().len() + delivery.message.body().len().min(max_bytes);
        match Excerpt::read(&delivery.message, max_bytes).await {
            Ok(excerpt) => shown.push(show(&delivery, remaining, wish.encoding, &excerpt)),
            Err(failure) => {
                session.call(settlement(Target::Delivery(delivery.id), Outcome::Release)).await?;
                if shown.is_empty() {
                    return Err(failure);
                }
                break;
            }
        }
    }
    let outcome = match wish.ackmode {
        AckMode::Peek => Outcome::Release,
        AckMode::Take => Outcome::Accept,
        AckMode::Reject => Outcome::Reject,
    };
    session.call(settlement(Target::All, outcome)).await?;
    if outcome != Outcome::Release && !shown.is_empty() {
        caller.audit("take messages", Some(&host), &queue);
    }
    Ok(Json(shown))
}

fn show(delivery: &Delivery, remaining: u64, encoding: Encoding, excerpt: &Excerpt) -> Value {
    let annotations = delivery.message.annotations();
    let text = if encoding == Encoding::Auto { excerpt.text() } else { None };
    json!({
        "payload": text.map_or_else(|| excerpt.base64(), str::to_owned),
        "payload_encoding": if text.is_some() { "string" } else { "base64" },
        "payload_bytes": delivery.message.body().len(),
        "redelivered": delivery.redelivered,
        "exchange": annotations.exchange,
        "routing_key": annotations.routing_key,
        "message_count": remaining,
        "properties": show_properties(delivery),
    })
}

/// Those that are present, as an AMQP consumer would get them.
fn show_properties(delivery: &Delivery) -> Map<String, Value> {
    let (annotations, mut properties) = (delivery.message.annotations(), delivery.message.properties());
    if delivery.attempts_matter && delivery.attempts > 0 {
        properties.headers.set("x-delivery-count", i64::from(delivery.attempts));
    }
    let lifetime = annotations.expiry().map(|expiry| expiry.since(annotations.received_at).as_millis().to_string());
    let all = [
        ("content_type", json!(properties.content_type)),
        ("content_encoding", json!(properties.content_encoding)),
        ("headers", json!((!properties.headers.is_empty()).then(|| table_to_json(&properties.headers)))),
        ("delivery_mode", json!(annotations.persistent.then_some(PERSISTENT))),
        ("priority", json!(annotations.priority)),
        ("correlation_id", json!(properties.correlation_id.as_ref().map(value_to_json))),
        ("reply_to", json!(properties.reply_to)),
        ("expiration", json!(lifetime)),
        ("message_id", json!(properties.message_id.as_ref().map(value_to_json))),
        ("timestamp", json!(properties.timestamp.map(Timestamp::as_secs))),
        ("type", json!(properties.message_type)),
        ("user_id", json!(properties.user_id)),
        ("app_id", json!(properties.app_id)),
    ];
    all.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.to_owned(), value)).collect()
}
