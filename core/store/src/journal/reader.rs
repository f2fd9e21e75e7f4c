//! Reads a segment's batches in order, and examines whatever follows the last good one.
//!
//! No record is given out before its whole batch has matched its checksum.

use super::disk::{Access, BLOCK};
use super::folder::{File, Folder};
use super::segment::{BatchHeader, SegmentHeader, SegmentId};
use super::{JournalError, Result};
use crate::record::{self, Stored};

const READ_AHEAD: usize = 1 << 20;

pub(super) struct SegmentReader {
    pub(super) header: SegmentHeader,
    /// Where the next batch starts.
    pub(super) offset: u64,
    pub(super) next_index: u64,
    file: File,
    window: Window,
}

pub(super) struct Batch<'a> {
    records: &'a [u8],
    file: &'a File,
    offset: u64,
    /// Where its records end, and where it does.
    records_end: u64,
    pub(super) end: u64,
}

/// What lies beyond the last good batch.
#[derive(Default)]
pub(super) struct Tail {
    /// Up to the end of the last block that is neither all zeros nor left from a dead segment.
    pub(super) written_bytes: u64,
    /// The highest index that a batch there says was synced.
    pub(super) synced: u64,
}

impl SegmentReader {
    pub(super) fn open(folder: &Folder, id: SegmentId) -> Result<Self> {
        let file = folder.open(&id.file_name(), Access::Read)?;
        let (window, mut block) = (Window::of(&file)?, [0; BLOCK]);
        if window.file_size >= BLOCK as u64 {
            file.read(0, &mut block)?;
        }
        match SegmentHeader::decode(&block) {
            Some(header) if header.id == id => {
                Ok(Self { header, offset: BLOCK as u64, next_index: header.first_index, file, window })
            }
            Some(header) => Err(file.corrupt(0, format!("the file was written as {}", header.id.file_name()))),
            None => Err(file.corrupt(0, "the segment's header is damaged")),
        }
    }

    /// For a segment whose header is damaged. Each batch repeats what that said.
    pub(super) fn open_headless(folder: &Folder, id: SegmentId) -> Result<Self> {
        let file = folder.open(&id.file_name(), Access::Read)?;
        let mut window = Window::of(&file)?;
        let block = window.view(&file, BLOCK as u64, BLOCK as u64)?;
        let salt = block.first_chunk().copied().map(u64::from_le_bytes);
        let guess = salt.map(|salt| SegmentHeader { id, first_index: 0, salt, is_reused: false });
        let Some((header, first)) = guess.and_then(|guess| Some((guess, BatchHeader::decode(block, &guess)?))) else {
            return Err(file.corrupt(0, "the segment's header and its first batch are damaged"));
        };
        Ok(Self { header, offset: BLOCK as u64, next_index: first.index, file, window })
    }

    /// Moves on to the next block that starts a batch, and tells whether there is one.
    pub(super) fn skip_damage(&mut self) -> Result<bool> {
        for offset in (self.offset + BLOCK as u64..self.window.file_size).step_by(BLOCK) {
            if let Some(header) = BatchHeader::decode(self.window.view(&self.file, offset, BLOCK as u64)?, &self.header)
            {
                (self.offset, self.next_index) = (offset, header.index);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `None` where no whole batch with the next index follows.
    pub(super) fn next_batch(&mut self) -> Result<Option<Batch<'_>>> {
        let offset = self.offset;
        let header = BatchHeader::decode(self.window.view(&self.file, offset, BLOCK as u64)?, &self.header);
        let file_size = self.window.file_size;
        let Some(header) = header.filter(|header| header.index == self.next_index && header.records_bytes < file_size)
        else {
            return Ok(None);
        };
        let length = (BatchHeader::BYTES as u64 + header.records_bytes).next_multiple_of(BLOCK as u64);
        let batch = self.window.view(&self.file, offset, length)?;
        if batch.len() as u64 != length || self.header.checksum(&batch[BatchHeader::BYTES..]) != header.checksum {
            return Ok(None);
        }
        self.offset += length;
        self.next_index += 1;
        let records = &batch[BatchHeader::BYTES..][..header.records_bytes as usize];
        let records_end = offset + BatchHeader::BYTES as u64 + header.records_bytes;
        Ok(Some(Batch { records, file: &self.file, offset, records_end, end: self.offset }))
    }

    /// Visits each batch up to `length`, all of which must be good.
    pub(super) fn read_to(mut self, length: u64, mut visit: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        while self.offset < length {
            match self.next_batch()? {
                Some(batch) => visit(batch)?,
                None => return Err(self.lost_batch()),
            }
        }
        Ok(())
    }

    /// The error for when the next batch is known to have been synced, and is not there.
    pub(super) fn lost_batch(&self) -> JournalError {
        let fault = if self.offset < self.window.file_size { "is damaged or cut short" } else { "is cut off" };
        self.file.corrupt(self.offset, format!("batch {} was synced, but {fault}", self.next_index))
    }

    /// Looks at every block, because damage may have hit the lengths that lead from one batch to the next.
    pub(super) fn examine_tail(&mut self) -> Result<Tail> {
        let (mut tail, mut is_stale) = (Tail::default(), false);
        for offset in (self.offset..self.window.file_size).step_by(BLOCK) {
            let block = self.window.view(&self.file, offset, BLOCK as u64)?;
            let (header, is_blank) = (BatchHeader::decode(block, &self.header), *block == [0; BLOCK][..block.len()]);
            is_stale = self.header.is_reused && header.is_none() && (is_stale || is_blank);
            if !is_blank && !is_stale {
                tail.written_bytes = offset + block.len() as u64 - self.offset;
            }
            if let Some(header) = header {
                tail.synced = tail.synced.max(header.synced);
            }
        }
        Ok(tail)
    }
}

impl<'a> Batch<'a> {
    /// All that it holds, with its offset in the file.
    pub(super) fn contents(&self) -> (u64, &'a [u8]) {
        (self.records_end - self.records.len() as u64, self.records)
    }

    /// With its offset in the file.
    pub(super) fn next_record(&mut self) -> Result<Option<(u64, Stored<'a>)>> {
        if self.records.is_empty() {
            return Ok(None);
        }
        let offset = self.records_end - self.records.len() as u64;
        record::decode(&mut self.records).map(|record| Some((offset, record))).map_err(|cause| self.corrupt(cause))
    }

    pub(super) fn corrupt(&self, cause: impl ToString) -> JournalError {
        self.file.corrupt(self.offset, cause)
    }
}

/// The part of a file that is in memory.
struct Window {
    file_size: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    fn of(file: &File) -> Result<Self> {
        Ok(Self { file_size: file.size()?, start: 0, bytes: Vec::new() })
    }

    /// Gives less than `length` only where the file ends.
    fn view(&mut self, file: &File, offset: u64, length: u64) -> Result<&[u8]> {
        let available = self.file_size.saturating_sub(offset);
        let length = length.min(available) as usize;
        if offset < self.start || available == 0 {
            (self.start, self.bytes) = (offset, Vec::new());
        }
        let skipped = (offset - self.start) as usize;
        if skipped + length > self.bytes.len() {
            let kept = self.bytes.len().saturating_sub(skipped);
            let kept_from = self.bytes.len() - kept;
            self.bytes.copy_within(kept_from.., 0);
            self.bytes.resize(available.min(length.max(READ_AHEAD) as u64) as usize, 0);
            self.start = offset;
            file.read(offset + kept as u64, &mut self.bytes[kept..])?;
        }
        Ok(&self.bytes[(offset - self.start) as usize..][..length])
    }
}
