//! When the samples were taken. All series share it, and it alone decides how much history there is.

use std::time::Duration;

use crossdock_message::Timestamp;

pub(super) const INTERVAL: Duration = Duration::from_secs(2);
/// Every sample is kept for five minutes.
const FINE_TICKS: Tick = 150;
/// After that one a minute is.
pub(super) const COARSE_STRIDE: Tick = 30;
/// For two hours.
const KEPT_TICKS: Tick = 3600;

/// The number of a sample.
pub(super) type Tick = u64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Moment {
    pub(super) tick: Tick,
    /// Rates go by this, because the time of day can jump.
    pub(super) elapsed: Duration,
    pub(super) time: Timestamp,
}

#[derive(Default)]
pub(super) struct Timeline(Vec<Moment>);

impl Timeline {
    pub(super) fn advance(&mut self, elapsed: Duration, time: Timestamp) -> Tick {
        let now = self.0.last().map_or(0, |last| last.tick + 1);
        self.0.retain(|moment| {
            let age = now - moment.tick;
            age <= FINE_TICKS || (age <= KEPT_TICKS && moment.tick.is_multiple_of(COARSE_STRIDE))
        });
        self.0.push(Moment { tick: now, elapsed, time });
        now
    }

    pub(super) fn newest_first(&self) -> impl Iterator<Item = Moment> {
        self.0.iter().rev().copied()
    }
}
