//! Switching on and off the logging of one destination's messages.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use crossdock_engine::access::Duty;
use crossdock_engine::trace::Trace;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::Failures;
use super::extract::{InHost, NoQuery, Path};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_traces)).routes(routes!(start_trace, stop_trace))
}

#[derive(Serialize, ToSchema)]
struct Traced {
    /// `/queue/Q`, `/topic/T` or `/exchange/X`.
    destination: String,
}

/// List the destinations that are traced
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/traces", tag = "traces", params(InHost),
    responses((status = 200, description = "The destinations", body = Vec<Traced>), Failures)
)]
async fn list_traces(
    State(app): State<App>,
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    _: NoQuery,
) -> Result<Json<Vec<Traced>>> {
    caller.require_sight(&vhost)?;
    app.engine.host(&vhost)?;
    let traces = app.engine.traces().into_iter().filter(|trace| trace.host == vhost);
    Ok(Json(traces.map(|trace| Traced { destination: trace.destination }).collect()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct TracePath {
    /// The virtual host, so `%2F` for `/`.
    vhost: String,
    /// `/queue/Q`, `/topic/T` or `/exchange/X`, with `%2F` for each `/`.
    destination: String,
}

impl TracePath {
    fn trace(&self) -> Trace {
        Trace { host: self.vhost.as_str().into(), destination: self.destination.clone() }
    }
}

/// Log a destination's messages
///
/// It lasts until the broker stops. Needs the role `administrator`.
#[utoipa::path(
    put, path = "/v1/vhosts/{vhost}/traces/{destination}", tag = "traces", params(TracePath),
    responses((status = 204, description = "It is traced"), Failures)
)]
async fn start_trace(caller: Caller, Path(path): Path<TracePath>, _: NoQuery) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    if caller.engine.set_trace(path.trace(), true)? {
        caller.audit("start trace", Some(&path.vhost), &path.destination);
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Stop logging a destination's messages
///
/// Needs the role `administrator`.
#[utoipa::path(
    delete, path = "/v1/vhosts/{vhost}/traces/{destination}", tag = "traces", params(TracePath),
    responses((status = 204, description = "It is no longer traced"), Failures)
)]
async fn stop_trace(caller: Caller, Path(path): Path<TracePath>, _: NoQuery) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    if !caller.engine.set_trace(path.trace(), false)? {
        return Err(Failure::not_found(format!("'{}' is not traced in vhost '{}'", path.destination, path.vhost)));
    }
    caller.audit("stop trace", Some(&path.vhost), &path.destination);
    Ok(StatusCode::NO_CONTENT)
}
