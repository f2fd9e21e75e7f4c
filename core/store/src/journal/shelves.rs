//! Reads messages back by id, beside commits and upkeep.
//!
//! Message ids rise from segment to segment, so the first id of each is enough to find any. A segment that upkeep has
//! done with is deleted only once no reader and no snapshot holds it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};

use crossdock_engine::store::{Archive, MessageId, Shelf, SpoolFile, StoreError};
use crossdock_message::{Blob, Extent, Message};
use parking_lot::Mutex;

use super::disk::Access;
use super::folder::Folder;
use super::index::{Span, Volume};
use super::segment::Segment;
use super::vault::FileVault;
use super::{DiskSettings, JournalError, Result};
use crate::Formats;
use crate::bodies::{Bodies, BodiesInUse};
use crate::record::{self, Stored};

/// How many filed indexes stay in memory.
const LOADED_INDEXES: usize = 64;
/// Spans that lie this close are read together, up to this much.
const MAX_GAP_BYTES: u64 = 16 << 10;
const MAX_READ_BYTES: u64 = 256 << 10;

/// Even to free space, the journal must write. So a part of the reserve is kept from whatever else may fill the disk.
const MAX_SET_ASIDE: u64 = 32 << 20;

/// By the id of each one's first message.
type Catalogue = BTreeMap<u64, Arc<Volume>>;

pub(super) struct Shelves {
    pub(super) folder: Folder,
    pub(super) bodies: Bodies,
    settings: DiskSettings,
    formats: Formats,
    catalogue: Mutex<Catalogue>,
    loaded: Mutex<VecDeque<Weak<Volume>>>,
    doomed: Mutex<Vec<Arc<Volume>>>,
}

impl Shelves {
    pub(super) fn new(folder: Folder, formats: Formats, settings: DiskSettings) -> Arc<Self> {
        let (bodies, (catalogue, loaded, doomed)) = (Bodies::new(FileVault(folder.clone())), <_>::default());
        Arc::new(Self { folder, bodies, settings, formats, catalogue, loaded, doomed })
    }

    /// A segment is listed once it has a message. Listing it again does no harm.
    pub(super) fn replace<'a>(&self, old: &[Segment], new: impl IntoIterator<Item = &'a Segment>) {
        let mut catalogue = self.catalogue.lock();
        old.iter().filter_map(Segment::first_message).for_each(|first| _ = catalogue.remove(&first));
        catalogue.extend(new.into_iter().filter_map(|it| Some((it.first_message()?, Arc::clone(&it.volume)))));
    }

    pub(super) fn list(&self, first_message: u64, volume: Arc<Volume>) {
        self.catalogue.lock().insert(first_message, volume);
    }

    /// For segments that are no longer listed, and that no durable checkpoint needs.
    pub(super) fn delete(&self, segments: impl IntoIterator<Item = Segment>) -> Result<()> {
        let mut doomed = self.doomed.lock();
        doomed.extend(segments.into_iter().map(|segment| segment.volume));
        for volume in doomed.extract_if(.., |volume| !volume.is_shared()) {
            self.folder.remove(&volume.id.file_name())?;
            self.folder.remove(&volume.id.index_name())?;
        }
        Ok(())
    }

    /// Whether space is worth more than the writes that compaction takes.
    pub(super) fn is_short_of(&self, bytes: u64) -> bool {
        self.room() < bytes as i64
    }

    /// Keeps every message that is here now.
    pub(super) fn pin(self: &Arc<Self>) -> Arc<dyn Shelf> {
        let (catalogue, bodies) = (self.catalogue.lock().clone(), self.bodies.in_use.lock().clone());
        Arc::new(Pinned { shelves: Arc::clone(self), catalogue, bodies })
    }

    fn read_from(
        &self,
        parts: Vec<(Arc<Volume>, &[MessageId])>,
        find_body: &dyn Fn(MessageId) -> Option<Arc<dyn Blob>>,
        visit: &mut dyn FnMut(MessageId, Message),
    ) -> Result<()> {
        let mut bytes = Vec::new();
        for (volume, mut ids) in parts {
            let (spans, file) = (self.spans_of(&volume, ids)?, self.folder.open(&volume.id.file_name(), Access::Read)?);
            for neighbours in runs(&spans) {
                let (start, last) = (neighbours[0].offset, neighbours[neighbours.len() - 1]);
                if last.offset + last.len > file.size()? {
                    return Err(file.corrupt(start, "messages that were synced are cut off"));
                }
                bytes.resize((last.offset + last.len - start) as usize, 0);
                file.read(start, &mut bytes)?;
                for span in neighbours {
                    let mut records = &bytes[(span.offset - start) as usize..][..span.len as usize];
                    if crc32fast::hash(records) != span.checksum {
                        return Err(file.corrupt(span.offset, "messages that were synced are damaged"));
                    }
                    while !records.is_empty() {
                        let record = record::decode(&mut records).map_err(|cause| file.corrupt(span.offset, cause))?;
                        let Stored::Enqueue(stored) = record else { continue };
                        ids = &ids[ids.iter().take_while(|id| **id < stored.id).count()..];
                        if ids.first() == Some(&stored.id) {
                            let message = stored.decode(self.formats, || find_body(stored.id));
                            let message = message.map_err(|cause| file.corrupt(span.offset, cause))?;
                            message.into_iter().for_each(|message| visit(stored.id, message));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn spans_of(&self, volume: &Arc<Volume>, ids: &[MessageId]) -> Result<Vec<Span>> {
        let (spans, is_loaded) = volume.spans_of(&self.folder, ids)?;
        if is_loaded {
            let mut loaded = self.loaded.lock();
            loaded.push_back(Arc::downgrade(volume));
            let oldest = if loaded.len() > LOADED_INDEXES { loaded.pop_front() } else { None };
            drop(loaded);
            oldest.and_then(|oldest| oldest.upgrade()).inspect(|oldest| oldest.unload());
        }
        Ok(spans)
    }
}

/// Divides rising ids among the volumes that may hold them.
fn divide<'a>(catalogue: &Catalogue, mut ids: &'a [MessageId]) -> Vec<(Arc<Volume>, &'a [MessageId])> {
    let mut parts = Vec::new();
    while let Some(first) = ids.first().map(|id| id.get()) {
        let end = catalogue.range(first + 1..).next().map_or(u64::MAX, |(next, _)| *next);
        let part = ids.split_off(..ids.partition_point(|id| id.get() < end)).unwrap_or_default();
        parts.extend(catalogue.range(..=first).next_back().map(|(_, volume)| (Arc::clone(volume), part)));
    }
    parts
}

fn runs(mut spans: &[Span]) -> impl Iterator<Item = &[Span]> {
    std::iter::from_fn(move || {
        let start = spans.first()?.offset;
        let joins = |pair: &&[Span]| {
            pair[1].offset <= pair[0].offset + pair[0].len + MAX_GAP_BYTES
                && pair[1].offset + pair[1].len <= start + MAX_READ_BYTES
        };
        spans.split_off(..1 + spans.windows(2).take_while(joins).count())
    })
}

impl Shelf for Shelves {
    fn read(&self, ids: &[MessageId], visit: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError> {
        let parts = divide(&self.catalogue.lock(), ids);
        self.read_from(parts, &|id| self.bodies.in_use.lock().get(id), visit).map_err(JournalError::for_engine)
    }
}

impl Archive for Shelves {
    fn can_spool(&self) -> bool {
        true
    }

    fn create(&self) -> Result<Arc<dyn SpoolFile>, StoreError> {
        Ok(self.bodies.create())
    }

    fn keep(&self, body: &Extent) -> Result<Extent, StoreError> {
        self.bodies.keep(body)
    }

    fn room(&self) -> i64 {
        self.settings.room_in(self.folder.space())
    }

    fn reserve(&self) -> u64 {
        self.settings.reserve_in(self.folder.space())
    }

    fn tidy(&self) -> Result<(), StoreError> {
        if self.room() > 0 {
            self.folder.set_aside((self.reserve() / 2).min(MAX_SET_ASIDE));
        }
        self.delete([]).map_err(JournalError::for_engine)?;
        self.bodies.tidy()
    }
}

struct Pinned {
    shelves: Arc<Shelves>,
    catalogue: Catalogue,
    bodies: BodiesInUse,
}

impl Shelf for Pinned {
    fn read(&self, ids: &[MessageId], visit: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError> {
        let read = self.shelves.read_from(divide(&self.catalogue, ids), &|id| self.bodies.get(id), visit);
        read.map_err(JournalError::for_engine)
    }
}
