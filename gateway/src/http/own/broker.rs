//! The caller, and the broker as a whole.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use crossdock_engine::access::{Duty, Standing};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::counts::millis;
use super::document::Failures;
use super::extract::NoQuery;
use crate::http::App;
use crate::http::alarms::{cause, resource};
use crate::http::caller::Caller;
use crate::http::error::Result;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_user)).routes(routes!(get_overview))
}

#[derive(Serialize, ToSchema)]
struct User {
    name: String,
    roles: Vec<String>,
    may_administer: bool,
    may_monitor: bool,
    /// Those that it may use or look at.
    vhosts: Vec<String>,
}

/// Who the login is
///
/// Needs no role.
#[utoipa::path(
    get, path = "/v1/whoami", tag = "broker",
    responses((status = 200, description = "The user", body = User), Failures)
)]
async fn get_user(caller: Caller, _: NoQuery) -> Json<User> {
    let (who, engine) = (&caller.who, &caller.engine);
    let account = engine.account(&who.name).filter(|_| who.standing == Standing::Account);
    let roles = account.as_ref().map_or(&who.roles, |account| &account.roles);
    let hosts = engine.hosts().into_iter().map(|host| host.name);
    Json(User {
        name: who.name.to_string(),
        roles: roles.iter().map(ToString::to_string).collect(),
        may_administer: caller.has(Duty::Administer),
        may_monitor: caller.has(Duty::Monitor),
        vhosts: hosts.filter(|host| caller.sees(host) || engine.reaches(who, host)).map(String::from).collect(),
    })
}

#[derive(Serialize, ToSchema)]
struct Overview {
    version: &'static str,
    uptime_ms: u64,
    /// The bytes that messages take.
    memory: usize,
    memory_limit: usize,
    /// The bytes that may yet be written before only `store.min-free-disk` is left. Null with no disk.
    disk_room: Option<i64>,
    alarms: Vec<Alarm>,
    listeners: Vec<Listener>,
    /// How many of each protocol, of those that the user may see.
    connections: BTreeMap<String, u64>,
}

/// Something that holds producers back, until it passes.
#[derive(Serialize, ToSchema)]
struct Alarm {
    /// `memory`, `disk` or `store`.
    resource: &'static str,
    cause: &'static str,
}

#[derive(Serialize, ToSchema)]
struct Listener {
    protocol: &'static str,
    address: String,
}

/// The broker at a glance
///
/// Needs the role `management`.
#[utoipa::path(
    get, path = "/v1/overview", tag = "broker",
    responses((status = 200, description = "The overview", body = Overview), Failures)
)]
async fn get_overview(State(app): State<App>, caller: Caller, _: NoQuery) -> Result<Json<Overview>> {
    caller.require(Duty::Manage)?;
    let mut by_protocol = BTreeMap::new();
    for connection in caller.visible_connections() {
        *by_protocol.entry(connection.protocol.to_owned()).or_default() += 1;
    }
    let listeners = app.listeners.read().clone().into_iter();
    let alarms = app.engine.alarms();
    Ok(Json(Overview {
        version: env!("CARGO_PKG_VERSION"),
        uptime_ms: millis(app.started.elapsed()),
        memory: app.engine.memory_used(),
        memory_limit: app.engine.memory_limit(),
        disk_room: app.engine.disk_room(),
        alarms: alarms.iter().map(|alarm| Alarm { resource: resource(alarm), cause: cause(alarm) }).collect(),
        listeners: listeners.map(|(kind, at)| Listener { protocol: kind.name(), address: at.to_string() }).collect(),
        connections: by_protocol,
    }))
}
