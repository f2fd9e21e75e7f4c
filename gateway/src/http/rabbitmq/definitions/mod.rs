//! Definitions: all that has been declared, as one JSON file that RabbitMQ can read and write too.

mod export;
mod file;
mod import;
mod topics;

use axum::Json;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use crossdock_engine::access::Duty;
use crossdock_message::Name;
use serde_json::json;

use super::Routes;
use super::listing::json;
use super::scope::require_host;
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::extract::{parse_json, whole_body};
use crate::http::tasks::aside;

const MAX_FILE_BYTES: usize = 64 << 20;

pub(super) fn routes() -> Routes {
    let methods = get(export).post(import).layer(DefaultBodyLimit::max(MAX_FILE_BYTES));
    ["definitions", "definitions/{vhost}", "all-configuration"].map(|path| (path, methods.clone())).into()
}

fn authorize(caller: &Caller, host: Option<Path<Name>>) -> Result<Option<Name>> {
    caller.require(Duty::Administer)?;
    host.map(|Path(host)| require_host(caller, &host).map(|()| host)).transpose()
}

async fn export(caller: Caller, host: Option<Path<Name>>) -> Result<Response> {
    let host = authorize(&caller, host)?;
    aside(move || match host {
        Some(host) => export::host(&caller, &host).map(|file| json(&file)),
        None => Ok(json(&export::everything(&caller))),
    })
    .await
}

async fn import(
    State(app): State<App>,
    caller: Caller,
    host: Option<Path<Name>>,
    request: Request,
) -> Result<Response> {
    // Before the body, so that only an administrator can have so much read.
    let host = authorize(&caller, host)?;
    let text = whole_body(request, &app).await?;
    let file = aside(move || parse_json(&text)).await?;
    let not_applied = import::apply(&caller, file, host).await?;
    caller.engine.synced().await;
    if not_applied.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(Json(json!({ "not_applied": not_applied })).into_response())
}
