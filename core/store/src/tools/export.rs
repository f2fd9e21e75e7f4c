//! Writes a snapshot as one stream that any store can import. `docs/storage.md` has the layout, which never changes.

use std::io::Write;

use bytes::BufMut;
use crc32fast::Hasher;
use crossdock_engine::store::{Snapshot, StoreError};

use super::{Summary, lacking, replay};
use crate::pieces::{Packer, Piece};

pub(super) const MAGIC: &[u8] = b"crossdock export 1\n";

pub(super) const HEAD: u8 = 1;
pub(super) const RECORDS: u8 = 2;
pub(super) const CHUNK: u8 = 3;
pub(super) const END: u8 = 4;

struct Frames<'a> {
    out: &'a mut dyn Write,
    /// Of all frames so far, so that none can go missing unseen.
    hasher: Hasher,
}

pub fn export(snapshot: &Snapshot, out: &mut dyn Write) -> Result<Summary, StoreError> {
    export_as(snapshot, uuid::Uuid::new_v4().as_u128(), out)
}

pub(crate) fn export_as(snapshot: &Snapshot, id: u128, out: &mut dyn Write) -> Result<Summary, StoreError> {
    out.write_all(MAGIC)?;
    let (mut frames, mut head) = (Frames { out, hasher: Hasher::new() }, Vec::new());
    head.put_u128_le(id);
    head.put_u64_le(snapshot.holdings.next_object.0);
    head.put_u8(snapshot.holdings.closed_cleanly.into());
    frames.write(HEAD, &head)?;
    let mut packer = Packer::default();
    let summary = replay(snapshot, &mut lacking, &mut |record| packer.add(&record, &mut |piece| frames.put(piece)))?;
    frames.put(packer.take())?;
    frames.write(END, &[])?;
    frames.out.flush()?;
    Ok(summary)
}

impl Frames<'_> {
    fn put(&mut self, piece: Piece) -> Result<(), StoreError> {
        self.write(if matches!(piece, Piece::Chunk(_)) { CHUNK } else { RECORDS }, piece.bytes())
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
