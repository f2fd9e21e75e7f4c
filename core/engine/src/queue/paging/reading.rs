//! Paged entries to be read back. A reading is planned under the queue's lock, and carried out on a pager's thread.

use std::sync::Arc;

use crossdock_message::{Message, Timestamp};

use super::spill::Spill;
use crate::errands::Desk;
use crate::queue::lane::Marks;
use crate::queue::lane::{Entry, Place};
use crate::store::{MessageId, Shelf, StoreError};

/// In order, and all of one lane.
#[derive(Default)]
pub(in crate::queue) struct Reading(pub(super) Vec<Reference>);

pub(super) struct Reference {
    pub(super) place: Place,
    /// It has one of these two.
    pub(super) stored: Option<MessageId>,
    pub(super) spill: Option<Arc<Spill>>,
    /// If it has been redelivered.
    pub(super) attempts: Option<u32>,
    /// A guess.
    pub(super) weight: usize,
}

impl Reading {
    pub(in crate::queue) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What is all in the spool must not wait behind a database.
    pub(in crate::queue) fn desk(&self) -> Desk {
        if self.0.iter().all(|reference| reference.stored.is_none()) { Desk::Writing } else { Desk::Reading }
    }

    pub(in crate::queue) fn end_before(&mut self, position: u64) {
        self.0.retain(|reference| reference.place.position < position);
    }

    /// Gives the entries in order, without those that have been settled meanwhile. None has its expiry yet.
    pub(in crate::queue) fn carry_out(&self, shelf: &dyn Shelf) -> Result<Vec<Entry>, StoreError> {
        let mut messages: Vec<Option<Message>> = vec![None; self.0.len()];
        let (indexes, ids): (Vec<_>, Vec<_>) = (0..).zip(&self.0).filter_map(|(at, it)| Some((at, it.stored?))).unzip();
        if !ids.is_empty() {
            let index_of = |id| -> usize { indexes[ids.partition_point(|other| *other < id)] };
            shelf.read(&ids, &mut |id, message| messages[index_of(id)] = Some(message))?;
        }
        let mut spills: Vec<_> = self.0.iter().filter_map(|reference| reference.spill.as_ref()).collect();
        spills.sort_by_key(|spill| Arc::as_ptr(spill));
        spills.dedup_by_key(|spill| Arc::as_ptr(spill));
        for spill in spills {
            // A spill still has the entries that have left its page, which may be in another by now.
            let is_its_own = |at: &usize| self.0[*at].spill.as_ref().is_some_and(|own| Arc::ptr_eq(own, spill));
            let find =
                |position| self.0.binary_search_by_key(&position, |it| it.place.position).ok().filter(is_its_own);
            spill.read(find, |at, message| messages[at] = Some(message))?;
        }
        Ok(self.0.iter().zip(messages).filter_map(|(reference, message)| Some(reference.with(message?))).collect())
    }
}

impl Reference {
    fn with(&self, message: Message) -> Entry {
        Entry {
            message,
            stored: self.stored,
            attempts: self.attempts.unwrap_or(0),
            marks: Marks::default().redelivered_if(self.attempts.is_some()),
            lane: self.place.lane,
            position: self.place.position,
            expires_at: Timestamp::NEVER,
        }
    }
}
