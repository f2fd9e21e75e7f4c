//! This process, as the one node of a cluster.

use std::net::SocketAddr;
use std::sync::LazyLock;

use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::get;
use crossdock_engine::Alarm;
use crossdock_engine::access::Duty;
use rustix::process::{Resource, getrlimit};
use serde_json::{Value, json};

use super::listing::Listing;
use super::{RABBITMQ_VERSION, Routes};
use crate::Listener;
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::tasks::aside;

pub(super) fn routes() -> Routes {
    vec![("nodes", get(list)), ("nodes/{node}", get(show))]
}

pub(in crate::http) fn name() -> &'static str {
    static NAME: LazyLock<String> =
        LazyLock::new(|| format!("crossdock@{}", rustix::system::uname().nodename().to_string_lossy()));
    &NAME
}

pub(super) fn require_name(node: &str) -> Result<()> {
    (node == name()).then_some(()).ok_or_else(|| Failure::not_found(format!("no node '{node}'; this is {}", name())))
}

async fn list(State(app): State<App>, caller: Caller, listing: Listing) -> Result<Response> {
    caller.require(Duty::Monitor)?;
    aside(move || listing.of([render(&app, &caller)])).await
}

async fn show(State(app): State<App>, caller: Caller, Path(node): Path<String>, listing: Listing) -> Result<Response> {
    caller.require(Duty::Monitor)?;
    require_name(&node)?;
    aside(move || Ok(listing.one(render(&app, &caller)))).await
}

fn render(app: &App, caller: &Caller) -> Value {
    let runtime = tokio::runtime::Handle::current().metrics();
    let alarms = app.engine.alarms();
    json!({
        "name": name(),
        "type": "disc",
        "running": true,
        "being_drained": false,
        "partitions": [],
        "rabbitmq_version": RABBITMQ_VERSION,
        "rates_mode": "basic",
        "enabled_plugins": [],
        "uptime": app.started.elapsed().as_millis() as u64,
        "os_pid": std::process::id().to_string(),
        "processors": runtime.num_workers(),
        "run_queue": runtime.global_queue_depth(),
        "mem_used": app.engine.memory_used(),
        "mem_limit": app.engine.memory_limit(),
        "mem_alarm": alarms.contains(&Alarm::Memory),
        "fd_used": std::fs::read_dir("/dev/fd").ok().map(Iterator::count),
        "fd_total": getrlimit(Resource::Nofile).current,
        // The reserve is taken off already, so comparing these two tells the truth.
        "disk_free": app.engine.disk_room().map(|room| room.max(0)),
        "disk_free_limit": 0,
        "disk_free_alarm": alarms.contains(&Alarm::Disk),
        // Strict clients need it, though there is no Erlang process.
        "proc_total": 0,
        "contexts": contexts(app, caller),
    })
}

/// RabbitMQ's name, where it has one.
pub(super) fn protocol(listener: Listener) -> &'static str {
    match listener {
        Listener::AmqpTls => "amqp/ssl",
        Listener::StompTls => "stomp/ssl",
        Listener::WebSocket => "http/web-stomp",
        Listener::WebSocketTls => "https/web-stomp",
        Listener::HttpTls => "https",
        Listener::NativeTls => "native/ssl",
        Listener::Amqp | Listener::Stomp | Listener::Http | Listener::Native | Listener::Quic => listener.name(),
    }
}

/// Those of the node that is asked.
pub(super) fn asked_listeners(app: &App, caller: &Caller) -> Vec<(Listener, SocketAddr)> {
    let Some(via) = &caller.peer.via else { return app.listeners.read().clone() };
    let named = |name: &str| Listener::ALL.into_iter().find(|listener| listener.name() == name);
    via.listeners.iter().filter_map(|(name, address)| Some((named(name)?, *address))).collect()
}

pub(super) fn listeners(app: &App, caller: &Caller) -> Value {
    let render = |(listener, address): &(Listener, SocketAddr)| json!({ "node": name(), "protocol": protocol(*listener), "ip_address": address.ip(), "port": address.port() });
    asked_listeners(app, caller).iter().map(render).collect()
}

/// The ports on which this API is served.
pub(super) fn contexts(app: &App, caller: &Caller) -> Value {
    let render = |(_, address): &(Listener, SocketAddr)| json!({ "node": name(), "description": "Management", "path": "/", "port": address.port().to_string() });
    asked_listeners(app, caller)
        .iter()
        .filter(|it| matches!(it.0, Listener::Http | Listener::HttpTls))
        .map(render)
        .collect()
}
