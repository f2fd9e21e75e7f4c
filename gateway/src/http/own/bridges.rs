//! The bridges that run inside this broker.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use crossdock_bridge::BridgeHandle;
use crossdock_engine::access::Duty;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::Failures;
use super::extract::{NoQuery, Path};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_bridges)).routes(routes!(pause_bridge)).routes(routes!(resume_bridge))
}

/// Counts run from the bridge's start.
#[derive(Serialize, ToSchema)]
struct Bridge {
    name: String,
    /// `connecting`, `running`, `paused`, `failed` or `stopped`.
    state: String,
    /// A destination.
    source: String,
    source_broker: String,
    /// A destination.
    target: String,
    target_broker: String,
    /// `at-most-once`, `at-least-once` or `exactly-once`.
    quality: String,
    /// Messages that the target has confirmed.
    forwarded: u64,
    /// Attempts that the target has refused.
    refused: u64,
    dead_lettered: u64,
    /// Copies from a topic that were left out, because they had come from the target.
    looped: u64,
    /// Messages whose fate a break left unknown, under at-most-once.
    possibly_lost: u64,
    /// Messages that the bridge holds now.
    held: u64,
    /// Connections that have broken, or could not be made.
    outages: u64,
    /// The latest refusal or outage.
    last_error: Option<String>,
}

impl From<&BridgeHandle> for Bridge {
    fn from(bridge: &BridgeHandle) -> Self {
        let status = bridge.status();
        Self {
            name: bridge.name().into(),
            state: status.state.to_string(),
            source: bridge.source().destination.clone(),
            source_broker: bridge.source().broker.clone(),
            target: bridge.target().destination.clone(),
            target_broker: bridge.target().broker.clone(),
            quality: bridge.quality().to_string(),
            forwarded: status.forwarded,
            refused: status.refused,
            dead_lettered: status.dead_lettered,
            looped: status.looped,
            possibly_lost: status.possibly_lost,
            held: status.held,
            outages: status.outages,
            last_error: status.last_error,
        }
    }
}

/// List bridges, in the order of the configuration
///
/// Needs the role `monitoring`.
#[utoipa::path(
    get, path = "/v1/bridges", tag = "bridges",
    responses((status = 200, description = "The bridges", body = Vec<Bridge>), Failures)
)]
async fn list_bridges(State(app): State<App>, caller: Caller, _: NoQuery) -> Result<Json<Vec<Bridge>>> {
    caller.require(Duty::Monitor)?;
    Ok(Json(app.bridges.read().iter().map(Bridge::from).collect()))
}

/// Pause a bridge
///
/// It finishes what is on its way, and then its state is `paused`, until it is resumed or started afresh. Needs the
/// role `administrator`.
#[utoipa::path(
    post, path = "/v1/bridges/{name}/pause", tag = "bridges", params(("name" = String, Path, description = "As listed")),
    responses((status = 204, description = "It has been told"), Failures)
)]
async fn pause_bridge(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    _: NoQuery,
) -> Result<StatusCode> {
    order(&app, &caller, &name, "pause bridge", BridgeHandle::pause)
}

/// Resume a bridge
///
/// One that has failed tries again. Needs the role `administrator`.
#[utoipa::path(
    post, path = "/v1/bridges/{name}/resume", tag = "bridges", params(("name" = String, Path, description = "As listed")),
    responses((status = 204, description = "It has been told"), Failures)
)]
async fn resume_bridge(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    _: NoQuery,
) -> Result<StatusCode> {
    order(&app, &caller, &name, "resume bridge", BridgeHandle::resume)
}

fn order(app: &App, caller: &Caller, name: &str, action: &'static str, give: fn(&BridgeHandle)) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    let found = app.bridges.read().iter().find(|bridge| bridge.name() == name).cloned();
    give(&found.ok_or_else(|| Failure::not_found(format!("no bridge is named '{name}'")))?);
    caller.audit(action, None, name);
    Ok(StatusCode::NO_CONTENT)
}
