//! A log of numbered entries in the journal's segments, whose end can be cut off and whose start can be dropped.
//!
//! Nothing is overwritten: a cut is a record too. The file `head` says where the log starts, and holds a note that its
//! owner must not lose.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use parking_lot::Mutex;

use super::disk::{Access, LocalDisk};
use super::folder::Folder;
use super::marker::{Marker, MarkerFile};
use super::notes::Notes;
use super::reader::{Batch, SegmentReader};
use super::replay::Replay;
use super::segment::{BatchHeader, Segment, SegmentId};
use super::writer::SegmentWriter;
use super::{DiskSettings, Result, Tuning};
use crate::record::{Malformed, take_sized};

const HEAD: &str = "head";
const ENTRY: u8 = 1;
/// Removes the entries from its index on.
const CUT: u8 = 2;
/// A record's kind, index and length.
const FRONT_BYTES: usize = 1 + 8 + 8;

#[derive(Clone, Copy)]
struct Place {
    segment: u64,
    offset: u64,
    len: u64,
    checksum: u32,
}

type Places = BTreeMap<u64, Place>;

/// After an error that [may pass](super::JournalError::for_engine), the same call may be made again, and no other.
pub struct EntryLog {
    notes: Notes,
    reader: EntryReader,
    writer: SegmentWriter,
    marker: MarkerFile,
    segment_bytes: u64,
    first_segment: u64,
    first_index: u64,
    note: Vec<u8>,
}

/// Reads beside the writer, from any thread that may block.
#[derive(Clone)]
pub struct EntryReader {
    folder: Folder,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    places: Places,
    /// For each sealed segment, oldest first: the index after its last entry, and its size.
    sealed: VecDeque<(u64, u64)>,
}

impl EntryLog {
    /// Lays out an empty log in a folder that is missing or empty.
    pub fn create(path: &Path) -> Result<()> {
        let notes = Notes::claim(path)?;
        SegmentWriter::create(&notes.0, SegmentId::in_log(1), 1, 0)?;
        MarkerFile::open(&notes.0)?.write(Marker { segment: 1, synced: 0, closed: true })?;
        notes.write(HEAD, encode_head(1, 0, &[]))
    }

    /// Reads and checks all of it, and erases a torn tail.
    pub fn open(path: &Path, settings: DiskSettings) -> Result<Self> {
        let (notes, folder) = (Notes::claim(path)?, Folder::new(Arc::new(LocalDisk::new(path, settings.io_uring))));
        let head = notes.read(HEAD)?;
        let mut note = &head[..];
        let numbers = note.try_get_u64_le().and_then(|first| Ok((first, note.try_get_u64_le()?)));
        let (first_segment, first_index) = numbers.map_err(|cause| folder.corrupt(HEAD, 0, cause))?;
        let (contents, end) = replay(&folder, first_segment, first_index)?;

        let file = folder.open(&end.header.id.file_name(), Access::Write)?;
        file.truncate(end.offset)?;
        file.sync()?;
        notes.0.sync()?;
        let segment = Segment { length: end.offset, ..Segment::new(end.header.id) };
        let segment_bytes = Tuning::for_space(folder.space()).segment_bytes / 2;
        let writer = SegmentWriter::open(&folder, end.header, segment, end.next_index, segment_bytes)?.zeroing_ahead();
        let (marker, note) = (MarkerFile::open(&folder)?, note.to_vec());
        let reader = EntryReader { folder, contents: Arc::new(Mutex::new(contents)) };
        let log = Self { notes, reader, writer, marker, segment_bytes, first_segment, first_index, note };
        log.delete_dropped_segments().map(|()| log)
    }

    pub fn reader(&self) -> EntryReader {
        self.reader.clone()
    }

    pub fn note(&self) -> &[u8] {
        &self.note
    }

    pub fn set_note(&mut self, note: Vec<u8>) -> Result<()> {
        self.note = note;
        self.notes.write(HEAD, encode_head(self.first_segment, self.first_index, &self.note))
    }

    /// Returns once the entries are durable. Each is given as its index and its parts.
    pub fn append(&mut self, entries: &[(u64, [Bytes; 2])]) -> Result<()> {
        if self.writer.segment.length >= self.segment_bytes {
            let sealed = self.writer.roll(&self.reader.folder, None)?;
            self.reader.contents.lock().seal(sealed.length);
            self.rest()?;
        }
        self.begin_batch();
        let mut places = Vec::with_capacity(entries.len());
        for (index, parts) in entries {
            let (len, mut hasher) = (parts.iter().map(|part| part.len() as u64).sum(), crc32fast::Hasher::new());
            self.put_front(ENTRY, *index, len)?;
            let offset = self.writer.segment.length + BatchHeader::BYTES as u64 + self.writer.pending_bytes();
            for part in parts {
                hasher.update(part);
                self.writer.put(part)?;
            }
            places.push((
                *index,
                Place { segment: self.writer.segment.id.number, offset, len, checksum: hasher.finalize() },
            ));
        }
        self.writer.end_batch(true)?;
        self.reader.contents.lock().places.extend(places);
        Ok(())
    }

    /// Durably removes the entries from `index` on.
    pub fn cut_from(&mut self, index: u64) -> Result<()> {
        self.begin_batch();
        self.put_front(CUT, index, 0)?;
        self.writer.end_batch(true)?;
        self.reader.contents.lock().places.split_off(&index);
        Ok(())
    }

    /// Removes the entries before `index` and replaces the note, in one durable step.
    pub fn drop_before(&mut self, index: u64, note: Vec<u8>) -> Result<()> {
        self.first_index = self.first_index.max(index);
        let mut contents = self.reader.contents.lock();
        contents.places = contents.places.split_off(&index);
        let first_needed = contents.places.values().next().map_or(self.writer.segment.id.number, |first| first.segment);
        contents.sealed.drain(..(first_needed - self.first_segment) as usize);
        drop(contents);
        self.first_segment = first_needed;
        self.set_note(note)?;
        self.delete_dropped_segments()
    }

    /// Vouches for the last batch, so that damage to it cannot pass for a torn tail.
    pub fn rest(&mut self) -> Result<()> {
        self.marker.write(Marker {
            segment: self.writer.segment.id.number,
            synced: self.writer.synced(),
            closed: false,
        })
    }

    /// A call that has failed may have left half of one.
    fn begin_batch(&mut self) {
        if self.writer.pending_bytes() > 0 {
            self.writer.abandon_batch();
        }
    }

    fn put_front(&mut self, kind: u8, index: u64, len: u64) -> Result<()> {
        let mut front = [0; FRONT_BYTES];
        let mut out = &mut front[..];
        out.put_u8(kind);
        out.put_u64_le(index);
        out.put_u64_le(len);
        self.writer.put(&front)
    }

    fn delete_dropped_segments(&self) -> Result<()> {
        let is_dropped =
            |name: &&String| SegmentId::from_file_name(name).is_some_and(|id| id.number < self.first_segment);
        self.reader.folder.list()?.iter().filter(is_dropped).try_for_each(|name| self.reader.folder.remove(name))
    }
}

impl EntryReader {
    pub fn last_index(&self) -> Option<u64> {
        self.contents.lock().places.keys().next_back().copied()
    }

    /// For each segment that is full, oldest first: the index after its last entry, and its size.
    pub fn sealed_segments(&self) -> Vec<(u64, u64)> {
        self.contents.lock().sealed.iter().copied().collect()
    }

    /// Those of the entries that are there, in order. It stops once it has `enough` bytes.
    pub fn read(&self, indexes: Range<u64>, enough: u64) -> Result<Vec<Bytes>> {
        let mut total = 0;
        let is_wanted = |(_, place): &(u64, Place)| {
            total += place.len;
            total - place.len < enough
        };
        let wanted: Vec<_> = self
            .contents
            .lock()
            .places
            .range(indexes)
            .map(|(index, place)| (*index, *place))
            .take_while(is_wanted)
            .collect();
        let mut entries = Vec::with_capacity(wanted.len());
        for neighbours in wanted.chunk_by(|(_, one), (_, next)| one.segment == next.segment) {
            let (first_index, first) = neighbours[0];
            let file = match self.folder.open(&SegmentId::in_log(first.segment).file_name(), Access::Read) {
                // They have been dropped meanwhile.
                Err(_) if !self.contents.lock().places.contains_key(&first_index) => break,
                file => file?,
            };
            for (_, place) in neighbours {
                let mut entry = vec![0; place.len as usize];
                if place.offset + place.len <= file.size()? {
                    file.read(place.offset, &mut entry)?;
                }
                if crc32fast::hash(&entry) != place.checksum {
                    return Err(file.corrupt(place.offset, "an entry that was synced is damaged or cut off"));
                }
                entries.push(entry.into());
            }
        }
        Ok(entries)
    }
}

impl Contents {
    fn seal(&mut self, bytes: u64) {
        self.sealed.push_back((self.places.keys().next_back().map_or(0, |last| last + 1), bytes));
    }

    fn take_in(&mut self, batch: &Batch, segment: u64, first_index: u64) -> Result<(), Malformed> {
        let (start, mut records) = batch.contents();
        let end = start + records.len() as u64;
        while !records.is_empty() {
            match (records.try_get_u8()?, records.try_get_u64_le()?, take_sized(&mut records)?) {
                (ENTRY, index, _) if index < first_index => {}
                (ENTRY, index, entry) => {
                    let (len, checksum) = (entry.len() as u64, crc32fast::hash(entry));
                    self.places
                        .insert(index, Place { segment, offset: end - records.len() as u64 - len, len, checksum });
                }
                (CUT, index, _) => _ = self.places.split_off(&index),
                (kind, ..) => return Err(Malformed::UnknownKind(kind)),
            }
        }
        Ok(())
    }
}

/// Gives what the segments hold, and a reader that stands after the last good batch.
fn replay(folder: &Folder, first_segment: u64, first_index: u64) -> Result<(Contents, SegmentReader)> {
    let mut replay = Replay::begin(folder, &folder.list()?, Marker::read(folder)?, first_segment)?;
    let mut contents = Contents::default();
    loop {
        let segment = replay.reader.header.id.number;
        while let Some(batch) = replay.reader.next_batch()? {
            contents.take_in(&batch, segment, first_index).map_err(|cause| batch.corrupt(cause))?;
        }
        let length = replay.reader.offset;
        if replay.end_segment()?.is_some() {
            return Ok((contents, replay.reader));
        }
        contents.seal(length);
    }
}

fn encode_head(first_segment: u64, first_index: u64, note: &[u8]) -> Vec<u8> {
    [&first_segment.to_le_bytes()[..], &first_index.to_le_bytes(), note].concat()
}
