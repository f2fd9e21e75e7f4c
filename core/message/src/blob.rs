//! Bodies that are kept outside memory, and read a chunk at a time.

use std::any::Any;
use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use bytes::Bytes;

/// The size of every chunk of a blob but the last. Stores keep such chunks, so it never changes.
pub const CHUNK_BYTES: usize = 256 * 1024;
/// A body over this size goes to a [`Spool`], where there is one.
pub const MAX_UNSPOOLED_BYTES: usize = 1 << 20;

/// Bytes that last for as long as anything holds this.
pub trait Blob: Any + Debug + Send + Sync {
    /// May block.
    fn read_chunk(&self, index: u64) -> io::Result<Bytes>;
}

/// A blob that is being written.
pub trait Draft: Blob {
    /// Never blocks. Whoever takes the finished message learns of any failure.
    fn append(self: Arc<Self>, chunk: Bytes);
}

/// Where large bodies go as they arrive.
pub trait Spool: Debug + Send + Sync {
    fn begin(&self) -> Arc<dyn Draft>;
}

/// A part of a blob, or all of it.
#[derive(Clone, Debug)]
pub struct Extent {
    pub blob: Arc<dyn Blob>,
    pub start: usize,
    pub len: usize,
}

impl Extent {
    pub fn whole(blob: Arc<dyn Blob>, len: usize) -> Self {
        Self { blob, start: 0, len }
    }

    /// The blob, if it is of this type.
    pub fn blob_as<T: Blob>(&self) -> Option<Arc<T>> {
        (Arc::clone(&self.blob) as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Gives the bytes from `offset` to the end of their chunk, and none only at the end. May block.
    pub fn read(&self, offset: usize) -> io::Result<Bytes> {
        if offset >= self.len {
            return Ok(Bytes::new());
        }
        let (index, skipped) = ((self.start + offset) / CHUNK_BYTES, (self.start + offset) % CHUNK_BYTES);
        let (chunk, end) = (self.blob.read_chunk(index as u64)?, CHUNK_BYTES.min(skipped + self.len - offset));
        if chunk.len() < end {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "a message's body is cut short"));
        }
        Ok(chunk.slice(skipped..end))
    }
}
