//! What a node does when its disk fails: it waits out what may pass, and ends on anything else.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossdock_engine::store::{StoreError, Unavailable};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const RETRY_AFTER: Duration = Duration::from_millis(250);
/// Ten seconds of them.
const BRIEF_RETRIES: usize = 40;

/// The first failure of the disk, which ends the node. openraft would keep only its text.
#[derive(Clone, Default)]
pub(crate) struct Failure {
    first: Arc<Mutex<Option<StoreError>>>,
    has_happened: CancellationToken,
    is_stopping: CancellationToken,
}

impl Failure {
    pub(crate) fn report(&self, error: impl Into<StoreError>) -> io::Error {
        let error = error.into();
        let for_openraft = io::Error::other(error.to_string());
        self.first.lock().get_or_insert(error);
        self.has_happened.cancel();
        for_openraft
    }

    /// Tries `work` again for as long as it finds no space or no file handle. It blocks.
    pub(super) fn wait_out<T>(&self, mut work: impl FnMut() -> Result<T, StoreError>) -> Result<T, StoreError> {
        let mut has_failed = false;
        loop {
            match work() {
                Err(error) if error.is::<Unavailable>() && !self.is_stopping.is_cancelled() => {
                    if !std::mem::replace(&mut has_failed, true) {
                        tracing::error!(%error, "this node stores nothing until that has passed");
                    }
                    std::thread::sleep(RETRY_AFTER);
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn stop_waiting(&self) {
        self.is_stopping.cancel();
    }

    pub(crate) async fn happened(&self) {
        self.has_happened.cancelled().await;
    }

    pub(crate) fn take(&self) -> Option<StoreError> {
        self.first.lock().take()
    }
}

/// Like [`Failure::wait_out`], but only for a while: for work that another node may be better placed to do.
pub(crate) fn wait_out_briefly(mut work: impl FnMut() -> Result<(), StoreError>) -> Result<(), StoreError> {
    for _ in 0..BRIEF_RETRIES {
        match work() {
            Err(error) if error.is::<Unavailable>() => std::thread::sleep(RETRY_AFTER),
            outcome => return outcome,
        }
    }
    work()
}
