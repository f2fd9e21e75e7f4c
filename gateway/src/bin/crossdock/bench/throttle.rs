//! Holds producers back: to what the consumers have received, and to a fixed rate.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// Counts the messages that are on their way, so that a run measures a flow and not a growing backlog.
pub(super) struct Traffic {
    sent: AtomicU64,
    received: AtomicU64,
    /// The level that someone waits for. Those who wait at one time all wait for the same.
    awaited: AtomicI64,
    fallen: Notify,
    has_one_thread: bool,
}

impl Traffic {
    const NOTHING_AWAITED: i64 = i64::MIN;

    pub(super) fn new(has_one_thread: bool) -> Self {
        Self {
            has_one_thread,
            sent: 0.into(),
            received: 0.into(),
            awaited: Self::NOTHING_AWAITED.into(),
            fallen: Notify::new(),
        }
    }

    pub(super) fn sent(&self) -> u64 {
        self.sent.load(SeqCst)
    }

    pub(super) fn received(&self) -> u64 {
        self.received.load(SeqCst)
    }

    /// Below zero if the broker has repeated messages.
    pub(super) fn in_flight(&self) -> i64 {
        self.sent() as i64 - self.received() as i64
    }

    pub(super) fn count_send(&self) {
        self.count(&self.sent);
    }

    pub(super) fn count_receipt(&self) {
        self.count(&self.received);
        if self.in_flight() <= self.awaited.load(SeqCst) {
            self.awaited.store(Self::NOTHING_AWAITED, SeqCst);
            self.fallen.notify_waiters();
        }
    }

    /// A locked addition costs a thirtieth of what the client spends on a message, and one thread needs none.
    fn count(&self, counter: &AtomicU64) {
        if self.has_one_thread {
            counter.store(counter.load(Relaxed) + 1, Relaxed);
        } else {
            counter.fetch_add(1, SeqCst);
        }
    }

    pub(super) async fn fall_to(&self, level: i64) {
        loop {
            let fallen = self.fallen.notified();
            self.awaited.store(level, SeqCst);
            if self.in_flight() <= level {
                return;
            }
            fallen.await;
        }
    }
}

/// When each message of a fixed-rate run is due.
///
/// A thread rings for each, because the runtime's timers round up to a millisecond, far more than is being measured.
pub(super) struct Metronome {
    start: Instant,
    rate: u32,
    tick: Notify,
}

impl Metronome {
    pub(super) fn start(start: Instant, rate: u32) -> std::io::Result<Arc<Self>> {
        let metronome = Arc::new(Self { start, rate, tick: Notify::new() });
        let weak = Arc::downgrade(&metronome);
        thread::Builder::new().name("metronome".into()).spawn(move || Self::ring(&weak))?;
        Ok(metronome)
    }

    /// Waits for the run's message of this number, and tells how long after the start it was due.
    pub(super) async fn wait_for(&self, number: u64) -> Duration {
        let due = self.due(number);
        loop {
            let tick = self.tick.notified();
            if self.start.elapsed() >= due {
                return due;
            }
            tick.await;
        }
    }

    fn due(&self, number: u64) -> Duration {
        Duration::from_secs(number) / self.rate
    }

    fn ring(weak: &Weak<Self>) {
        while let Some(metronome) = weak.upgrade() {
            let now = metronome.start.elapsed();
            metronome.tick.notify_waiters();
            let next = metronome.due((now * metronome.rate).as_secs() + 1);
            thread::sleep(next.saturating_sub(metronome.start.elapsed()));
        }
    }
}
