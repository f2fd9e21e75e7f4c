//! Crossdock's own routes, under `/v1`.
//!
//! A route gets into the router only with its description, so the OpenAPI document cannot leave one out.

mod backup;
mod branches;
mod bridges;
mod broker;
mod cluster;
mod connections;
mod counts;
mod document;
mod exchanges;
mod extract;
mod hosts;
mod leases;
mod message;
mod queues;
mod receive;
mod send;
mod subscriptions;
mod target;
mod traces;
mod waiting;

use axum::{Extension, Router};
pub(crate) use leases::Leases;
use utoipa_axum::router::OpenApiRouter;

use self::document::Document;
use super::App;

pub(super) fn router() -> Router<App> {
    let parts = [
        document::routes(),
        broker::routes(),
        backup::routes(),
        cluster::routes(),
        connections::routes(),
        hosts::routes(),
        queues::routes(),
        waiting::routes(),
        exchanges::routes(),
        subscriptions::routes(),
        branches::routes(),
        traces::routes(),
        bridges::routes(),
        send::routes(),
        receive::routes(),
        leases::routes(),
    ];
    let all = parts.into_iter().fold(OpenApiRouter::with_openapi(document::outline()), OpenApiRouter::merge);
    let (router, description) = all.split_for_parts();
    router.layer(Extension(Document::of(&description)))
}
