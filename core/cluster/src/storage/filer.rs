//! Files committed entries in the node's journal, many at a time.
//!
//! The log has made them durable already, so no confirm waits for this. Each of the journal's commits carries the
//! position that it has reached, which is never inside one of the engine's commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crossdock_engine::store::{
    Archive, Definition, Holdings, ObjectId, Record, Snapshot, Store, StoreError, unless_passing,
};
use crossdock_store::{Formats, Journal, Unpacker};
use openraft::EntryPayload;

use super::Failure;
use super::encoding::Position;
use crate::types::{Entry, Proposal, SnapshotMeta, StoredMembership, weight};

/// Engines number their objects from 1.
const POSITION: ObjectId = ObjectId(0);
/// What is gathered is filed once it weighs this much, or has waited this long.
const GATHERED_BYTES: usize = 4 << 20;
const LINGER: Duration = Duration::from_millis(100);

pub(crate) struct Filer {
    journal: Journal,
    formats: Formats,
    pub(super) failure: Failure,
    unpacker: Unpacker,
    /// After the last entry.
    latest: Position,
    /// The records so far of a commit that has more parts to come.
    unfinished: Option<Vec<Record>>,
    /// After the last entry that left no commit unfinished.
    whole: Position,
    /// The records that lead from what the journal has to `whole`.
    gathered: Vec<Record>,
    gathered_bytes: usize,
    gathering_since: Option<Instant>,
    /// Whether the engine before the newest had closed.
    was_closed: bool,
    /// The journal has had every message below this id.
    next_filed: Arc<AtomicU64>,
}

/// What a new engine starts from.
pub(crate) struct Estate {
    pub(crate) holdings: Holdings,
    pub(crate) archive: Arc<dyn Archive>,
    pub(crate) next_filed: Arc<AtomicU64>,
}

impl Filer {
    /// The journal has been recovered.
    pub(super) fn new(mut journal: Journal, formats: Formats, failure: Failure) -> Result<Self, StoreError> {
        let holdings = journal.snapshot()?.holdings;
        let whole = match holdings.objects.get(&POSITION).map(|object| &*object.definition) {
            Some(Definition::Replica { position }) => Position::decode(position)?,
            _ => Position::default(),
        };
        Ok(Self {
            unpacker: Unpacker::new(journal.archive(), formats),
            journal,
            formats,
            failure,
            latest: whole.clone(),
            unfinished: None,
            whole,
            gathered: Vec::new(),
            gathered_bytes: 0,
            gathering_since: None,
            was_closed: false,
            next_filed: Arc::new(holdings.next_message.get().into()),
        })
    }

    pub(super) fn apply(&mut self, entry: Entry) -> Result<(), StoreError> {
        self.gathered_bytes += weight(&entry);
        self.latest.meta.last_log_id = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(members) => {
                self.latest.meta.last_membership = StoredMembership::new(Some(entry.log_id), members);
            }
            EntryPayload::Normal(Proposal::Open) => {
                (self.unfinished, self.unpacker) = (None, Unpacker::new(self.journal.archive(), self.formats));
                self.was_closed = !std::mem::replace(&mut self.latest.is_open, true);
                self.latest.next_part = 0;
            }
            EntryPayload::Normal(Proposal::Close) => self.latest.is_open = false,
            EntryPayload::Normal(Proposal::Part { number, .. }) if number != self.latest.next_part => {}
            EntryPayload::Normal(Proposal::Part { piece, ends_commit, .. }) => {
                self.latest.next_part += 1;
                let records = self.unfinished.get_or_insert_default();
                let mut keep = |record| {
                    records.push(record);
                    Ok(())
                };
                self.failure.wait_out(|| self.unpacker.add(&piece, &mut keep))?;
                self.gathered.extend(self.unfinished.take_if(|_| ends_commit).into_iter().flatten());
            }
        }
        if self.unfinished.is_none() {
            self.whole.clone_from(&self.latest);
            self.gathering_since.get_or_insert_with(Instant::now);
        }
        if self.gathered_bytes >= GATHERED_BYTES || self.patience() == Some(Duration::ZERO) {
            self.file()
        } else {
            Ok(())
        }
    }

    /// How long until what is gathered is due to be filed.
    pub(super) fn patience(&self) -> Option<Duration> {
        self.gathering_since.map(|since| LINGER.saturating_sub(since.elapsed()))
    }

    pub(super) fn file(&mut self) -> Result<(), StoreError> {
        if self.gathering_since.take().is_none() {
            return Ok(());
        }
        let last_message = self.gathered.iter().rev().find_map(|record| match record {
            Record::Enqueue { id, .. } => Some(id.get()),
            _ => None,
        });
        self.gathered.push(record_of(&self.whole));
        let records = std::mem::take(&mut self.gathered);
        self.failure.wait_out(|| self.journal.commit(&records))?;
        self.gathered_bytes = 0;
        self.next_filed.fetch_max(last_message.map_or(0, |last| last + 1), Ordering::Release);
        unless_passing(self.journal.archive().tidy())
    }

    pub(super) fn rest(&mut self) -> Result<(), StoreError> {
        unless_passing(self.journal.rest().and_then(|()| self.journal.archive().tidy()))
    }

    pub(super) fn close(mut self) -> Result<(), StoreError> {
        self.file()?;
        // A tool that reads the journal must not take it for clean while deliveries may have gone out.
        if self.whole.is_open { self.rest() } else { self.journal.close() }
    }

    pub(super) fn meta(&self) -> SnapshotMeta {
        self.whole.meta.clone()
    }

    /// With the position in it.
    pub(super) fn image(&mut self) -> Result<Snapshot, StoreError> {
        self.journal.snapshot()
    }

    /// As a lone broker's store would be.
    pub(crate) fn snapshot(&mut self) -> Result<Snapshot, StoreError> {
        let mut snapshot = self.journal.snapshot()?;
        snapshot.holdings.objects.remove(&POSITION);
        Ok(snapshot)
    }

    pub(crate) fn estate(&mut self) -> Result<Estate, StoreError> {
        let holdings = Holdings { closed_cleanly: self.was_closed, ..self.snapshot()?.holdings };
        Ok(Estate { holdings, archive: self.journal.archive(), next_filed: Arc::clone(&self.next_filed) })
    }
}

pub(super) fn record_of(position: &Position) -> Record {
    Record::Define { id: POSITION, definition: Arc::new(Definition::Replica { position: position.encode() }) }
}
