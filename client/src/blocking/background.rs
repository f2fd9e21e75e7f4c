//! The thread that runs a blocking client's sockets and timers.
//!
//! It outlives everything that can wait on it, and owns its runtime, so that no caller's thread ever drops one.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use crate::{Client, ClientBuilder, Error, ErrorKind, Result};

const CLOSE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Background {
    runtime: Handle,
    /// Dropping the sender has the thread close the client, and end.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Background {
    pub(super) fn connect(settings: ClientBuilder) -> Result<(Self, Client)> {
        check_may_block()?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
        let handle = runtime.handle().clone();
        let ((report, connected), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
        let thread = thread::Builder::new()
            .name("crossdock-client".into())
            .spawn(move || runtime.block_on(keep_client(settings, report, stopped)))
            .map_err(cannot_start)?;
        let background = Self { runtime: handle, thread: Some((stop, thread)) };
        let client = connected.blocking_recv().map_err(|_| Error::closed("runtime"))??;
        Ok((background, client))
    }

    pub(super) fn wait<T>(&self, call: impl IntoFuture<Output = Result<T>>) -> Result<T> {
        check_may_block()?;
        self.runtime.block_on(async { call.await })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.thread.take() else { return };
        drop(stop);
        if check_may_block().is_ok() {
            // A panic on that thread has been printed already.
            _ = thread.join();
        }
    }
}

async fn keep_client(settings: ClientBuilder, report: oneshot::Sender<Result<Client>>, stop: oneshot::Receiver<()>) {
    let connected = settings.connect().await;
    _ = report.send(connected.clone());
    let Ok(client) = connected else { return };
    _ = stop.await;
    match tokio::time::timeout(CLOSE_LIMIT, client.close()).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!(%error, "a dropped client did not close cleanly"),
        Err(_) => tracing::warn!("a dropped client did not close in {CLOSE_LIMIT:?}; unconfirmed sends may be lost"),
    }
}

/// Tokio panics if an async thread blocks, and has no way to tell one from a thread of `spawn_blocking`.
fn check_may_block() -> Result<()> {
    if Handle::try_current().is_err() {
        return Ok(());
    }
    Err(Error::misplaced(
        "the blocking client was called inside a Tokio runtime; use `crossdock_client::Client`, or a `std::thread`",
    ))
}

fn cannot_start(error: io::Error) -> Error {
    Error::new(ErrorKind::Unreachable, format_args!("cannot start the client's thread: {error}"))
}
