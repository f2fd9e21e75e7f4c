//! The messages that wait in a queue: a lane of ready ones for each priority, and those that are delayed.
//!
//! Every way in or out goes through `admit` and `note_absent`, which keep the totals and the indexes true. A paged
//! entry counts as ready, and keeps its place in its group.

use std::collections::VecDeque;

use crossdock_message::Timestamp;

use super::consumers::ConsumerKey;
use super::cursor::{Cursor, Filter};
use super::groups::Groups;
use super::lane::{Entry, Lane, Place};
use super::paging::{Found, Paged, Pages};
use super::waiting::Waiting;
use crate::engine::Core;
use crate::resources::shed;
use crate::settings::Load;

/// Whoever finds the list full asks again after the next load.
const MAX_WANTED: usize = 64;

#[derive(Default)]
pub(super) struct Backlog {
    waiting: Waiting,
    pub(super) groups: Groups,
    /// Some cursor has moved, so entries that come back must be offered again.
    has_cursors: bool,
    /// The paged places that searches have stopped at, the oldest request first.
    wanted: VecDeque<Place>,
    /// A page is wanted once the head is this near to it.
    pub(super) read_ahead: u64,
}

impl Backlog {
    pub(super) fn new(groups: Groups) -> Self {
        Self { groups, ..Self::default() }
    }

    pub(super) fn ready(&self) -> Load {
        self.waiting.ready
    }

    pub(super) fn waiting(&self) -> &Waiting {
        &self.waiting
    }

    pub(super) fn clear(&mut self) -> Waiting {
        self.groups.clear_ready();
        self.waiting.delayed.values().for_each(|(entry, _)| self.groups.land(entry));
        std::mem::take(&mut self.waiting)
    }

    /// Adds an entry whose position is above every other.
    #[inline(always)]
    pub(super) fn push(&mut self, entry: Entry) {
        self.admit(&entry).fresh.push_back(entry);
    }

    pub(super) fn put_back(&mut self, entry: Entry) {
        if self.has_cursors {
            self.groups.offers.push((entry.place(), None));
        }
        self.admit(&entry).returned.insert(entry.position, entry);
    }

    /// The entry must be in flight, and stays so until [`Backlog::pop_delayed`] gives it back.
    pub(super) fn delay(&mut self, entry: Entry, until: Timestamp) {
        self.waiting.weight += entry.message.weight();
        self.waiting.delayed_weight += entry.message.weight();
        self.waiting.wakings.insert((until.min(entry.expires_at), entry.position));
        self.waiting.delayed.insert(entry.position, (entry, until));
    }

    pub(super) fn pop_delayed(&mut self, now: Timestamp) -> Option<Entry> {
        let &(_, position) = self.waiting.wakings.first().filter(|(time, _)| *time <= now)?;
        self.undelay(position).map(|(entry, _)| entry)
    }

    /// Also gives the end of its delay.
    fn undelay(&mut self, position: u64) -> Option<(Entry, Timestamp)> {
        let (entry, until) = self.waiting.delayed.remove(&position)?;
        self.waiting.wakings.remove(&(until.min(entry.expires_at), position));
        self.waiting.weight -= entry.message.weight();
        self.waiting.delayed_weight -= entry.message.weight();
        Some((entry, until))
    }

    /// Removes an entry for good, whether it is ready or delayed, unless it is paged.
    pub(super) fn remove(&mut self, place: Place) -> Option<Entry> {
        if let Some((entry, _)) = self.undelay(place.position) {
            self.groups.land(&entry);
            return Some(entry);
        }
        let entry = self.waiting.lane(place.lane).remove(place.position)?;
        Some(self.release(entry))
    }

    pub(super) fn set_expiry(&mut self, place: Place, expires_at: Timestamp) {
        if let Some((entry, until)) = self.undelay(place.position) {
            self.delay(Entry { expires_at, ..entry }, until);
        } else if let Some(entry) = self.waiting.lane(place.lane).get_mut(place.position) {
            let before = std::mem::replace(&mut entry.expires_at, expires_at);
            self.waiting.expiries.remove(&(before, place));
            self.waiting.expiries.extend((expires_at != Timestamp::NEVER).then_some((expires_at, place)));
        }
    }

    /// Removes the head, whoever it is for.
    #[inline]
    pub(super) fn pop(&mut self) -> Found<Entry> {
        for index in 0..self.waiting.lanes.len() {
            let popped = self.waiting.lanes[index].pop();
            if let Some(entry) = popped.inspect_err(|paged| self.want(*paged))? {
                let next_paged = self.waiting.lanes[index].pages.first();
                if let Some(position) = next_paged.filter(|paged| paged - entry.position <= self.read_ahead) {
                    self.want(Paged(Place { lane: entry.lane, position }));
                }
                return Ok(Some(self.release(entry)));
            }
        }
        Ok(None)
    }

    /// The usual case of [`Backlog::take_for`], at a fraction of its cost: the head, if it is new and for anyone, and
    /// its lane has no pages.
    #[inline(always)]
    pub(super) fn take_plain(&mut self, filter: &Filter) -> Option<Entry> {
        let lane = self.waiting.lanes.first_mut()?;
        if !filter.admits_all() || self.groups.any_ready() || !lane.returned.is_empty() || lane.pages.first().is_some()
        {
            return None;
        }
        let entry = lane.fresh.pop_front()?;
        self.note_absent(&entry);
        Some(entry)
    }

    /// Removes the first entry that `taker` may have, which is then in flight. See [`Cursor::seek`] for `budget`.
    pub(super) fn take_for(
        &mut self,
        taker: ConsumerKey,
        filter: &Filter,
        cursor: &mut Cursor,
        budget: &mut usize,
    ) -> Found<Entry> {
        if filter.admits_all() && !self.groups.any_ready() {
            return self.pop();
        }
        self.has_cursors = true;
        let wanted = |entry: &Entry| self.groups.admit(entry, taker, || filter.admits(entry));
        let found = cursor.seek(&self.waiting.lanes, filter, u64::MAX, budget, wanted);
        let place = found.inspect_err(|paged| self.want(*paged))?;
        Ok(place.and_then(|place| self.waiting.lane(place.lane).remove(place.position)).map(|entry| {
            self.groups.take_off(&entry, Some(taker));
            self.release(entry)
        }))
    }

    /// For a backlog with something ready: whether [`Backlog::take_for`] would have anything to look at.
    pub(super) fn may_have_for(&self, filter: &Filter, cursor: &Cursor) -> bool {
        (filter.admits_all() && !self.groups.any_ready()) || cursor.has_unseen(&self.waiting.lanes)
    }

    /// Copies the next entry before `end` that `filter` admits.
    pub(super) fn browse(
        &mut self,
        filter: &Filter,
        cursor: &mut Cursor,
        end: u64,
        budget: &mut usize,
    ) -> Found<Entry> {
        let found = cursor.seek(&self.waiting.lanes, filter, end, budget, |entry| filter.admits(entry));
        let place = found.inspect_err(|paged| self.want(*paged))?;
        let entry = place.and_then(|place| self.waiting.lane(place.lane).get(place.position));
        Ok(entry.map(|entry| Entry { marks: entry.marks.of_copy(), stored: None, ..entry.clone() }))
    }

    /// When a resident entry next expires.
    pub(super) fn next_expiry(&self) -> Timestamp {
        self.waiting.expiries.first().map_or(Timestamp::NEVER, |(time, _)| *time)
    }

    pub(super) fn next_waking(&self) -> Timestamp {
        self.waiting.wakings.first().map_or(Timestamp::NEVER, |(time, _)| *time)
    }

    /// With `in_order`, it stops where a paged entry may have expired sooner.
    #[inline]
    pub(super) fn pop_expired(&mut self, now: Timestamp, in_order: bool) -> Found<Entry> {
        let Some(&first @ (_, place)) = self.waiting.expiries.first().filter(|(time, _)| *time <= now) else {
            return Ok(None);
        };
        if let Some((_, paged)) = self.waiting.first_due().filter(|due| in_order && *due < first) {
            return Err(Paged(paged));
        }
        let entry = self.waiting.lane(place.lane).remove(place.position);
        Ok(Some(self.release(entry.expect("the index names only ready entries"))))
    }

    fn want(&mut self, Paged(place): Paged) {
        if self.wanted.len() < MAX_WANTED && !self.wanted.contains(&place) {
            self.wanted.push_back(place);
        }
    }

    /// The oldest request that is yet to be met.
    pub(super) fn next_wanted(&mut self) -> Option<Place> {
        let is_paged =
            |place: &Place| self.waiting.find_lane(place.lane).is_some_and(|it| it.pages.contains(place.position));
        std::iter::from_fn(|| self.wanted.pop_front()).find(is_paged)
    }

    pub(super) fn pages_mut(&mut self, lane: u8) -> &mut Pages {
        &mut self.waiting.lane(lane).pages
    }

    pub(super) fn all_pages_mut(&mut self) -> impl Iterator<Item = (u8, &mut Pages)> {
        self.waiting.lanes.iter_mut().map(|lane| (lane.priority, &mut lane.pages))
    }

    /// Gives the entries, which stay ready. The caller puts them in pages.
    pub(super) fn page_out(&mut self, lane: u8, positions: &[u64]) -> Vec<Entry> {
        let lane = self.waiting.lane(lane);
        let entries: Vec<_> = positions.iter().filter_map(|position| lane.remove(*position)).collect();
        entries.iter().for_each(|entry| self.count_absent(entry));
        self.waiting.paged += entries.len() as u64;
        entries
    }

    /// Takes in those of the entries that are still paged, and gives their weight.
    pub(super) fn page_in(&mut self, lane: u8, mut entries: Vec<Entry>) -> usize {
        let weight_before = self.waiting.weight;
        self.pages_mut(lane).remove(&mut entries);
        self.waiting.paged -= entries.len() as u64;
        entries.iter().for_each(|entry| self.count_resident(entry));
        self.waiting.lane(lane).returned.extend(entries.into_iter().map(|entry| (entry.position, entry)));
        self.waiting.weight - weight_before
    }

    /// For a page that a restart puts back.
    pub(super) fn count_restored(&mut self, count: u64, bytes: u64) {
        self.waiting.paged += count;
        self.waiting.ready.count += count;
        self.waiting.ready.bytes += bytes;
    }

    /// Sheds about `budget` of the bodies of the delayed messages. Gives the weight lost, and where to go on.
    pub(super) fn lighten_delayed(&mut self, from: u64, mut budget: usize, core: &Core) -> (usize, Option<u64>) {
        let mut resume = None;
        let lost = shed(
            core,
            None,
            self.waiting.delayed.range_mut(from..).map_while(|(position, (entry, _))| {
                resume = (budget == 0).then_some(*position);
                budget = budget.saturating_sub(entry.message.weight());
                resume.is_none().then_some(&mut entry.message)
            }),
        );
        self.waiting.weight -= lost;
        self.waiting.delayed_weight -= lost;
        (lost, resume)
    }

    #[inline(always)]
    fn admit(&mut self, entry: &Entry) -> &mut Lane {
        self.waiting.ready.add(entry.message.body().len());
        self.count_resident(entry);
        if let Some(group) = entry.group() {
            self.groups.add_ready(group, entry.place());
        }
        self.waiting.lane(entry.lane)
    }

    fn release(&mut self, entry: Entry) -> Entry {
        self.note_absent(&entry);
        entry
    }

    #[inline(always)]
    fn note_absent(&mut self, entry: &Entry) {
        self.waiting.ready.remove(entry.message.body().len());
        self.count_absent(entry);
        if let Some(group) = entry.group() {
            self.groups.remove_ready(group, entry.place());
        }
    }

    #[inline(always)]
    fn count_resident(&mut self, entry: &Entry) {
        let weight = entry.message.weight();
        self.waiting.weight += weight;
        self.waiting.stored_weight += if entry.stored.is_some() { weight } else { 0 };
        if entry.expires_at != Timestamp::NEVER {
            self.waiting.expiries.insert((entry.expires_at, entry.place()));
        }
    }

    #[inline(always)]
    fn count_absent(&mut self, entry: &Entry) {
        let weight = entry.message.weight();
        self.waiting.weight -= weight;
        self.waiting.stored_weight -= if entry.stored.is_some() { weight } else { 0 };
        if entry.expires_at != Timestamp::NEVER {
            self.waiting.expiries.remove(&(entry.expires_at, entry.place()));
        }
    }
}
