//! What one user may configure, write and read in one virtual host.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use crossdock_engine::access::{Duty, Permission};
use crossdock_message::Name;
use serde::Deserialize;
use serde_json::{Value, json};

use super::listing::Listing;
use super::{Routes, change, hosts, users};
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::extract::Payload;

pub(super) fn routes() -> Routes {
    vec![
        ("permissions", get(list)),
        ("permissions/{vhost}/{user}", get(show).put(put).delete(delete)),
        ("users/{user}/permissions", get(list_of_user)),
        ("vhosts/{vhost}/permissions", get(list_in_host)),
    ]
}

#[derive(Deserialize)]
pub(super) struct PermissionFields {
    configure: String,
    write: String,
    read: String,
}

impl PermissionFields {
    pub(super) fn into_permission(self, host: Name, user: Name) -> Permission {
        Permission { user, host, configure: self.configure, write: self.write, read: self.read }
    }
}

/// Tells whether it is new.
pub(super) fn save(caller: &Caller, permission: Permission) -> Result<bool> {
    let (host, user) = (permission.host.clone(), permission.user.clone());
    let unknown = |failure: Failure| Failure::bad_request(format!("vhost_or_user_not_found: {}", failure.reason));
    users::find(caller, &user).map_err(unknown)?;
    hosts::find(caller, &host).map_err(unknown)?;
    let is_new = caller.engine.put_permission(permission)?;
    caller.audit("put permission", Some(&host), &user);
    Ok(is_new)
}

pub(super) fn render(permission: &Permission) -> Value {
    let Permission { user, host, configure, write, read } = permission;
    json!({ "user": user, "vhost": host, "configure": configure, "write": write, "read": read })
}

fn list_where(caller: &Caller, listing: &Listing, wanted: impl FnMut(&Permission) -> bool) -> Result<Response> {
    listing.many(caller.engine.permissions().into_iter().filter(wanted).collect(), |it| &it.user, render)
}

async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    caller.require(Duty::Administer)?;
    list_where(&caller, &listing, |_| true)
}

async fn list_of_user(caller: Caller, Path(user): Path<Name>, listing: Listing) -> Result<Response> {
    caller.require(Duty::Administer)?;
    users::find(&caller, &user)?;
    list_where(&caller, &listing, |permission| permission.user == user)
}

async fn list_in_host(caller: Caller, Path(host): Path<Name>, listing: Listing) -> Result<Response> {
    caller.require(Duty::Administer)?;
    hosts::find(&caller, &host)?;
    list_where(&caller, &listing, |permission| permission.host == host)
}

async fn show(caller: Caller, Path((host, user)): Path<(Name, Name)>, listing: Listing) -> Result<Response> {
    caller.require(Duty::Administer)?;
    let found = caller.engine.permissions().into_iter().find(|it| it.host == host && it.user == user);
    let missing = || Failure::not_found(format!("user '{user}' has no permission in vhost '{host}'"));
    Ok(listing.one(render(&found.ok_or_else(missing)?)))
}

async fn put(
    caller: Caller,
    Path((host, user)): Path<(Name, Name)>,
    Payload(fields): Payload<PermissionFields>,
) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    let is_new = save(&caller, fields.into_permission(host, user))?;
    Ok(change::stored(&caller, is_new).await)
}

async fn delete(caller: Caller, Path((host, user)): Path<(Name, Name)>) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    caller.engine.delete_permission(&user, &host)?;
    caller.audit("delete permission", Some(&host), &user);
    Ok(change::removed(&caller).await)
}
