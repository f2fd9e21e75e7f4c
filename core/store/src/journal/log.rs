//! The running journal: appends commits, seals full segments, and decides when upkeep is due.
//!
//! Between calls every batch is synced and the ledger reflects exactly those batches, also after a commit that found no
//! space. Upkeep starts only just after a segment was sealed, so that a checkpoint always falls between two segments.

use std::sync::Arc;
use std::time::Instant;

use crossdock_engine::store::{Record, Snapshot, StoreError};
use roaring::RoaringTreemap;

use super::checkpoint::Checkpoint;
use super::marker::{Marker, MarkerFile};
use super::plan::{self, Usage};
use super::recovery::{LogEnd, Recovered};
use super::segment::{Segment, SegmentId};
use super::shelves::Shelves;
use super::upkeep::{self, RunningUpkeep, Upkeep};
use super::writer::SegmentWriter;
use super::{JournalError, Result, Tuning};
use crate::bodies::Placement;
use crate::ledger::Ledger;
use crate::record;

/// The log grows by this many times the size of a checkpoint before the next, which bounds their share of the writes.
const LOG_BYTES_PER_CHECKPOINT_BYTE: u64 = 4;

pub(super) struct Log {
    /// First, so that it has ended before the folder is let go.
    upkeep: Option<RunningUpkeep>,
    shelves: Arc<Shelves>,
    tuning: Tuning,
    ledger: Ledger,
    writer: SegmentWriter,
    marker: MarkerFile,
    /// In order. While upkeep runs, it has all but the newest.
    sealed: Vec<Segment>,
    /// What upkeep has had no room to give up.
    obsolete: Vec<Segment>,
    /// The dead segment whose file the next one takes over. There is none while upkeep runs.
    spare: Option<SegmentId>,
    bytes_until_checkpoint: u64,
    last_review: Instant,
    activity: Activity,
    unfinished: Option<Unfinished>,
    /// Reused for each record.
    head: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Activity {
    Busy,
    /// Rested once, which may be only a gap in the traffic.
    Pausing,
    /// Idle, with nothing left to do.
    Tidy,
}

/// A step that has found no space, and must be done again before any other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unfinished {
    Sealing,
    Writing,
}

impl Log {
    pub(super) fn resume(shelves: Arc<Shelves>, tuning: Tuning, recovered: Recovered) -> Result<Self> {
        let Recovered { ledger, sealed, end: LogEnd { header, segment, next_index, .. }, .. } = recovered;
        let folder = &shelves.folder;
        let mut log = Self {
            upkeep: None,
            writer: SegmentWriter::open(folder, header, segment, next_index, tuning.segment_bytes)?.zeroing_ahead(),
            marker: MarkerFile::open(folder)?,
            shelves,
            tuning,
            ledger,
            sealed,
            obsolete: Vec::new(),
            spare: None,
            bytes_until_checkpoint: 0,
            last_review: Instant::now(),
            activity: Activity::Busy,
            unfinished: None,
            head: Vec::new(),
        };
        log.mark(false)?;
        Ok(log)
    }

    pub(super) fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        self.collect_upkeep()?;
        if records.is_empty() {
            return Ok(());
        }
        self.activity = Activity::Busy;
        self.make_room().map_err(JournalError::for_engine)?;
        self.unfinished = Some(Unfinished::Writing);
        let mut with_bodies = RoaringTreemap::new();
        self.write(records, &mut with_bodies).inspect_err(|_| self.writer.abandon_batch())?;
        self.unfinished = None;
        self.shelves.replace(&[], [&self.writer.segment]);

        let mut bodies = self.shelves.bodies.in_use.lock();
        for record in records {
            self.ledger.apply(record, |released| with_bodies.extend(bodies.contains(released).then_some(released)));
        }
        bodies.release(&self.ledger.dead_among(with_bodies));
        Ok(())
    }

    /// Adds to `with_bodies` the messages whose bodies are kept apart.
    fn write(&mut self, records: &[Record], with_bodies: &mut RoaringTreemap) -> Result<(), StoreError> {
        let (head, mut last_message) = (&mut self.head, self.ledger.last_message);
        for record in records {
            head.clear();
            let Record::Enqueue { id, message, queues } = record else {
                record::encode(record, head);
                self.writer.put(head).map_err(JournalError::for_engine)?;
                continue;
            };
            // Readers rely on this order.
            assert!(id.get() > std::mem::replace(&mut last_message, id.get()), "message ids rise through the log");
            let placement = self.shelves.bodies.place(message, usize::MAX)?;
            record::encode_enqueue(*id, queues, message, placement.number(), head);
            match placement {
                Placement::InMemory => {
                    self.writer.put_message(*id, [&head[..]].into_iter().chain(message.body().slices()))
                }
                Placement::Fetched(body) => self.writer.put_message(*id, [&head[..], &body]),
                Placement::Apart(body) => {
                    self.shelves.bodies.in_use.lock().hold(*id, body);
                    with_bodies.insert(id.get());
                    self.writer.put_message(*id, [&head[..]])
                }
            }
            .map_err(JournalError::for_engine)?;
        }
        self.writer.end_batch(true).map_err(JournalError::for_engine)
    }

    pub(super) fn rest(&mut self) -> Result<()> {
        self.collect_upkeep()?;
        self.mark(false)?;
        match self.activity {
            Activity::Busy => self.activity = Activity::Pausing,
            Activity::Pausing if self.upkeep.is_none() => {
                self.stop_reusing()?;
                let (segment_bytes, usage) = (self.tuning.segment_bytes, self.usage());
                let is_short = self.shelves.is_short_of(segment_bytes);
                if !self.obsolete.is_empty() || plan::is_worth_tidying(&usage, segment_bytes, is_short) {
                    self.seal()?;
                    self.start_upkeep(true)?;
                }
                self.activity = Activity::Tidy;
            }
            Activity::Pausing | Activity::Tidy => {}
        }
        Ok(())
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot { holdings: self.ledger.holdings(false), shelf: self.shelves.pin() }
    }

    pub(super) fn close(&mut self) -> Result<()> {
        if let Some(upkeep) = self.upkeep.take() {
            self.spare = upkeep.stop()?.and_then(|outcome| outcome.spare);
        }
        self.stop_reusing()?;
        self.mark(true)
    }

    fn make_room(&mut self) -> Result<()> {
        let must_shrink = self.review()?;
        if self.unfinished.is_some() {
            self.stop_reusing()?;
        }
        let is_due = must_shrink || self.writer.segment.length >= self.tuning.segment_bytes;
        if self.unfinished.map_or(is_due, |step| step == Unfinished::Sealing) {
            self.seal()?;
            if self.upkeep.is_none() && (must_shrink || self.bytes_until_checkpoint == 0) {
                self.start_upkeep(must_shrink)?;
            }
        }
        Ok(())
    }

    /// Whether the journal is over its bounds, or could relieve a full disk. A drain or a purge can make it so while
    /// hardly writing anything.
    fn review(&mut self) -> Result<bool> {
        if self.upkeep.is_some() || self.last_review.elapsed() < self.tuning.review_interval {
            return Ok(false);
        }
        self.last_review = Instant::now();
        let (usage, segment_bytes) = (self.usage(), self.tuning.segment_bytes);
        let (is_bloated, is_short) = (plan::is_bloated(&usage, segment_bytes), self.shelves.is_short_of(segment_bytes));
        if is_bloated || is_short {
            self.stop_reusing()?;
        }
        Ok(is_bloated || (is_short && plan::is_worth_tidying(&usage, segment_bytes, true)))
    }

    /// Gives back the disk that is held only so that commits can overwrite it.
    fn stop_reusing(&mut self) -> Result<()> {
        if let Some(spare) = self.spare {
            self.shelves.folder.remove(&spare.file_name())?;
            self.spare = None;
        }
        if self.writer.has_stale_blocks() { self.writer.trim() } else { Ok(()) }
    }

    fn usage(&self) -> Vec<Usage> {
        let segments = self.sealed.iter().chain(&self.obsolete).chain([&self.writer.segment]);
        upkeep::usage(segments, &self.ledger.live_messages())
    }

    fn seal(&mut self) -> Result<()> {
        self.unfinished = Some(Unfinished::Sealing);
        let segment = self.writer.roll(&self.shelves.folder, self.spare)?;
        (self.unfinished, self.spare) = (None, None);
        self.bytes_until_checkpoint = self.bytes_until_checkpoint.saturating_sub(segment.length);
        self.sealed.push(segment);
        // Otherwise nothing would tell that the newest segment had gone missing.
        self.mark(false)
    }

    fn mark(&mut self, closed: bool) -> Result<()> {
        self.marker.write(Marker { segment: self.writer.segment.id.number, synced: self.writer.synced(), closed })
    }

    fn start_upkeep(&mut self, thorough: bool) -> Result<()> {
        let checkpoint = Checkpoint {
            log_start: self.writer.segment.id.number,
            next_index: self.writer.synced() + 1,
            segments: std::mem::take(&mut self.sealed),
            ledger: self.ledger.clone(),
            bodies: self.shelves.bodies.in_use.lock().numbers(),
        };
        let (shelves, obsolete) = (Arc::clone(&self.shelves), std::mem::take(&mut self.obsolete));
        let upkeep = Upkeep { shelves, checkpoint, obsolete, segment_bytes: self.tuning.segment_bytes, thorough };
        self.upkeep = Some(upkeep.start()?);
        Ok(())
    }

    fn collect_upkeep(&mut self) -> Result<()> {
        if let Some(outcome) = self.upkeep.as_ref().and_then(RunningUpkeep::poll) {
            self.upkeep = None;
            let outcome = outcome?;
            self.sealed.splice(..0, outcome.segments);
            (self.obsolete, self.spare) = (outcome.obsolete, outcome.spare);
            self.bytes_until_checkpoint = LOG_BYTES_PER_CHECKPOINT_BYTE * outcome.checkpoint_bytes;
            if !self.obsolete.is_empty() {
                self.activity = Activity::Busy;
            }
        }
        Ok(())
    }
}
