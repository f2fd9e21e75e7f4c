//! The broker at a glance, and who is asking.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use crossdock_engine::access::Duty;
use serde_json::{Value, json};

use super::figures::{Figures, merged};
use super::listing::Listing;
use super::scope::Scope;
use super::{RABBITMQ_VERSION, Routes, absent, connections, node};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::tasks::aside;

const EXCHANGE_TYPES: [(&str, &str); 5] = [
    ("direct", "Routes by the whole routing key"),
    ("fanout", "Routes to every binding"),
    ("headers", "Routes by headers"),
    ("topic", "Routes by patterns on the routing key"),
    ("x-delayed-message", "Routes as its x-delayed-type, after a message's x-delay"),
];

pub(super) fn routes() -> Routes {
    let rename = absent::refusal("the cluster's name follows the machine's, and cannot be set");
    vec![
        ("overview", get(overview)),
        ("cluster-name", get(cluster_name).merge(rename)),
        ("version", get(version)),
        ("whoami", get(whoami)),
    ]
}

/// What the overview and exported definitions both say.
pub(super) fn versions() -> Value {
    json!({
        "rabbitmq_version": RABBITMQ_VERSION,
        "product_name": "Crossdock",
        "product_version": env!("CARGO_PKG_VERSION"),
    })
}

async fn overview(State(app): State<App>, scope: Scope, listing: Listing) -> Result<Response> {
    aside(move || {
        let queues = scope.gather(|host| app.engine.queues(host));
        let figures = Figures::of_hosts(&app, &scope.hosts, queues.iter().map(|queue| &queue.counts));
        let connections = connections::visible(&scope);
        let exchange_type = |(name, text)| json!({ "name": name, "description": text, "enabled": true });
        let mut overview = json!({
            "management_version": RABBITMQ_VERSION,
            // Strict clients need these to be text.
            "erlang_version": "",
            "erlang_full_version": "",
            "cluster_name": node::name(),
            "node": node::name(),
            "rates_mode": "basic",
            "exchange_types": EXCHANGE_TYPES.map(exchange_type),
            "default_queue_type": "classic",
            "disable_stats": false,
            "queue_totals": figures.depth(),
            "message_stats": figures.message_stats(),
            "object_totals": {
                "queues": queues.len(),
                "exchanges": scope.gather(|host| app.engine.exchanges(host)).len(),
                "consumers": queues.iter().map(|queue| queue.counts.consumers).sum::<u64>(),
                "connections": connections.len(),
                "channels": connections.iter().map(|it| it.channels.len()).sum::<usize>(),
            },
        });
        if scope.caller.has(Duty::Monitor) {
            overview["listeners"] = node::listeners(&app, &scope.caller);
            overview["contexts"] = node::contexts(&app, &scope.caller);
        }
        Ok(listing.one(merged(overview, versions())))
    })
    .await
}

async fn cluster_name(caller: Caller) -> Result<Json<Value>> {
    caller.require(Duty::Manage)?;
    Ok(Json(json!({ "name": node::name() })))
}

async fn version(caller: Caller) -> Result<Json<&'static str>> {
    caller.require(Duty::Manage)?;
    Ok(Json(RABBITMQ_VERSION))
}

async fn whoami(caller: Caller) -> Result<Json<Value>> {
    caller.require(Duty::Manage)?;
    Ok(Json(json!({ "name": caller.who.name, "tags": caller.who.roles })))
}
