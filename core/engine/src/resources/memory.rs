//! Counts the memory that messages take, and holds producers back when it passes the limit.
//!
//! A message counts once for each queue that holds it, so the count errs on the high side.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use crate::locks::Mutex;
use crate::mailbox::{Mailbox, Waiters};

/// The amounts by which paging works, as weights. They shrink with a small limit.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    /// Less than this takes no more memory than a page would.
    pub(crate) floor: usize,
    /// Arrivals are looked at when they come to this.
    pub(crate) run: usize,
    /// The most that is read back at once.
    pub(crate) load: usize,
    /// How far a queue's consumers may fall behind before it pages.
    pub(crate) ahead: usize,
}

/// So that a tiny limit does not stall a client that acknowledges some thousands at a time.
const MIN_HOARD: usize = 8 << 20;

const FINE: u8 = 0;
/// What is on its way to the disk has filled the rest. That passes by itself, so nobody is told.
const BUSY: u8 = 1;
const ALARMED: u8 = 2;

pub(crate) struct MemoryGauge {
    limit: AtomicUsize,
    /// In queues, sessions and branches.
    resident: AtomicUsize,
    /// In the log, or waiting to be spooled.
    in_transit: AtomicUsize,
    /// Changed only under the lock of `held_back`.
    level: AtomicU8,
    held_back: Mutex<Waiters>,
}

impl MemoryGauge {
    pub(crate) fn new(limit: usize) -> Self {
        let (resident, in_transit, level, held_back) = <_>::default();
        Self { limit: AtomicUsize::new(limit), resident, in_transit, level, held_back }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.load(SeqCst)
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        self.limit.store(limit, SeqCst);
        self.review();
    }

    pub(crate) fn sizes(&self) -> Sizes {
        let load = (self.limit() / 32).clamp(64, 1 << 20);
        Sizes { floor: load / 64, run: load / 4, load, ahead: (self.limit() / 16).clamp(load, 16 << 20) }
    }

    /// The most that one session's unsettled messages, or one queue's delayed ones, take while memory is short.
    pub(crate) fn largest_hoard(&self) -> usize {
        (self.limit() / 2).max(MIN_HOARD)
    }

    /// Records that something which weighed `before` now weighs `after`.
    pub(crate) fn change(&self, before: usize, after: usize) {
        self.adjust(&self.resident, before, after);
    }

    pub(crate) fn change_in_transit(&self, before: usize, after: usize) {
        self.adjust(&self.in_transit, before, after);
    }

    fn adjust(&self, count: &AtomicUsize, before: usize, after: usize) {
        if before != after {
            count.fetch_add(after.wrapping_sub(before), SeqCst);
            if self.due_level() != self.level.load(SeqCst) {
                self.review();
            }
        }
    }

    pub(crate) fn used(&self) -> usize {
        self.resident.load(SeqCst) + self.in_transit()
    }

    pub(crate) fn in_transit(&self) -> usize {
        self.in_transit.load(SeqCst)
    }

    /// From here on, transient messages are paged too.
    pub(crate) fn is_pressed(&self) -> bool {
        self.resident.load(SeqCst) > self.limit() / 4 * 3
    }

    /// Paging that pressure has started goes on until this.
    pub(crate) fn is_relieved(&self) -> bool {
        self.resident.load(SeqCst) <= self.limit() / 2
    }

    /// With what is on its way to the disk.
    pub(crate) fn is_full(&self) -> bool {
        self.level.load(SeqCst) != FINE
    }

    pub(crate) fn is_alarmed(&self) -> bool {
        self.level.load(SeqCst) == ALARMED
    }

    /// Whether producers must wait. If so, `mailbox` is signalled when anything changes about that.
    pub(crate) fn holds_back(&self, mailbox: &Arc<Mailbox>) -> bool {
        if !self.is_full() {
            return false;
        }
        let mut held_back = self.held_back.lock();
        held_back.add(mailbox);
        self.is_full()
    }

    /// A level ends a little under the limit, so that it does not flap.
    fn due_level(&self) -> u8 {
        let (limit, level) = (self.limit(), self.level.load(SeqCst));
        let bound = |of| if level >= of { limit - limit / 10 } else { limit };
        match self.resident.load(SeqCst) {
            resident if resident > bound(ALARMED) => ALARMED,
            resident if resident + self.in_transit() > bound(BUSY) => BUSY,
            _ => FINE,
        }
    }

    fn review(&self) {
        let mut held_back = self.held_back.lock();
        // A change that raced with this one saw the old level and asked for no review, so look again after each.
        loop {
            let level = self.due_level();
            match self.level.swap(level, SeqCst) {
                before if before == level => return,
                ALARMED => tracing::info!("messages are under the memory limit again; producers resume"),
                _ if level == ALARMED => {
                    let limit = self.limit();
                    tracing::warn!(limit, "messages that cannot be paged fill `limits.memory`; producers are blocked");
                }
                _ => {}
            }
            held_back.wake();
        }
    }
}
