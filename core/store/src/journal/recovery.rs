//! Starting up: rebuilds the ledger from the checkpoint and the log.
//!
//! Nothing on disk changes until all of that has been read and found good, so a refusal leaves the evidence as it was.

use std::collections::{BTreeMap, BTreeSet};

use crossdock_engine::store::MessageId;

use super::checkpoint::{self, Checkpoint};
use super::disk::Access;
use super::folder::{DRAFT_SUFFIX, Folder};
use super::marker::Marker;
use super::reader::SegmentReader;
use super::replay::Replay;
use super::segment::{Segment, SegmentHeader, SegmentId};
use super::shelves::Shelves;
use super::{Result, vault};
use crate::ledger::Ledger;
use crate::record::Stored;

pub(super) struct Recovered {
    pub(super) ledger: Ledger,
    pub(super) closed_cleanly: bool,
    pub(super) sealed: Vec<Segment>,
    pub(super) end: LogEnd,
    /// Of the live messages' bodies.
    bodies: BTreeMap<MessageId, u64>,
    names: Vec<String>,
}

/// The log's last segment, up to its last good batch.
pub(super) struct LogEnd {
    pub(super) header: SegmentHeader,
    pub(super) segment: Segment,
    pub(super) next_index: u64,
    torn_bytes: u64,
}

/// Changes nothing. The segments before the checkpoint are read too if they come to at most `checked_bytes`.
pub(super) fn read(folder: &Folder, checked_bytes: u64) -> Result<Recovered> {
    let (names, marker, mut checkpoint) = (folder.list()?, Marker::read(folder)?, Checkpoint::read(folder)?);
    let (log, end) = replay_log(folder, &names, marker, &mut checkpoint)?;
    let Checkpoint { segments: mut sealed, ledger, mut bodies, .. } = checkpoint;

    let is_small = sealed.iter().map(|segment| segment.length).sum::<u64>() <= checked_bytes;
    for segment in &mut sealed {
        if is_small || segment.size_classes.is_empty() {
            segment.size_classes = Segment::read(folder, segment.id, segment.length)?.size_classes;
            segment.shrink();
        } else {
            let file = folder.open(&segment.id.file_name(), Access::Read)?;
            if let Some(size) = Some(file.size()?).filter(|size| *size < segment.length) {
                return Err(file.corrupt(size, "the segment is cut off"));
            }
        }
    }
    sealed.extend(log);

    let mut unplaced = ledger.live_messages();
    bodies.retain(|id, _| unplaced.contains(id.get()));
    let classes = sealed.iter().chain([&end.segment]).flat_map(|segment| segment.size_classes.values());
    classes.for_each(|class| unplaced -= &class.messages);
    if let Some(id) = unplaced.min() {
        return Err(folder.corrupt(checkpoint::FILE, 0, format!("message {id} is live, but in no segment")));
    }
    let present: BTreeSet<_> = names.iter().filter_map(|name| vault::number_of(name)).collect();
    if let Some(missing) = bodies.values().find(|body| !present.contains(body)) {
        return Err(folder.corrupt(&vault::file_name(*missing), 0, "the file is missing"));
    }
    let closed_cleanly = marker.closed && marker.synced + 1 == end.next_index;
    Ok(Recovered { ledger, closed_cleanly, sealed, end, bodies, names })
}

/// Applies every batch after the checkpoint to it. Returns the log's sealed segments, and its last.
fn replay_log(
    folder: &Folder,
    names: &[String],
    marker: Marker,
    checkpoint: &mut Checkpoint,
) -> Result<(Vec<Segment>, LogEnd)> {
    let (mut sealed, mut replay) = (Vec::new(), Replay::begin(folder, names, marker, checkpoint.log_start)?);
    if replay.reader.next_index != checkpoint.next_index {
        let name = replay.reader.header.id.file_name();
        return Err(folder.corrupt(&name, 0, "the segment does not follow the checkpoint"));
    }
    loop {
        let mut segment = Segment::new(replay.reader.header.id);
        while let Some(batch) = replay.reader.next_batch()? {
            segment.take_in(batch, |record| checkpoint.apply(record))?;
        }
        if let Some(tail) = replay.end_segment()? {
            let SegmentReader { header, next_index, .. } = replay.reader;
            return Ok((sealed, LogEnd { header, segment, next_index, torn_bytes: tail.written_bytes }));
        }
        segment.shrink();
        sealed.push(segment);
    }
}

impl Checkpoint {
    pub(super) fn apply(&mut self, record: &Stored) {
        match record {
            Stored::Other(record) => self.ledger.apply(record, drop),
            Stored::Enqueue(stored) => {
                self.ledger.enqueue(stored.id, stored.queues());
                self.bodies.extend(stored.apart.map(|(body, _)| (stored.id, body)));
            }
        }
    }
}

impl Recovered {
    fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.sealed.iter().chain([&self.end.segment])
    }

    /// Makes its messages readable.
    pub(super) fn stock(&self, shelves: &Shelves) {
        shelves.replace(&[], self.segments());
        let last_body = self.names.iter().filter_map(|name| vault::number_of(name)).max();
        shelves.bodies.restore(&self.bodies, last_body.unwrap_or(0) + 1);
    }

    /// Makes the folder fit to write to.
    pub(super) fn repair(&self, folder: &Folder) -> Result<()> {
        self.erase_tail(folder)?;
        self.remove_leftovers(folder)
    }

    /// Syncs even if nothing is torn: a killed broker may have left its last batch whole, but only in the page cache.
    fn erase_tail(&self, folder: &Folder) -> Result<()> {
        let (end, name) = (&self.end, self.end.segment.id.file_name());
        if end.torn_bytes > 0 {
            tracing::warn!(
                file = %folder.root().join(&name).display(),
                offset = end.segment.length,
                bytes = end.torn_bytes,
                "erasing a torn tail: an unconfirmed write that a crash cut short, unless the disk has damaged it since"
            );
        }
        let file = folder.open(&name, Access::Write)?;
        file.truncate(end.segment.length)?;
        file.sync()
    }

    /// Deletes the spool and what interrupted upkeep has left, and nothing that the journal did not make.
    fn remove_leftovers(&self, folder: &Folder) -> Result<()> {
        // The checkpoint that was just read may not be durable yet, and the one before it needs these files.
        folder.sync()?;
        let segments: BTreeSet<_> = self.segments().map(|segment| segment.id).collect();
        let bodies: BTreeSet<_> = self.bodies.values().collect();
        let is_leftover = |name: &&String| match name.strip_suffix(DRAFT_SUFFIX) {
            Some(drafted) => drafted == checkpoint::FILE || SegmentId::from_file_name(drafted).is_some(),
            None => {
                let segment = SegmentId::from_file_name(name).or_else(|| SegmentId::from_index_name(name));
                segment.is_some_and(|id| !segments.contains(&id))
                    || vault::number_of(name).is_some_and(|body| !bodies.contains(&body))
            }
        };
        self.names.iter().filter(is_leftover).try_for_each(|name| folder.remove(name))?;
        // Their names are about to be used again, and a crash must not undo a deletion over the new file.
        folder.sync()
    }
}
