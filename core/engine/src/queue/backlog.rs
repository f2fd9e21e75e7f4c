//! A queue's ready messages: a lane for each priority, and an index of those that expire.
//!
//! An entry keeps its position for life, so one that comes back takes its old place in its lane.

use std::collections::{BTreeMap, BTreeSet};

use crossdock_message::{Message, Timestamp};

use super::settings::Load;
use crate::sparse_deque::{Keyed, SparseDeque};
use crate::store::MessageId;

/// One queue's reference to a message.
pub(crate) struct Entry {
    pub(crate) message: Message,
    pub(crate) stored: Option<MessageId>,
    pub(crate) attempts: u32,
    pub(crate) redelivered: bool,
    pub(super) lane: u8,
    pub(super) position: u64,
    pub(super) expires_at: Timestamp,
}

impl Keyed for Entry {
    fn key(&self) -> u64 {
        self.position
    }
}

#[derive(Default)]
struct Lane {
    priority: u8,
    fresh: SparseDeque<Entry>,
    returned: BTreeMap<u64, Entry>,
}

impl Lane {
    fn pop(&mut self) -> Option<Entry> {
        let first_fresh = self.fresh.front().map_or(u64::MAX, Entry::key);
        match self.returned.first_entry() {
            Some(returned) if *returned.key() < first_fresh => Some(returned.remove()),
            _ => self.fresh.pop_front(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Backlog {
    /// Only those that have been used, the highest priority first.
    lanes: Vec<Lane>,
    expiries: BTreeSet<(Timestamp, u64, u8)>,
    load: Load,
    weight: usize,
}

impl Backlog {
    pub(crate) fn len(&self) -> u64 {
        self.load.count
    }

    pub(super) fn load(&self) -> Load {
        self.load
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    /// Adds an entry whose position is above every other.
    pub(super) fn push(&mut self, entry: Entry) {
        self.admit(&entry).fresh.push_back(entry);
    }

    pub(super) fn put_back(&mut self, entry: Entry) {
        self.admit(&entry).returned.insert(entry.position, entry);
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        let entry = self.lanes.iter_mut().find_map(Lane::pop)?;
        Some(self.release(entry))
    }

    pub(super) fn next_expiry(&self) -> Timestamp {
        self.expiries.first().map_or(Timestamp::NEVER, |(time, ..)| *time)
    }

    pub(super) fn pop_expired(&mut self, now: Timestamp) -> Option<Entry> {
        let &(_, position, priority) = self.expiries.first().filter(|(time, ..)| *time <= now)?;
        let lane = self.lane(priority);
        let entry = lane.returned.remove(&position).or_else(|| lane.fresh.remove(position));
        Some(self.release(entry.expect("the index names only ready entries")))
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.lanes.iter().flat_map(|lane| lane.returned.values().chain(lane.fresh.iter()))
    }

    fn admit(&mut self, entry: &Entry) -> &mut Lane {
        self.load.add(entry.message.body().len());
        self.weight += entry.message.weight();
        if entry.expires_at != Timestamp::NEVER {
            self.expiries.insert((entry.expires_at, entry.position, entry.lane));
        }
        self.lane(entry.lane)
    }

    fn release(&mut self, entry: Entry) -> Entry {
        self.load.remove(entry.message.body().len());
        self.weight -= entry.message.weight();
        if entry.expires_at != Timestamp::NEVER {
            self.expiries.remove(&(entry.expires_at, entry.position, entry.lane));
        }
        entry
    }

    fn lane(&mut self, priority: u8) -> &mut Lane {
        let index = self.lanes.binary_search_by(|lane| priority.cmp(&lane.priority)).unwrap_or_else(|index| {
            self.lanes.reserve_exact(1);
            self.lanes.insert(index, Lane { priority, ..Lane::default() });
            index
        });
        &mut self.lanes[index]
    }
}
