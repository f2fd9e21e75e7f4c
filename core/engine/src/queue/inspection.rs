//! What an operator sees of a queue, and how chosen messages are taken out of it.
//!
//! A scan copies a bounded part under the lock and selects from it afterwards. So a message that it finds may have gone
//! by the time that it is removed, which [`Queue::remove`] tells.

use std::sync::Arc;

use crossdock_message::{Message, Timestamp};
use crossdock_session::Error;

use super::lane::{Entry, Place};
use super::state::State;
use super::waiting::Bookmark;
use super::{ConsumerKey, Filter, Queue};
use crate::admin::{QueueCounts, QueueView, Totals, WaitingMessage};
use crate::work::Work;

/// A turn of a scan ends at this many looks, or at this weight.
const LOOKS: usize = 1024;
const WEIGHT: usize = 8 << 20;

/// One pass over the messages that were waiting when it began.
pub(crate) struct Scan {
    filter: Filter,
    next: Option<Bookmark>,
    end: u64,
}

impl Scan {
    pub(crate) fn is_over(&self) -> bool {
        self.next.is_none()
    }
}

/// A waiting message, as a scan has seen it.
pub(crate) struct Sighting {
    entry: Entry,
    not_before: Option<Timestamp>,
}

impl Sighting {
    pub(crate) fn message(&self) -> &Message {
        &self.entry.message
    }

    pub(crate) fn into_message(self) -> Message {
        self.entry.message
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.entry.stored.is_some()
    }
}

impl From<Sighting> for WaitingMessage {
    fn from(Sighting { entry, not_before }: Sighting) -> Self {
        Self { message: entry.message, attempts: entry.attempts, redelivered: entry.redelivered, not_before }
    }
}

impl Queue {
    pub(crate) fn counts(&self, now: Timestamp) -> QueueCounts {
        let state = self.state.lock();
        let waiting = state.backlog.waiting();
        QueueCounts {
            id: self.id.0,
            ready: waiting.ready.count,
            ready_bytes: waiting.ready.bytes,
            delayed: waiting.delayed.len() as u64,
            unacknowledged: state.len - waiting.len(),
            consumers: state.consumers.len() as u64,
            memory: state.weight as u64,
            is_paused: state.pause.is_some(),
            oldest_age: waiting.oldest().map(|arrival| now.since(arrival)),
            totals: state.totals,
        }
    }

    pub(crate) fn stands_by(&self, consumer: ConsumerKey) -> bool {
        self.state.lock().consumers.active().is_some_and(|active| active != consumer)
    }

    pub(crate) fn totals(&self) -> Totals {
        self.state.lock().totals
    }

    pub(crate) fn view(&self, now: Timestamp) -> QueueView {
        let policy = self.state.lock().settings.policy.clone();
        QueueView { host: self.host_name.clone(), spec: self.spec.clone(), policy, counts: self.counts(now) }
    }

    pub(crate) fn begin_scan(&self, filter: Filter) -> Scan {
        let start = if self.is_schedule { Bookmark::SOONEST } else { Bookmark::HEAD };
        Scan { filter, next: Some(start), end: self.state.lock().next_position() }
    }

    /// Gives what the scan selects from the next part of the queue.
    pub(crate) fn scan(self: &Arc<Self>, work: &mut Work<'_>, scan: &mut Scan) -> Vec<Sighting> {
        let mut seen = self.update(work, |state| state.copy_part(scan));
        seen.retain(|it| it.entry.position < scan.end && scan.filter.admits(&it.entry));
        seen
    }

    /// Settles in `work` those that still wait, and tells for each whether it did.
    pub(crate) fn remove<'a>(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        sightings: impl Iterator<Item = &'a Sighting>,
    ) -> Vec<bool> {
        self.update(work, |state| sightings.map(|it| state.remove(it.entry.place())).collect())
    }

    /// Like [`Queue::reserve`], but a queue that would drop its head for the message refuses it too.
    pub(crate) fn reserve_harmlessly(&self, message: &Message, now: Timestamp) -> Result<(), Error> {
        let mut state = self.state.lock();
        if state.deleted {
            return Err(self.subject().not_found());
        }
        state.last_used = now;
        self.reserve_in(&mut state, message)
    }
}

impl State {
    fn copy_part(&self, scan: &mut Scan) -> Vec<Sighting> {
        let Some(from) = scan.next.take() else { return Vec::new() };
        let (waiting, mut seen, mut looks, mut weight) = (self.backlog.waiting(), Vec::new(), 0, 0);
        for (bookmark, entry) in waiting.walk(from, scan.end) {
            if looks >= LOOKS || weight >= WEIGHT {
                scan.next = Some(bookmark);
                break;
            }
            looks += 1 + scan.filter.surcharge(entry);
            weight += entry.message.weight();
            let not_before = match bookmark {
                Bookmark::Ready(_) => None,
                Bookmark::Expiring(due, _) => Some(due),
                Bookmark::Delayed(position) => waiting.delayed.get(&position).map(|(_, until)| *until),
            };
            seen.push(Sighting { entry: entry.clone(), not_before });
        }
        seen
    }

    fn remove(&mut self, place: Place) -> bool {
        self.backlog.remove(place).map(|entry| self.forget(&entry)).is_some()
    }
}
