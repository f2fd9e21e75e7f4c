//! How a queue's waiting messages are laid out, and how to go through them a part at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crossdock_message::Timestamp;
use roaring::RoaringTreemap;

use super::lane::{Entry, Lane, Place};
use crate::settings::Load;
use crate::store::{MessageId, ObjectId, Record};

/// What a purge or a deletion takes away. Only the backlog changes it.
#[derive(Default)]
pub(crate) struct Waiting {
    /// Only those that have been used, the highest priority first.
    pub(super) lanes: Vec<Lane>,
    /// Of ready entries that are resident.
    pub(super) expiries: BTreeSet<(Timestamp, Place)>,
    /// By position, each with the end of its delay.
    pub(super) delayed: BTreeMap<u64, (Entry, Timestamp)>,
    /// The positions of delayed entries by when each is due, or expires if that is sooner.
    pub(super) wakings: BTreeSet<(Timestamp, u64)>,
    pub(super) ready: Load,
    /// How many of those are in pages.
    pub(super) paged: u64,
    /// Of the resident entries, of those among them that are ready and stored, and of the delayed ones.
    pub(super) weight: usize,
    pub(super) stored_weight: usize,
    pub(super) delayed_weight: usize,
}

/// Where a walk has got to. It stays good whatever happens to the entry that is there.
#[derive(Clone, Copy)]
pub(super) enum Bookmark {
    /// Among the ready entries in order of delivery.
    Ready(Place),
    /// After those, among the delayed entries in order of arrival.
    Delayed(u64),
}

impl Bookmark {
    pub(super) const HEAD: Self = Self::Ready(Place { lane: u8::MAX, position: 0 });
}

impl Waiting {
    pub(crate) fn len(&self) -> u64 {
        self.ready.count + self.delayed.len() as u64
    }

    /// Settles every stored entry.
    pub(super) fn purge_record(&self, queue: ObjectId) -> Option<Record> {
        let resident = self.walk(Bookmark::HEAD).filter_map(|(_, entry)| entry.stored);
        let mut ids: RoaringTreemap = resident.map(MessageId::get).collect();
        self.lanes.iter().flat_map(|lane| lane.pages.stored_ids()).for_each(|paged| ids |= paged);
        ids.optimize();
        (!ids.is_empty()).then(|| Record::Purge { queue, ids: Arc::new(ids) })
    }

    pub(super) fn summaries(&self) -> impl Iterator<Item = ObjectId> {
        self.lanes.iter().flat_map(|lane| lane.pages.summaries())
    }

    /// Through the resident entries only.
    pub(super) fn walk(&self, from: Bookmark) -> impl Iterator<Item = (Bookmark, &Entry)> {
        let (ready, delayed) = match from {
            Bookmark::Ready(place) => (Some(place), 0),
            Bookmark::Delayed(position) => (None, position),
        };
        let ready = ready.into_iter().flat_map(move |start| {
            let lanes = self.lanes.iter().filter(move |lane| lane.priority <= start.lane);
            lanes.flat_map(move |lane| lane.iter_from(if lane.priority == start.lane { start.position } else { 0 }))
        });
        (ready.map(|entry| (Bookmark::Ready(entry.place()), entry)))
            .chain(self.delayed.range(delayed..).map(|(&position, (entry, _))| (Bookmark::Delayed(position), entry)))
    }

    pub(super) fn resident(&self, lane: u8, from: u64) -> impl Iterator<Item = &Entry> {
        self.find_lane(lane).into_iter().flat_map(move |lane| lane.iter_from(from))
    }

    /// When the message that has been here longest arrived.
    pub(super) fn oldest(&self) -> Option<Timestamp> {
        let arrival = |entry: &Entry| entry.message.annotations().received_at;
        let of_lane = |lane: &Lane| {
            let head = lane.iter_from(0).next().filter(|head| lane.pages.first().is_none_or(|it| head.position < it));
            head.map(arrival).or_else(|| lane.pages.first_arrival())
        };
        let delayed = self.delayed.values().next().map(|(entry, _)| arrival(entry));
        self.lanes.iter().filter_map(of_lane).chain(delayed).min()
    }

    /// When a paged entry may first expire, and where its page starts.
    #[inline]
    pub(super) fn first_due(&self) -> Option<(Timestamp, Place)> {
        let lanes = if self.paged == 0 { &[][..] } else { &self.lanes };
        let of_lane =
            |lane: &Lane| lane.pages.first_due().map(|(due, position)| (due, Place { lane: lane.priority, position }));
        lanes.iter().filter_map(of_lane).min()
    }

    /// The highest priority in use that is not above this one.
    pub(super) fn lane_from(&self, priority: u8) -> Option<u8> {
        self.lanes.iter().map(|lane| lane.priority).find(|used| *used <= priority)
    }

    pub(super) fn find_lane(&self, priority: u8) -> Option<&Lane> {
        self.lanes.iter().find(|lane| lane.priority == priority)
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
