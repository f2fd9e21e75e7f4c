//! Gives disk back, on a thread of its own: writes a checkpoint, deletes dead segments and compacts sparse ones.
//!
//! Upkeep owns the sealed segments and a copy of the ledger from the moment that the last was sealed, and shares
//! nothing with commits. That ledger is synced, so a message that is dead in it is dead for good.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};

use roaring::RoaringTreemap;

use super::Result;
use super::checkpoint::{Checkpoint, encode_ledger};
use super::folder::Folder;
use super::plan::{self, Usage};
use super::reader::SegmentReader;
use super::record::Stored;
use super::segment::{Segment, SegmentId};
use super::writer::SegmentWriter;
use crate::ledger::Ledger;

const COMPACTED_BATCH_BYTES: u64 = 1 << 20;

pub(super) struct Upkeep {
    pub(super) folder: Folder,
    pub(super) ledger: Ledger,
    pub(super) segments: Vec<Segment>,
    /// The segment and the index with which the log goes on.
    pub(super) log_start: u64,
    pub(super) next_index: u64,
    pub(super) segment_bytes: u64,
    /// Compact all that is worth it, even if the journal is within its bounds.
    pub(super) thorough: bool,
}

pub(super) struct Outcome {
    pub(super) segments: Vec<Segment>,
    pub(super) checkpoint_bytes: u64,
}

/// Dropping this waits for the thread, so that the folder is never unlocked while files are changing.
pub(super) struct RunningUpkeep {
    outcome: Receiver<Result<Outcome>>,
    stop: Arc<AtomicBool>,
}

impl RunningUpkeep {
    pub(super) fn poll(&self) -> Option<Result<Outcome>> {
        match self.outcome.try_recv() {
            Err(TryRecvError::Empty) => None,
            outcome => Some(outcome.expect("upkeep does not panic")),
        }
    }

    /// Waits for the present step, and skips the others.
    pub(super) fn stop(self) -> Result<()> {
        self.stop.store(true, Ordering::Relaxed);
        self.outcome.recv().expect("upkeep does not panic").map(drop)
    }
}

impl Drop for RunningUpkeep {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let _ = self.outcome.recv();
    }
}

pub(super) fn usage<'a>(segments: impl IntoIterator<Item = &'a Segment>, live: &RoaringTreemap) -> Vec<Usage> {
    segments.into_iter().map(|segment| Usage { length: segment.length, live: segment.live_bytes(live) }).collect()
}

impl Upkeep {
    pub(super) fn start(self) -> Result<RunningUpkeep> {
        let (sender, outcome) = mpsc::channel();
        let stop = Arc::new(AtomicBool::new(false));
        let stopping = stop.clone();
        self.folder.clone().spawn(move || drop(sender.send(self.run(&stopping))))?;
        Ok(RunningUpkeep { outcome, stop })
    }

    fn run(mut self, stop: &AtomicBool) -> Result<Outcome> {
        let live = self.ledger.live_messages();
        let encoded_ledger = encode_ledger(&self.ledger);
        // Dead segments go first, because that frees disk without needing any.
        let dead: Vec<_> = self.segments.extract_if(.., |segment| segment.live_bytes(&live) == 0).collect();
        self.checkpoint_and_delete(&encoded_ledger, &dead)?;

        let usage = usage(&self.segments, &live);
        if self.thorough || plan::is_bloated(&usage, self.segment_bytes) {
            // From the back, so that a merge does not shift those still to come.
            for run in plan::merges(&usage, self.segment_bytes).into_iter().rev() {
                if stop.load(Ordering::Relaxed) {
                    break;
                }
                let merged = self.merge(&self.segments[run.clone()], &live)?;
                let replaced: Vec<_> = self.segments.splice(run, [merged]).collect();
                self.checkpoint_and_delete(&encoded_ledger, &replaced)?;
            }
        }
        Ok(Outcome { segments: self.segments, checkpoint_bytes: encoded_ledger.len() as u64 })
    }

    fn checkpoint_and_delete(&self, encoded_ledger: &[u8], obsolete: &[Segment]) -> Result<()> {
        let segments = self.segments.iter().map(|segment| (segment.id, segment.length)).collect();
        Checkpoint { log_start: self.log_start, next_index: self.next_index, segments }
            .write(&self.folder, encoded_ledger)?;
        obsolete.iter().try_for_each(|segment| self.folder.remove(&segment.id.file_name()))
    }

    /// Copies the live messages of neighbouring segments into a new one.
    fn merge(&self, sources: &[Segment], live: &RoaringTreemap) -> Result<Segment> {
        let id = SegmentId { generation: sources[0].id.generation + 1, ..sources[0].id };
        let mut writer = SegmentWriter::create(&self.folder, id, 1)?;
        for source in sources {
            SegmentReader::open(&self.folder, source.id)?.read_to(source.length, |mut batch| {
                while let Some(record) = batch.next_record()? {
                    if let Stored::Enqueue(stored) = record
                        && live.contains(stored.id.0.get())
                    {
                        if writer.pending_bytes() >= COMPACTED_BATCH_BYTES {
                            writer.end_batch()?;
                        }
                        writer.put(stored.record)?;
                        writer.segment.add_message(stored.id, stored.record.len());
                    }
                }
                Ok(())
            })?;
        }
        writer.end_batch()?;
        writer.sync()?;
        Ok(writer.segment)
    }
}
