//! Virtual hosts.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use crossdock_engine::access::{Duty, Permission, Standing};
use crossdock_engine::admin::HostSpec;
use crossdock_message::Name;
use serde::Deserialize;
use serde_json::{Value, json};

use super::figures::{Figures, merged};
use super::lenient::{Tags, flag};
use super::listing::Listing;
use super::scope::Scope;
use super::{Routes, change, node};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::extract::Payload;
use crate::http::tasks::aside;

pub(super) fn routes() -> Routes {
    vec![("vhosts", get(list)), ("vhosts/{vhost}", get(show).put(put).delete(delete))]
}

/// What is left out stays as it is.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HostFields {
    description: Option<String>,
    tags: Option<Tags>,
    #[serde(alias = "defaultqueuetype")]
    default_queue_type: Option<String>,
    #[serde(deserialize_with = "flag")]
    tracing: bool,
    #[serde(deserialize_with = "flag")]
    protected_from_deletion: bool,
}

impl HostFields {
    /// Exported definitions have these in `metadata`, and some releases beside it too.
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            description: self.description.or(other.description),
            tags: self.tags.or(other.tags),
            default_queue_type: self.default_queue_type.or(other.default_queue_type),
            tracing: self.tracing || other.tracing,
            protected_from_deletion: self.protected_from_deletion || other.protected_from_deletion,
        }
    }

    /// What [`save`] cannot act on.
    pub(super) fn unsupported(&self) -> impl Iterator<Item = &'static str> + use<> {
        let is_classic = matches!(self.default_queue_type.as_deref(), None | Some("" | "undefined" | "classic"));
        let findings = [
            (!is_classic, "a default_queue_type other than classic is not supported; give queues an x-queue-type"),
            (self.tracing, "tracing a whole virtual host is not supported; trace a destination, under /v1"),
            (
                self.protected_from_deletion,
                "protected_from_deletion is not supported; name it in the configuration file",
            ),
        ];
        findings.into_iter().filter_map(|(applies, reason)| applies.then_some(reason))
    }
}

/// Tells whether it is new. As in RabbitMQ, whoever makes a virtual host may do everything in it.
pub(super) fn save(caller: &Caller, name: &str, fields: HostFields) -> Result<bool> {
    let old = find(caller, name).unwrap_or_default();
    let description = fields.description.unwrap_or(old.description);
    let tags = fields.tags.map_or(old.tags, |tags| tags.names());
    let is_new = caller.engine.put_host(HostSpec { name: name.into(), description, tags })?;
    caller.audit("put vhost", Some(name), name);
    if is_new && caller.who.standing == Standing::Account && !caller.engine.reaches(&caller.who, name) {
        caller.engine.put_permission(Permission::full(caller.who.name.clone(), name.into()))?;
        caller.audit("put permission", Some(name), &caller.who.name);
    }
    Ok(is_new)
}

pub(super) fn find(caller: &Caller, name: &str) -> Result<HostSpec> {
    Ok(caller.engine.host(name)?)
}

pub(super) fn definition(host: &HostSpec) -> Value {
    let metadata = json!({ "description": host.description, "tags": host.tags, "default_queue_type": "classic" });
    merged(json!({ "name": host.name, "metadata": metadata }), metadata)
}

fn render(app: &App, host: &HostSpec) -> Value {
    let queues = app.engine.queues(&host.name).unwrap_or_default();
    let figures = Figures::of_hosts(app, std::slice::from_ref(&host.name), queues.iter().map(|queue| &queue.counts));
    let state = json!({ "tracing": false, "cluster_state": { node::name(): "running" } });
    figures.added_to(merged(definition(host), state))
}

async fn list(State(app): State<App>, scope: Scope, listing: Listing) -> Result<Response> {
    aside(move || {
        let hosts = app.engine.hosts().into_iter().filter(|host| scope.includes(&host.name)).collect();
        listing.many(hosts, |host: &HostSpec| &host.name, |host| render(&app, host))
    })
    .await
}

async fn show(State(app): State<App>, caller: Caller, Path(name): Path<Name>, listing: Listing) -> Result<Response> {
    caller.require(Duty::Administer)?;
    let host = find(&caller, &name)?;
    aside(move || Ok(listing.one(render(&app, &host)))).await
}

async fn put(caller: Caller, Path(name): Path<Name>, Payload(fields): Payload<HostFields>) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    if let Some(reason) = fields.unsupported().next() {
        return Err(Failure::bad_request(reason));
    }
    let is_new = save(&caller, &name, fields)?;
    Ok(change::stored(&caller, is_new).await)
}

async fn delete(caller: Caller, Path(name): Path<Name>) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    caller.engine.delete_host(&name)?;
    caller.audit("delete vhost", Some(&name), &name);
    Ok(change::removed(&caller).await)
}
