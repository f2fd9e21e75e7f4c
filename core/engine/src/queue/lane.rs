//! The ready messages of one priority, in order.
//!
//! An entry keeps its position for life, so one that comes back, from a consumer or from a page, takes its old place.

use std::collections::BTreeMap;

use crossdock_message::{Message, Name, Timestamp};

use super::paging::{Found, Paged, Pages};
use crate::sparse_deque::{Keyed, SparseDeque};
use crate::store::MessageId;

/// One queue's reference to a message.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) message: Message,
    pub(crate) stored: Option<MessageId>,
    pub(crate) attempts: u32,
    pub(super) marks: Marks,
    pub(super) lane: u8,
    pub(super) position: u64,
    pub(super) expires_at: Timestamp,
}

/// Bits, because the compiler would keep the tag of an `Option<Entry>` in a `bool`, and copy around it in odd pieces.
#[derive(Clone, Copy, Default)]
pub(super) struct Marks(u8);

impl Marks {
    const REDELIVERED: u8 = 1;
    const COPY: u8 = 2;

    pub(super) fn redelivered_if(self, is_redelivered: bool) -> Self {
        Self(self.0 | if is_redelivered { Self::REDELIVERED } else { 0 })
    }

    pub(super) fn of_copy(self) -> Self {
        Self(self.0 | Self::COPY)
    }
}

/// Where an entry is. Places sort by lane, and then in order of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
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

    pub(crate) fn is_redelivered(&self) -> bool {
        self.marks.0 & Marks::REDELIVERED != 0
    }

    /// Whether it is a browser's. The queue still has the real one.
    pub(crate) fn is_copy(&self) -> bool {
        self.marks.0 & Marks::COPY != 0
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
    pub(super) pages: Pages,
}

impl Lane {
    #[inline]
    pub(super) fn pop(&mut self) -> Found<Entry> {
        let first_fresh = self.fresh.front().map_or(u64::MAX, Entry::key);
        let returned = self.returned.first_entry().filter(|returned| *returned.key() < first_fresh);
        let first = returned.as_ref().map_or(first_fresh, |returned| *returned.key());
        match (self.pages.first().filter(|paged| *paged < first), returned) {
            (Some(position), _) => Err(Paged(Place { lane: self.priority, position })),
            (None, Some(returned)) => Ok(Some(returned.remove())),
            (None, None) => Ok(self.fresh.pop_front()),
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

    /// The resident entries in order, from `position` on.
    pub(super) fn iter_from(&self, position: u64) -> impl Iterator<Item = &Entry> {
        let mut fresh = self.fresh.iter_from(position).peekable();
        let mut returned = self.returned.range(position..).map(|(_, entry)| entry).peekable();
        std::iter::from_fn(move || {
            let next_fresh = fresh.peek().map_or(u64::MAX, |entry| entry.position);
            returned.next_if(|entry| entry.position < next_fresh).or_else(|| fresh.next())
        })
    }
}
