//! RabbitMQ's management API, in its shapes, with its status codes and its roles.
//!
//! A field that Crossdock has no figure for is left out, never made up.

mod absent;
mod bindings;
mod change;
mod channels;
mod checks;
mod connections;
mod definitions;
mod exchanges;
mod figures;
mod get;
mod hosts;
mod lenient;
mod listing;
mod node;
mod overview;
mod permissions;
mod policies;
mod publish;
mod queues;
mod scope;
mod users;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::MethodRouter;
pub(super) use node::name as node_name;

use super::App;

/// The release whose API this follows. Clients choose their routes by it.
const RABBITMQ_VERSION: &str = "4.2.0";

/// Paths below `/api/`.
type Routes = Vec<(&'static str, MethodRouter<App>)>;

pub(super) fn router() -> Router<App> {
    let routes = [
        absent::routes(),
        bindings::routes(),
        channels::routes(),
        checks::routes(),
        connections::routes(),
        definitions::routes(),
        exchanges::routes(),
        get::routes(),
        hosts::routes(),
        node::routes(),
        overview::routes(),
        permissions::routes(),
        policies::routes(),
        publish::routes(),
        queues::routes(),
        users::routes(),
    ];
    let mut router = Router::new();
    for (path, methods) in routes.into_iter().flatten() {
        // RabbitMQ overlooks a final slash, and clients rely on it.
        router = router.route(&format!("/api/{path}/"), methods.clone()).route(&format!("/api/{path}"), methods);
    }
    router.route_layer(map_response(refuse_as_rabbitmq))
}

/// RabbitMQ answers a missing role or right with 401.
async fn refuse_as_rabbitmq(mut response: Response) -> Response {
    if response.status() == StatusCode::FORBIDDEN {
        *response.status_mut() = StatusCode::UNAUTHORIZED;
    }
    response
}
