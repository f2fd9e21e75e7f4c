//! A backup of the running broker: an export of one moment, streamed as fast as the client takes it.

use std::io::{self, BufWriter, Write};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use bytes::Bytes;
use crossdock_engine::access::Duty;
use crossdock_message::CHUNK_BYTES;
use futures_util::stream;
use tokio::sync::mpsc;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::document::{Error, Failures};
use super::extract::NoQuery;
use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};

const PIECES_AHEAD: usize = 4;

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(get_backup))
}

/// Back up everything that is durable
///
/// It is of one moment, after all that has been confirmed, and `crossdock data import` loads it into any store. It has
/// every virtual host's messages and the hashes of passwords, and needs the role `administrator`.
#[utoipa::path(
    get, path = "/v1/backup", tag = "broker",
    responses(
        (status = 200, description = "The export. One that fails is cut short", content_type = "application/octet-stream"),
        Failures,
        (status = 503, description = "The store is away", body = Error),
    )
)]
async fn get_backup(caller: Caller, _: NoQuery) -> Result<impl IntoResponse> {
    caller.require(Duty::Administer)?;
    let snapshot = caller.engine.snapshot().await;
    let snapshot = snapshot.map_err(|error| Failure::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    caller.audit("back up", None, "all data");
    let (sender, mut pieces) = mpsc::channel(PIECES_AHEAD);
    tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, Pipe(&sender));
        match crossdock_store::tools::export(&snapshot, &mut out)
            .and_then(|summary| Ok(out.flush().map(|()| summary)?))
        {
            Ok(summary) => tracing::info!("backed up {summary}"),
            Err(error) => {
                tracing::warn!(%error, "a backup was cut short");
                let _ = sender.blocking_send(Err(io::Error::other(error)));
            }
        }
    });
    let body = Body::from_stream(stream::poll_fn(move |cx| pieces.poll_recv(cx)));
    Ok(([(CONTENT_TYPE, "application/octet-stream")], body))
}

struct Pipe<'a>(&'a mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::Error::new(io::ErrorKind::BrokenPipe, "the client has gone"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
