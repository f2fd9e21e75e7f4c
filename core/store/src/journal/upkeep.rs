//! Gives disk back, on a thread of its own: writes a checkpoint, deletes dead segments and compacts sparse ones.
//!
//! Upkeep owns the sealed segments and a copy of the ledger from the moment that the last was sealed, and shares
//! nothing with commits but the shelves. That ledger is synced, so a message that is dead in it is dead for good.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};

use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::Result;
use super::checkpoint::Checkpoint;
use super::plan::{self, Usage};
use super::reader::SegmentReader;
use super::segment::{Segment, SegmentId};
use super::shelves::Shelves;
use super::writer::SegmentWriter;
use crate::record::Stored;

const COMPACTED_BATCH_BYTES: u64 = 1 << 20;

pub(super) struct Upkeep {
    pub(super) shelves: Arc<Shelves>,
    pub(super) checkpoint: Checkpoint,
    /// Those that are no longer needed, once a checkpoint says so.
    pub(super) obsolete: Vec<Segment>,
    pub(super) segment_bytes: u64,
    /// Compact all that is worth it, even if the journal is within its bounds.
    pub(super) thorough: bool,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) segments: Vec<Segment>,
    /// There are some if the disk was too full for a checkpoint.
    pub(super) obsolete: Vec<Segment>,
    /// A dead segment whose file is kept for the log to overwrite, which syncs faster than appending does.
    pub(super) spare: Option<SegmentId>,
    pub(super) checkpoint_bytes: u64,
}

type Job = (Upkeep, Sender<Result<Outcome>>);

/// Dropping this waits for work that has begun, so that the folder is never unlocked while files are changing.
pub(super) struct RunningUpkeep {
    /// Until the thread takes it.
    job: Arc<Mutex<Option<Job>>>,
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
    pub(super) fn stop(self) -> Result<Option<Outcome>> {
        if self.call_off() { Ok(None) } else { self.outcome.recv().expect("upkeep does not panic").map(Some) }
    }

    /// Tells whether it had not begun.
    fn call_off(&self) -> bool {
        self.stop.store(true, Ordering::Relaxed);
        self.job.lock().take().is_some()
    }
}

impl Drop for RunningUpkeep {
    fn drop(&mut self) {
        self.call_off();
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
        let (folder, job) = (self.shelves.folder.clone(), Arc::new(Mutex::new(Some((self, sender)))));
        let (waiting, stopping) = (Arc::clone(&job), Arc::clone(&stop));
        folder.spawn(move || {
            let Some((upkeep, sender)) = waiting.lock().take() else { return };
            let _ = sender.send(upkeep.run(&stopping));
        })?;
        Ok(RunningUpkeep { job, outcome, stop })
    }

    fn run(mut self, stop: &AtomicBool) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        match self.tidy(stop, &mut outcome) {
            Err(error) if error.may_pass() => {
                tracing::warn!(%error, "upkeep of the journal is put off");
                self.shelves.folder.set_aside(0);
            }
            tidied => tidied?,
        }
        Ok(Outcome { segments: self.checkpoint.segments, obsolete: self.obsolete, ..outcome })
    }

    fn tidy(&mut self, stop: &AtomicBool, outcome: &mut Outcome) -> Result<()> {
        let (live, folder) = (self.checkpoint.ledger.live_messages(), self.shelves.folder.clone());
        // The newest segment has yet to grow, and the disk must not be short once it has.
        let is_roomy = !self.thorough
            && !plan::is_bloated(&usage(&self.checkpoint.segments, &live), self.segment_bytes)
            && !self.shelves.is_short_of(2 * self.segment_bytes);
        // Dead segments go first, because that frees disk without needing any.
        let dead: Vec<_> = self.checkpoint.segments.extract_if(.., |it| it.live_bytes(&live) == 0).collect();
        outcome.checkpoint_bytes = self.replace(dead, None)?;
        if is_roomy {
            outcome.spare = self.take_spare()?;
        }
        self.shelves.delete(self.obsolete.drain(..))?;

        let usage = usage(&self.checkpoint.segments, &live);
        if self.thorough || plan::is_bloated(&usage, self.segment_bytes) {
            let is_short = self.shelves.is_short_of(self.segment_bytes);
            // From the back, so that a merge does not shift those still to come.
            for run in plan::merges(&usage, self.segment_bytes, is_short).into_iter().rev() {
                // The estimate of what is live may be half the truth, and commits need some of the room.
                let fits = 4 * usage[run.clone()].iter().map(|it| it.live).sum::<u64>() < folder.space().free;
                if fits && !stop.load(Ordering::Relaxed) {
                    let merged = self.merge(&self.checkpoint.segments[run.clone()], &live)?;
                    let replaced = self.checkpoint.segments.splice(run, [merged.clone()]).collect();
                    self.replace(replaced, Some(merged))?;
                    self.shelves.delete(self.obsolete.drain(..))?;
                }
            }
        }
        self.checkpoint.segments.iter().try_for_each(|segment| segment.volume.file_index(&folder))
    }

    /// For a change that the checkpoint's list already shows. Gives the size of the checkpoint.
    fn replace(&mut self, old: Vec<Segment>, new: Option<Segment>) -> Result<u64> {
        self.shelves.replace(&old, &new);
        self.obsolete.extend(old);
        self.checkpoint.write(&self.shelves.folder)
    }

    /// From the obsolete segments, once the checkpoint is written: one of the usual size, which nobody still reads.
    fn take_spare(&mut self) -> Result<Option<SegmentId>> {
        let usual = self.segment_bytes..2 * self.segment_bytes;
        let suits = |segment: &Segment| usual.contains(&segment.length) && !segment.volume.is_shared();
        let Some(at) = self.obsolete.iter().position(suits) else { return Ok(None) };
        self.shelves.folder.remove(&self.obsolete[at].id.index_name())?;
        Ok(Some(self.obsolete.remove(at).id))
    }

    /// Copies the live messages of neighbouring segments into a new one.
    fn merge(&self, sources: &[Segment], live: &RoaringTreemap) -> Result<Segment> {
        let id = SegmentId { generation: sources[0].id.generation + 1, ..sources[0].id };
        self.copy(id, sources, live).or_else(|error| {
            if error.may_pass() { self.shelves.folder.remove(&id.file_name()).and(Err(error)) } else { Err(error) }
        })
    }

    fn copy(&self, id: SegmentId, sources: &[Segment], live: &RoaringTreemap) -> Result<Segment> {
        let mut writer = SegmentWriter::create(&self.shelves.folder, id, 1, self.segment_bytes)?;
        for source in sources {
            SegmentReader::open(&self.shelves.folder, source.id)?.read_to(source.length, |mut batch| {
                while let Some((_, record)) = batch.next_record()? {
                    if let Stored::Enqueue(stored) = record
                        && live.contains(stored.id.get())
                    {
                        if writer.pending_bytes() >= COMPACTED_BATCH_BYTES {
                            writer.end_batch(false)?;
                        }
                        writer.put_message(stored.id, [stored.record])?;
                    }
                }
                Ok(())
            })?;
        }
        writer.end_batch(true)?;
        writer.segment.shrink();
        Ok(writer.segment)
    }
}
