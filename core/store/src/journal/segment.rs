//! Segments: their names, their framing, and a summary of what each holds.
//!
//! A segment is a header block and then batches, each padded to whole blocks. Message ids rise through a segment, and
//! from each segment to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use crc32fast::Hasher;
use crossdock_engine::store::MessageId;
use roaring::RoaringTreemap;

use super::Result;
use super::disk::{Access, BLOCK};
use super::folder::Folder;
use super::index::{Span, SpanBuilder, Volume};
use super::reader::{Batch, SegmentReader};
use crate::record::{MAX_SERIAL, Stored, verified, with_checksum};

const SUFFIX: &str = ".segment";
const INDEX_SUFFIX: &str = ".index";
const MAGIC: &[u8] = b"CROSSDCK";
const CHECKSUM_BYTES: usize = size_of::<u32>();

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SegmentId {
    pub(super) number: u64,
    /// How often compaction has rewritten it. Each rewrite is a new file, and the checkpoint says which counts.
    pub(super) generation: u64,
}

impl SegmentId {
    pub(super) fn in_log(number: u64) -> Self {
        Self { number, generation: 0 }
    }

    pub(super) fn file_name(self) -> String {
        format!("{:012}-{}{SUFFIX}", self.number, self.generation)
    }

    pub(super) fn index_name(self) -> String {
        self.file_name().replace(SUFFIX, INDEX_SUFFIX)
    }

    pub(super) fn from_index_name(name: &str) -> Option<Self> {
        Self::from_file_name(&format!("{}{SUFFIX}", name.strip_suffix(INDEX_SUFFIX)?))
    }

    pub(super) fn from_file_name(name: &str) -> Option<Self> {
        let (number, generation) = name.strip_suffix(SUFFIX)?.split_once('-')?;
        Some(Self { number: number.parse().ok()?, generation: generation.parse().ok()? })
            .filter(|id| id.file_name() == name && id.number.max(id.generation) <= MAX_SERIAL)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SegmentHeader {
    pub(super) id: SegmentId,
    pub(super) first_index: u64,
    /// Opens each batch, so that neither a message's body nor a stale block can pass for one.
    pub(super) salt: u64,
    /// The file was a dead segment's. What is left of that may follow the batches, after one block of zeros.
    pub(super) is_reused: bool,
}

impl SegmentHeader {
    /// Makes a durable segment with no batches.
    pub(super) fn publish(folder: &Folder, id: SegmentId, first_index: u64) -> Result<Self> {
        let header = Self { id, first_index, salt: folder.salt(), is_reused: false };
        folder.publish(&id.file_name(), &header.encode())?;
        Ok(header)
    }

    /// The same, in the file of a segment that no durable checkpoint needs. Also gives the size of that file.
    pub(super) fn publish_over(
        folder: &Folder,
        dead: SegmentId,
        id: SegmentId,
        first_index: u64,
    ) -> Result<(Self, u64)> {
        let header = Self { id, first_index, salt: folder.salt(), is_reused: true };
        let file = folder.open(&dead.file_name(), Access::Write)?;
        file.write(0, &[header.encode(), vec![0; BLOCK]].concat())?;
        file.sync()?;
        let size = file.size()?;
        folder.rename(&dead.file_name(), &id.file_name())?;
        Ok((header, size))
    }

    fn encode(&self) -> Vec<u8> {
        let mut block = MAGIC.to_vec();
        for field in [self.id.number, self.id.generation, self.first_index, self.salt] {
            block.put_u64_le(field);
        }
        block.put_u8(self.is_reused.into());
        block.resize(BLOCK - CHECKSUM_BYTES, 0);
        with_checksum(block)
    }

    pub(super) fn decode(block: &[u8; BLOCK]) -> Option<Self> {
        let mut fields = verified(block)?.strip_prefix(MAGIC)?;
        let [number, generation, first_index, salt] = std::array::from_fn(|_| fields.get_u64_le());
        let (id, is_reused) = (SegmentId { number, generation }, fields.get_u8() != 0);
        (first_index <= MAX_SERIAL).then_some(Self { id, first_index, salt, is_reused })
    }

    /// A checksum that holds only in this segment.
    pub(super) fn hasher(&self) -> Hasher {
        let mut hasher = Hasher::new();
        hasher.update([self.id.number, self.id.generation].map(u64::to_le_bytes).as_flattened());
        hasher
    }

    pub(super) fn checksum(&self, bytes: &[u8]) -> u32 {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        hasher.finalize()
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct BatchHeader {
    /// The leader's term, in a replicated log. A lone broker's is 0.
    pub(super) term: u64,
    pub(super) index: u64,
    /// The last index that was synced before this batch was written.
    pub(super) synced: u64,
    pub(super) records_bytes: u64,
    /// Covers the records and the padding.
    pub(super) checksum: u32,
}

impl BatchHeader {
    pub(super) const BYTES: usize = 48;

    /// The header has a checksum of its own, so that a damaged batch still vouches for those before it.
    pub(super) fn encode(&self, segment: &SegmentHeader) -> [u8; Self::BYTES] {
        let mut encoded = [0; Self::BYTES];
        let (fields, checksum) = encoded.split_at_mut(Self::BYTES - CHECKSUM_BYTES);
        let mut out = &mut *fields;
        for field in [segment.salt, self.term, self.index, self.synced, self.records_bytes] {
            out.put_u64_le(field);
        }
        out.put_u32_le(self.checksum);
        checksum.copy_from_slice(&segment.checksum(fields).to_le_bytes());
        encoded
    }

    pub(super) fn decode(bytes: &[u8], segment: &SegmentHeader) -> Option<Self> {
        let (fields, checksum) = bytes.get(..Self::BYTES)?.split_last_chunk()?;
        let mut input = fields;
        let [salt, term, index, synced, records_bytes] = std::array::from_fn(|_| input.get_u64_le());
        let is_whole = salt == segment.salt && segment.checksum(fields) == u32::from_le_bytes(*checksum);
        (is_whole && index <= MAX_SERIAL).then(|| Self {
            term,
            index,
            synced,
            records_bytes,
            checksum: input.get_u32_le(),
        })
    }
}

/// Enough about a segment to tell how much of it is live without reading it.
#[derive(Clone, Debug)]
pub(super) struct Segment {
    pub(super) id: SegmentId,
    /// Where its last batch ends.
    pub(super) length: u64,
    /// Its messages, by the logarithm of their size. That takes bits for each, where exact sizes would take bytes.
    pub(super) size_classes: BTreeMap<u32, SizeClass>,
    pub(super) volume: Arc<Volume>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct SizeClass {
    pub(super) messages: RoaringTreemap,
    pub(super) bytes: u64,
}

impl Segment {
    pub(super) fn new(id: SegmentId) -> Self {
        Self { id, length: BLOCK as u64, size_classes: BTreeMap::new(), volume: Volume::new(id) }
    }

    /// Reads and checks all of a sealed one.
    pub(super) fn read(folder: &Folder, id: SegmentId, length: u64) -> Result<Self> {
        let mut segment = Self::new(id);
        SegmentReader::open(folder, id)?.read_to(length, |batch| segment.take_in(batch, |_| {}))?;
        Ok(segment)
    }

    /// Notes the messages of the segment's next batch, and shows `visit` each record.
    pub(super) fn take_in(&mut self, mut batch: Batch, mut visit: impl FnMut(&Stored)) -> Result<()> {
        let mut spans = SpanBuilder::default();
        while let Some((offset, record)) = batch.next_record()? {
            if let Stored::Enqueue(stored) = &record {
                self.add_message(stored.id, stored.record.len());
                spans.begin_record(stored.id, offset);
                spans.add(stored.record);
            }
            visit(&record);
        }
        self.grow(batch.end, spans.finish());
        Ok(())
    }

    pub(super) fn grow(&mut self, length: u64, spans: Vec<Span>) {
        self.length = length;
        self.volume.grow(length, spans);
    }

    pub(super) fn add_message(&mut self, id: MessageId, record_bytes: usize) {
        let class = self.size_classes.entry(record_bytes.ilog2()).or_default();
        class.messages.insert(id.get());
        class.bytes += record_bytes as u64;
    }

    /// For one that gets no more messages.
    pub(super) fn shrink(&mut self) {
        self.size_classes.values_mut().for_each(|class| _ = class.messages.optimize());
    }

    pub(super) fn first_message(&self) -> Option<u64> {
        self.size_classes.values().filter_map(|class| class.messages.min()).min()
    }

    /// Exact when all of its messages are live or none is, and otherwise within a factor of two.
    pub(super) fn live_bytes(&self, live: &RoaringTreemap) -> u64 {
        let share = |class: &SizeClass| {
            let product = u128::from(class.bytes) * u128::from(class.messages.intersection_len(live));
            (product / u128::from(class.messages.len())) as u64
        };
        self.size_classes.values().map(share).sum()
    }
}
