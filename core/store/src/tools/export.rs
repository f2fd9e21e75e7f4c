//! Writes a snapshot as one stream that any store can import. `docs/storage.md` has the layout, which never changes.

use std::io::Write;

use bytes::BufMut;
use crc32fast::Hasher;
use crossdock_engine::store::{Record, Snapshot, StoreError};
use crossdock_message::{CHUNK_BYTES, MAX_UNSPOOLED_BYTES};

use super::{Summary, lacking, replay};
use crate::record;

pub(super) const MAGIC: &[u8] = b"crossdock export 1\n";

pub(super) const HEAD: u8 = 1;
pub(super) const RECORDS: u8 = 2;
/// Of the body that the next record keeps apart.
pub(super) const CHUNK: u8 = 3;
pub(super) const END: u8 = 4;

/// Records are gathered into frames of about this size.
const FRAME_BYTES: usize = 256 << 10;

struct Frames<'a> {
    out: &'a mut dyn Write,
    /// Of all frames so far, so that none can go missing unseen.
    hasher: Hasher,
    records: Vec<u8>,
}

pub fn export(snapshot: &Snapshot, out: &mut dyn Write) -> Result<Summary, StoreError> {
    export_as(snapshot, uuid::Uuid::new_v4().as_u128(), out)
}

pub(crate) fn export_as(snapshot: &Snapshot, id: u128, out: &mut dyn Write) -> Result<Summary, StoreError> {
    out.write_all(MAGIC)?;
    let (mut frames, mut head) = (Frames { out, hasher: Hasher::new(), records: Vec::new() }, Vec::new());
    head.put_u128_le(id);
    head.put_u64_le(snapshot.holdings.next_object.0);
    head.put_u8(snapshot.holdings.closed_cleanly.into());
    frames.write(HEAD, &head)?;
    let summary = replay(snapshot, &mut lacking, &mut |record| frames.add(&record))?;
    frames.flush_records()?;
    frames.write(END, &[])?;
    frames.out.flush()?;
    Ok(summary)
}

impl Frames<'_> {
    fn add(&mut self, record: &Record) -> Result<(), StoreError> {
        match record {
            Record::Enqueue { id, message, queues } if message.body().len() > MAX_UNSPOOLED_BYTES => {
                self.flush_records()?;
                for offset in (0..message.body().len()).step_by(CHUNK_BYTES) {
                    self.write(CHUNK, &message.body().read(offset, CHUNK_BYTES)?)?;
                }
                record::encode_enqueue(*id, queues, message, Some(0), &mut self.records);
            }
            Record::Enqueue { id, message, queues } => {
                record::encode_enqueue(*id, queues, message, None, &mut self.records);
                self.records.extend(message.body().read(0, usize::MAX)?);
            }
            other => record::encode(other, &mut self.records),
        }
        if self.records.len() >= FRAME_BYTES { self.flush_records() } else { Ok(()) }
    }

    fn flush_records(&mut self) -> Result<(), StoreError> {
        let records = std::mem::take(&mut self.records);
        if records.is_empty() { Ok(()) } else { self.write(RECORDS, &records) }
    }

    fn write(&mut self, kind: u8, contents: &[u8]) -> Result<(), StoreError> {
        let mut front = vec![kind];
        front.put_u64_le(contents.len() as u64);
        self.hasher.update(&front);
        self.hasher.update(contents);
        let checksum = self.hasher.clone().finalize().to_le_bytes();
        Ok([&front, contents, &checksum].into_iter().try_for_each(|part| self.out.write_all(part))?)
    }
}
