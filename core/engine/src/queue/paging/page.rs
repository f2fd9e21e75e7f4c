//! A page: some of one lane's ready entries that have left memory, and the little that is remembered of them.
//!
//! It is a set, not a range. Any of its entries can be taken out, and pages may interleave.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossdock_message::{MAX_UNSPOOLED_BYTES, Timestamp};
use roaring::RoaringTreemap;

use super::spill::Spill;
use crate::queue::lane::Entry;
use crate::settings::Settings;
use crate::store::{MessageId, ObjectId, PageSummary, PageTally, Progress};

pub(in crate::queue) struct Page {
    pub(super) positions: RoaringTreemap,
    pub(super) source: Source,
    /// The attempts of those that have been redelivered, by position.
    pub(super) returned: BTreeMap<u64, u32>,
    pub(super) tally: PageTally,
    /// No entry expires before this.
    pub(super) due: Timestamp,
    pub(super) description: Description,
}

pub(super) enum Source {
    /// The store has the messages. Their ids rise with their positions.
    Stored(RoaringTreemap),
    Spilled(Arc<Spill>),
}

/// How the page stands to its [`PageSummary`] in the store.
#[derive(Clone, Copy, Default)]
pub(super) struct Description {
    pub(super) stored_as: Option<ObjectId>,
    pub(super) is_current: bool,
    /// A restart has to read its messages, to learn their groups.
    has_groups: bool,
}

impl Page {
    pub(super) fn new(source: Source) -> Self {
        let tally = PageTally { bytes: 0, weight: 0, first_arrival: Timestamp::NEVER, first_expiry: Timestamp::NEVER };
        let (positions, returned, description) = <_>::default();
        Self { positions, source, returned, tally, due: Timestamp::NEVER, description }
    }

    /// After a restart, a stored entry's position is its message's id.
    pub(super) fn restored(
        stored_as: ObjectId,
        summary: &PageSummary,
        progress: impl Iterator<Item = (MessageId, Progress)>,
        settings: &Settings,
    ) -> Self {
        let mut page = Self {
            positions: summary.messages.clone(),
            returned: progress.map(|(id, progress)| (id.get(), progress.attempts)).collect(),
            tally: summary.tally,
            description: Description { stored_as: Some(stored_as), is_current: true, has_groups: false },
            ..Self::new(Source::Stored(summary.messages.clone()))
        };
        page.review_due(settings);
        page
    }

    /// Entries below `crashed_before` count as redelivered with no note of it.
    pub(super) fn add(&mut self, entries: &[Entry], settings: &Settings, crashed_before: u64) {
        for entry in entries {
            let (annotations, tally) = (entry.message.annotations(), &mut self.tally);
            tally.bytes += entry.message.body().len() as u64;
            tally.weight += entry.message.weight() as u64;
            tally.first_arrival = tally.first_arrival.min(annotations.received_at);
            tally.first_expiry = tally.first_expiry.min(settings.own_expiry_of(annotations));
            self.description.has_groups |= entry.group().is_some();
            if entry.attempts > 0 || (entry.is_redelivered() && entry.position >= crashed_before) {
                self.returned.insert(entry.position, entry.attempts);
            }
        }
        add_to(&mut self.positions, entries.iter().map(|entry| entry.position));
        if let Source::Stored(ids) = &mut self.source {
            add_to(ids, entries.iter().filter_map(|entry| entry.stored).map(MessageId::get));
        }
        self.description.is_current = false;
        self.review_due(settings);
    }

    pub(super) fn remove(&mut self, entry: &Entry) {
        self.positions.remove(entry.position);
        self.returned.remove(&entry.position);
        if let (Source::Stored(ids), Some(id)) = (&mut self.source, entry.stored) {
            ids.remove(id.get());
        }
        self.tally.bytes -= entry.message.body().len() as u64;
        // A message may come back heavier than it left, if its body had been shed.
        self.tally.weight = self.tally.weight.saturating_sub(entry.message.weight() as u64);
        self.description.is_current = false;
    }

    pub(super) fn review_due(&mut self, settings: &Settings) {
        self.due = settings.expiry_by(self.tally.first_expiry, self.tally.first_arrival);
    }

    /// About what its entries weigh once they are back.
    pub(super) fn weight(&self) -> usize {
        self.tally.weight.max(self.tally.bytes.min(self.positions.len() * MAX_UNSPOOLED_BYTES as u64)) as usize
    }

    pub(super) fn first(&self) -> u64 {
        self.positions.min().expect("an empty page is dropped")
    }

    pub(super) fn ids(&self) -> Option<&RoaringTreemap> {
        if let Source::Stored(ids) = &self.source { Some(ids) } else { None }
    }

    pub(super) fn wants_describing(&self) -> bool {
        self.ids().is_some() && !self.description.is_current && !self.description.has_groups
    }
}

/// Kept as runs, a set of consecutive numbers takes a few bytes however many they are.
pub(super) fn add_to(set: &mut RoaringTreemap, rising: impl Iterator<Item = u64>) {
    let mut rising = rising.peekable();
    while let Some(first) = rising.next() {
        let mut last = first;
        while let Some(next) = rising.next_if_eq(&(last + 1)) {
            last = next;
        }
        if first == last { _ = set.insert(first) } else { _ = set.insert_range(first..=last) }
    }
    set.optimize();
}
