//! Clients' connections.

use axum::Json;
use axum::http::StatusCode;
use crossdock_engine::access::Duty;
use crossdock_engine::roster::ConnectionView;
use crossdock_message::Value;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::Failures;
use super::extract::{NoQuery, Page, Path};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::extract::Query;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_connections)).routes(routes!(close_connection))
}

#[derive(Serialize, ToSchema)]
struct Connection {
    id: u64,
    name: String,
    protocol: &'static str,
    /// Null for a client in the broker's process.
    peer: Option<String>,
    user: String,
    vhost: String,
    /// JMS's.
    client_id: Option<String>,
    /// What the client calls itself.
    client_name: Option<String>,
    encrypted: bool,
    /// Its sends wait for memory.
    blocked: bool,
    connected_at: u64,
    channels: usize,
    consumers: usize,
    sent: u64,
    delivered: u64,
}

impl From<ConnectionView> for Connection {
    fn from(view: ConnectionView) -> Self {
        Self {
            id: view.id,
            name: view.name,
            protocol: view.protocol,
            peer: view.peer_address.map(|address| address.to_string()),
            user: view.user.into(),
            vhost: view.host.into(),
            client_id: view.client_id.map(String::from),
            client_name: view.client_properties.get("connection_name").and_then(Value::as_str).map(String::from),
            encrypted: view.is_encrypted,
            blocked: view.is_blocked,
            connected_at: view.connected_at.as_millis(),
            channels: view.channels.len(),
            consumers: view.channels.iter().map(|channel| channel.consumers.len()).sum(),
            sent: view.sent,
            delivered: view.delivered,
        }
    }
}

/// List connections, the oldest first
///
/// The role `management` shows the user's own, and `monitoring` all.
#[utoipa::path(
    get, path = "/v1/connections", tag = "connections", params(Page),
    responses((status = 200, description = "The connections", body = Vec<Connection>), Failures)
)]
async fn list_connections(caller: Caller, Query(page): Query<Page>) -> Result<Json<Vec<Connection>>> {
    caller.require(Duty::Manage)?;
    Ok(Json(page.of(caller.visible_connections())?.map(Connection::from).collect()))
}

/// Close a connection
///
/// Needs the role `management` for one of the user's own, and `administrator` for any other.
#[utoipa::path(
    delete, path = "/v1/connections/{id}", tag = "connections", params(("id" = u64, Path, description = "As listed")),
    responses((status = 204, description = "The client is being told"), Failures)
)]
async fn close_connection(caller: Caller, Path(id): Path<u64>, _: NoQuery) -> Result<StatusCode> {
    caller.require(Duty::Manage)?;
    let found = caller.engine.connections().into_iter().find(|view| view.id == id);
    if found.as_ref().is_none_or(|view| view.user != caller.who.name) {
        caller.require(Duty::Administer)?;
    }
    let closed = found.filter(|_| caller.engine.close_connection(id, "closed by an operator"));
    let view = closed.ok_or_else(|| Failure::not_found(format!("no connection has the id {id}")))?;
    caller.audit("close connection", Some(&view.host), &view.name);
    Ok(StatusCode::NO_CONTENT)
}
