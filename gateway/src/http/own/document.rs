//! The OpenAPI document: what it says beside the routes, and the route that serves it.

use axum::Extension;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use bytes::Bytes;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{IntoResponses, OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::extract::NoQuery;
use crate::http::App;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Crossdock",
        description = "Management, and HTTP as a transport. Names in a path are percent-encoded, and times are Unix \
                       milliseconds. An unknown query key or JSON key is refused."
    ),
    components(schemas(Error)),
    security(("basic" = []), ("bearer" = []))
)]
struct Outline;

pub(super) fn outline() -> utoipa::openapi::OpenApi {
    let mut outline = Outline::openapi();
    // Or the package's empty one would be shown.
    outline.info.license = None;
    let components = outline.components.get_or_insert_default();
    components.add_security_scheme("basic", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic)));
    components.add_security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    outline
}

/// Why a request failed.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `Failure` writes")]
pub(super) struct Error {
    /// The kind of failure, in RabbitMQ's words.
    error: String,
    /// The cause, for a person.
    reason: String,
}

/// What any route that needs a login may answer.
#[derive(IntoResponses)]
#[expect(dead_code, reason = "it describes what `Failure` writes")]
pub(super) enum Failures {
    /// A key is unknown, or a value is invalid or over its limit.
    #[response(status = 400)]
    Invalid(Error),
    /// The login is missing or wrong.
    #[response(status = 401)]
    NotLoggedIn(Error),
    /// The user lacks a role or a right, or the request comes from a foreign web page.
    #[response(status = 403)]
    Forbidden(Error),
    /// Something that the request names does not exist.
    #[response(status = 404)]
    NotFound(Error),
}

#[derive(Clone)]
pub(super) struct Document(Bytes);

impl Document {
    pub(super) fn of(description: &utoipa::openapi::OpenApi) -> Self {
        Self(serde_json::to_vec(description).expect("its keys are all text").into())
    }
}

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_document))
}

/// This document
#[utoipa::path(
    get, path = "/v1/openapi.json", tag = "broker", security(()),
    responses((status = 200, description = "An OpenAPI 3.1 document", body = Object))
)]
async fn get_document(Extension(Document(json)): Extension<Document>, _: NoQuery) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], json)
}
