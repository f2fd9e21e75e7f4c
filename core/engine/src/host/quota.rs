//! Counts the queues of all virtual hosts together, for `limits.max-queues`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossdock_session::{Error, ErrorKind};

use crate::errors::Subject;

#[derive(Default)]
pub(crate) struct QueueCount(AtomicUsize);

impl QueueCount {
    pub(super) fn claim(&self, quota: Option<usize>, subject: Subject<'_>) -> Result<(), Error> {
        let quota = quota.unwrap_or(usize::MAX);
        self.0.fetch_update(Relaxed, Relaxed, |count| (count < quota).then_some(count + 1)).map(drop).map_err(|_| {
            let cause = format!(
                "cannot declare {subject}: the queue limit ({quota}) is reached; delete some or raise `limits.max-queues`"
            );
            Error::new(ErrorKind::LimitExceeded, cause)
        })
    }

    pub(super) fn claim_regardless(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    pub(super) fn release(&self, queues: usize) {
        self.0.fetch_sub(queues, Relaxed);
    }
}
