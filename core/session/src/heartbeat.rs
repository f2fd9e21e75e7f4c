//! Heart-beats in both directions.
//!
//! Each deadline counts from the last traffic rather than ticking, so a delivery never makes a beat late.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    speak_every: Option<Duration>,
    give_up_after: Option<Duration>,
    spoke: Instant,
    heard: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pulse {
    Fine,
    /// Send a beat now; it has been counted.
    Beat,
    /// Nothing has been heard for this long, which is too long.
    PeerSilent(Duration),
}

impl Heartbeat {
    pub fn new(now: Instant, speak_every: Option<Duration>, give_up_after: Option<Duration>) -> Self {
        Self { speak_every, give_up_after, spoke: now, heard: now }
    }

    pub fn heard(&mut self, now: Instant) {
        self.heard = now;
    }

    pub fn spoke(&mut self, now: Instant) {
        self.spoke = now;
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.beat_due().into_iter().chain(self.peer_due()).min()
    }

    pub fn check(&mut self, now: Instant) -> Pulse {
        if self.peer_due().is_some_and(|due| due <= now) {
            Pulse::PeerSilent(now - self.heard)
        } else if self.beat_due().is_some_and(|due| due <= now) {
            self.spoke = now;
            Pulse::Beat
        } else {
            Pulse::Fine
        }
    }

    fn beat_due(&self) -> Option<Instant> {
        self.spoke.checked_add(self.speak_every?)
    }

    fn peer_due(&self) -> Option<Instant> {
        self.heard.checked_add(self.give_up_after?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traffic_postpones_both_deadlines() {
        let (start, secs) = (Instant::now(), Duration::from_secs);
        let mut heartbeat = Heartbeat::new(start, Some(secs(2)), Some(secs(5)));
        heartbeat.spoke(start + secs(1));
        assert_eq!(heartbeat.check(start + secs(2)), Pulse::Fine);
        assert_eq!(heartbeat.check(start + secs(3)), Pulse::Beat);
        heartbeat.heard(start + secs(3));
        assert_eq!(heartbeat.deadline(), Some(start + secs(5)));
        assert_eq!(heartbeat.check(start + secs(8)), Pulse::PeerSilent(secs(5)));
    }
}
