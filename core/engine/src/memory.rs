//! Counts the memory that messages take, and holds producers back when it passes the limit.
//!
//! A message counts once for each queue that holds it, so the count errs on the high side.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::mailbox::Mailbox;

pub(crate) struct MemoryGauge {
    limit: AtomicUsize,
    used: AtomicUsize,
    /// Changed only under the lock of `blocked`.
    alarm: AtomicBool,
    blocked: Mutex<Vec<Weak<Mailbox>>>,
}

impl MemoryGauge {
    pub(crate) fn new(limit: usize) -> Self {
        let (used, alarm, blocked) = <_>::default();
        Self { limit: AtomicUsize::new(limit), used, alarm, blocked }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.load(SeqCst)
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        self.limit.store(limit, SeqCst);
        self.review();
    }

    /// Records that something which weighed `before` now weighs `after`.
    pub(crate) fn change(&self, before: usize, after: usize) {
        if before == after {
            return;
        }
        let change = after.wrapping_sub(before);
        let used = self.used.fetch_add(change, SeqCst).wrapping_add(change);
        if self.calls_for_alarm(used) != self.is_alarmed() {
            self.review();
        }
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    pub(crate) fn is_alarmed(&self) -> bool {
        self.alarm.load(SeqCst)
    }

    /// Whether the alarm is on. If so, `mailbox` is signalled when it goes off.
    pub(crate) fn block(&self, mailbox: &Arc<Mailbox>) -> bool {
        if !self.is_alarmed() {
            return false;
        }
        let mut blocked = self.blocked.lock();
        blocked.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(mailbox));
        blocked.push(Arc::downgrade(mailbox));
        self.is_alarmed()
    }

    /// The alarm ends a little under the limit, so that it does not flap.
    fn calls_for_alarm(&self, used: usize) -> bool {
        let limit = self.limit();
        used > if self.is_alarmed() { limit - limit / 10 } else { limit }
    }

    fn review(&self) {
        let mut blocked = self.blocked.lock();
        // A change that raced with the flip saw the old alarm and asked for no review, so look again after each flip.
        while self.calls_for_alarm(self.used()) != self.is_alarmed() {
            if self.alarm.fetch_not(SeqCst) {
                tracing::info!("messages are under the memory limit again; producers resume");
                blocked.drain(..).filter_map(|mailbox| mailbox.upgrade()).for_each(|mailbox| mailbox.signal());
            } else {
                tracing::warn!(limit = self.limit(), "messages have reached `limits.memory`; producers are blocked");
            }
        }
    }
}
