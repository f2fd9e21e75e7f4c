//! A virtual host's sums.

use axum::Json;
use axum::extract::State;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::counts::{self, Sample, Totals};
use super::document::Failures;
use super::extract::{InHost, NoQuery, Path};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::statistics::{Rates, Subject};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_vhost)).routes(routes!(get_vhost_history))
}

#[derive(Serialize, ToSchema)]
struct VirtualHost {
    name: String,
    queues: usize,
    ready: u64,
    unacknowledged: u64,
    consumers: u64,
    /// Also of queues that have been deleted.
    totals: Totals,
    rates: Rates,
}

/// A virtual host's counts
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}", tag = "vhosts", params(InHost),
    responses((status = 200, description = "The sums of its queues", body = VirtualHost), Failures)
)]
async fn get_vhost(
    State(app): State<App>,
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    _: NoQuery,
) -> Result<Json<VirtualHost>> {
    caller.require_sight(&vhost)?;
    let queues = app.engine.queues(&vhost)?;
    Ok(Json(VirtualHost {
        queues: queues.len(),
        ready: queues.iter().map(|queue| queue.counts.ready).sum(),
        unacknowledged: queues.iter().map(|queue| queue.counts.unacknowledged).sum(),
        consumers: queues.iter().map(|queue| queue.counts.consumers).sum(),
        totals: app.engine.host_totals(&vhost)?.into(),
        rates: app.statistics.rates(Subject::Host(&vhost)),
        name: vhost,
    }))
}

/// A virtual host's history
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/history", tag = "vhosts", params(InHost),
    responses((status = 200, description = "Samples, the oldest first", body = Vec<Sample>), Failures)
)]
async fn get_vhost_history(
    State(app): State<App>,
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    _: NoQuery,
) -> Result<Json<Vec<Sample>>> {
    caller.require_sight(&vhost)?;
    app.engine.host(&vhost)?;
    Ok(counts::history(&app, Subject::Host(&vhost)))
}
