//! RabbitMQ's features that Crossdock lacks. Their lists are empty, and an attempt to set one is refused with the way out.

use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{MethodRouter, get, put};
use crossdock_engine::access::Duty;

use super::Routes;
use super::listing::Listing;
use super::scope::Scope;
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};

pub(super) const BRIDGES: &str = "shovels and federation are not supported; use [[bridges]] in the configuration file";
pub(super) const OPERATOR_POLICIES: &str =
    "operator policies are not supported; use a policy, or [[queue-settings]] in the configuration file";
pub(super) const LIMITS: &str =
    "limits for one virtual host or user are not supported; use [limits] in the configuration file";
pub(super) const TOPIC_PERMISSIONS: &str =
    "topic permissions are not supported; use [[security]] rules in the configuration file";
pub(super) const PARAMETERS: &str = "runtime parameters are not supported; see [[bridges]] for shovels and federation";
pub(super) const GLOBAL_PARAMETERS: &str = "global parameters are not supported";

const EMPTY_LISTS: [&str; 27] = [
    "deprecated-features",
    "deprecated-features/used",
    "extensions",
    "feature-flags",
    "federation-links",
    "federation-links/{vhost}",
    "global-parameters",
    "operator-policies",
    "operator-policies/{vhost}",
    "parameters",
    "parameters/{component}",
    "parameters/{component}/{vhost}",
    "shovels",
    "shovels/{vhost}",
    "stream/connections",
    "stream/connections/{vhost}",
    "stream/consumers",
    "stream/consumers/{vhost}",
    "stream/publishers",
    "stream/publishers/{vhost}",
    "topic-permissions",
    "user-limits",
    "user-limits/{user}",
    "users/{user}/topic-permissions",
    "vhost-limits",
    "vhost-limits/{vhost}",
    "vhosts/{vhost}/topic-permissions",
];

const ITEMS: [(&str, &str); 7] = [
    ("global-parameters/{name}", GLOBAL_PARAMETERS),
    ("operator-policies/{vhost}/{name}", OPERATOR_POLICIES),
    ("parameters/{component}/{vhost}/{name}", PARAMETERS),
    ("topic-permissions/{vhost}/{user}", TOPIC_PERMISSIONS),
    ("topic-permissions/{vhost}/{user}/{exchange}", TOPIC_PERMISSIONS),
    ("user-limits/{user}/{name}", LIMITS),
    ("vhost-limits/{vhost}/{name}", LIMITS),
];

pub(super) fn routes() -> Routes {
    let lists = EMPTY_LISTS.map(|path| (path, get(empty)));
    let items = ITEMS.map(|(path, reason)| {
        let missing = move |_: Caller| async move { Failure::not_found(reason) };
        (path, get(missing).delete(missing).merge(refusal(reason)))
    });
    lists.into_iter().chain(items).collect()
}

async fn empty(_: Scope, listing: Listing) -> Result<Response> {
    listing.of([])
}

/// Answers a `PUT` with 501.
pub(super) fn refusal(reason: &'static str) -> MethodRouter<App> {
    put(move |caller: Caller| async move {
        caller.require(Duty::Manage).err().unwrap_or_else(|| Failure::new(StatusCode::NOT_IMPLEMENTED, reason))
    })
}
