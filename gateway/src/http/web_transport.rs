//! Tells a page which certificate to expect over WebTransport. It needs no login, since every handshake shows as much.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Json, Router};
use crossdock_engine::Peer;
use serde_json::json;

use super::App;
use super::error::{Failure, Result};

pub(super) fn router() -> Router<App> {
    Router::new().route("/webtransport", get(certificate_hash))
}

async fn certificate_hash(State(app): State<App>, Extension(peer): Extension<Peer>) -> Result<impl IntoResponse> {
    let hash = app.browser_certificate.get().map(|certificate| certificate.hash());
    if let (Some(_), Some(via)) = (&hash, &peer.via) {
        let reason = format!(
            "only the leader tells the hash of its certificate; that of node {} is in its log, or set `tls.certificate`",
            via.node
        );
        return Err(Failure::new(StatusCode::CONFLICT, reason));
    }
    Ok(([(CACHE_CONTROL, "no-store")], Json(json!({ "sha256": hash }))))
}
