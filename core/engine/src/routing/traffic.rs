//! Counts what clients send to each exchange. A session counts for itself, and adds that up once a turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub(crate) struct Traffic {
    published: AtomicU64,
    unroutable: AtomicU64,
}

impl Traffic {
    fn add(&self, published: u64, unroutable: u64) {
        self.published.fetch_add(published, Relaxed);
        if unroutable > 0 {
            self.unroutable.fetch_add(unroutable, Relaxed);
        }
    }

    pub(crate) fn published(&self) -> u64 {
        self.published.load(Relaxed)
    }

    pub(crate) fn unroutable(&self) -> u64 {
        self.unroutable.load(Relaxed)
    }
}

/// What a session has sent to one exchange, and not yet added to that exchange's [`Traffic`].
#[derive(Default)]
pub(crate) struct Meter {
    traffic: Option<Arc<Traffic>>,
    published: u64,
    unroutable: u64,
}

impl Meter {
    /// Call whenever the next message may be for another exchange.
    pub(crate) fn aim(&mut self, traffic: &Arc<Traffic>) {
        if !self.traffic.as_ref().is_some_and(|last| Arc::ptr_eq(last, traffic)) {
            self.flush();
            self.traffic = Some(Arc::clone(traffic));
        }
    }

    pub(crate) fn count(&mut self, is_unroutable: bool) {
        self.published += 1;
        self.unroutable += u64::from(is_unroutable);
    }

    pub(crate) fn flush(&mut self) {
        if let Some(traffic) = self.traffic.as_ref().filter(|_| self.published > 0) {
            traffic.add(std::mem::take(&mut self.published), std::mem::take(&mut self.unroutable));
        }
    }
}
