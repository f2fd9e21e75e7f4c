//! Counts something that may happen in floods, and says when it is time to log it again.

use std::time::Duration;

use crossdock_message::Timestamp;

use crate::locks::Mutex;

const LOG_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Tally(Mutex<(u64, Timestamp)>);

impl Tally {
    /// Gives the total, if it should be logged.
    pub(super) fn count(&self, now: Timestamp) -> Option<u64> {
        let (total, next_log) = &mut *self.0.lock();
        *total += 1;
        (*next_log <= now).then(|| {
            *next_log = now + LOG_INTERVAL;
            *total
        })
    }
}
