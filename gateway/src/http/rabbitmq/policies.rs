//! Policies: arguments for the queues and exchanges whose names fit a pattern.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::WARNING;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::get;
use crossdock_engine::access::Duty;
use crossdock_engine::admin::Policy;
use crossdock_message::{Name, Table};
use crossdock_session::argument;
use serde::Deserialize;
use serde_json::{Value, json};

use super::lenient::{or_default, table};
use super::listing::Listing;
use super::scope::{Scope, require_host};
use super::{Routes, change};
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::extract::Payload;
use crate::http::values::table_to_json;

/// Keys of RabbitMQ's that are no queue's argument here. Any other unknown key is taken for a misspelling.
const OTHER_KEYS: [&str; 22] = [
    "alternate-exchange",
    "consumer-disconnected-timeout",
    "consumer-timeout",
    "federation-upstream",
    "federation-upstream-set",
    "ha-mode",
    "ha-params",
    "ha-promote-on-failure",
    "ha-promote-on-shutdown",
    "ha-sync-batch-size",
    "ha-sync-mode",
    "initial-cluster-size",
    "max-age",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "queue-leader-locator",
    "queue-master-locator",
    "queue-mode",
    "queue-version",
    "stream-filter-size-bytes",
    "stream-max-segment-size-bytes",
    "target-group-size",
];

pub(super) fn routes() -> Routes {
    vec![
        ("policies", get(list)),
        ("policies/{vhost}", get(list)),
        ("policies/{vhost}/{name}", get(show).put(put).delete(delete)),
    ]
}

#[derive(Deserialize)]
pub(super) struct PolicyFields {
    pattern: String,
    #[serde(deserialize_with = "table")]
    definition: Table,
    #[serde(default, deserialize_with = "or_default")]
    priority: i64,
    #[serde(default, rename = "apply-to", deserialize_with = "or_default")]
    apply_to: Name,
}

/// Tells whether it is new, and which of its keys have no effect.
pub(super) fn save(caller: &Caller, host: &Name, name: &Name, fields: PolicyFields) -> Result<(bool, Vec<Name>)> {
    let PolicyFields { pattern, definition, priority, apply_to } = fields;
    let apply_to = if apply_to.is_empty() { "all".into() } else { apply_to };
    let policy = Policy { host: host.clone(), name: name.clone(), pattern, apply_to, priority, definition };
    let outcome = caller.engine.put_policy(&caller.who, policy)?;
    caller.audit("put policy", Some(host), name);
    Ok(outcome)
}

pub(super) fn render(policy: &Policy) -> Value {
    json!({
        "vhost": policy.host,
        "name": policy.name,
        "pattern": policy.pattern,
        "apply-to": policy.apply_to,
        "priority": policy.priority,
        "definition": table_to_json(&policy.definition),
    })
}

/// Seeing every virtual host, as `monitoring` does, is not enough.
fn require_policymaker(caller: &Caller, host: &str) -> Result<()> {
    caller.require(Duty::MakePolicy)?;
    require_host(caller, host)?;
    let may = caller.has(Duty::Administer) || caller.engine.reaches(&caller.who, host);
    may.then_some(()).ok_or_else(|| Failure::forbidden(format!("no access to vhost '{host}'")))
}

fn check_keys(definition: &Table) -> Result<()> {
    let is_known = |key: &str| {
        OTHER_KEYS.contains(&key) || argument::OF_QUEUES.iter().any(|name| name.strip_prefix("x-") == Some(key))
    };
    match definition.iter().find(|(key, _)| !is_known(key)) {
        Some((key, _)) => Err(Failure::bad_request(format!("'{key}' is not a recognised policy setting"))),
        None if definition.is_empty() => Err(Failure::bad_request("a policy's definition needs at least one key")),
        None => Ok(()),
    }
}

async fn list(scope: Scope, listing: Listing) -> Result<Response> {
    listing.many(scope.gather(|host| scope.caller.engine.policies(host)), |policy| &policy.name, render)
}

async fn show(caller: Caller, Path((host, name)): Path<(Name, Name)>, listing: Listing) -> Result<Response> {
    require_policymaker(&caller, &host)?;
    let found = caller.engine.policies(&host)?.into_iter().find(|policy| policy.name == name);
    let missing = || Failure::not_found(format!("no policy '{name}' in vhost '{host}'"));
    Ok(listing.one(render(&found.ok_or_else(missing)?)))
}

async fn put(
    caller: Caller,
    Path((host, name)): Path<(Name, Name)>,
    Payload(fields): Payload<PolicyFields>,
) -> Result<Response> {
    require_policymaker(&caller, &host)?;
    check_keys(&fields.definition)?;
    let (is_new, idle_keys) = save(&caller, &host, &name, fields)?;
    let status = change::stored(&caller, is_new).await;
    // The keys are from the fixed lists, so they are safe in a header.
    let warnings = idle_keys.iter().map(|key| (WARNING, format!("299 crossdock \"{key} has no effect\"")));
    Ok((status, AppendHeaders(warnings), ()).into_response())
}

async fn delete(caller: Caller, Path((host, name)): Path<(Name, Name)>) -> Result<StatusCode> {
    require_policymaker(&caller, &host)?;
    caller.engine.delete_policy(&host, &name)?;
    caller.audit("delete policy", Some(&host), &name);
    Ok(change::removed(&caller).await)
}
