//! Lets a queue hold more than memory does.
//!
//! A ready entry is either resident or in a page. A stored one leaves memory by being dropped, and a transient one by
//! being spilled. Whatever comes to a paged position stops there and says that it wants it, so nothing is overtaken;
//! a pager reads it back, and the queue goes on. A queue has one such load under way at a time.

mod eviction;
mod loading;
mod page;
mod pages;
mod reading;
mod restoring;
mod spill;

use std::collections::VecDeque;

use crossdock_message::Timestamp;
use eviction::Sweep;
use loading::Stretch;
pub(super) use pages::Pages;
pub(super) use reading::Reading;

use super::lane::{Entry, Place};
use super::state::State;
use crate::engine::Core;
use crate::mailbox::Waiters;
use crate::store::{ObjectId, Record};

/// The next entry is not in memory.
#[derive(Clone, Copy)]
pub(super) struct Paged(pub(super) Place);

/// What a search through a lane comes to.
pub(super) type Found<T> = Result<Option<T>, Paged>;

#[derive(Default)]
pub(super) struct Paging {
    /// The weight that has arrived since arrivals were last looked at, and the first position of it.
    pub(super) arrived: usize,
    arrived_from: u64,
    sweep: Option<Sweep>,
    sweep_at: Option<Timestamp>,
    delivered_by_last_sweep: u64,
    has_undescribed: bool,

    is_loading: bool,
    /// The weight of the next load. It grows while loads follow each other.
    appetite: usize,
    /// The latest loads, which are not paged out again before their readers have had a chance.
    recent: VecDeque<Stretch>,
    /// Loads for readers and loads for expiry take turns.
    is_expiry_next: bool,
    /// The weight that has been loaded to expire, and waits for an earlier page.
    pub(super) overdue: usize,
    /// The head is to be dropped, or entries have expired, and an earlier page must come first. Nothing is delivered.
    pub(super) owes_drops: bool,
    pub(super) holds_expired: bool,
    /// The last dispatch could have gone on but for a page.
    pub(super) is_starved: bool,
    /// Fetches that wait for the load.
    pub(super) waiters: Waiters,
    /// So does some browser, or some consumer that drains.
    pub(super) has_waiting_consumers: bool,
    /// Positions below this have been through a crash.
    crashed_before: u64,
}

impl Paging {
    pub(super) fn is_behind(&self) -> bool {
        self.owes_drops || self.holds_expired
    }
}

/// Whose state it is.
#[derive(Clone, Copy)]
pub(super) struct Home<'a> {
    pub(super) core: &'a Core,
    pub(super) queue: ObjectId,
}

impl State {
    /// Pages out what should go, and gives the load to start, if any.
    #[inline]
    pub(super) fn attend_to_paging(&mut self, home: Home<'_>) -> Option<Reading> {
        if !home.core.can_page {
            return None;
        }
        self.evict_some(home);
        let reading = self.plan_load(home);
        if !self.paging.is_loading || self.deleted {
            self.wake_readers();
        }
        reading
    }

    #[inline]
    fn wake_readers(&mut self) {
        self.paging.waiters.wake();
        if std::mem::take(&mut self.paging.has_waiting_consumers) {
            for consumer in self.consumers.iter_mut().filter(|consumer| consumer.awaits_page) {
                consumer.announce(&mut self.effects.announcements);
            }
        }
    }

    pub(super) fn paging_deadline(&self) -> Timestamp {
        let due = self.backlog.waiting().first_due().filter(|_| !self.paging.is_loading && !self.spares_disk);
        let due = due.map(|(due, _)| due);
        let sweep = if self.paging.sweep.is_some() { Some(self.now) } else { self.paging.sweep_at };
        due.into_iter().chain(sweep).min().unwrap_or(Timestamp::NEVER)
    }

    /// Gives an entry that has been read back what it lacks.
    pub(super) fn revive(&self, entry: &mut Entry) {
        entry.expires_at = self.settings.expiry_of(entry.message.annotations());
        entry.marks = entry.marks.redelivered_if(entry.position < self.paging.crashed_before);
    }

    /// Call after taking entries out of pages.
    pub(super) fn note_smaller_pages(&mut self, lane: u8) {
        self.paging.has_undescribed = true;
        let retired = self.backlog.pages_mut(lane).retired.drain(..);
        self.effects.records.extend(retired.map(|id| Record::Remove { id }));
    }
}
