//! Records as a stream of pieces of bounded size, however large their bodies. Exports and replication carry these.

use std::sync::Arc;

use bytes::Bytes;
use crossdock_engine::store::{Archive, Record, SpoolFile, StoreError, from_io};
use crossdock_message::{Blob, CHUNK_BYTES, MAX_UNSPOOLED_BYTES};

use crate::Formats;
use crate::record::{self, Stored};

/// Records are gathered into pieces of about this size.
const PIECE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Records(Bytes),
    /// Of the body that the next record keeps apart.
    Chunk(Bytes),
}

impl Piece {
    pub fn bytes(&self) -> &Bytes {
        let (Self::Records(bytes) | Self::Chunk(bytes)) = self;
        bytes
    }
}

type Sink<'a, T> = dyn FnMut(T) -> Result<(), StoreError> + 'a;

#[derive(Default)]
pub struct Packer {
    records: Vec<u8>,
    /// How much of a large body the sink has had.
    body_offset: usize,
}

impl Packer {
    /// A record whose body could not be read may be added again, and goes on where it stopped.
    pub fn add(&mut self, record: &Record, sink: &mut Sink<'_, Piece>) -> Result<(), StoreError> {
        if self.records.len() >= PIECE_BYTES {
            sink(self.take())?;
        }
        match record {
            Record::Enqueue { id, message, queues } if message.body().len() > MAX_UNSPOOLED_BYTES => {
                if !self.records.is_empty() {
                    sink(self.take())?;
                }
                while self.body_offset < message.body().len() {
                    sink(Piece::Chunk(message.body().read(self.body_offset, CHUNK_BYTES).map_err(from_io)?.into()))?;
                    self.body_offset += CHUNK_BYTES;
                }
                self.body_offset = 0;
                record::encode_enqueue(*id, queues, message, Some(0), &mut self.records);
            }
            Record::Enqueue { id, message, queues } if message.body().extent().is_some() => {
                let body = message.body().read(0, usize::MAX).map_err(from_io)?;
                record::encode_enqueue(*id, queues, message, None, &mut self.records);
                self.records.extend(body);
            }
            other => record::encode(other, &mut self.records),
        }
        Ok(())
    }

    /// The records that no piece has had yet, which always include the last one added.
    pub fn take(&mut self) -> Piece {
        self.records.shrink_to_fit();
        Piece::Records(std::mem::take(&mut self.records).into())
    }
}

pub struct Unpacker {
    archive: Arc<dyn Archive>,
    formats: Formats,
    /// The chunks so far, and their length.
    body: Option<(Arc<dyn SpoolFile>, usize)>,
}

impl Unpacker {
    /// Large bodies go to `archive`.
    pub fn new(archive: Arc<dyn Archive>, formats: Formats) -> Self {
        Self { archive, formats, body: None }
    }

    /// A chunk that has failed may be added again.
    pub fn add(&mut self, piece: &Piece, sink: &mut Sink<'_, Record>) -> Result<(), StoreError> {
        let mut bytes = &piece.bytes()[..];
        if let Piece::Chunk(chunk) = piece {
            let (file, len) = self.body.clone().map_or_else(|| self.archive.create().map(|file| (file, 0)), Ok)?;
            // A reader finds a chunk by its offset, so only the last may be short.
            if len % CHUNK_BYTES != 0 || !(1..=CHUNK_BYTES).contains(&chunk.len()) {
                return Err("a chunk of a body has the wrong size".into());
            }
            file.write_chunk((len / CHUNK_BYTES) as u64, chunk)?;
            self.body = Some((file, len + chunk.len()));
            return Ok(());
        }
        while !bytes.is_empty() {
            sink(match record::decode(&mut bytes)? {
                Stored::Other(record) => record,
                Stored::Enqueue(stored) => {
                    let is_its_own = |(_, len): &(_, usize)| stored.apart.is_some_and(|it| it.1 == *len as u64);
                    let find_body = || self.body.take().filter(is_its_own).map(|(file, _)| file as Arc<dyn Blob>);
                    let message = stored.decode(self.formats, find_body)?.ok_or("a message came without its body")?;
                    Record::Enqueue { id: stored.id, message, queues: stored.queues().collect() }
                }
            })?;
        }
        Ok(())
    }
}
