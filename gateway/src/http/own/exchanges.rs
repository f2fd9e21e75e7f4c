//! Exchanges' counts.

use axum::Json;
use axum::extract::State;
use crossdock_message::Name;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::counts::{self, Sample};
use super::document::Failures;
use super::extract::{InHost, NoQuery, Page, Path};
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::Result;
use crate::http::extract::{Query, exchange_in_path};
use crate::statistics::{Rates, Subject};

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(list_exchanges)).routes(routes!(get_exchange_history))
}

#[derive(Serialize, ToSchema)]
struct Exchange {
    /// Empty for the default exchange.
    name: String,
    #[serde(rename = "type")]
    kind: String,
    published: u64,
    /// How many of those no queue took.
    unroutable: u64,
    rates: Rates,
}

/// List exchanges, by name
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/exchanges", tag = "exchanges", params(InHost, Page),
    responses((status = 200, description = "The exchanges", body = Vec<Exchange>), Failures)
)]
async fn list_exchanges(
    State(app): State<App>,
    caller: Caller,
    Path(InHost { vhost }): Path<InHost>,
    Query(page): Query<Page>,
) -> Result<Json<Vec<Exchange>>> {
    caller.require_sight(&vhost)?;
    let exchanges = page.of(app.engine.exchanges(&vhost)?)?.map(|view| Exchange {
        rates: app.statistics.rates(Subject::Exchange { host: &vhost, name: &view.spec.name }),
        name: view.spec.name.into(),
        kind: view.spec.kind.into(),
        published: view.published,
        unroutable: view.unroutable,
    });
    Ok(Json(exchanges.collect()))
}

/// An exchange's history
///
/// Needs the role `management` there, or `monitoring`.
#[utoipa::path(
    get, path = "/v1/vhosts/{vhost}/exchanges/{exchange}/history", tag = "exchanges",
    params(InHost, ("exchange" = String, Path, description = "Its name, or `amq.default`")),
    responses((status = 200, description = "Samples, the oldest first", body = Vec<Sample>), Failures)
)]
async fn get_exchange_history(
    State(app): State<App>,
    caller: Caller,
    Path((vhost, exchange)): Path<(String, Name)>,
    _: NoQuery,
) -> Result<Json<Vec<Sample>>> {
    caller.require_sight(&vhost)?;
    let name = caller.find_exchange(&vhost, &exchange_in_path(exchange))?.spec.name;
    Ok(counts::history(&app, Subject::Exchange { host: &vhost, name: &name }))
}
