//! Where a segment's messages are: a list of short spans of Enqueue records, each with a checksum of its own.
//!
//! So one message can be read and checked without its whole batch. An index is only a cache of what its segment says.
//! Its file is never synced, and one that is missing or damaged is made again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::{Buf, BufMut};
use crc32fast::Hasher;
use crossdock_engine::store::MessageId;
use parking_lot::Mutex;

use super::disk::Access;
use super::folder::Folder;
use super::reader::SegmentReader;
use super::segment::{Segment, SegmentId};
use super::{JournalError, Result};
use crate::record::{take_byte_count, take_serial, verified, with_checksum};

const SPAN_BYTES: u64 = 16 << 10;
const ENCODED_SPAN_BYTES: usize = 28;

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    /// The id of its first message.
    pub(super) first: u64,
    pub(super) offset: u64,
    pub(super) len: u64,
    pub(super) checksum: u32,
}

#[derive(Default)]
pub(super) struct SpanBuilder {
    spans: Vec<Span>,
    /// Of the last.
    hasher: Hasher,
}

impl SpanBuilder {
    /// For a record that starts at `offset`, and whose bytes are to follow through [`SpanBuilder::add`].
    pub(super) fn begin_record(&mut self, id: MessageId, offset: u64) {
        if self.spans.last().is_none_or(|last| last.offset + last.len != offset || last.len >= SPAN_BYTES) {
            self.end_span();
            self.spans.push(Span { first: id.get(), offset, len: 0, checksum: 0 });
        }
    }

    pub(super) fn add(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.spans.last_mut().expect("a record has begun").len += bytes.len() as u64;
    }

    fn end_span(&mut self) {
        let checksum = std::mem::take(&mut self.hasher).finalize();
        self.spans.last_mut().into_iter().for_each(|last| last.checksum = checksum);
    }

    pub(super) fn finish(&mut self) -> Vec<Span> {
        self.end_span();
        std::mem::take(&mut self.spans)
    }
}

/// A segment as readers see it. Its files stay for as long as any of them holds this.
#[derive(Debug)]
pub(super) struct Volume {
    pub(super) id: SegmentId,
    length: AtomicU64,
    index: Mutex<Index>,
}

#[derive(Debug)]
struct Index {
    /// There are some unless the index is filed.
    spans: Option<Vec<Span>>,
    is_filed: bool,
}

impl Volume {
    pub(super) fn new(id: SegmentId) -> Arc<Self> {
        let index = Mutex::new(Index { spans: Some(Vec::new()), is_filed: false });
        Arc::new(Self { id, length: AtomicU64::new(0), index })
    }

    /// Whether a reader, a snapshot or the catalogue has it too.
    pub(super) fn is_shared(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }

    /// For one that is not read at a start.
    pub(super) fn filed(id: SegmentId, length: u64) -> Arc<Self> {
        Arc::new(Self { id, length: AtomicU64::new(length), index: Mutex::new(Index { spans: None, is_filed: true }) })
    }

    pub(super) fn grow(&self, length: u64, spans: Vec<Span>) {
        self.index.lock().spans.get_or_insert_default().extend(spans);
        self.length.store(length, Ordering::Relaxed);
    }

    /// The spans that may hold these messages. Also tells whether that has brought the index into memory.
    pub(super) fn spans_of(&self, folder: &Folder, ids: &[MessageId]) -> Result<(Vec<Span>, bool)> {
        let mut index = self.index.lock();
        let is_loaded = index.spans.is_none();
        if is_loaded {
            let filed = read_index(folder, self.id)?;
            let is_filed = filed.is_some();
            *index = Index { spans: Some(filed.map_or_else(|| self.rebuild(folder), Ok)?), is_filed };
        }
        let all = index.spans.as_deref().unwrap_or_default();
        let find = |id: &MessageId| all.partition_point(|span| span.first <= id.get()).checked_sub(1);
        let mut found: Vec<_> = ids.iter().filter_map(find).collect();
        found.dedup();
        Ok((found.into_iter().map(|at| all[at]).collect(), is_loaded))
    }

    fn rebuild(&self, folder: &Folder) -> Result<Vec<Span>> {
        let segment = Segment::read(folder, self.id, self.length.load(Ordering::Relaxed))?;
        Ok(segment.volume.index.lock().spans.take().unwrap_or_default())
    }

    /// Frees the memory of an index that can be read again.
    pub(super) fn unload(&self) {
        let mut index = self.index.lock();
        let is_filed = index.is_filed;
        index.spans.take_if(|_| is_filed);
    }

    /// For a segment that is sealed.
    pub(super) fn file_index(&self, folder: &Folder) -> Result<()> {
        let index = self.index.lock();
        let Some(spans) = index.spans.clone().filter(|_| !index.is_filed) else { return Ok(()) };
        drop(index);
        let mut out = SegmentReader::open(folder, self.id)?.header.salt.to_le_bytes().to_vec();
        for Span { first, offset, len, checksum } in spans {
            [first, offset, len].into_iter().for_each(|number| out.put_u64_le(number));
            out.put_u32_le(checksum);
        }
        let file = folder.open(&self.id.index_name(), Access::Write)?;
        file.truncate(0)?;
        file.write(0, &with_checksum(out))?;
        *self.index.lock() = Index { spans: None, is_filed: true };
        Ok(())
    }
}

/// Gives nothing unless the file is whole and in order, and was made from this very segment.
pub(super) fn read_index(folder: &Folder, id: SegmentId) -> Result<Option<Vec<Span>>> {
    let contents = match folder.read(&id.index_name()) {
        Err(JournalError::Corrupt { .. }) => return Ok(None),
        contents => contents?,
    };
    let salt = SegmentReader::open(folder, id)?.header.salt.to_le_bytes();
    let decode = |encoded: &[u8; ENCODED_SPAN_BYTES]| {
        let input = &mut &encoded[..];
        let (first, offset) = (take_serial(input).ok()?, take_byte_count(input).ok()?);
        Some(Span { first, offset, len: take_byte_count(input).ok()?, checksum: input.get_u32_le() })
    };
    let spans = verified(&contents).and_then(|contents| contents.strip_prefix(&salt));
    let spans: Option<Vec<_>> = spans.and_then(|spans| spans.as_chunks().0.iter().map(decode).collect());
    Ok(spans.filter(|spans| spans.is_sorted_by(|one, next| one.offset + one.len <= next.offset)))
}
