//! Leases: what becomes of a message that an HTTP client has received.

mod holder;
mod registry;

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use crossdock_session::{ConsumerId, Outcome, Retry};
pub(crate) use registry::Leases;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::holder::Wish;
use super::document::Failures;
use super::extract::{NoQuery, Path, within};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::extract::Query;

/// The one consumer of a session that holds leases.
pub(super) const CONSUMER: ConsumerId = ConsumerId(1);
const DEFAULT_LEASE_MS: u64 = 30_000;
const MAX_LEASE_MS: u64 = 3_600_000;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(ack))
        .routes(routes!(nack))
        .routes(routes!(reject))
        .routes(routes!(release))
        .routes(routes!(extend))
}

pub(super) fn length(lease_ms: Option<u64>) -> Result<Duration> {
    within("lease_ms", lease_ms.unwrap_or(DEFAULT_LEASE_MS), 1, MAX_LEASE_MS).map(Duration::from_millis)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Lease {
    /// As received. One that has ended, or is another user's, is not found.
    lease: String,
}

impl Lease {
    async fn ask(self, app: &App, caller: &Caller, wish: Wish) -> Result<StatusCode> {
        app.leases.ask(&caller.who, &self.lease, wish).await.map(|()| StatusCode::NO_CONTENT)
    }
}

/// Acknowledge a message
#[utoipa::path(
    post, path = "/v1/leases/{lease}/ack", tag = "transport", params(Lease),
    responses((status = 204, description = "It is gone, also after a crash"), Failures)
)]
async fn ack(State(app): State<App>, caller: Caller, Path(lease): Path<Lease>, _: NoQuery) -> Result<StatusCode> {
    lease.ask(&app, &caller, Wish::Settle(Outcome::Accept)).await
}

/// Give a message back as failed
///
/// It loses an attempt, and is redelivered under its queue's delay and limit.
#[utoipa::path(
    post, path = "/v1/leases/{lease}/nack", tag = "transport", params(Lease),
    responses((status = 204, description = "It is back, or out of attempts"), Failures)
)]
async fn nack(State(app): State<App>, caller: Caller, Path(lease): Path<Lease>, _: NoQuery) -> Result<StatusCode> {
    lease.ask(&app, &caller, Wish::Settle(Outcome::Retry(Retry::Returned))).await
}

/// Dead-letter a message
///
/// It is discarded if its queue names no place for dead letters.
#[utoipa::path(
    post, path = "/v1/leases/{lease}/reject", tag = "transport", params(Lease),
    responses((status = 204, description = "It has left its queue"), Failures)
)]
async fn reject(State(app): State<App>, caller: Caller, Path(lease): Path<Lease>, _: NoQuery) -> Result<StatusCode> {
    let status = lease.ask(&app, &caller, Wish::Settle(Outcome::Reject)).await?;
    // Even a transient dead letter goes through the log, and the client may look for it next.
    app.engine.synced().await;
    Ok(status)
}

/// Give a message back untried
///
/// It loses no attempt.
#[utoipa::path(
    post, path = "/v1/leases/{lease}/release", tag = "transport", params(Lease),
    responses((status = 204, description = "It is back"), Failures)
)]
async fn release(State(app): State<App>, caller: Caller, Path(lease): Path<Lease>, _: NoQuery) -> Result<StatusCode> {
    lease.ask(&app, &caller, Wish::Settle(Outcome::Release)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Extension {
    /// Counted from now.
    #[param(default = 30000, minimum = 1, maximum = 3600000)]
    lease_ms: Option<u64>,
}

/// Keep a message for longer
///
/// No lease can be made to last more than 12 hours in all.
#[utoipa::path(
    post, path = "/v1/leases/{lease}/extend", tag = "transport", params(Lease, Extension),
    responses((status = 204, description = "The lease has its new end"), Failures)
)]
async fn extend(
    State(app): State<App>,
    caller: Caller,
    Path(lease): Path<Lease>,
    Query(extension): Query<Extension>,
) -> Result<StatusCode> {
    lease.ask(&app, &caller, Wish::Extend(length(extension.lease_ms)?)).await
}
