//! Queues: their counts, their consumers, and pausing them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use crossdock_engine::admin::QueueView;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::counts::{self, Sample, Totals, millis};
use super::document::Failures;
use super::extract::{AtQueue, InHost, Page, Path, QueueOverride, QueuePath};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::extract::Query;
use crate::http::values::table_to_json;
use crate::statistics::{Rates, Subject};

const DEFAULT_LIMIT: usize = 100;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_queues))
        .routes(routes!(get_queue))
        .routes(routes!(get_queue_history))
        .routes(routes!(pause_queue))
        .routes(routes!(resume_queue))
}

#[derive(Serialize, ToSchema)]
struct Queue {
    name: String,
    durable: bool,
    exclusive: bool,
    auto_delete: bool,
    #[schema(value_type = Object)]
    arguments: serde_json::Value,
    policy: Option<String>,
    paused: bool,
    ready: u64,
    ready_bytes: u64,
    /// Of the ready ones, those that are on disk only.
    paged: u64,
    /// Waiting to be redelivered.
    delayed: u64,
    unacknowledged: u64,
    consumers: u64,
    /// Of the oldest message that waits.
    oldest_age_ms: Option<u64>,
    totals: Totals,
    rates: Rates,
}

/// Its rates are read once, so that they hold still while a list is sorted.
type Rated = (QueueView, Rates);

fn rated(app: &App, view: QueueView) -> Rated {
    let rates = app.statistics.rates(Subject::Queue { host: &view.host, name: &view.spec.name });
    (view, rates)
}

impl Queue {
    fn of((QueueView { spec, policy, counts, .. }, rates): Rated) -> Self {
        Self {
            rates,
            name: spec.name.into(),
            durable: spec.durable,
            exclusive: spec.exclusive,
            auto_delete: spec.auto_delete,
            arguments: table_to_json(&spec.arguments),
            policy: policy.map(String::from),
            paused: counts.is_paused,
            ready: counts.ready,
            ready_bytes: counts.ready_bytes,
            paged: counts.paged,
            delayed: counts.delayed,
            unacknowledged: counts.unacknowledged,
            consumers: counts.consumers,
            oldest_age_ms: counts.oldest_age.map(millis),
            totals: counts.totals.into(),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Listing {
    /// A part of the name, in any case.
    search: Option<String>,
    /// Ties are in the order of their names.
    #[param(inline)]
    sort: Option<Sort>,
    descending: Option<bool>,
    /// How many to pass over.
    offset: Option<usize>,
    #[param(default = 100, maximum = 10000)]
    limit: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Sort {
    #[default]
    Name,
    Ready,
    Unacknowledged,
    Consumers,
    OldestAgeMs,
    PublishedRate,
    DeliveredRate,
}

impl Sort {
    fn compare(self, (first, our_rates): &Rated, (second, their_rates): &Rated) -> std::cmp::Ordering {
        let (ours, theirs) = (&first.counts, &second.counts);
        match self {
            Self::Name => first.spec.name.cmp(&second.spec.name),
            Self::Ready => ours.ready.cmp(&theirs.ready),
            Self::Unacknowledged => ours.unacknowledged.cmp(&theirs.unacknowledged),
            Self::Consumers => ours.consumers.cmp(&theirs.consumers),
            Self::OldestAgeMs => ours.oldest_age.cmp(&theirs.oldest_age),
            Self::PublishedRate => our_rates.published.total_cmp(&their_rates.published),
            Self::DeliveredRate => our_rates.delivered.total_cmp(&their_rates.delivered),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct QueueList {
    /// How many fit the search, on all pages.
    total: usize,
    items: Vec<Queue>,
}

/// List queues
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/queues", tag = "queues", params(InHost, Listing),
    responses((status = 200, description = "One page", body = QueueList), Failures)
)]
async fn list_queues(
    State(app): State<App>,
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    Query(listing): Query<Listing>,
) -> Result<Json<QueueList>> {
    caller.require_sight(&vhost)?;
    let mut views = app.engine.queues(&vhost)?;
    if let Some(search) = listing.search.filter(|search| !search.is_empty()).map(|search| search.to_lowercase()) {
        views.retain(|view| view.spec.name.to_lowercase().contains(&search));
    }
    let mut views: Vec<_> = views.into_iter().map(|view| rated(&app, view)).collect();
    // They come by name, which a stable sort keeps among equals.
    let (sort, descending) = (listing.sort.unwrap_or_default(), listing.descending.unwrap_or(false));
    views.sort_by(|first, second| if descending { sort.compare(second, first) } else { sort.compare(first, second) });
    let (total, page) = (views.len(), Page { offset: listing.offset, limit: listing.limit.or(Some(DEFAULT_LIMIT)) });
    Ok(Json(QueueList { total, items: page.of(views)?.map(Queue::of).collect() }))
}

#[derive(Serialize, ToSchema)]
struct QueueDetails {
    #[serde(flatten)]
    queue: Queue,
    /// Those that asked for this queue by name, over a lasting connection.
    consumer_details: Vec<Consumer>,
}

#[derive(Serialize, ToSchema)]
struct Consumer {
    tag: String,
    /// Its name.
    connection: String,
    protocol: &'static str,
    user: String,
    prefetch: Option<u32>,
}

/// A queue and its consumers
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/queues/{queue}", tag = "queues", params(QueuePath, QueueOverride),
    responses((status = 200, description = "The queue", body = QueueDetails), Failures)
)]
async fn get_queue(State(app): State<App>, caller: Caller, at: AtQueue) -> Result<Json<QueueDetails>> {
    caller.require_sight(&at.vhost)?;
    let queue = Queue::of(rated(&app, app.engine.queue(&at.vhost, &at.queue)?));
    let mut consumer_details = Vec::new();
    for connection in app.engine.connections().iter().filter(|connection| connection.host == at.vhost) {
        let consumers = connection.channels.iter().flat_map(|channel| &channel.consumers);
        consumer_details.extend(consumers.filter(|consumer| consumer.queue == at.queue).map(|consumer| Consumer {
            tag: consumer.tag.to_string(),
            connection: connection.name.clone(),
            protocol: connection.protocol,
            user: connection.user.to_string(),
            prefetch: consumer.prefetch,
        }));
    }
    Ok(Json(QueueDetails { queue, consumer_details }))
}

/// A queue's history
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/queues/{queue}/history", tag = "queues", params(QueuePath, QueueOverride),
    responses((status = 200, description = "Samples, the oldest first", body = Vec<Sample>), Failures)
)]
async fn get_queue_history(State(app): State<App>, caller: Caller, at: AtQueue) -> Result<Json<Vec<Sample>>> {
    caller.require_sight(&at.vhost)?;
    app.engine.queue(&at.vhost, &at.queue)?;
    Ok(counts::history(&app, Subject::Queue { host: &at.vhost, name: &at.queue }))
}

/// Pause a queue
///
/// It goes on taking messages, and delivers none. Needs the role `management`, and the right to create the queue.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/queues/{queue}/pause", tag = "queues", params(QueuePath, QueueOverride),
    responses((status = 204, description = "It is paused, also after a restart"), Failures)
)]
async fn pause_queue(caller: Caller, at: AtQueue) -> Result<StatusCode> {
    set_paused(caller, at, true).await
}

/// Resume a queue
///
/// Needs the role `management`, and the right to create the queue.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/queues/{queue}/resume", tag = "queues", params(QueuePath, QueueOverride),
    responses((status = 204, description = "It delivers again"), Failures)
)]
async fn resume_queue(caller: Caller, at: AtQueue) -> Result<StatusCode> {
    set_paused(caller, at, false).await
}

async fn set_paused(caller: Caller, at: AtQueue, paused: bool) -> Result<StatusCode> {
    caller.require_sight(&at.vhost)?;
    caller.engine.set_paused(&caller.who, &at.vhost, &at.queue, paused)?;
    caller.audit(if paused { "pause queue" } else { "resume queue" }, Some(&at.vhost), &at.queue);
    caller.engine.synced().await;
    Ok(StatusCode::NO_CONTENT)
}
