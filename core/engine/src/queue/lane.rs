//! The ready messages of one priority, in order.
//!
//! An entry keeps its position for life, so one that comes back takes its old place.

use std::collections::BTreeMap;

use crossdock_message::{Message, Name, Timestamp};

use crate::sparse_deque::{Keyed, SparseDeque};
use crate::store::MessageId;

/// One queue's reference to a message.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) message: Message,
    pub(crate) stored: Option<MessageId>,
    pub(crate) attempts: u32,
    pub(crate) redelivered: bool,
    /// A browser's copy. The queue still has the real one.
    pub(super) is_copy: bool,
    pub(super) lane: u8,
    pub(super) position: u64,
    pub(super) expires_at: Timestamp,
}

/// Where an entry is. Places sort by lane, and then in order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) lane: u8,
    pub(super) position: u64,
}

impl Entry {
    pub(super) fn place(&self) -> Place {
        Place { lane: self.lane, position: self.position }
    }

    pub(super) fn group(&self) -> Option<&Name> {
        self.message.annotations().extras.as_ref()?.group.as_ref()
    }
}

impl Keyed for Entry {
    fn key(&self) -> u64 {
        self.position
    }
}

#[derive(Default)]
pub(super) struct Lane {
    pub(super) priority: u8,
    pub(super) fresh: SparseDeque<Entry>,
    pub(super) returned: BTreeMap<u64, Entry>,
}

impl Lane {
    pub(super) fn pop(&mut self) -> Option<Entry> {
        let first_fresh = self.fresh.front().map_or(u64::MAX, Entry::key);
        match self.returned.first_entry() {
            Some(returned) if *returned.key() < first_fresh => Some(returned.remove()),
            _ => self.fresh.pop_front(),
        }
    }

    pub(super) fn get(&self, position: u64) -> Option<&Entry> {
        self.returned.get(&position).or_else(|| self.fresh.get(position))
    }

    pub(super) fn get_mut(&mut self, position: u64) -> Option<&mut Entry> {
        self.returned.get_mut(&position).or_else(|| self.fresh.get_mut(position))
    }

    pub(super) fn remove(&mut self, position: u64) -> Option<Entry> {
        self.returned.remove(&position).or_else(|| self.fresh.remove(position))
    }

    /// In order, from `position` on.
    pub(super) fn iter_from(&self, position: u64) -> impl Iterator<Item = &Entry> {
        let mut fresh = self.fresh.iter_from(position).peekable();
        let mut returned = self.returned.range(position..).map(|(_, entry)| entry).peekable();
        std::iter::from_fn(move || {
            let next_fresh = fresh.peek().map_or(u64::MAX, |entry| entry.position);
            returned.next_if(|entry| entry.position < next_fresh).or_else(|| fresh.next())
        })
    }
}
