//! Messages that wait in a queue or in the schedule: looking at them, and deleting, moving or replaying them.

use axum::Json;
use crossdock_engine::SCHEDULE;
use crossdock_engine::admin::{Action, Choice};
use crossdock_session::Limits;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::Failures;
use super::extract::{AtQueue, InHost, NoQuery, Path, QueueOverride, QueuePath, within};
use super::message::Message;
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::excerpt::ANSWER_BYTES;
use crate::http::extract::{Payload, Query};
use crate::http::tasks::to_the_end;

const DEFAULT_LIMIT: u64 = 100;
const MAX_LIMIT: u64 = 1000;
const DEFAULT_MAX_BODY: usize = 64 << 10;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(browse_messages))
        .routes(routes!(delete_messages))
        .routes(routes!(move_messages))
        .routes(routes!(replay_messages))
        .routes(routes!(list_scheduled))
        .routes(routes!(cancel_scheduled))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Look {
    /// A JMS selector.
    selector: Option<String>,
    /// One message's `id`.
    id: Option<String>,
    /// How many of those that fit to pass over.
    offset: Option<u64>,
    #[param(default = 100, minimum = 1, maximum = 1000)]
    limit: Option<u64>,
    /// The most to show of each body, in bytes, up to 128 MiB. Those after the first also share 16 MiB.
    #[param(default = 65536)]
    max_body: Option<usize>,
}

/// Browse a queue
///
/// It takes nothing and marks nothing. Needs the role `management`, and the right to read the queue.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/queues/{queue}/messages", tag = "messages", params(QueuePath, QueueOverride, Look),
    responses((status = 200, description = "Waiting messages, in order", body = Vec<Message>), Failures)
)]
async fn browse_messages(caller: Caller, at: AtQueue<Look>) -> Result<Json<Vec<Message>>> {
    browse(&caller, &at.vhost, &at.queue, at.query).await
}

/// List scheduled messages
///
/// Needs the role `management`, and the right to read `amq.scheduled`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/scheduled", tag = "messages", params(InHost, Look),
    responses((status = 200, description = "The soonest first", body = Vec<Message>), Failures)
)]
async fn list_scheduled(
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    Query(look): Query<Look>,
) -> Result<Json<Vec<Message>>> {
    browse(&caller, &vhost, SCHEDULE, look).await
}

async fn browse(caller: &Caller, host: &str, queue: &str, look: Look) -> Result<Json<Vec<Message>>> {
    caller.require_sight(host)?;
    let limit = within("limit", look.limit.unwrap_or(DEFAULT_LIMIT), 1, MAX_LIMIT)?;
    let selector = look.selector.filter(|selector| !selector.trim().is_empty());
    let choice = Choice { selector, ids: look.id.map(|id| vec![id]), limit: Some(limit) };
    let mut browsing = caller.engine.browse(&caller.who, host, queue, choice, look.offset.unwrap_or(0)).await?;

    let max_body = look.max_body.unwrap_or(DEFAULT_MAX_BODY).min(Limits::MAX_WHOLE_SIZE);
    let (mut shown, mut room) = (Vec::new(), ANSWER_BYTES);
    while let Some(part) = browsing.next_part().await? {
        for waiting in &part {
            let mut bytes = waiting.message.body().len().min(max_body);
            if !shown.is_empty() {
                bytes = bytes.min(room);
                room -= bytes;
            }
            shown.push(Message::read(waiting, bytes).await?);
        }
    }
    Ok(Json(shown))
}

/// Which waiting messages: `all`, or those that fit each of `selector`, `ids` and `limit` that is given.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Selection {
    /// A JMS selector.
    selector: Option<String>,
    ids: Option<Vec<String>>,
    /// At most this many, from the front.
    limit: Option<u64>,
    all: Option<bool>,
    /// The queue to move them to. Only a move takes it, and needs it.
    to: Option<String>,
}

impl Selection {
    /// An empty request or a blank selector must never mean everything.
    fn into_choice(self) -> Result<Choice> {
        let Self { selector, ids, limit, all, to } = self;
        let is_narrowed = selector.is_some() || ids.is_some() || limit.is_some();
        let mistake = match (all == Some(true), is_narrowed) {
            _ if to.is_some() => "only a move takes `to`",
            (false, false) => "say which messages with `selector`, `ids` or `limit`, or give `\"all\": true`",
            (true, true) => "`all` cannot be combined with `selector`, `ids` or `limit`",
            _ if selector.as_ref().is_some_and(|text| text.trim().is_empty()) => {
                "`selector` is blank; for every message, give `\"all\": true`"
            }
            _ => return Ok(Choice { selector, ids, limit }),
        };
        Err(Failure::bad_request(mistake))
    }
}

#[derive(Serialize, ToSchema)]
struct Acted {
    done: u64,
    /// Chosen, but left where they were.
    skipped: u64,
    /// Why the first of those was.
    cause: Option<String>,
}

/// Delete messages
///
/// They are not dead-lettered. Needs the role `management`, and the right to read the queue.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/queues/{queue}/delete", tag = "messages", params(QueuePath, QueueOverride),
    request_body = Selection,
    responses((status = 200, description = "It is durable", body = Acted), Failures)
)]
async fn delete_messages(caller: Caller, at: AtQueue, Payload(which): Payload<Selection>) -> Result<Json<Acted>> {
    act(caller, at.vhost, at.queue, which, Action::Delete).await
}

/// Move messages to another queue
///
/// Needs the role `management`, and the rights to read this queue and to write to that one.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/queues/{queue}/move", tag = "messages", params(QueuePath, QueueOverride),
    request_body = Selection,
    responses((status = 200, description = "It is durable", body = Acted), Failures)
)]
async fn move_messages(caller: Caller, at: AtQueue, Payload(mut which): Payload<Selection>) -> Result<Json<Acted>> {
    let to = which.to.take().ok_or_else(|| Failure::bad_request("a move needs `to`, the name of a queue"))?;
    act(caller, at.vhost, at.queue, which, Action::Move(to.into())).await
}

/// Send dead letters back
///
/// Each goes to the queue in which it last died, with fresh attempts. Needs the role `management`, and the rights to
/// read this queue and to write to those.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/queues/{queue}/replay", tag = "messages", params(QueuePath, QueueOverride),
    request_body = Selection,
    responses((status = 200, description = "It is durable", body = Acted), Failures)
)]
async fn replay_messages(caller: Caller, at: AtQueue, Payload(which): Payload<Selection>) -> Result<Json<Acted>> {
    act(caller, at.vhost, at.queue, which, Action::Replay).await
}

/// Cancel scheduled messages
///
/// Needs the role `management`, and the right to read `amq.scheduled`.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/scheduled/cancel", tag = "messages", params(InHost), request_body = Selection,
    responses((status = 200, description = "It is durable", body = Acted), Failures)
)]
async fn cancel_scheduled(
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    _: NoQuery,
    Payload(which): Payload<Selection>,
) -> Result<Json<Acted>> {
    act(caller, vhost, SCHEDULE.into(), which, Action::Delete).await
}

async fn act(caller: Caller, host: String, queue: String, which: Selection, action: Action) -> Result<Json<Acted>> {
    caller.require_sight(&host)?;
    let choice = which.into_choice()?;
    let (verb, whither) = match &action {
        Action::Delete => ("delete messages", String::new()),
        Action::Move(to) => ("move messages", format!(" to {to}")),
        Action::Replay => ("replay messages", String::new()),
    };
    to_the_end(async move {
        let acted = caller.engine.act(&caller.who, &host, &queue, choice, action).await?;
        caller.audit(verb, Some(&host), &format!("{} from {queue}{whither}", acted.done));
        Ok(Json(Acted { done: acted.done, skipped: acted.skipped, cause: acted.cause }))
    })
    .await
}
