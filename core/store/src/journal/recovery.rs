//! Starting up: rebuilds the ledger from the checkpoint and the log, then reads the live messages back.
//!
//! Nothing on disk changes until all of it has been read and found good, so a refusal leaves the evidence as it was.

use std::collections::BTreeSet;

use crossdock_engine::store::Record;
use crossdock_message::Message;

use super::checkpoint::{self, Checkpoint};
use super::disk::Access;
use super::folder::{DRAFT_SUFFIX, Folder};
use super::marker::Marker;
use super::reader::{Batch, SegmentReader};
use super::record::{self, Stored};
use super::segment::{Segment, SegmentHeader, SegmentId};
use super::{Formats, Result};
use crate::ledger::Ledger;

pub(super) struct Recovered {
    pub(super) ledger: Ledger,
    pub(super) closed_cleanly: bool,
    pub(super) sealed: Vec<Segment>,
    pub(super) end: LogEnd,
}

/// The log's last segment, up to its last good batch.
pub(super) struct LogEnd {
    pub(super) header: SegmentHeader,
    pub(super) segment: Segment,
    pub(super) next_index: u64,
    torn_bytes: u64,
}

pub(super) fn recover(folder: &Folder, formats: Formats, apply: &mut dyn FnMut(Record)) -> Result<Recovered> {
    let names = folder.list()?;
    let marker = Marker::read(folder)?;
    let (checkpoint, mut ledger) = Checkpoint::read(folder)?;
    let present = names.iter().filter_map(|name| SegmentId::from_file_name(name)).map(|id| id.number);
    let last_number = present.fold(checkpoint.log_start.max(marker.segment), u64::max);
    let (log, end) = replay_log(folder, &checkpoint, last_number, marker, &mut ledger)?;

    ledger.replay_objects(apply);
    let live = ledger.live_messages();
    let mut holders = ledger.holders().peekable();
    // Gives out the live messages of a segment, and sums up all of them.
    let mut replay_messages = |id: SegmentId, length: u64| -> Result<Segment> {
        let mut segment = Segment::new(id);
        segment.length = length;
        SegmentReader::open(folder, id)?.read_to(length, |mut batch| {
            while let Some(record) = batch.next_record()? {
                let Stored::Enqueue(mut stored) = record else { continue };
                segment.add_message(stored.id, stored.record.len());
                if let Some((id, queues)) = holders.next_if(|(id, _)| *id == stored.id) {
                    let message =
                        Message::decode(&mut stored.message, formats).map_err(|cause| batch.corrupt(cause))?;
                    apply(Record::Enqueue { id, message, queues });
                }
            }
            Ok(())
        })?;
        Ok(segment)
    };
    let mut sealed: Vec<_> =
        checkpoint.segments.iter().map(|&(id, length)| replay_messages(id, length)).collect::<Result<_>>()?;
    for segment in log.iter().chain([&end.segment]).filter(|segment| segment.live_bytes(&live) > 0) {
        replay_messages(segment.id, segment.length)?;
    }
    if let Some((id, _)) = holders.next() {
        return Err(folder.corrupt(checkpoint::FILE, 0, format!("message {} is live, but in no segment", id.0)));
    }
    drop(holders);
    sealed.extend(log);

    erase_tail(folder, &end)?;
    remove_leftovers(folder, &names, sealed.iter().chain([&end.segment]).map(|segment| segment.id).collect())?;
    let closed_cleanly = marker.closed && marker.synced + 1 == end.next_index;
    Ok(Recovered { ledger, closed_cleanly, sealed, end })
}

/// Applies every batch after the checkpoint. Returns the log's sealed segments, and its last.
fn replay_log(
    folder: &Folder,
    checkpoint: &Checkpoint,
    last_number: u64,
    marker: Marker,
    ledger: &mut Ledger,
) -> Result<(Vec<Segment>, LogEnd)> {
    let mut sealed = Vec::new();
    let mut reader = SegmentReader::open(folder, SegmentId::in_log(checkpoint.log_start))?;
    if reader.next_index != checkpoint.next_index {
        return Err(folder.corrupt(&reader.header.id.file_name(), 0, "the segment does not follow the checkpoint"));
    }
    loop {
        let mut segment = Segment::new(reader.header.id);
        while let Some(batch) = reader.next_batch()? {
            apply_batch(batch, ledger, &mut segment)?;
        }
        segment.length = reader.offset;

        if segment.id.number == last_number {
            let tail = reader.examine_tail()?;
            if reader.next_index <= tail.synced.max(marker.synced) {
                return Err(reader.lost_batch());
            }
            let SegmentReader { header, next_index, .. } = reader;
            return Ok((sealed, LogEnd { header, segment, next_index, torn_bytes: tail.written_bytes }));
        }
        // A segment is made only once the one before it is wholly synced.
        let next = SegmentReader::open(folder, SegmentId::in_log(segment.id.number + 1))?;
        if next.next_index != reader.next_index {
            return Err(reader.lost_batch());
        }
        sealed.push(segment);
        reader = next;
    }
}

fn apply_batch(mut batch: Batch, ledger: &mut Ledger, segment: &mut Segment) -> Result<()> {
    while let Some(record) = batch.next_record()? {
        match record {
            Stored::Define { id, definition } => {
                ledger.define(id, record::decode_definition(definition).map_err(|cause| batch.corrupt(cause))?);
            }
            Stored::Remove { id } => drop(ledger.remove(id)),
            Stored::Enqueue(stored) => {
                ledger.enqueue(stored.id, stored.queues());
                segment.add_message(stored.id, stored.record.len());
            }
            Stored::Progress { queue, id, progress } => ledger.progress(queue, id, progress),
            Stored::Settle { queue, id } => drop(ledger.settle(queue, id)),
        }
    }
    Ok(())
}

/// Syncs even if nothing is torn: a killed broker may have left its last batch whole, but only in the page cache.
fn erase_tail(folder: &Folder, end: &LogEnd) -> Result<()> {
    let name = end.segment.id.file_name();
    if end.torn_bytes > 0 {
        tracing::warn!(
            file = %folder.root().join(&name).display(),
            offset = end.segment.length,
            bytes = end.torn_bytes,
            "erasing a torn tail: a write that a crash interrupted before it was confirmed"
        );
    }
    let file = folder.open(&name, Access::Write)?;
    file.truncate(end.segment.length)?;
    file.sync()
}

/// Deletes what interrupted upkeep has left, and nothing that the journal did not make.
fn remove_leftovers(folder: &Folder, names: &[String], in_use: BTreeSet<SegmentId>) -> Result<()> {
    // The checkpoint that was just read may not be durable yet, and the one before it needs these files.
    folder.sync()?;
    let is_leftover = |name: &&String| match name.strip_suffix(DRAFT_SUFFIX) {
        Some(drafted) => drafted == checkpoint::FILE || SegmentId::from_file_name(drafted).is_some(),
        None => SegmentId::from_file_name(name).is_some_and(|id| !in_use.contains(&id)),
    };
    names.iter().filter(is_leftover).try_for_each(|name| folder.remove(name))
}
