//! Connections of every protocol. Without `monitoring`, users see only their own.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::get;
use crossdock_engine::access::Duty;
use crossdock_engine::roster::ConnectionView;
use crossdock_message::Name;
use serde_json::{Value, json};

use super::figures::merged;
use super::listing::Listing;
use super::scope::Scope;
use super::{Routes, node};
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::tasks::aside;
use crate::http::values::table_to_json;

pub(super) fn routes() -> Routes {
    vec![
        ("connections", get(list)),
        ("connections/{name}", get(show).delete(close)),
        ("connections/username/{user}", get(list_of_user).delete(close_of_user)),
        ("vhosts/{vhost}/connections", get(list)),
    ]
}

pub(super) fn visible(scope: &Scope) -> Vec<ConnectionView> {
    scope.caller.visible_connections().filter(|connection| scope.includes(&connection.host)).collect()
}

/// Another user's needs `duty`.
pub(super) fn find(caller: &Caller, name: &str, duty: Duty) -> Result<ConnectionView> {
    caller.require(Duty::Manage)?;
    let found = caller.engine.connections().into_iter().find(|connection| connection.name == name);
    let connection = found.ok_or_else(|| Failure::not_found(format!("no connection '{name}'")))?;
    require_self_or(caller, &connection.user, duty)?;
    Ok(connection)
}

fn require_self_or(caller: &Caller, user: &str, duty: Duty) -> Result<()> {
    caller.require(if caller.who.name == user { Duty::Manage } else { duty })
}

fn of_user(caller: &Caller, user: &str, duty: Duty) -> Result<Vec<ConnectionView>> {
    require_self_or(caller, user, duty)?;
    Ok(caller.engine.connections().into_iter().filter(|connection| connection.user == user).collect())
}

/// One from inside the process has no address. Strict clients still need text and a number.
pub(super) fn peer(connection: &ConnectionView) -> Value {
    let address = connection.peer_address;
    json!({
        "peer_host": address.map_or_else(String::new, |address| address.ip().to_string()),
        "peer_port": address.map_or(0, |address| address.port()),
    })
}

fn render(connection: &ConnectionView) -> Value {
    let properties = table_to_json(&connection.client_properties);
    let mut item = json!({
        "name": connection.name,
        "node": node::name(),
        "type": if connection.peer_address.is_some() { "network" } else { "direct" },
        "state": if connection.is_blocked { "blocked" } else { "running" },
        "protocol": connection.protocol,
        "ssl": connection.is_encrypted,
        "host": connection.local_address.map(|address| address.ip()),
        "port": connection.local_address.map(|address| address.port()),
        "user": connection.user,
        "vhost": connection.host,
        "connected_at": connection.connected_at,
        "channels": connection.channels.len(),
    });
    if let Some(name) = properties.get("connection_name") {
        item["user_provided_name"] = name.clone();
    }
    item["client_properties"] = properties;
    merged(item, peer(connection))
}

async fn list(scope: Scope, listing: Listing) -> Result<Response> {
    aside(move || listing.many(visible(&scope), |connection| &connection.name, render)).await
}

async fn list_of_user(caller: Caller, Path(user): Path<Name>, listing: Listing) -> Result<Response> {
    aside(move || listing.many(of_user(&caller, &user, Duty::Monitor)?, |connection| &connection.name, render)).await
}

async fn show(caller: Caller, Path(name): Path<String>, listing: Listing) -> Result<Response> {
    aside(move || Ok(listing.one(render(&find(&caller, &name, Duty::Monitor)?)))).await
}

async fn close(caller: Caller, Path(name): Path<String>, headers: HeaderMap) -> Result<StatusCode> {
    aside(move || Ok(close_all(&caller, &[find(&caller, &name, Duty::Administer)?], &headers))).await
}

async fn close_of_user(caller: Caller, Path(user): Path<Name>, headers: HeaderMap) -> Result<StatusCode> {
    aside(move || Ok(close_all(&caller, &of_user(&caller, &user, Duty::Administer)?, &headers))).await
}

fn close_all(caller: &Caller, connections: &[ConnectionView], headers: &HeaderMap) -> StatusCode {
    let reason = headers.get("x-reason").map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    for connection in connections {
        if caller.engine.close_connection(connection.id, reason.as_deref().unwrap_or("Closed via management plugin")) {
            caller.audit("close connection", Some(&connection.host), &connection.name);
        }
    }
    StatusCode::NO_CONTENT
}
