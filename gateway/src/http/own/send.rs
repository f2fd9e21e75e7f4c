//! Sending: a request's body is the message's, and its query says the rest.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri};
use crossdock_message::{Annotations, BodyBuilder, MAX_NAME_BYTES, Properties, Table, Value};
use crossdock_session::{Destination, QueueSpec};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::{Error, Failures};
use super::extract::{InHost, Path, split_query};
use super::target;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::session::Session;
use crate::http::{App, sending};

const HEADER_PREFIX: &str = "header.";
const DELAY_HEADER: &str = "x-delay";

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(send_message))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Envelope {
    /// `/queue/Q` (made if it is missing), `/amq/queue/Q`, `/topic/T` or `/exchange/X/KEY`.
    destination: Option<String>,
    /// In place of `destination`: the literal name of a queue that exists.
    queue: Option<String>,
    #[param(default = true)]
    persistent: Option<bool>,
    #[param(maximum = 255)]
    priority: Option<u8>,
    /// How long the message may wait before it expires.
    ttl_ms: Option<u64>,
    /// How long it stays in the schedule first.
    delay_ms: Option<u64>,
    message_id: Option<String>,
    correlation_id: Option<String>,
    /// A queue's name, or a destination.
    reply_to: Option<String>,
    /// The application's name for this kind of message.
    #[serde(rename = "type")]
    message_type: Option<String>,
}

/// Any bytes.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it describes a body that is streamed")]
struct RawBody(Vec<u8>);

/// Send a message
///
/// The request's `Content-Type` and `Content-Encoding` become the message's. Needs the right to write there, and no
/// role. A 404 means that no queue took it; only on a topic is that no failure.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/send", tag = "transport",
    params(InHost, Envelope, ("header.NAME" = Option<String>, Query, description = "Sets the header NAME, for any name")),
    request_body(content = RawBody, content_type = "*/*"),
    responses(
        (status = 204, description = "It is in its queues, and on the disk if it and they are durable"),
        Failures,
        (status = 413, description = "The body is over `max-message-size`", body = Error),
        (status = 429, description = "A queue is full, though others may have taken it; or the user has too much on its way", body = Error),
        (status = 503, description = "Messages have reached `limits.memory`, or the store is away", body = Error),
        (status = 507, description = "The disk is down to `store.min-free-disk`", body = Error),
    )
)]
async fn send_message(
    State(app): State<App>,
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    uri: Uri,
    head: HeaderMap,
    request: Body,
) -> Result<StatusCode> {
    let (headers, envelope): (_, Envelope) = split_query(&uri, HEADER_PREFIX)?;
    let destination = target::read(envelope.destination.as_deref(), envelope.queue.as_deref())?;
    let annotations = envelope.annotations(&destination)?;
    let properties = envelope.into_properties(&head, read_headers(headers)?)?;

    let mut session = Session::open(&caller, &vhost).await?;
    sending::check_room(&app.engine)?;
    let (mut body, mut upload) = (BodyBuilder::default(), app.uploads.begin(&caller.who.name, &app.limits));
    sending::read_body(request, app.limits.max_message_size, &mut upload, |piece| body.copy(piece)).await?;
    let message = sending::compose(annotations, &properties, body, &app.limits)?;

    let create = match &destination {
        Destination::Queue(name) => Some(QueueSpec::on_demand(name.clone())),
        _ => None,
    };
    // A topic may have no subscriber now, and one by the time that a delayed message is due.
    let mandatory = !matches!(destination, Destination::Topic(_));
    if sending::send(&mut session, message, mandatory, create).await? {
        return Ok(StatusCode::NO_CONTENT);
    }
    let cause = match &destination {
        Destination::Exchange { name, key } => format!("exchange '{name}' routes the key '{key}' to no queue"),
        _ => "there is no such queue".to_owned(),
    };
    Err(Failure::not_found(format!("nothing was sent to '{destination}' in vhost '{vhost}': {cause}")))
}

impl Envelope {
    fn annotations(&self, destination: &Destination) -> Result<Annotations> {
        let mut annotations = match destination {
            Destination::Queue(name) | Destination::ExistingQueue(name) | Destination::ReplyQueue(name) => {
                Annotations::new("", name.clone())
            }
            Destination::Topic(key) => Annotations::new(Destination::TOPIC_EXCHANGE, key.clone()),
            Destination::Exchange { name, key } => Annotations::new(name.clone(), key.clone()),
            Destination::TempQueue(_) | Destination::TempTopic(_) => return Err(temporary("destination")),
        };
        annotations.persistent = self.persistent.unwrap_or(true);
        annotations.priority = self.priority;
        if let Some(millis) = self.ttl_ms {
            annotations.extras_mut().time_to_live = Some(Duration::from_millis(millis));
        }
        Ok(annotations)
    }

    fn into_properties(self, head: &HeaderMap, mut headers: Table) -> Result<Properties> {
        if let Some(millis) = self.delay_ms.filter(|millis| *millis > 0) {
            if headers.get(DELAY_HEADER).is_some() {
                return Err(Failure::bad_request("give either `delay_ms` or the header `x-delay`"));
            }
            headers.push(DELAY_HEADER, i64::try_from(millis).unwrap_or(i64::MAX));
        }
        let is_temporary =
            |to: &String| to.starts_with(Destination::TEMP_QUEUE) || to.starts_with(Destination::TEMP_TOPIC);
        if self.reply_to.as_ref().is_some_and(is_temporary) {
            return Err(temporary("reply_to"));
        }
        Ok(Properties {
            content_type: header_text(head, CONTENT_TYPE)?,
            content_encoding: header_text(head, CONTENT_ENCODING)?,
            message_id: self.message_id.map(Value::String),
            correlation_id: self.correlation_id.map(Value::String),
            reply_to: self.reply_to,
            message_type: self.message_type,
            headers,
            ..Properties::default()
        })
    }
}

fn temporary(key: &str) -> Failure {
    Failure::bad_request(format!("`{key}` is temporary, and HTTP has no connection to own it; name a queue"))
}

fn header_text(head: &HeaderMap, name: HeaderName) -> Result<Option<String>> {
    let text = head.get(&name).map(|value| value.to_str().map(str::to_owned)).transpose();
    text.map_err(|_| Failure::bad_request(format!("the request's {name} is not ASCII")))
}

/// Untyped, as STOMP's are, so that a selector can take one for a number.
fn read_headers(pairs: Vec<(String, String)>) -> Result<Table> {
    let (mut headers, mut seen) = (Table::new(), BTreeSet::new());
    for (key, value) in &pairs {
        let name = key.strip_prefix(HEADER_PREFIX).unwrap_or(key);
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(Failure::bad_request(format!("a header's name has 1 to {MAX_NAME_BYTES} bytes")));
        } else if !seen.insert(name) {
            return Err(Failure::bad_request(format!("`{key}` is given twice")));
        }
        headers.push(name, Value::Untyped(value.clone()));
    }
    Ok(headers)
}
