//! Keeps foreign web pages out, and tells browsers which pages may read the answers (CORS).
//!
//! A page whose DNS name has been pointed at this machine looks to a browser like the console at a real host name. So
//! a page from the request's own host is let in, but only a host name that is known to be ours may carry `guest`.

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use crossdock_engine::Peer;

use super::App;
use super::error::Failure;

pub(super) async fn guard(State(app): State<App>, request: Request, next: Next) -> Response {
    let origin = request.headers().get(header::ORIGIN).cloned();
    let allowed = origin.clone().filter(|origin| app.origins.read().allows(origin.as_bytes()));
    let is_preflight =
        request.method() == Method::OPTIONS && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    let mut response = match (&origin, &allowed) {
        (Some(foreign), None) if !is_own(foreign, &request) => {
            let foreign = String::from_utf8_lossy(foreign.as_bytes());
            Failure::forbidden(format!("the origin {foreign:?} is not in `web.allowed-origins`")).into_response()
        }
        (_, Some(_)) if is_preflight => preflight(request.headers()),
        _ => next.run(request).await,
    };
    let headers = response.headers_mut();
    headers.append(header::VARY, HeaderValue::from_static("origin"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if let Some(origin) = allowed {
        // Not `Allow-Credentials`: a page brings a login of its own, and cannot read by the browser's.
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    }
    response
}

fn is_own(origin: &HeaderValue, request: &Request) -> bool {
    let is_encrypted = request.extensions().get::<Peer>().is_some_and(|peer| peer.is_encrypted);
    // A proxy may have taken the TLS off.
    let origin = origin.as_bytes();
    let authority = origin.strip_prefix(b"https://").or(origin.strip_prefix(b"http://").filter(|_| !is_encrypted));
    let host = request.headers().get(header::HOST);
    authority.zip(host).is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host.as_bytes()))
}

fn preflight(asked: &HeaderMap) -> Response {
    let mut headers = HeaderMap::new();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, PUT, POST, DELETE"));
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    if let Some(names) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    (StatusCode::NO_CONTENT, headers).into_response()
}

/// Whether a request that arrives from loopback was also meant for this machine, and sent from it.
pub(super) fn is_truly_local(request: &Parts, app: &App) -> bool {
    let is_relayed = ["forwarded", "x-forwarded-for", "x-real-ip"].iter().any(|it| request.headers.contains_key(*it));
    let is_ours = |host: &HeaderValue| host.to_str().is_ok_and(|host| app.origins.read().trusts_host(host));
    !is_relayed && request.headers.get(header::HOST).is_none_or(is_ours)
}
