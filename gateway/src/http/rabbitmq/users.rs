//! Users, whose tags are their roles.

use std::collections::HashSet;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{get, post};
use crossdock_engine::access::{Account, Duty, Origin, PasswordHash};
use crossdock_message::Name;
use crossdock_session::ErrorKind;
use serde::Deserialize;
use serde_json::{Value, json};

use super::lenient::Tags;
use super::listing::Listing;
use super::{Routes, change};
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::extract::Payload;
use crate::login;

pub(super) fn routes() -> Routes {
    vec![
        ("users", get(list)),
        ("users/without-permissions", get(list_without_permissions)),
        ("users/bulk-delete", post(delete_several)),
        ("users/{user}", get(show).put(put).delete(delete)),
        ("auth/hash_password/{password}", get(hash_password)),
    ]
}

/// What is left out stays as it is. An empty password or hash means that no password logs the user in.
#[derive(Deserialize)]
pub(super) struct UserFields {
    password: Option<String>,
    password_hash: Option<String>,
    hashing_algorithm: Option<String>,
    tags: Option<Tags>,
}

impl UserFields {
    async fn password(&self, old: Option<&Account>) -> Result<Option<PasswordHash>> {
        let filled = |text: &&str| !text.is_empty();
        match (self.password.as_deref().filter(filled), self.password_hash.as_deref().filter(filled)) {
            (Some(_), Some(_)) => Err(Failure::bad_request("give either password or password_hash, not both")),
            (Some(password), None) => Ok(Some(login::hash_password(password).await)),
            (None, Some(hash)) => {
                let algorithm = self.hashing_algorithm.as_deref().filter(filled);
                login::read_hash(algorithm, hash).map(Some).map_err(Failure::bad_request)
            }
            (None, None) if self.password.is_some() || self.password_hash.is_some() => Ok(None),
            (None, None) if old.is_some_and(|account| account.origin == Origin::BuiltIn) => {
                Err(Failure::bad_request("to change the built-in guest, give it a password too"))
            }
            (None, None) => Ok(old.and_then(|account| account.password.clone())),
        }
    }
}

/// Tells whether the user is new.
pub(super) async fn save(caller: &Caller, name: &str, fields: &UserFields) -> Result<bool> {
    let old = caller.engine.account(name);
    let password = fields.password(old.as_ref()).await?;
    let roles = fields.tags.as_ref().map(Tags::names).or(old.map(|account| account.roles)).unwrap_or_default();
    let is_new = caller.engine.put_account(Account { name: name.into(), password, roles, ..Account::default() })?;
    caller.audit("put user", None, name);
    Ok(is_new)
}

pub(super) fn find(caller: &Caller, name: &str) -> Result<Account> {
    caller.engine.account(name).ok_or_else(|| Failure::not_found(format!("no user '{name}'")))
}

pub(super) fn render(account: &Account) -> Value {
    // What the configuration file holds is for those who can read the file.
    let hash = account.password.as_ref().filter(|_| account.origin == Origin::Stored);
    json!({
        "name": account.name,
        "tags": account.roles,
        "password_hash": hash.map_or("", |hash| &hash.text),
        "hashing_algorithm": hash.map_or("rabbit_password_hashing_sha256", |hash| &hash.algorithm),
        "limits": {},
    })
}

async fn list(caller: Caller, listing: Listing) -> Result<Response> {
    caller.require(Duty::Administer)?;
    listing.many(caller.engine.accounts(), |account| &account.name, render)
}

async fn list_without_permissions(caller: Caller, listing: Listing) -> Result<Response> {
    caller.require(Duty::Administer)?;
    let permitted: HashSet<Name> = caller.engine.permissions().into_iter().map(|it| it.user).collect();
    let mut accounts = caller.engine.accounts();
    accounts.retain(|account| account.virtual_hosts.is_empty() && !permitted.contains(&account.name));
    listing.many(accounts, |account| &account.name, render)
}

async fn show(caller: Caller, Path(name): Path<Name>, listing: Listing) -> Result<Response> {
    caller.require(Duty::Administer)?;
    Ok(listing.one(render(&find(&caller, &name)?)))
}

async fn put(caller: Caller, Path(name): Path<Name>, Payload(fields): Payload<UserFields>) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    let is_new = save(&caller, &name, &fields).await?;
    Ok(change::stored(&caller, is_new).await)
}

async fn delete(caller: Caller, Path(name): Path<Name>) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    caller.engine.delete_account(&name)?;
    caller.audit("delete user", None, &name);
    Ok(change::removed(&caller).await)
}

#[derive(Deserialize)]
struct Several {
    users: Vec<Name>,
}

/// Passes over those that do not exist.
async fn delete_several(caller: Caller, Payload(Several { users }): Payload<Several>) -> Result<StatusCode> {
    caller.require(Duty::Administer)?;
    let is_fixed = |name: &&Name| caller.engine.account(name).is_some_and(|account| account.origin == Origin::File);
    if let Some(name) = users.iter().find(is_fixed) {
        return Err(Failure::bad_request(format!("user '{name}' is in the configuration file, so none was deleted")));
    }
    for name in &users {
        match caller.engine.delete_account(name) {
            Ok(()) => caller.audit("delete user", None, name),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(change::removed(&caller).await)
}

async fn hash_password(caller: Caller, Path(password): Path<String>) -> Result<Json<Value>> {
    caller.require(Duty::Administer)?;
    Ok(Json(json!({ "ok": login::hash_password(&password).await.text })))
}
