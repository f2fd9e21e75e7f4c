//! The cluster, as its leader sees it.

use axum::Json;
use axum::extract::State;
use crossdock_engine::access::Duty;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::Failures;
use super::extract::NoQuery;
use crate::ClusterStatus;
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::Result;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(show_cluster))
}

/// Show the cluster's members, its leader and their lag
///
/// A broker that is in no cluster has no members. Needs the role `monitoring`.
#[utoipa::path(
    get, path = "/v1/cluster", tag = "broker",
    responses((status = 200, description = "The leader's view", body = ClusterStatus), Failures)
)]
async fn show_cluster(State(app): State<App>, caller: Caller, _: NoQuery) -> Result<Json<ClusterStatus>> {
    caller.require(Duty::Monitor)?;
    let Some(seat) = &app.cluster else { return Ok(Json(ClusterStatus::default())) };
    Ok(Json(seat.status().await))
}
