//! Decides when a socket naps. Nothing says whether a client is waiting for us, so it compares the client's rate with
//! naps to its rate without, and gives them up if they hold it back.

use std::time::{Duration, Instant};

/// The least time over which a rate counts.
const SAMPLE: Duration = Duration::from_millis(40);
/// After this, the rate without naps is taken anew.
const STRETCH: Duration = Duration::from_secs(2);
/// With fewer, a nap would save hardly any.
const BUSY_READS_A_SECOND: f64 = 2000.0;
/// Of the rate without naps: what must be kept up over a sample, and what shows at once that a client is waiting.
const KEPT_UP: f64 = 0.75;
const STALLED: f64 = 0.15;
/// The first reads of a stretch prove nothing.
const READS_TO_STALL: u32 = 4;
/// Each failure in a row doubles the samples before the next try, up to this power of two.
const MAX_FAILURES: u32 = 8;

pub(super) struct Pace {
    since: Instant,
    bytes: usize,
    reads: u32,
    /// In bytes a second, while it naps.
    rate_without: Option<f64>,
    failures: u32,
    samples_to_wait: u32,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Self {
        Self { since: now, bytes: 0, reads: 0, rate_without: None, failures: 0, samples_to_wait: 0 }
    }

    /// Call after each read that has emptied the socket.
    pub(super) fn wants_nap(&mut self, now: Instant, bytes: usize) -> bool {
        (self.bytes, self.reads) = (self.bytes + bytes, self.reads + 1);
        let elapsed = now - self.since;
        let rate = self.bytes as f64 / elapsed.as_secs_f64();
        self.rate_without = match self.rate_without {
            None if elapsed < SAMPLE => return false,
            None if self.samples_to_wait > 0 => {
                self.samples_to_wait -= 1;
                None
            }
            None => (f64::from(self.reads) / elapsed.as_secs_f64() >= BUSY_READS_A_SECOND).then_some(rate),
            Some(_) if elapsed >= STRETCH => {
                self.failures = 0;
                None
            }
            Some(without) if rate >= without * if elapsed < SAMPLE { STALLED } else { KEPT_UP } => return true,
            Some(_) if elapsed < SAMPLE && self.reads < READS_TO_STALL => return true,
            Some(_) => {
                // One that has lasted has more likely met a change in the load.
                self.failures = if elapsed > 2 * SAMPLE { 0 } else { MAX_FAILURES.min(self.failures + 1) };
                self.samples_to_wait = (1 << self.failures) / 2;
                None
            }
        };
        (self.since, self.bytes, self.reads) = (now, 0, 0);
        self.rate_without.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a client that writes a frame every `gap`, but at most `window` of them unanswered. Gives the share of a
    /// minute that is spent in naps.
    fn share_of_naps(gap: Duration, window: u32) -> f64 {
        let (start, nap, minute) = (Instant::now(), Duration::from_millis(2), Duration::from_secs(60));
        let (mut pace, mut now, mut frames, mut napped) = (Pace::new(start), start, 1, Duration::ZERO);
        while now < start + minute {
            let naps = pace.wants_nap(now, 100 * frames as usize);
            now += if naps { nap } else { gap };
            napped += if naps { nap } else { Duration::ZERO };
            frames = if naps { window.min(nap.div_duration_f64(gap) as u32) } else { 1 };
        }
        napped.div_duration_f64(minute)
    }

    #[test]
    fn a_client_that_streams_is_read_in_batches() {
        assert!(share_of_naps(Duration::from_micros(50), 1000) > 0.95);
    }

    #[test]
    fn a_client_that_waits_for_answers_is_hardly_held_back() {
        assert!(share_of_naps(Duration::from_micros(50), 1) < 0.003);
        assert!(share_of_naps(Duration::from_micros(50), 20) < 0.02);
    }

    #[test]
    fn a_quiet_client_never_waits() {
        assert_eq!(share_of_naps(Duration::from_millis(1), 1000), 0.0);
    }
}
