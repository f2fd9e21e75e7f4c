//! JMS's durable subscriptions.

use axum::Json;
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::Failures;
use super::extract::{AtQueue, InHost, Page, Path, QueueOverride, QueuePath};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::extract::Query;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_subscriptions)).routes(routes!(delete_subscription))
}

#[derive(Serialize, ToSchema)]
struct Subscription {
    name: String,
    client_id: Option<String>,
    /// Or a pattern.
    topic: String,
    selector: Option<String>,
    /// Where its messages collect.
    queue: String,
    ready: u64,
    consumers: u64,
}

/// List durable subscriptions
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/subscriptions", tag = "subscriptions", params(InHost, Page),
    responses((status = 200, description = "The subscriptions", body = Vec<Subscription>), Failures)
)]
async fn list_subscriptions(
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    Query(page): Query<Page>,
) -> Result<Json<Vec<Subscription>>> {
    caller.require_sight(&vhost)?;
    let subscriptions = page.of(caller.engine.subscriptions(&vhost)?)?.map(|view| Subscription {
        name: view.name.into(),
        client_id: view.client_id.map(String::from),
        topic: view.topic.into(),
        selector: view.selector,
        queue: view.queue.into(),
        ready: view.counts.ready,
        consumers: view.counts.consumers,
    });
    Ok(Json(subscriptions.collect()))
}

/// Delete a durable subscription, with its messages
///
/// As in JMS, one that has a consumer is refused. Needs the role `management`, and the right to delete its queue.
#[utoipa::path(
    delete, path = "/v1/vhosts/{vhost}/subscriptions/{queue}", tag = "subscriptions", params(QueuePath, QueueOverride),
    responses((status = 204, description = "It is gone, also after a restart"), Failures)
)]
async fn delete_subscription(caller: Caller, at: AtQueue) -> Result<StatusCode> {
    let AtQueue { vhost, queue, .. } = at;
    caller.require_sight(&vhost)?;
    if !caller.engine.subscriptions(&vhost)?.iter().any(|view| view.queue == queue) {
        return Err(Failure::not_found(format!("no durable subscription has the queue '{queue}' in vhost '{vhost}'")));
    }
    let (if_unused, if_empty) = (true, false);
    caller.engine.delete_queue(&caller.who, &vhost, &queue, if_unused, if_empty).await?;
    caller.audit("delete subscription", Some(&vhost), &queue);
    caller.engine.synced().await;
    Ok(StatusCode::NO_CONTENT)
}
