//! The health checks that need a login. One that fails is answered with 503.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use crossdock_engine::access::Duty;
use serde_json::{Value, json};

use super::figures::merged;
use super::scope::require_host;
use super::{Routes, node};
use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::session::Session;
use crate::http::{App, health};

type Verdict = Result<(StatusCode, Json<Value>)>;

pub(super) fn routes() -> Routes {
    vec![
        ("aliveness-test/{vhost}", get(aliveness)),
        ("healthchecks/node", get(alarms)),
        ("healthchecks/node/{node}", get(alarms_of_node)),
        ("health/checks/local-alarms", get(alarms)),
        ("health/checks/port-listener/{port}", get(port)),
        ("health/checks/protocol-listener/{protocols}", get(protocols)),
        ("health/checks/is-in-service", get(serving)),
        ("health/checks/ready-to-serve-clients", get(serving)),
        ("health/checks/virtual-hosts", get(serving)),
        ("health/checks/metadata-store/initialized", get(serving)),
        ("health/checks/metadata-store/initialized/with-data", get(serving)),
        ("health/checks/node-is-quorum-critical", get(quorum_critical)),
    ]
}

fn passed(details: Value) -> Verdict {
    Ok((StatusCode::OK, Json(merged(json!({ "status": "ok" }), details))))
}

fn failed(reason: &str, details: Value) -> Verdict {
    Ok((StatusCode::SERVICE_UNAVAILABLE, Json(merged(json!({ "status": "failed", "reason": reason }), details))))
}

/// The port opens only once the store and every virtual host have been recovered.
async fn serving(caller: Caller) -> Verdict {
    caller.require(Duty::Manage)?;
    passed(json!({}))
}

/// The caller can open a session there, and the store answers.
async fn aliveness(caller: Caller, Path(host): Path<String>) -> Verdict {
    require_host(&caller, &host)?;
    Session::open(&caller, &host).await?;
    caller.engine.synced().await;
    passed(json!({}))
}

async fn alarms(app: State<App>, caller: Caller) -> Verdict {
    caller.require(Duty::Manage)?;
    Ok(health::alarms(app).await)
}

async fn alarms_of_node(app: State<App>, caller: Caller, Path(name): Path<String>) -> Verdict {
    node::require_name(&name)?;
    alarms(app, caller).await
}

/// Fails if some engine would have no majority without the node that is asked.
async fn quorum_critical(State(app): State<App>, caller: Caller) -> Verdict {
    caller.require(Duty::Manage)?;
    let Some(seat) = &app.cluster else { return passed(json!({})) };
    let Some(asked) = seat.indispensable(&caller.peer).await else { return passed(json!({})) };
    failed("The cluster would have no majority without this node", json!({ "node": asked }))
}

async fn port(State(app): State<App>, caller: Caller, Path(port): Path<u16>) -> Verdict {
    caller.require(Duty::Manage)?;
    let ports: Vec<_> = node::asked_listeners(&app, &caller).iter().map(|(_, address)| address.port()).collect();
    if ports.contains(&port) {
        return passed(json!({ "port": port }));
    }
    failed("No active listener", json!({ "missing": port, "ports": ports }))
}

async fn protocols(State(app): State<App>, caller: Caller, Path(wanted): Path<String>) -> Verdict {
    caller.require(Duty::Manage)?;
    let active: Vec<_> =
        node::asked_listeners(&app, &caller).iter().map(|(listener, _)| node::protocol(*listener)).collect();
    let wanted = wanted.to_lowercase();
    let wanted: Vec<_> = wanted.split(',').map(usual_name).collect();
    let missing: Vec<_> = wanted.iter().filter(|protocol| !active.contains(protocol)).collect();
    if missing.is_empty() {
        return passed(json!({ "protocols": wanted }));
    }
    failed("No active listener", json!({ "missing": missing, "protocols": active }))
}

fn usual_name(protocol: &str) -> &str {
    match protocol {
        "amqp091" | "amqp0.9.1" | "amqp0-9-1" | "amqp0_9_1" => "amqp",
        "amqps" | "amqp/tls" => "amqp/ssl",
        "stomps" | "stomp/tls" => "stomp/ssl",
        "web-stomp" | "webstomp" | "web_stomp" => "http/web-stomp",
        "web-stomp/ssl" | "web-stomp/tls" => "https/web-stomp",
        "management" | "http_api" => "http",
        other => other,
    }
}
