//! How a queue's waiting messages are laid out, and how to go through them a part at a time.

use std::collections::{BTreeMap, BTreeSet};

use crossdock_message::Timestamp;

use super::lane::{Entry, Lane, Place};
use crate::settings::Load;

/// What a purge or a deletion takes away. Only the backlog changes it.
#[derive(Default)]
pub(crate) struct Waiting {
    /// Only those that have been used, the highest priority first.
    pub(super) lanes: Vec<Lane>,
    /// Of ready entries.
    pub(super) expiries: BTreeSet<(Timestamp, Place)>,
    /// By position, each with the end of its delay.
    pub(super) delayed: BTreeMap<u64, (Entry, Timestamp)>,
    /// The positions of delayed entries by when each is due, or expires if that is sooner.
    pub(super) wakings: BTreeSet<(Timestamp, u64)>,
    pub(super) ready: Load,
    pub(super) weight: usize,
}

/// Where a walk has got to. It stays good whatever happens to the entry that is there.
#[derive(Clone, Copy)]
pub(super) enum Bookmark {
    /// Among the ready entries in order of delivery.
    Ready(Place),
    /// Or among those that expire, the soonest first. In a schedule, that is all of them.
    Expiring(Timestamp, Place),
    /// After either, among the delayed entries in order of arrival.
    Delayed(u64),
}

impl Bookmark {
    pub(super) const HEAD: Self = Self::Ready(Place { lane: u8::MAX, position: 0 });
    pub(super) const SOONEST: Self = Self::Expiring(Timestamp::from_millis(0), Place { lane: 0, position: 0 });
}

impl Waiting {
    pub(crate) fn len(&self) -> u64 {
        self.ready.count + self.delayed.len() as u64
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.walk(Bookmark::HEAD, u64::MAX).map(|(_, entry)| entry)
    }

    /// Stops short of the position `end`, except among expiring entries.
    pub(super) fn walk(&self, from: Bookmark, end: u64) -> impl Iterator<Item = (Bookmark, &Entry)> {
        let (ready, expiring, delayed) = match from {
            Bookmark::Ready(place) => (Some(place), None, 0),
            Bookmark::Expiring(time, place) => (None, Some((time, place)), 0),
            Bookmark::Delayed(position) => (None, None, position),
        };
        let ready = ready.into_iter().flat_map(move |start| {
            self.lanes.iter().filter(move |lane| lane.priority <= start.lane).flat_map(move |lane| {
                let first = if lane.priority == start.lane { start.position } else { 0 };
                lane.iter_from(first).take_while(move |entry| entry.position < end)
            })
        });
        let expiring = expiring.into_iter().flat_map(|start| self.expiries.range(start..));
        let delayed = self.delayed.range(delayed.min(end)..end);
        (ready.map(|entry| (Bookmark::Ready(entry.place()), entry)))
            .chain(expiring.filter_map(|&(time, place)| Some((Bookmark::Expiring(time, place), self.get(place)?))))
            .chain(delayed.map(|(&position, (entry, _))| (Bookmark::Delayed(position), entry)))
    }

    /// When the message that has been here longest arrived.
    pub(super) fn oldest(&self) -> Option<Timestamp> {
        let ready = self.lanes.iter().filter_map(|lane| lane.iter_from(0).next());
        let delayed = self.delayed.values().next().map(|(entry, _)| entry);
        ready.chain(delayed).map(|entry| entry.message.annotations().received_at).min()
    }

    fn get(&self, place: Place) -> Option<&Entry> {
        self.lanes.iter().find(|lane| lane.priority == place.lane)?.get(place.position)
    }

    pub(super) fn lane(&mut self, priority: u8) -> &mut Lane {
        let index = self.lanes.binary_search_by(|lane| priority.cmp(&lane.priority)).unwrap_or_else(|index| {
            self.lanes.reserve_exact(1);
            self.lanes.insert(index, Lane { priority, ..Lane::default() });
            index
        });
        &mut self.lanes[index]
    }
}
