//! One subject's readings over time: the latest, and the steps that lead back from it.
//!
//! Only a change is written down, and as small differences, so an idle subject allocates nothing and a busy one takes
//! about ten bytes a sample.

use std::iter;

use super::Rates;
use super::timeline::{Moment, Tick, Timeline};

/// Nine numbers of up to ten bytes.
const MAX_STEP_BYTES: usize = 90;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Reading {
    pub(super) ready: u64,
    pub(super) unacknowledged: u64,
    pub(super) delayed: u64,
    pub(super) published: u64,
    pub(super) delivered: u64,
    pub(super) acknowledged: u64,
    pub(super) redelivered: u64,
    pub(super) dead_lettered: u64,
}

impl Reading {
    pub(super) fn rates_since(&self, earlier: &Self, seconds: f64) -> Rates {
        if seconds <= 0.0 {
            return Rates::default();
        }
        let rate = |count: fn(&Self) -> u64| count(self).saturating_sub(count(earlier)) as f64 / seconds;
        Rates {
            published: rate(|reading| reading.published),
            delivered: rate(|reading| reading.delivered),
            acknowledged: rate(|reading| reading.acknowledged),
            redelivered: rate(|reading| reading.redelivered),
            dead_lettered: rate(|reading| reading.dead_lettered),
            depth: (self.depth() - earlier.depth()) / seconds,
        }
    }

    fn depth(&self) -> f64 {
        self.ready as f64 + self.unacknowledged as f64 + self.delayed as f64
    }

    fn fields(&mut self) -> [&mut u64; 8] {
        let Self { ready, unacknowledged, delayed, published, delivered, acknowledged, redelivered, dead_lettered } =
            self;
        [ready, unacknowledged, delayed, published, delivered, acknowledged, redelivered, dead_lettered]
    }
}

pub(super) struct Series {
    latest: Reading,
    /// When `latest` was first read.
    changed: Tick,
    /// A stack. For each change: how much each field grew, and on top the ticks since the change before.
    steps: Vec<u8>,
}

impl Series {
    pub(super) fn new(tick: Tick, reading: Reading) -> Self {
        Self { latest: reading, changed: tick, steps: Vec::new() }
    }

    pub(super) fn latest(&self) -> &Reading {
        &self.latest
    }

    pub(super) fn record(&mut self, tick: Tick, mut reading: Reading) {
        if reading == self.latest {
            return;
        }
        // Doubling would waste as much as the history takes.
        if self.steps.capacity() - self.steps.len() < MAX_STEP_BYTES {
            self.steps.reserve_exact(2 * MAX_STEP_BYTES);
        }
        for (new, old) in iter::zip(reading.fields(), self.latest.fields()).rev() {
            push_number(&mut self.steps, new.wrapping_sub(*old) as i64);
        }
        push_number(&mut self.steps, (tick - self.changed) as i64);
        (self.latest, self.changed) = (reading, tick);
    }

    /// The reading at each moment since the subject came to be, the newest first.
    pub(super) fn readings(&self, timeline: &Timeline) -> impl Iterator<Item = (Moment, Reading)> {
        let (mut reading, mut changed, mut steps) = (self.latest, self.changed, self.steps.as_slice());
        timeline.newest_first().map_while(move |moment| {
            while changed > moment.tick {
                changed -= pop_number(&mut steps)? as Tick;
                for field in reading.fields() {
                    *field = field.wrapping_sub(pop_number(&mut steps)? as u64);
                }
            }
            Some((moment, reading))
        })
    }

    /// Forgets the readings whose moments the timeline has dropped.
    pub(super) fn thin(&mut self, timeline: &Timeline) {
        if self.steps.is_empty() {
            return;
        }
        let mut kept: Vec<_> = self.readings(timeline).collect();
        let Some((moment, oldest)) = kept.pop() else { return };
        *self = Self::new(moment.tick, oldest);
        kept.into_iter().rev().for_each(|(moment, reading)| self.record(moment.tick, reading));
        self.steps.shrink_to_fit();
    }

    #[cfg(test)]
    pub(super) fn allocated_bytes(&self) -> usize {
        self.steps.capacity()
    }
}

/// Zigzag, in groups of seven bits, with the lowest on top.
fn push_number(stack: &mut Vec<u8>, number: i64) {
    let (start, mut bits) = (stack.len(), ((number << 1) ^ (number >> 63)) as u64);
    while bits >= 0x80 {
        stack.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    stack.push(bits as u8);
    stack[start..].reverse();
}

fn pop_number(stack: &mut &[u8]) -> Option<i64> {
    let mut bits = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *stack.split_off_last()?;
        bits |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Some((bits >> 1) as i64 ^ -((bits & 1) as i64))
}
