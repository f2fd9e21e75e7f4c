//! Work that does not run in its request's own task.

use axum::http::StatusCode;
use tokio::task::JoinError;

use super::error::{Failure, Result};

/// Runs work that grows with the number of queues or connections away from the threads that carry traffic.
pub(super) async fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

/// Runs `work` in a task, so that a client that hangs up cannot leave it half done and out of the audit log.
pub(super) async fn to_the_end<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(failed)?
}

fn failed(_: JoinError) -> Failure {
    Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the request failed; see the broker's log")
}
