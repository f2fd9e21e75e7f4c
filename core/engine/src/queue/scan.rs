//! How an operator goes through a queue's waiting messages, and takes chosen ones out.
//!
//! A scan copies a bounded part under the lock, or reads it from its pages without bringing it back, and selects from
//! it afterwards. So a message that it finds may have gone by the time that it is removed, which [`Queue::remove`] tells.

use std::sync::Arc;

use crossdock_message::{Message, Timestamp};
use crossdock_session::{Error, ErrorKind};

use super::lane::{Entry, Place};
use super::paging::Reading;
use super::state::State;
use super::waiting::Bookmark;
use super::{Filter, Queue};
use crate::admin::WaitingMessage;
use crate::engine::Core;
use crate::mailbox::Promise;
use crate::work::Work;

/// A turn of a scan ends at this many looks, or at this weight.
const LOOKS: usize = 1024;
const WEIGHT: usize = 8 << 20;

/// One pass over the messages that were waiting when it began, the ready ones in order of delivery.
pub(crate) struct Scan {
    filter: Filter,
    next: Option<Bookmark>,
    end: u64,
    /// Entries that expire later may be passed over.
    pub(crate) due_by: Timestamp,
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

    /// Sorts scheduled messages the soonest first.
    pub(crate) fn rank(&self) -> (Timestamp, Place) {
        (self.entry.expires_at, self.entry.place())
    }
}

impl From<Sighting> for WaitingMessage {
    fn from(Sighting { entry, not_before }: Sighting) -> Self {
        Self { redelivered: entry.is_redelivered(), attempts: entry.attempts, message: entry.message, not_before }
    }
}

/// What one hold of the lock has found.
#[derive(Default)]
struct Glimpse {
    resident: Vec<Sighting>,
    paged: Reading,
}

impl Queue {
    pub(crate) fn begin_scan(&self, filter: Filter) -> Scan {
        Scan { filter, next: Some(Bookmark::HEAD), end: self.state.lock().next_position, due_by: Timestamp::NEVER }
    }

    /// Gives what the scan selects from the next part of the queue.
    pub(crate) async fn scan(self: &Arc<Self>, core: &Core, scan: &mut Scan) -> Result<Vec<Sighting>, Error> {
        let budget = core.memory.sizes().load;
        let glimpse = self.update(&mut Work::new(core), |state| state.glimpse(scan, budget));
        let mut seen = self.complete(core, glimpse).await?;
        seen.retain(|it| it.entry.position < scan.end && scan.filter.admits(&it.entry));
        Ok(seen)
    }

    /// Gives those that still wait of the scheduled messages at these places, the soonest first.
    pub(crate) async fn revisit(self: &Arc<Self>, core: &Core, places: &[Place]) -> Result<Vec<Sighting>, Error> {
        let glimpse = self.update(&mut Work::new(core), |state| {
            let Some(lane) = state.backlog.waiting().lanes.first() else { return Glimpse::default() };
            let resident = places.iter().filter_map(|place| lane.get(place.position));
            Glimpse {
                resident: resident.map(|entry| state.sight(entry.clone())).collect(),
                paged: lane.pages.plan_at(lane.priority, &places.iter().map(|place| place.position).collect()),
            }
        });
        let mut seen = self.complete(core, glimpse).await?;
        seen.sort_by_key(Sighting::rank);
        Ok(seen)
    }

    async fn complete(&self, core: &Core, Glimpse { mut resident, paged }: Glimpse) -> Result<Vec<Sighting>, Error> {
        if paged.is_empty() {
            return Ok(resident);
        }
        let (entries, keep) = Promise::new(Arc::default());
        core.errands.send(paged.desk(), move |core| keep(paged.carry_out(&*core.archive)));
        let unreadable = |error| Error::new(ErrorKind::Unreadable, format!("cannot read {}: {error}", self.subject()));
        let (entries, state) = (entries.wait().await.map_err(unreadable)?, self.state.lock());
        for mut entry in entries {
            state.revive(&mut entry);
            resident.push(state.sight(entry));
        }
        drop(state);
        resident.sort_by_key(|sighting| sighting.entry.position);
        Ok(resident)
    }

    /// Settles in `work` those that still wait, and tells for each whether it did.
    pub(crate) fn remove<'a>(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        sightings: impl Iterator<Item = &'a Sighting>,
    ) -> Vec<bool> {
        self.update(work, |state| sightings.map(|it| state.remove(&it.entry)).collect())
    }
}

impl State {
    fn sight(&self, entry: Entry) -> Sighting {
        Sighting { not_before: self.settings.is_schedule.then_some(entry.expires_at), entry }
    }

    fn glimpse(&self, scan: &mut Scan, budget: usize) -> Glimpse {
        let (waiting, mut glimpse) = (self.backlog.waiting(), Glimpse::default());
        let (mut looks, mut weight) = (0, 0);
        let mut has_room = |entry: &Entry| {
            let had_room = looks < LOOKS && weight < WEIGHT;
            looks += 1 + scan.filter.surcharge(entry);
            weight += entry.message.weight();
            had_room
        };
        scan.next = match scan.next {
            None => None,
            Some(Bookmark::Delayed(from)) => {
                let mut delayed = waiting.delayed.range(from.min(scan.end)..scan.end).peekable();
                while let Some((_, (entry, until))) = delayed.next_if(|(_, (entry, _))| has_room(entry)) {
                    glimpse.resident.push(Sighting { entry: entry.clone(), not_before: Some(*until) });
                }
                delayed.next().map(|(position, _)| Bookmark::Delayed(*position))
            }
            Some(Bookmark::Ready(next)) => {
                let Some(lane) = waiting.lane_from(next.lane).and_then(|lane| waiting.find_lane(lane)) else {
                    scan.next = Some(Bookmark::Delayed(0));
                    return glimpse;
                };
                let from =
                    Place { lane: lane.priority, position: if lane.priority == next.lane { next.position } else { 0 } };
                let mut end = scan.end;
                if lane.pages.next_from(from.position).is_some_and(|paged| paged < end) {
                    (glimpse.paged, end) = lane.pages.plan_from(from, budget, scan.due_by);
                }
                let mut resident = lane.iter_from(from.position).take_while(|entry| entry.position < end).peekable();
                while let Some(entry) = resident.next_if(|entry| has_room(entry)) {
                    glimpse.resident.push(self.sight(entry.clone()));
                }
                let position = resident.peek().map_or(end, |entry| entry.position);
                glimpse.paged.end_before(position);
                Some(match lane.priority.checked_sub(1) {
                    _ if position < scan.end => Bookmark::Ready(Place { position, ..from }),
                    Some(lower) => Bookmark::Ready(Place { lane: lower, position: 0 }),
                    None => Bookmark::Delayed(0),
                })
            }
        };
        glimpse
    }

    fn remove(&mut self, seen: &Entry) -> bool {
        if self.backlog.pages_mut(seen.lane).contains(seen.position) {
            self.weight += self.backlog.page_in(seen.lane, vec![seen.clone()]);
            self.note_smaller_pages(seen.lane);
        }
        self.backlog.remove(seen.place()).map(|entry| self.forget(&entry)).is_some()
    }
}
