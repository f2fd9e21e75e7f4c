//! Message groups: each goes out in order of arrival, and stays with one consumer.
//!
//! Only a group's first ready message can be taken, and it changes hands only while none of its messages is in flight.
//! A message that waits out a redelivery delay is still in flight, so nothing overtakes it.

use std::collections::BTreeMap;

use crossdock_message::Name;
use foldhash::HashMap;

use super::consumers::ConsumerKey;
use super::lane::{Entry, Place};

/// Empty groups remember their consumers until there are this many. No order is at stake in forgetting them.
const MAX_IDLE: usize = 100_000;

/// An entry that a consumer, or any, should look at again.
pub(super) type Offer = (Place, Option<ConsumerKey>);

#[derive(Default)]
struct Group {
    /// From position to lane.
    ready: BTreeMap<u64, u8>,
    in_flight: u32,
    owner: Option<ConsumerKey>,
    /// The owner gives the group up as soon as nothing is in flight.
    released: bool,
    /// Likewise, and nothing that it is handed in the meantime changes that.
    disowned: bool,
}

impl Group {
    fn is_idle(&self) -> bool {
        self.ready.is_empty() && self.in_flight == 0
    }

    fn offer_head(&mut self, offers: &mut Vec<Offer>) {
        if (self.released || self.disowned) && self.in_flight == 0 {
            (self.owner, self.released, self.disowned) = (None, false, false);
        }
        offers.extend(self.ready.first_key_value().map(|(&position, &lane)| (Place { lane, position }, self.owner)));
    }
}

#[derive(Default)]
pub(super) struct Groups {
    all: HashMap<Name, Group>,
    /// Ready entries that are in a group.
    ready: u64,
    sweep_at: usize,
    /// A group's next message waits until the last is settled, or it could overtake one that comes back delayed.
    pub(super) one_at_a_time: bool,
    pub(super) offers: Vec<Offer>,
}

impl Groups {
    pub(super) fn new(one_at_a_time: bool) -> Self {
        Self { one_at_a_time, ..Self::default() }
    }

    pub(super) fn any_ready(&self) -> bool {
        self.ready > 0
    }

    /// Whether `taker` may have this entry. `selects` is asked only if the group would allow it.
    pub(super) fn admit(&mut self, entry: &Entry, taker: ConsumerKey, selects: impl FnOnce() -> bool) -> bool {
        let Some(group) = entry.group().and_then(|name| self.all.get_mut(name)) else { return selects() };
        let is_owner = group.owner == Some(taker);
        let is_free = group.in_flight == 0 || (is_owner && !self.one_at_a_time);
        if !is_free || (!is_owner && group.owner.is_some()) || group.ready.keys().next() != Some(&entry.position) {
            return false;
        }
        let selected = selects();
        if is_owner && !selected && !std::mem::replace(&mut group.released, true) {
            group.offer_head(&mut self.offers);
        }
        selected
    }

    pub(super) fn add_ready(&mut self, name: &Name, place: Place) {
        self.ready += 1;
        self.group(name).ready.insert(place.position, place.lane);
    }

    pub(super) fn remove_ready(&mut self, name: &Name, place: Place) {
        self.ready -= 1;
        let group = self.all.get_mut(name).expect("a group with a ready entry is kept");
        group.ready.remove(&place.position);
        group.offer_head(&mut self.offers);
    }

    /// Call before the entry leaves the ready ones, so that the next is offered to the new owner.
    pub(super) fn take_off(&mut self, entry: &Entry, taker: Option<ConsumerKey>) {
        let Some(name) = entry.group() else { return };
        let group = self.group(name);
        group.in_flight += 1;
        if group.owner != taker {
            // Only until the taker has really been given the entry.
            (group.owner, group.released) = (taker, true);
        }
    }

    pub(super) fn hand_over(&mut self, entry: &Entry) {
        if let Some(group) = entry.group().and_then(|name| self.all.get_mut(name)) {
            group.released = group.owner == Some(ConsumerKey::FETCH) || entry.message.annotations().extras().ends_group;
        }
    }

    pub(super) fn land(&mut self, entry: &Entry) {
        if let Some(group) = entry.group().and_then(|name| self.all.get_mut(name)) {
            group.in_flight -= 1;
            group.offer_head(&mut self.offers);
        }
    }

    pub(super) fn disown(&mut self, leaves: impl Fn(ConsumerKey) -> bool) {
        for group in self.all.values_mut().filter(|group| group.owner.is_some_and(&leaves)) {
            group.disowned = true;
            group.offer_head(&mut self.offers);
        }
    }

    pub(super) fn clear_ready(&mut self) {
        self.ready = 0;
        self.all.values_mut().for_each(|group| group.ready.clear());
    }

    fn group(&mut self, name: &Name) -> &mut Group {
        if self.all.len() >= self.sweep_at.max(MAX_IDLE) {
            self.all.retain(|_, group| !group.is_idle());
            self.sweep_at = self.all.len() * 2;
        }
        self.all.entry(name.clone()).or_default()
    }
}
