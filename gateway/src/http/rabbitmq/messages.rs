//! RabbitMQ's routes that publish a message and get some.

use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use crossdock_engine::access::Duty;
use crossdock_message::{Annotations, BodyBuilder, Name, Properties, Table, Timestamp, Value};
use crossdock_session::{Command, Delivery, Outcome, Reply, Target};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value as JsonValue, json};

use super::Routes;
use super::exchanges::name_in_path;
use super::request::parse;
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::messages::{self, ANSWER_BYTES, Excerpt};
use crate::http::session::{Session, settlement};
use crate::http::values::{table_from_json, table_to_json, value_to_json};

const PERSISTENT: u64 = 2;
/// What a request may hold beside its payload.
const ENVELOPE_BYTES: usize = 256 << 10;
const MAX_COUNT: u64 = 10_000;

pub(super) fn routes() -> Routes {
    vec![("exchanges/{vhost}/{name}/publish", post(publish)), ("queues/{vhost}/{name}/get", post(get))]
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Publication {
    routing_key: Name,
    payload: String,
    payload_encoding: PayloadEncoding,
    #[serde(default)]
    properties: GivenProperties,
    // RabbitMQ's own page and some clients repeat the path and the properties under these keys.
    #[serde(rename = "vhost")]
    _vhost: Option<IgnoredAny>,
    #[serde(rename = "name", alias = "exchange")]
    _name: Option<IgnoredAny>,
    #[serde(rename = "delivery_mode")]
    _delivery_mode: Option<IgnoredAny>,
    #[serde(rename = "headers")]
    _headers: Option<IgnoredAny>,
    #[serde(rename = "props")]
    _props: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum PayloadEncoding {
    String,
    Base64,
}

/// Also read from `[]`, which is how RabbitMQ writes none.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GivenProperties {
    content_type: Option<String>,
    content_encoding: Option<String>,
    headers: Option<Map<String, JsonValue>>,
    delivery_mode: Option<Number>,
    priority: Option<Number>,
    correlation_id: Option<String>,
    reply_to: Option<String>,
    expiration: Option<Number>,
    message_id: Option<String>,
    timestamp: Option<Number>,
    #[serde(rename = "type")]
    message_type: Option<String>,
    user_id: Option<String>,
    app_id: Option<String>,
}

/// RabbitMQ's tools often write one as text.
#[derive(Clone, Copy)]
struct Number(u64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let value = JsonValue::deserialize(deserializer)?;
        let number = value.as_u64().or_else(|| value.as_str()?.trim().parse().ok());
        number.map(Self).ok_or_else(|| serde::de::Error::custom("expected a whole number, from 0"))
    }
}

async fn publish(
    State(app): State<App>,
    caller: Caller,
    Path((host, exchange)): Path<(String, Name)>,
    request: Body,
) -> Result<Json<JsonValue>> {
    caller.require(Duty::Manage)?;
    let mut session = Session::open(&caller, &host).await?;
    messages::check_room(&app.engine)?;
    let (mut text, limit) = (Vec::new(), app.limits.max_message_size.saturating_mul(2).saturating_add(ENVELOPE_BYTES));
    let mut upload = app.uploads.begin(&caller.who.name, &app.limits);
    messages::read_body(request, limit, &mut upload, |piece| text.extend_from_slice(piece)).await?;
    let Publication { routing_key, payload, payload_encoding, properties, .. } = parse(&text)?;

    let mut body = BodyBuilder::default();
    match payload_encoding {
        PayloadEncoding::String => body.copy(payload.as_bytes()),
        PayloadEncoding::Base64 => body.copy(&decode(&payload)?),
    }
    let mut annotations = Annotations::new(name_in_path(exchange), routing_key);
    let properties = properties.apply(&mut annotations)?;
    let message = messages::compose(annotations, &properties, body, &app.limits)?;
    Ok(Json(json!({ "routed": messages::send(&mut session, message, true, None).await? })))
}

fn decode(payload: &str) -> Result<Vec<u8>> {
    let unbroken: Vec<_> = payload.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    BASE64_STANDARD.decode(unbroken).map_err(|error| Failure::bad_request(format!("`payload` is not base64: {error}")))
}

impl GivenProperties {
    /// Puts what the broker acts on in `annotations`, and gives the rest.
    fn apply(self, annotations: &mut Annotations) -> Result<Properties> {
        annotations.persistent = match self.delivery_mode {
            None | Some(Number(1)) => false,
            Some(Number(PERSISTENT)) => true,
            Some(_) => return Err(Failure::bad_request("`delivery_mode` is 1, or 2 for a persistent message")),
        };
        let priority = self.priority.map(|Number(priority)| u8::try_from(priority)).transpose();
        annotations.priority = priority.map_err(|_| Failure::bad_request("`priority` goes from 0 to 255"))?;
        if let Some(Number(millis)) = self.expiration {
            annotations.extras_mut().time_to_live = Some(Duration::from_millis(millis));
        }
        let mut headers = table_from_json(&self.headers.unwrap_or_default())?;
        if let Some(keys) = routing_keys(&headers, "CC")? {
            annotations.extras_mut().copy_keys = keys;
        }
        if let Some(keys) = routing_keys(&headers, "BCC")? {
            annotations.extras_mut().blind_copy_keys = keys;
            headers.remove("BCC");
        }
        Ok(Properties {
            content_type: self.content_type,
            content_encoding: self.content_encoding,
            message_id: self.message_id.map(Value::String),
            correlation_id: self.correlation_id.map(Value::String),
            reply_to: self.reply_to,
            message_type: self.message_type,
            user_id: self.user_id,
            app_id: self.app_id,
            timestamp: self.timestamp.map(|Number(seconds)| Timestamp::from_secs(seconds)),
            headers,
        })
    }
}

fn routing_keys(headers: &Table, name: &str) -> Result<Option<Vec<Name>>> {
    match headers.get(name) {
        None => Ok(None),
        Some(Value::List(keys)) => Ok(Some(keys.iter().filter_map(Value::as_str).map(Name::from).collect())),
        Some(_) => Err(Failure::bad_request(format!("the {name} header must be an array of routing keys"))),
    }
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
    request: Bytes,
) -> Result<Json<Vec<JsonValue>>> {
    caller.require(Duty::Manage)?;
    let wish: Wish = parse(&request)?;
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

fn show(delivery: &Delivery, remaining: u64, encoding: Encoding, excerpt: &Excerpt) -> JsonValue {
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
fn show_properties(delivery: &Delivery) -> Map<String, JsonValue> {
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
