//! Reads pages back: for whoever has come to one, and when their entries are due to expire.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crossdock_message::Timestamp;

use super::eviction::LOADS_IN_AN_EXPIRING_PAGE;
use super::{Home, Reading};
use crate::engine::Core;
use crate::errands::Desk;
use crate::queue::Queue;
use crate::queue::lane::{Entry, Place};
use crate::queue::state::State;
use crate::store::{StoreError, Unavailable};
use crate::work::Work;

/// How many loads are spared for a queue's own reading ahead, and at most for its consumers' and browsers' cursors.
const RECENT_LOADS: usize = 3;
const RECENT_LOADS_OF_READERS: usize = 13;

/// What one load has brought.
pub(super) struct Stretch {
    pub(super) lane: u8,
    pub(super) positions: RangeInclusive<u64>,
    /// No sweep has come by since.
    pub(super) is_fresh: bool,
}

impl Stretch {
    pub(super) fn contains(&self, place: Place) -> bool {
        self.lane == place.lane && self.positions.contains(&place.position)
    }
}

impl State {
    #[inline]
    pub(super) fn plan_load(&mut self, home: Home<'_>) -> Option<Reading> {
        if self.paging.is_loading || self.backlog.waiting().paged == 0 {
            return None;
        }
        let reading = if std::mem::take(&mut self.paging.is_expiry_next) {
            self.plan_expiry(home.core).or_else(|| self.plan_wanted(home.core))
        } else {
            self.paging.is_expiry_next = true;
            self.plan_wanted(home.core).or_else(|| self.plan_expiry(home.core))
        };
        self.paging.is_loading = reading.is_some();
        reading
    }

    fn plan_expiry(&mut self, core: &Core) -> Option<Reading> {
        let (_, Place { lane, .. }) =
            self.backlog.waiting().first_due().filter(|(due, _)| *due <= self.expiry_time())?;
        // All of a page that was made to expire. One that has been given a lifetime since is far larger.
        let budget = (LOADS_IN_AN_EXPIRING_PAGE + 1) * core.memory.sizes().load;
        Some(self.backlog.pages_mut(lane).plan_due(lane, budget))
    }

    fn plan_wanted(&mut self, core: &Core) -> Option<Reading> {
        let place = self.backlog.next_wanted()?;
        let most = core.memory.sizes().load / if core.memory.is_pressed() { 8 } else { 1 };
        self.paging.appetite = (2 * self.paging.appetite).clamp(most / 16, most);
        let (reading, _) = self.backlog.pages_mut(place.lane).plan_from(place, self.paging.appetite, Timestamp::NEVER);
        self.backlog.read_ahead = reading.0.len() as u64 / 2;
        Some(reading)
    }

    /// Fails with an entry that the queue still has, and the store has not.
    fn install(&mut self, home: Home<'_>, reading: &Reading, mut entries: Vec<Entry>) -> Result<(), Place> {
        let (first, last) = (reading.0[0].place, reading.0[reading.0.len() - 1].place);
        entries.iter_mut().for_each(|entry| self.revive(entry));
        let expired = entries.iter().filter(|entry| entry.expires_at <= self.now);
        self.paging.overdue += expired.map(|entry| entry.message.weight()).sum::<usize>();
        self.weight += self.backlog.page_in(first.lane, entries);
        self.note_smaller_pages(first.lane);
        let pages = self.backlog.pages_mut(first.lane);
        if let Some(missing) = reading.0.iter().find(|reference| pages.contains(reference.place.position)) {
            return Err(missing.place);
        }

        let positions = first.position..=last.position;
        self.paging.recent.push_back(Stretch { lane: first.lane, positions, is_fresh: true });
        let spared = RECENT_LOADS + self.consumers.len_with_browsers().min(RECENT_LOADS_OF_READERS);
        while self.paging.recent.len() > spared
            && let Some(stretch) = self.paging.recent.pop_front()
        {
            self.evict_stretch(home, &stretch);
        }
        Ok(())
    }
}

impl Queue {
    pub(in crate::queue) fn start_load(self: &Arc<Self>, core: &Core, reading: Reading) {
        let queue = Arc::clone(self);
        core.errands.send(reading.desk(), move |core| queue.load(core, reading));
    }

    fn load(self: Arc<Self>, core: &Core, reading: Reading) {
        let installed = reading.carry_out(&*core.archive).and_then(|entries| self.install(core, &reading, entries));
        match installed {
            Ok(()) => {}
            Err(error) if error.is::<Unavailable>() => {
                core.errands.send_later(reading.desk(), move |core| self.load(core, reading));
            }
            Err(error) => core.log.fail(format!("cannot read {} back: {error}", self.subject()).into()),
        }
    }

    fn install(self: &Arc<Self>, core: &Core, reading: &Reading, entries: Vec<Entry>) -> Result<(), StoreError> {
        let mut work = Work::new(core);
        let mut state = self.state.lock();
        let weight = state.weight;
        state.now = work.now;
        if state.install(Home { core, queue: self.id }, reading, entries).is_err() {
            return Err("the store lacks one of its messages; stop the broker and run `crossdock data check`".into());
        }
        self.release(&mut work, state, weight);
        self.update(&mut work, State::wake_readers);
        let queue = Arc::clone(self);
        if work.batch.weight() > 0 {
            // Or a backlog that expires would be read back faster than its dead letters are written.
            work.batch.sequel = Some(Box::new(move |work, _| queue.end_load(work)));
        } else if core.memory.in_transit() > core.memory.sizes().load {
            // Or one that a selector passes over would be read back faster than it is spilled again.
            core.errands.send(Desk::Writing, move |core| queue.end_load(&mut Work::new(core)));
        } else {
            queue.end_load(&mut work);
        }
        Ok(())
    }

    fn end_load(self: &Arc<Self>, work: &mut Work<'_>) {
        self.update(work, |state| state.paging.is_loading = false);
    }
}
