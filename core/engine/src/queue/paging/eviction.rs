//! Decides what leaves memory.
//!
//! Stored entries go as soon as no consumer is about to take them: on arrival if the queue is far behind, and otherwise
//! at the next sweep. Transient ones go only for want of memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crossdock_message::{MAX_UNSPOOLED_BYTES, Message, Timestamp};

use super::Home;
use super::loading::Stretch;
use super::page::{Page, Source};
use super::pages::PAGE_ENTRIES;
use super::spill::Spill;
use crate::engine::Core;
use crate::queue::Queue;
use crate::queue::lane::{Entry, Place};
use crate::queue::state::State;
use crate::settings::{Load, Overflow};
use crate::store::{Definition, PageSummary, Record};
use crate::work::Work;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// A sweep leaves a consumer that is taking anything at least this many entries.
const MIN_KEPT: u64 = 16;
/// Of the loads that would bring them back: how many a page of stored entries takes, and one of entries that expire.
const LOADS_IN_A_PAGE: usize = 16;
pub(super) const LOADS_IN_AN_EXPIRING_PAGE: usize = 2;
/// Likewise, how much is spilled under one hold of the lock.
const LOADS_IN_A_TURN: usize = 4;

/// One pass over the resident entries in order of delivery, a part at a time.
#[derive(Clone, Copy)]
pub(super) struct Sweep {
    next: Place,
    /// Where it starts in each later lane.
    from: u64,
    /// How many more entries it leaves for consumers.
    keeps: u64,
    spills: bool,
}

impl Sweep {
    fn new(from: u64, keeps: u64, spills: bool) -> Self {
        Self { next: Place { lane: u8::MAX, position: from }, from, keeps, spills }
    }
}

impl State {
    #[inline]
    pub(super) fn evict_some(&mut self, home: Home<'_>) {
        let sizes = home.core.memory.sizes();
        if self.paging.sweep.is_none() {
            if self.paging.arrived >= sizes.run {
                self.review_arrivals(home.core);
            } else if self.paging.sweep_at.take_if(|time| *time <= self.now).is_some() {
                self.begin_sweep(home.core);
            }
        }
        // Until new settings have reached every entry, a page could not tell when it is due.
        if self.paging.sweep.is_some() && !self.arrears.any() {
            self.continue_sweep(home);
        }
        let paging = &mut self.paging;
        if self.backlog.waiting().stored_weight >= sizes.floor || paging.has_undescribed || !paging.recent.is_empty() {
            paging.sweep_at.get_or_insert(self.now + SWEEP_INTERVAL);
        }
    }

    fn must_spill(&self, core: &Core) -> bool {
        let waiting = self.backlog.waiting();
        let resident = Load { count: waiting.ready.count - waiting.paged, bytes: waiting.weight as u64 };
        let is_over_its_own = self.settings.overflow == Overflow::Page && resident.exceeds(self.settings.max_ready);
        (is_over_its_own || core.memory.is_pressed()) && !core.disk.is_low()
    }

    fn review_arrivals(&mut self, core: &Core) {
        let (sizes, waiting, spills) = (core.memory.sizes(), self.backlog.waiting(), self.must_spill(core));
        let (weight, allowed) =
            if spills { (waiting.weight, sizes.load) } else { (waiting.stored_weight, sizes.ahead) };
        if weight > if self.consumers.is_empty() || self.pause.is_some() { sizes.floor } else { allowed } {
            self.paging.sweep = Some(Sweep::new(self.paging.arrived_from, 0, spills));
        }
        (self.paging.arrived, self.paging.arrived_from) = (0, self.next_position);
    }

    fn begin_sweep(&mut self, core: &Core) {
        let paging = &mut self.paging;
        paging.recent.retain_mut(|stretch| std::mem::take(&mut stretch.is_fresh));
        if paging.recent.is_empty() {
            paging.appetite = 0;
        }
        let taken =
            self.totals.delivered - std::mem::replace(&mut paging.delivered_by_last_sweep, self.totals.delivered);
        let keeps = if taken == 0 { 0 } else { MIN_KEPT.max(2 * taken) };
        self.paging.sweep = Some(Sweep::new(0, keeps, self.must_spill(core)));
    }

    fn continue_sweep(&mut self, home: Home<'_>) {
        let Some(mut sweep) = self.paging.sweep.take() else { return };
        let is_worth_it = sweep.spills || self.backlog.waiting().stored_weight >= home.core.memory.sizes().floor;
        while let Some(lane) = self.backlog.waiting().lane_from(sweep.next.lane).filter(|_| is_worth_it) {
            let start = if lane == sweep.next.lane { sweep.next.position } else { sweep.from };
            if let Some(position) = self.evict(home, lane, start..u64::MAX, sweep.spills, &mut sweep.keeps) {
                return self.paging.sweep = Some(Sweep { next: Place { lane, position }, ..sweep });
            }
            let Some(lower) = lane.checked_sub(1) else { break };
            sweep.next = Place { lane: lower, position: sweep.from };
        }
        if sweep.from == 0 && std::mem::take(&mut self.paging.has_undescribed) {
            self.describe_pages(home);
        }
    }

    pub(super) fn evict_stretch(&mut self, home: Home<'_>, stretch: &Stretch) {
        if !self.arrears.any() {
            let positions = *stretch.positions.start()..*stretch.positions.end() + 1;
            self.evict(home, stretch.lane, positions, self.must_spill(home.core), &mut 0);
        }
    }

    /// Does a bounded part of the lane's entries at these positions, and gives the position to go on from, if any.
    fn evict(&mut self, home: Home<'_>, lane: u8, positions: Range<u64>, spills: bool, keeps: &mut u64) -> Option<u64> {
        let sizes = home.core.memory.sizes();
        let expiring_by = if spills { self.expiry_time() } else { self.expiry_time() + SWEEP_INTERVAL };
        // Entries that expire at about the same time share a page, so that few are read back before they are due.
        let mut chosen = BTreeMap::<_, (Vec<u64>, usize)>::new();
        let (mut spilled, mut resume) = (0, None);
        let entries = self.backlog.waiting().resident(lane, positions.start);
        for (looks, entry) in (0..).zip(entries.take_while(|entry| entry.position < positions.end)) {
            if looks == PAGE_ENTRIES || spilled >= LOADS_IN_A_TURN * sizes.load {
                resume = Some(entry.position);
                break;
            }
            let is_kept = std::mem::replace(keeps, keeps.saturating_sub(1)) > 0
                || (entry.stored.is_none() && !spills)
                || entry.expires_at <= expiring_by
                || self.paging.recent.iter().any(|stretch| stretch.contains(entry.place()));
            if !is_kept {
                let lifetime = entry.expires_at.since(self.now).as_millis().max(1).ilog2();
                let class = (entry.expires_at != Timestamp::NEVER).then_some(lifetime);
                let (positions, weight) = chosen.entry((entry.stored.is_some(), class)).or_default();
                positions.push(entry.position);
                *weight += entry.message.weight();
                spilled += if entry.stored.is_none() { entry.message.weight() } else { 0 };
            }
        }
        for ((is_stored, class), (positions, weight)) in chosen {
            if is_stored || weight >= sizes.floor / 4 {
                let entries = self.backlog.page_out(lane, &positions);
                self.weight -= weight;
                if is_stored { self.shelve(home, lane, class, &entries) } else { self.spill(home.core, lane, &entries) }
            }
        }
        resume
    }

    /// `class` is the logarithm of the entries' lifetimes, if they have any.
    fn shelve(&mut self, home: Home<'_>, lane: u8, class: Option<u32>, entries: &[Entry]) {
        let after = |power: u32| self.now + Duration::from_millis(1u64.checked_shl(power).unwrap_or(u64::MAX));
        let due = class.map_or(Timestamp::NEVER..Timestamp::NEVER, |class| after(class)..after(class + 1));
        let load = home.core.memory.sizes().load;
        let most = load * if class.is_some() { LOADS_IN_AN_EXPIRING_PAGE } else { LOADS_IN_A_PAGE };
        let has_room = |page: &Page| page.positions.len() < PAGE_ENTRIES && page.weight() < most;
        // A body that has been shed comes back with its message.
        for part in parts(entries, load, |message| message.size().min(message.weight() + MAX_UNSPOOLED_BYTES)) {
            let reopened = self.backlog.pages_mut(lane).reopen(due.clone(), has_room);
            let mut page = reopened.unwrap_or_else(|| Page::new(Source::Stored(<_>::default())));
            page.add(part, &self.settings, self.paging.crashed_before);
            if !has_room(&page) && page.wants_describing() {
                self.effects.records.push(describe(home, lane, self.settings.priorities(), &mut page));
            }
            self.paging.has_undescribed |= page.wants_describing();
            self.backlog.pages_mut(lane).insert(page);
        }
    }

    fn spill(&mut self, core: &Core, lane: u8, entries: &[Entry]) {
        for part in parts(entries, core.memory.sizes().load / 2, Message::weight) {
            let mut page = Page::new(Source::Spilled(Arc::new(Spill::of(core, part))));
            page.add(part, &self.settings, self.paging.crashed_before);
            self.backlog.pages_mut(lane).insert(page);
        }
    }

    fn describe_pages(&mut self, home: Home<'_>) {
        for (lane, pages) in self.backlog.all_pages_mut() {
            let records = pages.undescribed().map(|page| describe(home, lane, self.settings.priorities(), page));
            self.effects.records.extend(records);
        }
    }
}

/// Each ends with the entry that brings it to `weight`.
fn parts(mut entries: &[Entry], weight: usize, weigh: fn(&Message) -> usize) -> impl Iterator<Item = &[Entry]> {
    std::iter::from_fn(move || {
        let mut sum = 0;
        let last = entries.iter().position(|entry| {
            sum += weigh(&entry.message);
            sum >= weight
        });
        entries.split_off(..last.map_or(entries.len(), |last| last + 1)).filter(|part| !part.is_empty())
    })
}

fn describe(home: Home<'_>, lane: u8, priorities: [u8; 2], page: &mut Page) -> Record {
    let mut messages = page.ids().cloned().unwrap_or_default();
    messages.optimize();
    page.description.is_current = true;
    let summary = PageSummary { queue: home.queue.0, lane, priorities, messages, tally: page.tally };
    let id = *page.description.stored_as.get_or_insert_with(|| home.core.new_object_id());
    Record::Define { id, definition: Arc::new(Definition::Page(summary)) }
}

impl Queue {
    pub(crate) fn waiting_weight(&self) -> usize {
        self.state.lock().backlog.waiting().weight
    }

    /// Pages out all that can go, and sheds the bodies of messages that wait to be redelivered.
    pub(crate) fn squeeze(self: &Arc<Self>, core: &Core) {
        let (mut work, sizes, spills) = (Work::new(core), core.memory.sizes(), !core.disk.is_low());
        let (mut sweep, mut next_delayed) = (Some(Sweep::new(0, 0, spills)), Some(0).filter(|_| spills));
        loop {
            let mut state = self.state.lock();
            let weight = state.weight;
            state.now = state.now.max(work.now);
            if state.deleted || state.arrears.any() || state.backlog.waiting().weight < sizes.floor / 4 {
                return;
            } else if let Some(sweep) = sweep.take() {
                state.paging.sweep = Some(sweep);
            } else if state.paging.sweep.is_none() {
                let Some(from) = next_delayed else { return };
                let lost;
                (lost, next_delayed) = state.backlog.lighten_delayed(from, sizes.load, core);
                state.weight -= lost;
            }
            self.release(&mut work, state, weight);
        }
    }
}
