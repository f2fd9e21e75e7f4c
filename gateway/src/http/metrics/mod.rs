//! `/metrics`, for Prometheus. Each scrape reads the engine's own counts, so they are current and cost nothing between.

mod families;
mod snapshot;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use crossdock_engine::access::Duty;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use serde::Deserialize;
use snapshot::Snapshot;

use super::App;
use super::caller::Caller;
use super::error::{Failure, Result};
use super::extract::Query;
use super::tasks::aside;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Detail {
    /// `false` leaves out each queue's and each exchange's series.
    destinations: Option<bool>,
}

pub(super) fn router() -> Router<App> {
    Router::new().route("/metrics", get(scrape))
}

async fn scrape(State(app): State<App>, caller: Caller, Query(detail): Query<Detail>) -> Result<impl IntoResponse> {
    caller.require(Duty::Monitor)?;
    let text = aside(move || {
        let (mut registry, mut text) = (Registry::with_prefix("crossdock"), String::new());
        registry.register_collector(Box::new(Snapshot::take(&app, detail.destinations.unwrap_or(true))));
        let written = encode(&mut text, &registry).map(|()| text);
        written.map_err(|_| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "cannot write the metrics"))
    });
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text.await?))
}
