//! Serves the console, whose files are part of the binary. They hold no data, so they need no login.

use std::sync::LazyLock;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use sha2::{Digest, Sha256};

use super::App;

/// The page may load only its own files and call only this broker, and no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_bytes!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &[u8])] = files![
    "api.js",
    "dom.js",
    "format.js",
    "health.js",
    "icon.svg",
    "index.html",
    "keys.js",
    "live.js",
    "main.js",
    "messages/actions.js",
    "messages/body.js",
    "messages/browser.js",
    "messages/reader.js",
    "messages/send.js",
    "pages/bridges.js",
    "pages/cluster.js",
    "pages/connections.js",
    "pages/exchanges.js",
    "pages/login.js",
    "pages/overview.js",
    "pages/queue.js",
    "pages/queues.js",
    "pages/scheduled.js",
    "pages/subscriptions.js",
    "route.js",
    "shell.js",
    "style/base.css",
    "style/controls.css",
    "style/data.css",
    "style/layout.css",
    "ui/chart.js",
    "ui/dialog.js",
    "ui/icons.js",
    "ui/table.js",
    "ui/widgets.js",
];

/// One tag for all the files, so that a browser never mixes those of two builds.
static ETAG: LazyLock<String> = LazyLock::new(|| {
    let digest = FILES.iter().fold(Sha256::new(), |hash, (_, content)| hash.chain_update(content)).finalize();
    format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(&digest[..12]))
});

pub(super) fn router() -> Router<App> {
    FILES.iter().fold(Router::new(), |router, &(name, content)| {
        let path = if name == "index.html" { "/".into() } else { format!("/console/{name}") };
        router.route(&path, get(move |request: HeaderMap| async move { serve(name, content, &request) }))
    })
}

fn serve(name: &str, content: &'static [u8], request: &HeaderMap) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type(name)),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, ETAG.as_str()),
    ];
    if request.get(header::IF_NONE_MATCH).is_some_and(|tag| tag == ETAG.as_str()) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, content).into_response()
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    }
}
