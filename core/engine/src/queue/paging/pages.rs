//! A lane's pages, found by position and by when they are due.
//!
//! A page is only changed between `unlink` and `link`, which keep the indexes true.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crossdock_message::Timestamp;
use roaring::RoaringTreemap;

use super::page::{Page, Source};
use super::reading::{Reading, Reference};
use crate::queue::lane::{Entry, Place};
use crate::settings::Settings;
use crate::store::{MessageId, ObjectId};

/// The most entries that one page holds, and the most that are considered for one reading.
pub(super) const PAGE_ENTRIES: u64 = 8192;
/// How many pages are asked whether they have room, before a new one is begun.
const CANDIDATES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::queue) struct PageKey(u64);

#[derive(Default)]
pub(in crate::queue) struct Pages {
    all: BTreeMap<PageKey, Page>,
    by_first: BTreeMap<u64, PageKey>,
    by_due: BTreeSet<(Timestamp, PageKey)>,
    /// Of all the pages together.
    positions: RoaringTreemap,
    last_key: u64,
    /// The summaries of pages that are gone.
    pub(super) retired: Vec<ObjectId>,
}

impl Pages {
    #[inline]
    pub(in crate::queue) fn first(&self) -> Option<u64> {
        self.by_first.first_key_value().map(|(first, _)| *first)
    }

    /// The first paged position that is not below `position`.
    pub(in crate::queue) fn next_from(&self, position: u64) -> Option<u64> {
        self.first().filter(|first| *first >= position).or_else(|| self.positions_from(position).next())
    }

    fn positions_from(&self, position: u64) -> impl Iterator<Item = u64> {
        let mut positions = self.positions.iter();
        positions.advance_to(position);
        positions
    }

    pub(in crate::queue) fn contains(&self, position: u64) -> bool {
        self.positions.contains(position)
    }

    /// The soonest that any entry may expire, with the first position of its page.
    #[inline]
    pub(in crate::queue) fn first_due(&self) -> Option<(Timestamp, u64)> {
        self.by_due.first().filter(|(due, _)| *due != Timestamp::NEVER).map(|(due, key)| (*due, self.all[key].first()))
    }

    pub(in crate::queue) fn first_arrival(&self) -> Option<Timestamp> {
        self.by_first.values().next().map(|key| self.all[key].tally.first_arrival)
    }

    pub(in crate::queue) fn stored_ids(&self) -> impl Iterator<Item = &RoaringTreemap> {
        self.all.values().filter_map(Page::ids)
    }

    pub(in crate::queue) fn summaries(&self) -> impl Iterator<Item = ObjectId> {
        self.all.values().filter_map(|page| page.description.stored_as).chain(self.retired.iter().copied())
    }

    /// Those whose summaries lag. The caller must change nothing else about them.
    pub(super) fn undescribed(&mut self) -> impl Iterator<Item = &mut Page> {
        self.all.values_mut().filter(|page| page.wants_describing())
    }

    pub(super) fn insert(&mut self, page: Page) {
        self.positions |= &page.positions;
        self.last_key += 1;
        self.link(PageKey(self.last_key), page);
    }

    /// Takes out the latest page of stored entries that is due in that time, and that is `fit`.
    pub(super) fn reopen(&mut self, due: Range<Timestamp>, fit: impl Fn(&Page) -> bool) -> Option<Page> {
        let latest = self.by_due.range((due.start, PageKey(0))..(due.end, PageKey(u64::MAX))).rev().take(CANDIDATES);
        let key = latest.map(|(_, key)| *key).find(|key| self.all[key].ids().is_some() && fit(&self.all[key]))?;
        Some(self.unlink(key))
    }

    fn link(&mut self, key: PageKey, page: Page) {
        if page.positions.is_empty() {
            return self.retired.extend(page.description.stored_as);
        }
        self.by_first.insert(page.first(), key);
        self.by_due.insert((page.due, key));
        self.all.insert(key, page);
    }

    fn unlink(&mut self, key: PageKey) -> Page {
        let page = self.all.remove(&key).expect("the indexes name only pages that are there");
        self.by_first.remove(&page.first());
        self.by_due.remove(&(page.due, key));
        page
    }

    pub(in crate::queue) fn review_dues(&mut self, settings: &Settings) {
        self.all.values_mut().for_each(|page| page.review_due(settings));
        self.by_due = self.all.iter().map(|(key, page)| (page.due, *key)).collect();
    }

    /// Forgets the entries, whose positions must rise, and keeps in `entries` only those that were still paged.
    pub(in crate::queue) fn remove(&mut self, entries: &mut Vec<Entry>) {
        entries.retain(|entry| self.positions.remove(entry.position));
        let wanted = entries.iter().map(|entry| entry.position).collect();
        for key in self.holding(&wanted) {
            let mut page = self.unlink(key);
            for position in &(&page.positions & &wanted) {
                page.remove(&entries[entries.partition_point(|entry| entry.position < position)]);
            }
            self.link(key, page);
        }
    }

    fn holding(&self, positions: &RoaringTreemap) -> Vec<PageKey> {
        let Some((first, last)) = positions.min().zip(positions.max()) else { return Vec::new() };
        let holds_any = |page: &Page| page.positions.max() >= Some(first) && !page.positions.is_disjoint(positions);
        self.by_first.range(..=last).map(|(_, key)| *key).filter(|key| holds_any(&self.all[key])).collect()
    }

    /// The entries from `from` on, up to about `budget` in weight and at least one. Those of pages that are not due by
    /// `due_by` are passed over. Also gives the position after the last that it covers.
    pub(in crate::queue) fn plan_from(&self, from: Place, budget: usize, due_by: Timestamp) -> (Reading, u64) {
        // No entry weighs less than this.
        let most = (budget / 128).clamp(1, PAGE_ENTRIES as usize);
        let window: RoaringTreemap = self.positions_from(from.position).take(most).collect();
        let mut references = self.references(from.lane, &window, due_by);
        let count = count_within(&references, budget);
        let end = references.get(count).map_or(window.max().unwrap_or(from.position) + 1, |next| next.place.position);
        references.truncate(count);
        (Reading(references), end)
    }

    pub(in crate::queue) fn plan_at(&self, lane: u8, positions: &RoaringTreemap) -> Reading {
        Reading(self.references(lane, positions, Timestamp::NEVER))
    }

    /// The page that is due first, up to about `budget` in weight. It stays due until the rest has been read too.
    pub(super) fn plan_due(&self, lane: u8, budget: usize) -> Reading {
        let Some((_, key)) = self.by_due.first() else { return Reading::default() };
        let mut reading = self.plan_at(lane, &self.all[key].positions);
        reading.0.truncate(count_within(&reading.0, budget));
        reading
    }

    fn references(&self, lane: u8, positions: &RoaringTreemap, due_by: Timestamp) -> Vec<Reference> {
        let (mut references, last) = (Vec::new(), positions.max().unwrap_or(0));
        for page in self.holding(positions).iter().map(|key| &self.all[key]).filter(|page| page.due <= due_by) {
            let (weight, mut ids) =
                (page.weight() / page.positions.len() as usize, page.ids().map(RoaringTreemap::iter));
            for position in page.positions.iter().take_while(|position| *position <= last) {
                let stored = ids.as_mut().and_then(Iterator::next).map(MessageId::of);
                if positions.contains(position) {
                    let spill = if let Source::Spilled(spill) = &page.source { Some(spill.clone()) } else { None };
                    let (place, attempts) = (Place { lane, position }, page.returned.get(&position).copied());
                    references.push(Reference { place, stored, spill, attempts, weight });
                }
            }
        }
        references.sort_by_key(|reference| reference.place);
        references
    }
}

/// With the one that reaches `budget`.
fn count_within(references: &[Reference], budget: usize) -> usize {
    let mut weight = 0;
    let has_room = |reference: &&Reference| {
        weight += reference.weight;
        weight - reference.weight < budget
    };
    references.iter().take_while(has_room).count()
}
