//! Health checks, which need no login.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::App;
use super::alarms::{cause, resource};
use super::rabbitmq::node_name;

pub(super) fn router() -> Router<App> {
    Router::new().route("/health", get(alive)).route("/api/health/checks/alarms", get(alarms))
}

/// The port is open only while the broker serves, so answering is the whole test.
async fn alive() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

pub(super) async fn alarms(State(app): State<App>) -> (StatusCode, Json<Value>) {
    let raised = app.engine.alarms();
    if raised.is_empty() {
        return (StatusCode::OK, alive().await);
    }
    let reason = raised.iter().map(cause).collect::<Vec<_>>().join("; ");
    let alarms: Value = raised.iter().map(|it| json!({ "node": node_name(), "resource": resource(it) })).collect();
    (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "failed", "reason": reason, "alarms": alarms })))
}
