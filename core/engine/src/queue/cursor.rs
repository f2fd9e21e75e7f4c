//! What a consumer will take, and how far it has looked for it.
//!
//! A consumer that cannot just take the head looks at each entry once. Whatever could change its answer for an entry
//! that it has passed must therefore offer that entry again.

use std::collections::BTreeSet;
use std::sync::Arc;

use crossdock_message::{Probe, Selector};

use super::lane::{Entry, Lane, Place};
use super::paging::{Found, Paged};

/// With more offers than this waiting, the cursor goes back to the earliest instead, which bounds its memory.
const MAX_OFFERS: usize = 1024;
const SURCHARGE_UNIT: usize = 16 * 1024;

#[derive(Clone, Default)]
pub(crate) struct Filter {
    pub(crate) selector: Option<Arc<Selector>>,
    /// Of its text.
    pub(crate) selector_len: usize,
    /// The origin whose messages are left out.
    pub(crate) not_from: Option<u64>,
}

impl Filter {
    pub(super) fn admits_all(&self) -> bool {
        self.selector.is_none() && self.not_from.is_none()
    }

    /// What looking at an entry may cost beyond an ordinary look: each part of a selector may read every header.
    pub(super) fn surcharge(&self, entry: &Entry) -> usize {
        entry.message.encoded_properties().len() * (self.selector_len + 64) / SURCHARGE_UNIT
    }

    pub(super) fn admits(&self, entry: &Entry) -> bool {
        self.not_from != Some(entry.message.annotations().identity.origin)
            && self.selector.as_ref().is_none_or(|selector| {
                let mut probe = Probe::new(&entry.message);
                (probe.attempts, probe.redelivered) = (entry.attempts, entry.is_redelivered());
                selector.matches(&probe)
            })
    }
}

#[derive(Default)]
pub(super) struct Cursor {
    /// For each lane that has been looked at, the first position that has not.
    next: Vec<Place>,
    offers: BTreeSet<Place>,
}

impl Cursor {
    pub(super) fn offer(&mut self, place: Place) {
        if self.next.iter().any(|next| next.lane == place.lane && next.position > place.position) {
            self.offers.insert(place);
        }
        if self.offers.len() > MAX_OFFERS {
            std::mem::take(&mut self.offers).into_iter().for_each(|offer| self.rewind(offer));
        }
    }

    pub(super) fn rewind(&mut self, to: Place) {
        let next = self.next_in(to.lane);
        *next = to.position.min(*next);
    }

    /// Finds the first entry before `end` that is `wanted`. Looks in vain and costly ones use up `budget`, and at zero
    /// it stops.
    pub(super) fn seek(
        &mut self,
        lanes: &[Lane],
        filter: &Filter,
        end: u64,
        budget: &mut usize,
        mut wanted: impl FnMut(&Entry) -> bool,
    ) -> Found<Place> {
        let mut look = |entry: Option<&Entry>, budget: &mut usize| {
            let is_wanted = entry.is_some_and(&mut wanted);
            let surcharge = entry.filter(|_| filter.selector.is_some()).map_or(0, |entry| filter.surcharge(entry));
            *budget = budget.saturating_sub(usize::from(!is_wanted) + surcharge);
            is_wanted
        };
        for lane in lanes {
            let start = Place { lane: lane.priority, position: 0 };
            let next = Place { position: *self.next_in(lane.priority), ..start };
            while *budget > 0
                && let Some(offer) = self.offers.range(start..next).next().copied()
            {
                if lane.pages.contains(offer.position) {
                    return Err(Paged(offer));
                }
                self.offers.remove(&offer);
                if look(lane.get(offer.position), budget) {
                    return Ok(Some(offer));
                }
            }
            let paged = lane.pages.next_from(next.position).filter(|paged| *paged < end);
            for entry in lane.iter_from(next.position).take_while(|entry| entry.position < paged.unwrap_or(end)) {
                if *budget == 0 {
                    return Ok(None);
                }
                *self.next_in(lane.priority) = entry.position + 1;
                if look(Some(entry), budget) {
                    return Ok(Some(entry.place()));
                }
            }
            if let Some(position) = paged {
                return Err(Paged(Place { position, ..start }));
            }
        }
        Ok(None)
    }

    pub(super) fn has_unseen(&self, lanes: &[Lane]) -> bool {
        lanes.iter().any(|lane| {
            let start = Place { lane: lane.priority, position: 0 };
            let next = self.next.iter().copied().find(|next| next.lane == lane.priority).unwrap_or(start);
            self.offers.range(start..next).next().is_some()
                || lane.iter_from(next.position).next().is_some()
                || lane.pages.next_from(next.position).is_some()
        })
    }

    fn next_in(&mut self, lane: u8) -> &mut u64 {
        let index = self.next.iter().position(|next| next.lane == lane).unwrap_or_else(|| {
            self.next.push(Place { lane, position: 0 });
            self.next.len() - 1
        });
        &mut self.next[index].position
    }
}
