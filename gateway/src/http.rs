//! The HTTP port: health checks.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use crossdock_engine::Engine;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) fn router(engine: Engine) -> Router {
    Router::new().route("/health", get(alive)).route("/api/health/checks/alarms", get(alarms)).with_state(engine)
}

/// A client gets `patience` to send each request's head.
pub(crate) async fn serve(router: Router, socket: impl AsyncRead + AsyncWrite + Unpin, patience: Duration) {
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(patience);
    if let Err(error) = server.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)).await {
        tracing::debug!(%error, "an HTTP connection failed");
    }
}

/// The port is open only while the broker serves, so answering is the whole test.
async fn alive() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

async fn alarms(State(engine): State<Engine>) -> (StatusCode, Json<Value>) {
    if !engine.is_alarmed() {
        return (StatusCode::OK, alive().await);
    }
    let reason = "messages have reached `limits.memory`, and producers are blocked";
    (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "failed", "reason": reason })))
}
