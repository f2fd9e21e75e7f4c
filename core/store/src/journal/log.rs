//! The running journal: appends commits, seals full segments, and decides when upkeep is due.
//!
//! Between calls every batch is synced and the ledger reflects exactly those batches. Upkeep starts only just after a
//! segment was sealed, so that a checkpoint always falls between two segments.

use std::time::Instant;

use crossdock_engine::store::Record;

use super::folder::Folder;
use super::marker::{Marker, MarkerFile};
use super::plan::{self, Usage};
use super::recovery::{LogEnd, Recovered};
use super::segment::Segment;
use super::upkeep::{self, RunningUpkeep, Upkeep};
use super::writer::SegmentWriter;
use super::{Result, Tuning, record};
use crate::ledger::Ledger;

/// The log grows by this many times the size of a checkpoint before the next, which bounds their share of the writes.
const LOG_BYTES_PER_CHECKPOINT_BYTE: u64 = 4;

pub(super) struct Log {
    /// First, so that it has ended before the folder is let go.
    upkeep: Option<RunningUpkeep>,
    folder: Folder,
    tuning: Tuning,
    ledger: Ledger,
    writer: SegmentWriter,
    marker: MarkerFile,
    /// In order. While upkeep runs, it has all but the newest.
    sealed: Vec<Segment>,
    bytes_until_checkpoint: u64,
    last_review: Instant,
    activity: Activity,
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

impl Log {
    pub(super) fn resume(folder: Folder, tuning: Tuning, recovered: Recovered) -> Result<Self> {
        let Recovered { ledger, sealed, end: LogEnd { header, segment, next_index, .. }, .. } = recovered;
        let mut log = Self {
            upkeep: None,
            writer: SegmentWriter::open(&folder, header, segment, next_index)?.zeroing_ahead(tuning.segment_bytes),
            marker: MarkerFile::open(&folder)?,
            folder,
            tuning,
            ledger,
            sealed,
            bytes_until_checkpoint: 0,
            last_review: Instant::now(),
            activity: Activity::Busy,
            head: Vec::new(),
        };
        log.mark(false)?;
        Ok(log)
    }

    pub(super) fn commit(&mut self, records: &[Record]) -> Result<()> {
        self.collect_upkeep()?;
        if records.is_empty() {
            return Ok(());
        }
        self.activity = Activity::Busy;
        self.make_room()?;
        records.iter().try_for_each(|record| self.append(record))?;
        self.writer.end_batch()?;
        self.writer.sync()
    }

    pub(super) fn rest(&mut self) -> Result<()> {
        self.collect_upkeep()?;
        self.mark(false)?;
        match self.activity {
            Activity::Busy => self.activity = Activity::Pausing,
            Activity::Pausing if self.upkeep.is_none() => {
                self.activity = Activity::Tidy;
                if plan::is_worth_tidying(&self.usage(), self.tuning.segment_bytes) {
                    self.seal()?;
                    self.start_upkeep(true)?;
                }
            }
            Activity::Pausing | Activity::Tidy => {}
        }
        Ok(())
    }

    pub(super) fn close(&mut self) -> Result<()> {
        self.upkeep.take().map_or(Ok(()), RunningUpkeep::stop)?;
        self.mark(true)
    }

    fn append(&mut self, record: &Record) -> Result<()> {
        self.head.clear();
        record::encode_head(record, &mut self.head);
        self.writer.put(&self.head)?;
        match record {
            Record::Define { id, definition } => self.ledger.define(*id, definition.clone()),
            Record::Remove { id } => drop(self.ledger.remove(*id)),
            Record::Enqueue { id, message, queues } => {
                // Recovery relies on this order, and would refuse a log without it.
                assert!(id.0.get() > self.ledger.last_message, "message ids rise through the log");
                message.body().slices().try_for_each(|slice| self.writer.put(slice))?;
                self.writer.segment.add_message(*id, self.head.len() + message.body().len());
                self.ledger.enqueue(*id, queues.iter().copied());
            }
            Record::Progress { queue, id, progress } => self.ledger.progress(*queue, *id, *progress),
            Record::Settle { queue, id } => drop(self.ledger.settle(*queue, *id)),
        }
        Ok(())
    }

    fn make_room(&mut self) -> Result<()> {
        let is_bloated = self.review();
        if is_bloated || self.writer.segment.length >= self.tuning.segment_bytes {
            self.seal()?;
            if self.upkeep.is_none() && (is_bloated || self.bytes_until_checkpoint == 0) {
                self.start_upkeep(is_bloated)?;
            }
        }
        Ok(())
    }

    /// Whether the journal is over its bounds. A drain or a purge can make it so while hardly writing anything.
    fn review(&mut self) -> bool {
        if self.upkeep.is_some() || self.last_review.elapsed() < self.tuning.review_interval {
            return false;
        }
        self.last_review = Instant::now();
        plan::is_bloated(&self.usage(), self.tuning.segment_bytes)
    }

    fn usage(&self) -> Vec<Usage> {
        upkeep::usage(self.sealed.iter().chain([&self.writer.segment]), &self.ledger.live_messages())
    }

    fn seal(&mut self) -> Result<()> {
        let segment = self.writer.roll(&self.folder)?;
        self.bytes_until_checkpoint = self.bytes_until_checkpoint.saturating_sub(segment.length);
        self.sealed.push(segment);
        // Otherwise nothing would tell that the newest segment had gone missing.
        self.mark(false)
    }

    fn mark(&mut self, closed: bool) -> Result<()> {
        self.marker.write(Marker { segment: self.writer.segment.id.number, synced: self.writer.synced(), closed })
    }

    fn start_upkeep(&mut self, thorough: bool) -> Result<()> {
        let upkeep = Upkeep {
            folder: self.folder.clone(),
            ledger: self.ledger.clone(),
            segments: std::mem::take(&mut self.sealed),
            log_start: self.writer.segment.id.number,
            next_index: self.writer.synced() + 1,
            segment_bytes: self.tuning.segment_bytes,
            thorough,
        };
        self.upkeep = Some(upkeep.start()?);
        Ok(())
    }

    fn collect_upkeep(&mut self) -> Result<()> {
        if let Some(outcome) = self.upkeep.as_ref().and_then(RunningUpkeep::poll) {
            self.upkeep = None;
            let outcome = outcome?;
            self.sealed.splice(..0, outcome.segments);
            self.bytes_until_checkpoint = LOG_BYTES_PER_CHECKPOINT_BYTE * outcome.checkpoint_bytes;
        }
        Ok(())
    }
}
