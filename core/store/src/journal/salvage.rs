//! Reads whatever is whole in a damaged journal, and says what is not. It changes nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use crossdock_engine::store::{ObjectId, Record, Snapshot};

use super::checkpoint::Checkpoint;
use super::index::{self, Volume};
use super::marker::Marker;
use super::reader::SegmentReader;
use super::segment::{Segment, SegmentId};
use super::shelves::Shelves;
use super::{JournalError, Result, format};
use crate::record::Stored;
use crate::tools::stand_in_queue;

/// More missing segments in a row are reported together. One stray file can make a gap of billions.
const MAX_LISTED_GAP: u64 = 16;

struct Salvage<'a> {
    shelves: &'a Shelves,
    state: Checkpoint,
    findings: Vec<String>,
    /// The last batch that is known to have been synced.
    synced: u64,
    /// Some records are gone, so a queue that is not defined may well have been.
    has_lost_records: bool,
    removed: BTreeSet<ObjectId>,
}

/// Also gives what it has found wrong. Messages that are gone are simply missing from the snapshot's shelf.
pub(super) fn salvage(shelves: &Arc<Shelves>) -> Result<(Snapshot, Vec<String>)> {
    let folder = &shelves.folder;
    let present: BTreeSet<_> = folder.list()?.iter().filter_map(|name| SegmentId::from_file_name(name)).collect();
    let (marker, (state, findings, has_lost_records, removed)) = (Marker::read(folder)?, <_>::default());
    let mut salvage = Salvage { shelves, state, findings, synced: marker.synced, has_lost_records, removed };
    if let Err(error) = format::check_version(folder) {
        salvage.note(&error, "the folder is taken to be in this release's format");
    }
    match Checkpoint::read(folder) {
        Ok(mut checkpoint) => {
            let (older, start) = (std::mem::take(&mut checkpoint.segments), checkpoint.log_start);
            let last = present.iter().map(|id| id.number).fold(start.max(marker.segment), u64::max);
            salvage.state = checkpoint;
            older.iter().try_for_each(|segment| salvage.stock(segment))?;
            salvage.replay_log(start, last, &present)?;
        }
        Err(error @ JournalError::Corrupt { .. }) => {
            salvage.lose_records(&error, "older definitions are gone, and acknowledged messages may come back");
            present.iter().try_for_each(|id| salvage.replay(*id, Some(id) == present.last()))?;
        }
        Err(error) => return Err(error),
    }
    shelves.bodies.restore(&salvage.state.bodies, 0);
    Ok((Snapshot { holdings: salvage.state.ledger.holdings(false), shelf: shelves.pin() }, salvage.findings))
}

impl Salvage<'_> {
    fn note(&mut self, error: &JournalError, consequence: &str) {
        let what = match error {
            JournalError::Corrupt { path, offset, cause } => format!("{} at offset {offset}: {cause}", path.display()),
            other => other.to_string(),
        };
        self.findings.push(format!("{what}; {consequence}"));
    }

    fn lose_records(&mut self, error: &JournalError, consequence: &str) {
        self.has_lost_records = true;
        self.note(error, consequence);
    }

    /// For a segment from before the checkpoint, which knows what should be in it.
    fn stock(&mut self, segment: &Segment) -> Result<()> {
        // An index narrows damage down to a few messages, where a batch may hold thousands.
        let spans = index::read_index(&self.shelves.folder, segment.id).ok().flatten();
        if let Some((first, spans)) = spans.and_then(|spans| Some((spans.first()?.first, spans))) {
            let volume = Volume::new(segment.id);
            volume.grow(segment.length, spans);
            self.shelves.list(first, volume);
            return Ok(());
        }
        self.read(segment.id, segment.length, |_, _| {}).map(drop)
    }

    fn replay_log(&mut self, mut number: u64, last: u64, present: &BTreeSet<SegmentId>) -> Result<()> {
        while number <= last {
            self.replay(SegmentId::in_log(number), number == last)?;
            number += 1;
            let next_present = present.range(SegmentId::in_log(number)..).next().map_or(last, |id| id.number);
            if next_present > number + MAX_LISTED_GAP {
                let cause = format!("the file is missing, as are all before segment {next_present}");
                let gap = self.shelves.folder.corrupt(&SegmentId::in_log(number).file_name(), 0, cause);
                self.lose_records(&gap, "all that they held is gone");
                number = next_present;
            }
        }
        Ok(())
    }

    fn replay(&mut self, id: SegmentId, is_last: bool) -> Result<()> {
        let Some(mut reader) = self.read(id, u64::MAX, Self::apply)? else {
            self.has_lost_records = true;
            return Ok(());
        };
        let next = SegmentReader::open(&self.shelves.folder, SegmentId::in_log(id.number + 1));
        let synced = match next {
            _ if id.generation > 0 => 0,
            Ok(next) => next.next_index.saturating_sub(1),
            Err(_) if is_last => self.synced.max(reader.examine_tail()?.synced),
            Err(_) => 0,
        };
        if reader.next_index <= synced {
            self.lose_records(&reader.lost_batch(), "what was sent, declared and acknowledged from there on is undone");
        }
        Ok(())
    }

    /// Shelves the messages of every whole batch before `length`, and gives the reader where the last one ends.
    fn read(&mut self, id: SegmentId, length: u64, visit: fn(&mut Self, &Stored)) -> Result<Option<SegmentReader>> {
        let folder = &self.shelves.folder;
        let opened = SegmentReader::open(folder, id).or_else(|error| {
            SegmentReader::open_headless(folder, id).inspect(|_| self.note(&error, "its batches are read without it"))
        });
        let mut reader = match opened {
            Ok(reader) => reader,
            Err(error) => {
                self.note(&error, "all that it held is gone");
                return Ok(None);
            }
        };
        let mut segment = Segment::new(id);
        while reader.offset < length {
            if let Some(batch) = reader.next_batch()? {
                if let Err(error) = segment.take_in(batch, |record| visit(self, record)) {
                    self.lose_records(&error, "the rest of that commit is undone");
                }
                continue;
            }
            let (damage, offset) = (reader.lost_batch(), reader.offset);
            if !reader.skip_damage()? {
                break;
            }
            let consequence =
                format!("what was sent, declared and acknowledged in {} bytes is undone", reader.offset - offset);
            self.lose_records(&damage, &consequence);
        }
        self.shelves.replace(&[], [&segment]);
        Ok(Some(reader))
    }

    fn apply(&mut self, record: &Stored) {
        match record {
            Stored::Other(Record::Remove { id }) => _ = self.removed.insert(*id),
            // An interrupted compaction has left two copies.
            Stored::Enqueue(stored) if stored.id.get() <= self.state.ledger.last_message => return,
            Stored::Enqueue(stored) if self.has_lost_records => stored.queues().for_each(|queue| self.rescue(queue)),
            _ => {}
        }
        self.state.apply(record);
    }

    fn rescue(&mut self, id: ObjectId) {
        if self.state.ledger.objects().contains_key(&id) || self.removed.contains(&id) {
            return;
        }
        let definition = stand_in_queue(id, &mut self.findings);
        self.state.ledger.apply(&Record::Define { id, definition }, drop);
    }
}
