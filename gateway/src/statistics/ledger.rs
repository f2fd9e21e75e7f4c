//! A series for everything that the latest survey found, and for nothing else. It takes the time as an argument.

use std::collections::HashMap;
use std::time::Duration;

use crossdock_message::{Name, Timestamp};

use super::series::{Reading, Series};
use super::survey::{Finding, Survey};
use super::timeline::{COARSE_STRIDE, Moment, Tick, Timeline};
use super::{Rates, Sample, Subject};

/// Current rates span this many intervals, so that a producer that sends in bursts does not make them flicker.
const RATE_INTERVALS: usize = 3;

#[derive(Default)]
pub(super) struct Ledger {
    timeline: Timeline,
    hosts: Shelf,
    /// By virtual host.
    destinations: HashMap<Name, Destinations>,
}

#[derive(Default)]
struct Destinations {
    queues: Shelf,
    exchanges: Shelf,
}

impl Ledger {
    pub(super) fn record(&mut self, elapsed: Duration, time: Timestamp, survey: Survey) {
        let now = self.timeline.advance(elapsed, time);
        let hosts = survey.iter().map(|(name, host)| Finding { name: name.clone(), id: 0, reading: host.whole });
        self.hosts.record(&self.timeline, now, hosts);
        self.destinations.retain(|host, _| survey.contains_key(host));
        for (name, host) in survey {
            let destinations = self.destinations.entry(name).or_default();
            destinations.queues.record(&self.timeline, now, host.queues);
            destinations.exchanges.record(&self.timeline, now, host.exchanges);
        }
    }

    pub(super) fn rates(&self, subject: Subject<'_>) -> Rates {
        let mut readings = self.readings(subject);
        let span = readings.next().zip(readings.take(RATE_INTERVALS).last());
        span.map_or_else(Rates::default, |(latest, earlier)| rates_between(&earlier, &latest))
    }

    pub(super) fn history(&self, subject: Subject<'_>) -> Vec<Sample> {
        let readings: Vec<_> = self.readings(subject).collect();
        let sample = |(index, this @ (moment, reading)): (usize, &(Moment, Reading))| Sample {
            time: moment.time,
            ready: reading.ready,
            unacknowledged: reading.unacknowledged,
            rates: readings.get(index + 1).map_or_else(Rates::default, |earlier| rates_between(earlier, this)),
        };
        readings.iter().enumerate().rev().map(sample).collect()
    }

    fn readings(&self, subject: Subject<'_>) -> impl Iterator<Item = (Moment, Reading)> {
        self.series(subject).into_iter().flat_map(|series| series.readings(&self.timeline))
    }

    pub(super) fn series(&self, subject: Subject<'_>) -> Option<&Series> {
        let (shelf, name) = match subject {
            Subject::Host(name) => (&self.hosts, name),
            Subject::Queue { host, name } => (&self.destinations.get(host)?.queues, name),
            Subject::Exchange { host, name } => (&self.destinations.get(host)?.exchanges, name),
        };
        shelf.0.get(name).map(|entry| &entry.series)
    }
}

fn rates_between((then, earlier): &(Moment, Reading), (now, later): &(Moment, Reading)) -> Rates {
    later.rates_since(earlier, now.elapsed.saturating_sub(then.elapsed).as_secs_f64())
}

/// Subjects of one kind, by name.
#[derive(Default)]
struct Shelf(HashMap<Name, Entry>);

struct Entry {
    id: u64,
    seen: Tick,
    series: Series,
}

impl Shelf {
    fn record(&mut self, timeline: &Timeline, now: Tick, findings: impl IntoIterator<Item = Finding>) {
        for Finding { name, id, reading } in findings {
            let afresh = || Entry { id, seen: now, series: begin(now, reading) };
            let entry = self.0.entry(name).or_insert_with(afresh);
            // A virtual host has no id, but its total falls only if it was made again.
            if entry.id != id || reading.published < entry.series.latest().published {
                *entry = afresh();
            }
            entry.seen = now;
            entry.series.record(now, reading);
            // The id spreads this work over the minute.
            if now.wrapping_add(id).is_multiple_of(COARSE_STRIDE) {
                entry.series.thin(timeline);
            }
        }
        self.0.retain(|_, entry| entry.seen == now);
        self.0.shrink_to(self.0.len() * 2);
    }
}

/// What is new was nothing a sample ago, so its first messages count in its rates. What a start recovers is not new.
fn begin(now: Tick, reading: Reading) -> Series {
    match now.checked_sub(1) {
        Some(before) => Series::new(before, Reading::default()),
        None => Series::new(now, reading),
    }
}
