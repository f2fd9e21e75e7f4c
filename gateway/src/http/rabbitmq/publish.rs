//! RabbitMQ's route that publishes a message.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use crossdock_engine::access::Duty;
use crossdock_message::{Annotations, BodyBuilder, Name, Properties, Table, Timestamp, Value};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value as JsonValue, json};

use super::Routes;
use super::lenient::Number;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::extract::{exchange_in_path, parse_json};
use crate::http::session::Session;
use crate::http::values::table_from_json;
use crate::http::{App, sending};

/// The `delivery_mode` that says so.
pub(super) const PERSISTENT: u64 = 2;
/// What a request may hold beside its payload.
const ENVELOPE_BYTES: usize = 256 << 10;

pub(super) fn routes() -> Routes {
    vec![("exchanges/{vhost}/{name}/publish", post(publish))]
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

async fn publish(
    State(app): State<App>,
    caller: Caller,
    Path((host, exchange)): Path<(String, Name)>,
    request: Body,
) -> Result<Json<JsonValue>> {
    caller.require(Duty::Manage)?;
    let mut session = Session::open(&caller, &host).await?;
    sending::check_room(&app.engine)?;
    let (mut text, limit) = (Vec::new(), app.limits.max_message_size.saturating_mul(2).saturating_add(ENVELOPE_BYTES));
    let mut upload = app.uploads.begin(&caller.who.name, &app.limits);
    sending::read_body(request, limit, &mut upload, |piece| text.extend_from_slice(piece)).await?;
    let Publication { routing_key, payload, payload_encoding, properties, .. } = parse_json(&text)?;

    let mut body = BodyBuilder::default();
    match payload_encoding {
        PayloadEncoding::String => body.copy(payload.as_bytes()),
        PayloadEncoding::Base64 => body.copy(&decode(&payload)?),
    }
    let mut annotations = Annotations::new(exchange_in_path(exchange), routing_key);
    let properties = properties.apply(&mut annotations)?;
    let message = sending::compose(annotations, &properties, body, &app.limits)?;
    Ok(Json(json!({ "routed": sending::send(&mut session, message, true, None).await? })))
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
