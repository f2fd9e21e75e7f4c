//! Appends batches to a segment, through one aligned buffer however large they are.
//!
//! A batch starts on a fresh block, so no write ever touches a block that holds confirmed data.

use crc32fast::Hasher;
use crossdock_engine::store::MessageId;

use super::Result;
use super::disk::{Access, BLOCK};
use super::folder::{File, Folder};
use super::index::SpanBuilder;
use super::segment::{BatchHeader, Segment, SegmentHeader, SegmentId};

/// A batch up to this size takes one write, unless it is larger than a segment.
const MAX_BUFFER_BYTES: usize = 2 << 20;

/// Syncing a file that has grown also syncs its metadata, which doubles the time of a small commit. So after a run of
/// small batches, one brings zeros along for the next ones to overwrite. Large ones would lose more than they gained,
/// and overwrite only in a file that is reused.
const SMALL_BATCH_BYTES: usize = 128 << 10;
const SMALL_BATCHES_IN_A_RUN: u32 = 4;
const MAX_ZEROS_AHEAD: usize = 1 << 20;

pub(super) struct SegmentWriter {
    file: File,
    header: SegmentHeader,
    pub(super) segment: Segment,
    /// Beyond the segment's length, the file holds zeros or stale blocks up to here.
    file_size: u64,
    /// Up to here the file has held a dead segment.
    stale_end: u64,
    next_index: u64,
    synced: u64,
    segment_bytes: u64,
    zeros_ahead: usize,
    small_batches: u32,
    buffer: AlignedBuffer,
    /// How much of the buffer the open batch takes, with room for its header.
    filled: usize,
    spilled: Option<Spilled>,
    /// The open batch's messages, with the sizes of their records. The segment learns of them once it is written.
    messages: Vec<(MessageId, usize)>,
    spans: SpanBuilder,
}

/// The front of an open batch that has outgrown the buffer.
struct Spilled {
    bytes: u64,
    hasher: Hasher,
    /// Held back until the header is known.
    first_block: Vec<u8>,
}

impl SegmentWriter {
    pub(super) fn create(folder: &Folder, id: SegmentId, first_index: u64, segment_bytes: u64) -> Result<Self> {
        let header = SegmentHeader::publish(folder, id, first_index)?;
        Self::open(folder, header, Segment::new(id), first_index, segment_bytes)
    }

    /// The file must be synced, and end where the segment does.
    pub(super) fn open(
        folder: &Folder,
        header: SegmentHeader,
        segment: Segment,
        next_index: u64,
        segment_bytes: u64,
    ) -> Result<Self> {
        Ok(Self {
            file: folder.open(&header.id.file_name(), Access::WriteBlocks)?,
            header,
            file_size: segment.length,
            stale_end: 0,
            segment,
            next_index,
            synced: next_index - 1,
            segment_bytes,
            zeros_ahead: 0,
            small_batches: 0,
            buffer: AlignedBuffer::new(
                (segment_bytes as usize).clamp(2 * BLOCK, MAX_BUFFER_BYTES).next_multiple_of(BLOCK),
            ),
            filled: BatchHeader::BYTES,
            spilled: None,
            messages: Vec::new(),
            spans: SpanBuilder::default(),
        })
    }

    /// Suits a writer that syncs every batch.
    pub(super) fn zeroing_ahead(self) -> Self {
        Self { zeros_ahead: MAX_ZEROS_AHEAD.min(self.segment_bytes as usize / 4).next_multiple_of(BLOCK), ..self }
    }

    /// Carries on in the log's next segment, and returns the one that this sealed. Every batch must be synced.
    ///
    /// After a failure the next segment may be there, so no batch may be written until this has succeeded. Nor may
    /// `spare`, the dead segment whose file it is to take over, be offered again.
    pub(super) fn roll(&mut self, folder: &Folder, spare: Option<SegmentId>) -> Result<Segment> {
        self.trim()?;
        let id = SegmentId::in_log(self.header.id.number + 1);
        let (header, stale_end) = match spare {
            Some(dead) => SegmentHeader::publish_over(folder, dead, id, self.next_index)?,
            None => (SegmentHeader::publish(folder, id, self.next_index)?, 0),
        };
        self.file = folder.open(&id.file_name(), Access::WriteBlocks)?;
        (self.header, self.stale_end, self.file_size) = (header, stale_end, stale_end.max(BLOCK as u64));
        self.segment.shrink();
        Ok(std::mem::replace(&mut self.segment, Segment::new(id)))
    }

    /// Whether the file still holds a part of a dead segment.
    pub(super) fn has_stale_blocks(&self) -> bool {
        self.stale_end > self.segment.length
    }

    /// Cuts the file off where the segment ends.
    pub(super) fn trim(&mut self) -> Result<()> {
        if self.file_size > self.segment.length {
            self.file.truncate(self.segment.length)?;
        }
        (self.file_size, self.stale_end) = (self.segment.length, 0);
        Ok(())
    }

    pub(super) fn synced(&self) -> u64 {
        self.synced
    }

    /// The size of the open batch's records.
    pub(super) fn pending_bytes(&self) -> u64 {
        self.spilled.as_ref().map_or(0, |spilled| spilled.bytes) + self.filled as u64 - BatchHeader::BYTES as u64
    }

    /// Adds an Enqueue record to the open batch.
    pub(super) fn put_message<'a>(&mut self, id: MessageId, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<()> {
        let before = self.pending_bytes();
        self.spans.begin_record(id, self.segment.length + BatchHeader::BYTES as u64 + before);
        for piece in pieces {
            self.spans.add(piece);
            self.put(piece)?;
        }
        self.messages.push((id, (self.pending_bytes() - before) as usize));
        Ok(())
    }

    /// Forgets the open batch. Whatever of it has reached the file is overwritten when it is written again.
    pub(super) fn abandon_batch(&mut self) {
        (self.filled, self.spilled, self.small_batches) = (BatchHeader::BYTES, None, 0);
        self.messages.clear();
        self.spans.finish();
    }

    /// Adds to the open batch.
    pub(super) fn put(&mut self, mut bytes: &[u8]) -> Result<()> {
        loop {
            let (now, later) = bytes.split_at(bytes.len().min(self.buffer.len - self.filled));
            self.buffer.bytes()[self.filled..][..now.len()].copy_from_slice(now);
            self.filled += now.len();
            if later.is_empty() {
                return Ok(());
            }
            self.spill()?;
            bytes = later;
        }
    }

    fn spill(&mut self) -> Result<()> {
        let buffer = self.buffer.bytes();
        match &mut self.spilled {
            Some(spilled) => {
                spilled.hasher.update(buffer);
                self.file.write(self.segment.length + spilled.bytes, buffer)?;
                spilled.bytes += buffer.len() as u64;
            }
            None => {
                let mut hasher = self.header.hasher();
                hasher.update(&buffer[BatchHeader::BYTES..]);
                self.file.write(self.segment.length + BLOCK as u64, &buffer[BLOCK..])?;
                self.spilled =
                    Some(Spilled { bytes: buffer.len() as u64, hasher, first_block: buffer[..BLOCK].into() });
            }
        }
        self.filled = 0;
        Ok(())
    }

    /// Writes the open batch. With `sync`, it and all before it are then durable.
    pub(super) fn end_batch(&mut self, sync: bool) -> Result<()> {
        let (start, records_bytes) = (self.segment.length, self.pending_bytes());
        let batch_bytes = (BatchHeader::BYTES as u64 + records_bytes).next_multiple_of(BLOCK as u64);
        let zeros = self.zeros_to_follow(batch_bytes);
        let padded = self.filled.next_multiple_of(BLOCK);
        let buffer = self.buffer.bytes_and_a_block();
        buffer[self.filled..padded + zeros].fill(0);

        let (checksum, front) = match self.spilled.take() {
            None => (self.header.checksum(&buffer[BatchHeader::BYTES..padded]), &mut buffer[..padded + zeros]),
            Some(Spilled { bytes, mut hasher, first_block }) => {
                hasher.update(&buffer[..padded]);
                self.file.write(start + bytes, &buffer[..padded + zeros])?;
                buffer[..BLOCK].copy_from_slice(&first_block);
                (hasher.finalize(), &mut buffer[..BLOCK])
            }
        };
        let header = BatchHeader { term: 0, index: self.next_index, synced: self.synced, records_bytes, checksum };
        front[..BatchHeader::BYTES].copy_from_slice(&header.encode(&self.header));
        if sync {
            self.file.write_and_sync(start, front)?;
            self.synced = self.next_index;
        } else {
            self.file.write(start, front)?;
        }

        self.messages.drain(..).for_each(|(id, bytes)| self.segment.add_message(id, bytes));
        self.segment.grow(start + batch_bytes, self.spans.finish());
        self.file_size = self.file_size.max(self.segment.length + zeros as u64);
        self.next_index += 1;
        self.filled = BatchHeader::BYTES;
        Ok(())
    }

    fn zeros_to_follow(&mut self, batch_bytes: u64) -> usize {
        let is_small = batch_bytes <= SMALL_BATCH_BYTES.min(self.buffer.len - self.zeros_ahead) as u64;
        self.small_batches = if is_small { self.small_batches.saturating_add(1) } else { 0 };
        let end = self.segment.length + batch_bytes;
        if end < self.stale_end {
            // Recovery can then tell the log's end from a batch that is torn or damaged.
            BLOCK
        } else if end > self.file_size && self.small_batches >= SMALL_BATCHES_IN_A_RUN {
            self.zeros_ahead
        } else {
            0
        }
    }
}

/// Starts on a block boundary in memory, as direct I/O demands.
struct AlignedBuffer {
    memory: Box<[u8]>,
    start: usize,
    len: usize,
}

impl AlignedBuffer {
    fn new(len: usize) -> Self {
        let memory: Box<[u8]> = vec![0; len + 2 * BLOCK].into();
        let address = memory.as_ptr().addr();
        Self { start: address.next_multiple_of(BLOCK) - address, memory, len }
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len]
    }

    /// The last block is for the zeros that follow a batch which fills the rest.
    fn bytes_and_a_block(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len + BLOCK]
    }
}
