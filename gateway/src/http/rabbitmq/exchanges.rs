//! Exchanges.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use crossdock_engine::admin::ExchangeView;
use crossdock_message::{Name, Table};
use crossdock_session::{Command, ExchangeSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::figures::{details, merged};
use super::lenient::{flag, table};
use super::listing::Listing;
use super::scope::{Scope, require_host};
use super::{Routes, change};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::extract::{Payload, Query, exchange_in_path};
use crate::http::tasks::aside;
use crate::http::values::table_to_json;
use crate::statistics::Subject;

pub(super) fn routes() -> Routes {
    vec![
        ("exchanges", get(list)),
        ("exchanges/{vhost}", get(list)),
        ("exchanges/{vhost}/{name}", get(show).put(put).delete(delete)),
    ]
}

#[derive(Deserialize)]
pub(super) struct ExchangeFields {
    #[serde(rename = "type")]
    kind: Name,
    #[serde(default, deserialize_with = "flag")]
    durable: bool,
    #[serde(default, deserialize_with = "flag")]
    auto_delete: bool,
    #[serde(default, deserialize_with = "flag")]
    internal: bool,
    #[serde(default, deserialize_with = "table")]
    arguments: Table,
}

impl ExchangeFields {
    pub(super) fn into_spec(self, name: Name) -> ExchangeSpec {
        let Self { kind, durable, auto_delete, internal, arguments } = self;
        ExchangeSpec { name, kind, durable, auto_delete, internal, arguments }
    }
}

pub(super) fn definition(exchange: &ExchangeView) -> Value {
    let ExchangeSpec { name, kind, durable, auto_delete, internal, arguments } = &exchange.spec;
    json!({
        "vhost": exchange.host,
        "name": name,
        "type": kind,
        "durable": durable,
        "auto_delete": auto_delete,
        "internal": internal,
        "arguments": table_to_json(arguments),
    })
}

fn render(app: &App, exchange: &ExchangeView) -> Value {
    let rates = app.statistics.rates(Subject::Exchange { host: &exchange.host, name: &exchange.spec.name });
    let message_stats = json!({
        "publish_in": exchange.published,
        "publish_in_details": details(rates.published),
        "publish_out": exchange.published.saturating_sub(exchange.unroutable),
        "publish_out_details": details(rates.delivered),
    });
    merged(definition(exchange), json!({ "policy": exchange.policy, "message_stats": message_stats }))
}

async fn list(State(app): State<App>, scope: Scope, listing: Listing) -> Result<Response> {
    aside(move || {
        let exchanges = scope.gather(|host| app.engine.exchanges(host));
        listing.many(exchanges, |exchange| &exchange.spec.name, |exchange| render(&app, exchange))
    })
    .await
}

async fn show(
    State(app): State<App>,
    caller: Caller,
    Path((host, name)): Path<(Name, Name)>,
    listing: Listing,
) -> Result<Response> {
    require_host(&caller, &host)?;
    Ok(listing.one(render(&app, &caller.find_exchange(&host, &exchange_in_path(name))?)))
}

async fn put(
    caller: Caller,
    Path((host, name)): Path<(Name, Name)>,
    Payload(fields): Payload<ExchangeFields>,
) -> Result<StatusCode> {
    require_host(&caller, &host)?;
    let name = exchange_in_path(name);
    let is_new = caller.find_exchange(&host, &name).is_err();
    let command = Command::DeclareExchange(Box::new(fields.into_spec(name.clone())));
    change::carry_out(&caller, &host, command, "declare exchange", &name).await?;
    Ok(change::stored(&caller, is_new).await)
}

#[derive(Deserialize)]
struct Guard {
    #[serde(default, rename = "if-unused", deserialize_with = "flag")]
    if_unused: bool,
}

async fn delete(
    caller: Caller,
    Path((host, name)): Path<(Name, Name)>,
    Query(Guard { if_unused }): Query<Guard>,
) -> Result<StatusCode> {
    require_host(&caller, &host)?;
    let name = caller.find_exchange(&host, &exchange_in_path(name))?.spec.name;
    let command = Command::DeleteExchange { name: name.clone(), if_unused };
    change::carry_out(&caller, &host, command, "delete exchange", &name).await?;
    Ok(change::removed(&caller).await)
}
