//! The messages that wait in a queue: a lane of ready ones for each priority, and those that are delayed.
//!
//! Every way in or out goes through `admit` and `release`, which keep the totals and the indexes true.

use crossdock_message::Timestamp;

use super::consumers::ConsumerKey;
use super::cursor::{Cursor, Filter};
use super::groups::Groups;
use super::lane::{Entry, Lane, Place};
use super::waiting::Waiting;
use crate::settings::Load;
use crate::store::MessageId;

#[derive(Default)]
pub(super) struct Backlog {
    waiting: Waiting,
    pub(super) groups: Groups,
    /// Some cursor has moved, so entries that come back must be offered again.
    has_cursors: bool,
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

    /// For a backlog that has just been recovered. Gives the ids of the entries that were not yet marked.
    pub(super) fn mark_redelivered(&mut self) -> impl Iterator<Item = MessageId> {
        let entries = self.waiting.lanes.iter_mut().flat_map(|lane| lane.fresh.iter_mut());
        entries.filter_map(|entry| entry.stored.filter(|_| !std::mem::replace(&mut entry.redelivered, true)))
    }

    /// Adds an entry whose position is above every other.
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
        Some((entry, until))
    }

    /// Removes an entry for good, whether it is ready or delayed.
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
    pub(super) fn pop(&mut self) -> Option<Entry> {
        let entry = self.waiting.lanes.iter_mut().find_map(Lane::pop)?;
        Some(self.release(entry))
    }

    /// Removes the first entry that `taker` may have, which is then in flight. See [`Cursor::seek`] for `budget`.
    #[inline]
    pub(super) fn take_for(
        &mut self,
        taker: ConsumerKey,
        filter: &Filter,
        cursor: &mut Cursor,
        budget: &mut usize,
    ) -> Option<Entry> {
        if filter.admits_all() && !self.groups.any_ready() {
            return self.pop();
        }
        self.has_cursors = true;
        let wanted = |entry: &Entry| self.groups.admit(entry, taker, || filter.admits(entry));
        let place = cursor.seek(&self.waiting.lanes, filter, budget, wanted)?;
        let entry = self.waiting.lane(place.lane).remove(place.position)?;
        self.groups.take_off(&entry, Some(taker));
        Some(self.release(entry))
    }

    /// Copies the next entry before `end` that `filter` admits.
    pub(super) fn browse(
        &mut self,
        filter: &Filter,
        cursor: &mut Cursor,
        end: u64,
        budget: &mut usize,
    ) -> Option<Entry> {
        let place =
            cursor.seek(&self.waiting.lanes, filter, budget, |entry| entry.position < end && filter.admits(entry))?;
        let entry = self.waiting.lane(place.lane).get(place.position)?;
        Some(Entry { is_copy: true, stored: None, ..entry.clone() })
    }

    /// When an entry next expires, or comes out of its delay.
    pub(super) fn next_deadline(&self) -> Timestamp {
        let expiry = self.waiting.expiries.first().map_or(Timestamp::NEVER, |(time, _)| *time);
        self.waiting.wakings.first().map_or(expiry, |(time, _)| expiry.min(*time))
    }

    pub(super) fn pop_expired(&mut self, now: Timestamp) -> Option<Entry> {
        let &(_, place) = self.waiting.expiries.first().filter(|(time, _)| *time <= now)?;
        let entry = self.waiting.lane(place.lane).remove(place.position);
        Some(self.release(entry.expect("the index names only ready entries")))
    }

    fn admit(&mut self, entry: &Entry) -> &mut Lane {
        self.waiting.ready.add(entry.message.body().len());
        self.waiting.weight += entry.message.weight();
        if entry.expires_at != Timestamp::NEVER {
            self.waiting.expiries.insert((entry.expires_at, entry.place()));
        }
        if let Some(group) = entry.group() {
            self.groups.add_ready(group, entry.place());
        }
        self.waiting.lane(entry.lane)
    }

    fn release(&mut self, entry: Entry) -> Entry {
        self.waiting.ready.remove(entry.message.body().len());
        self.waiting.weight -= entry.message.weight();
        if entry.expires_at != Timestamp::NEVER {
            self.waiting.expiries.remove(&(entry.expires_at, entry.place()));
        }
        if let Some(group) = entry.group() {
            self.groups.remove_ready(group, entry.place());
        }
        entry
    }
}
