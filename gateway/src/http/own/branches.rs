//! XA branches that are prepared, for an operator to decide when their transaction manager cannot.

use axum::Json;
use axum::http::StatusCode;
use crossdock_engine::access::Duty;
use crossdock_session::{Command, Xa, Xid};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::Failures;
use super::extract::{InHost, NoQuery, Path};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};
use crate::http::session::Session;
use crate::http::tasks::to_the_end;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_branches)).routes(routes!(commit_branch)).routes(routes!(roll_back_branch))
}

#[derive(Serialize, ToSchema)]
struct Branch {
    /// `FORMAT:GLOBAL:BRANCH`, the last two in hexadecimal.
    xid: String,
    /// Who started it.
    user: String,
    format: i32,
    /// For reading: ASCII, with other bytes as `\xNN`.
    global: String,
    /// Likewise.
    branch: String,
    /// The messages that a commit would send.
    sends: u64,
    /// The deliveries that a commit would settle.
    settlements: u64,
}

fn spell(xid: &Xid) -> String {
    format!("{}:{}:{}", xid.format, hex::encode(&xid.global), hex::encode(&xid.branch))
}

/// List XA branches that are in doubt
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/branches", tag = "branches", params(InHost),
    responses((status = 200, description = "The prepared branches", body = Vec<Branch>), Failures)
)]
async fn list_branches(caller: Caller, Path(InHost { vhost }): Path<InHost>, _: NoQuery) -> Result<Json<Vec<Branch>>> {
    caller.require_sight(&vhost)?;
    let branches = caller.engine.in_doubt(&vhost)?.into_iter().map(|view| Branch {
        xid: spell(&view.xid),
        user: view.user.to_string(),
        format: view.xid.format,
        global: view.xid.global.escape_ascii().to_string(),
        branch: view.xid.branch.escape_ascii().to_string(),
        sends: view.sends,
        settlements: view.settlements,
    });
    Ok(Json(branches.collect()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct BranchPath {
    /// The virtual host, so `%2F` for `/`.
    vhost: String,
    /// As listed.
    xid: String,
}

/// Commit a branch
///
/// Needs the role `administrator`, and access to the virtual host.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/branches/{xid}/commit", tag = "branches", params(BranchPath),
    responses((status = 204, description = "It is durable"), Failures)
)]
async fn commit_branch(caller: Caller, Path(path): Path<BranchPath>, _: NoQuery) -> Result<StatusCode> {
    decide(caller, path, "commit branch", |xid| Xa::Commit { xid, one_phase: false }).await
}

/// Roll a branch back
///
/// Needs the role `administrator`, and access to the virtual host.
#[utoipa::path(
    post, path = "/v1/vhosts/{vhost}/branches/{xid}/rollback", tag = "branches", params(BranchPath),
    responses((status = 204, description = "It is durable"), Failures)
)]
async fn roll_back_branch(caller: Caller, Path(path): Path<BranchPath>, _: NoQuery) -> Result<StatusCode> {
    decide(caller, path, "roll back branch", Xa::Rollback).await
}

async fn decide(caller: Caller, path: BranchPath, action: &'static str, decision: fn(Xid) -> Xa) -> Result<StatusCode> {
    let BranchPath { vhost, xid } = path;
    caller.require(Duty::Administer)?;
    let found = caller.engine.in_doubt(&vhost)?.into_iter().find(|view| spell(&view.xid) == xid);
    let branch =
        found.ok_or_else(|| Failure::not_found(format!("no branch '{xid}' is in doubt in vhost '{vhost}'")))?;
    to_the_end(async move {
        Session::open(&caller, &vhost).await?.call(Command::Xa(Box::new(decision(branch.xid)))).await?;
        caller.audit(action, Some(&vhost), &xid);
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
