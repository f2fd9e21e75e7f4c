//! Reads an export into an empty store. Nothing of a frame is used before it has matched its checksum.

use std::io::Read;

use bytes::Buf;
use crc32fast::Hasher;
use crossdock_engine::store::{ObjectId, Record, Store, StoreError};

use super::Summary;
use super::export::{CHUNK, END, HEAD, MAGIC, RECORDS};
use super::loader::Loader;
use crate::Formats;
use crate::pieces::{Piece, Unpacker};
use crate::record::take_object_id;

/// No frame is longer, so a damaged length cannot take all memory.
const MAX_FRAME_BYTES: u64 = 1 << 30;
/// Room for this much of a frame is made before it has arrived.
const TRUSTED_FRAME_BYTES: u64 = 2 << 20;

struct Frames<'a> {
    input: &'a mut dyn Read,
    hasher: Hasher,
    offset: u64,
}

impl<'a> Frames<'a> {
    fn open(input: &'a mut dyn Read) -> Result<Self, StoreError> {
        let mut magic = Vec::new();
        input.take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        match magic.strip_prefix(b"crossdock export ") {
            _ if magic == MAGIC => Ok(Self { input, hasher: Hasher::new(), offset: MAGIC.len() as u64 }),
            Some([b'2'..=b'9', ..]) => Err("the export is in a newer format; run a newer Crossdock".into()),
            _ => Err("the file is not one that `crossdock data export` or `crossdock backup` has written".into()),
        }
    }

    fn next(&mut self) -> Result<(u8, Vec<u8>), StoreError> {
        let front = self.take(1 + 8)?;
        let len = (&front[1..]).get_u64_le();
        let contents = if len > MAX_FRAME_BYTES { Err(self.damaged()) } else { self.take(len) }?;
        self.hasher.update(&front);
        self.hasher.update(&contents);
        if self.take(4)? != self.hasher.clone().finalize().to_le_bytes() {
            return Err(self.damaged());
        }
        self.offset += 1 + 8 + len + 4;
        if front[0] == END && self.input.take(1).read_to_end(&mut Vec::new())? > 0 {
            return Err(format!("the export ends at offset {}, but the file goes on", self.offset).into());
        }
        Ok((front[0], contents))
    }

    fn take(&mut self, len: u64) -> Result<Vec<u8>, StoreError> {
        // Growing would leave the allocator with a freed block of each size on the way.
        let mut bytes = Vec::with_capacity(len.min(TRUSTED_FRAME_BYTES) as usize);
        if self.input.take(len).read_to_end(&mut bytes)? as u64 != len {
            return Err(format!("the export is cut short after offset {}", self.offset).into());
        }
        Ok(bytes)
    }

    fn damaged(&self) -> StoreError {
        format!("the export is damaged at offset {}", self.offset).into()
    }
}

/// What stores take on trust from an engine, and a checksum cannot vouch for.
struct Rules {
    /// The loader's mark has this id.
    unused: ObjectId,
    last_message: u64,
}

impl Rules {
    fn check(&mut self, record: &Record) -> Result<(), &'static str> {
        match record {
            Record::Define { id, .. } if *id >= self.unused => {
                return Err("an object that its head does not allow for");
            }
            Record::Define { .. } | Record::Progress { .. } => {}
            Record::Enqueue { id, .. } if id.get() <= self.last_message => return Err("a message out of order"),
            Record::Enqueue { id, .. } => self.last_message = id.get(),
            Record::Reserve { next_message, .. } => self.last_message = self.last_message.max(next_message.get() - 1),
            Record::Remove { .. } | Record::Settle { .. } | Record::Purge { .. } => return Err("a removal"),
        }
        Ok(())
    }
}

/// Reads an export to its end, and fails unless all of it is there and intact.
pub fn verify(input: &mut dyn Read) -> Result<(), StoreError> {
    let mut frames = Frames::open(input)?;
    while frames.next()?.0 != END {}
    Ok(())
}

/// The store must be empty, or hold the first part of this same export. It must not have been recovered.
pub fn import(input: &mut dyn Read, store: &mut dyn Store, formats: Formats) -> Result<Summary, StoreError> {
    let mut frames = Frames::open(input)?;
    let (HEAD, head) = frames.next()? else { return Err(frames.damaged()) };
    let mut head = &head[..];
    let (id, unused, closed_cleanly) = (head.try_get_u128_le()?, take_object_id(&mut head)?, head.try_get_u8()? == 1);
    let (mut unpacker, mut summary) = (Unpacker::new(store.archive(), formats), Summary::default());
    let (mut loader, mut rules) = (Loader::begin(store, id, unused)?, Rules { unused, last_message: 0 });
    loop {
        let piece = match frames.next()? {
            (CHUNK, chunk) => Piece::Chunk(chunk.into()),
            (RECORDS, records) => Piece::Records(records.into()),
            (END, _) => return loader.finish(closed_cleanly).map(|()| summary),
            _ => return Err(frames.damaged()),
        };
        unpacker.add(&piece, &mut |record| {
            rules.check(&record).map_err(|fault| format!("the export has {fault}, before offset {}", frames.offset))?;
            summary.count(&record);
            loader.add(record)
        })?;
    }
}
