//! Bodies that are kept apart from their messages, in numbered chunks.
//!
//! A body lasts for as long as anything holds it, and a stored message holds its own until its death is durable. So a
//! dead letter shares its original's body, and an abandoned upload leaves nothing behind. One that a crash has orphaned
//! is found at the next start, by having no live message.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::{fmt, io};

use bytes::Bytes;
use crossdock_engine::store::{MessageId, SpoolFile, StoreError, Unavailable, from_io, into_io};
use crossdock_message::{Blob, CHUNK_BYTES, Extent, MAX_UNSPOOLED_BYTES, Message};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

/// Where the chunks are.
pub(crate) trait Vault: Send + Sync {
    fn write_chunk(&self, body: u64, index: u64, chunk: &[u8]) -> Result<(), StoreError>;
    fn read_chunk(&self, body: u64, index: u64) -> Result<Bytes, StoreError>;
    /// Makes all of the body's chunks durable.
    fn seal(&self, body: u64) -> Result<(), StoreError>;
    /// Succeeds if there is no such body.
    fn delete(&self, body: u64) -> Result<(), StoreError>;
}

struct Home {
    vault: Box<dyn Vault>,
    /// Deleting may block, so whoever lets go of a body only lists it here.
    unheld: Mutex<Vec<u64>>,
    /// What a reader has found. Its message would otherwise come back, and fail, for ever.
    damage: Mutex<Option<String>>,
}

pub(crate) struct Body {
    number: u64,
    home: Arc<Home>,
    is_sealed: AtomicBool,
}

/// The bodies of stored messages.
#[derive(Clone, Default)]
pub(crate) struct BodiesInUse(BTreeMap<MessageId, Arc<Body>>);

impl BodiesInUse {
    pub(crate) fn get(&self, id: MessageId) -> Option<Arc<dyn Blob>> {
        self.0.get(&id).map(|body| Arc::clone(body) as _)
    }

    pub(crate) fn contains(&self, id: u64) -> bool {
        !self.0.is_empty() && self.0.contains_key(&MessageId::of(id))
    }

    pub(crate) fn numbers(&self) -> BTreeMap<MessageId, u64> {
        self.0.iter().map(|(id, body)| (*id, body.number)).collect()
    }

    /// Call before the message can be durable.
    pub(crate) fn hold(&mut self, id: MessageId, body: Arc<Body>) {
        self.0.insert(id, body);
    }

    /// Call once the messages' deaths are durable.
    pub(crate) fn release(&mut self, dead: &RoaringTreemap) {
        if !self.0.is_empty() {
            dead.iter().for_each(|id| _ = self.0.remove(&MessageId::of(id)));
        }
    }
}

/// How a commit writes a message's body.
pub(crate) enum Placement {
    InMemory,
    /// Within the record too, having been read back.
    Fetched(Vec<u8>),
    Apart(Arc<Body>),
}

impl Placement {
    pub(crate) fn number(&self) -> Option<u64> {
        if let Self::Apart(body) = self { Some(body.number) } else { None }
    }
}

pub(crate) struct Bodies {
    home: Arc<Home>,
    next_number: AtomicU64,
    pub(crate) in_use: Mutex<BodiesInUse>,
}

impl Bodies {
    pub(crate) fn new(vault: impl Vault + 'static) -> Self {
        let home = Arc::new(Home { vault: Box::new(vault), unheld: Mutex::default(), damage: Mutex::default() });
        Self { home, next_number: AtomicU64::new(1), in_use: Mutex::default() }
    }

    /// Takes up the bodies of the live messages. New ones are numbered from `next_number`.
    pub(crate) fn restore(&self, numbers: &BTreeMap<MessageId, u64>, next_number: u64) {
        let mut by_number = BTreeMap::new();
        let body = |(id, number): (&MessageId, &u64)| {
            (*id, Arc::clone(by_number.entry(*number).or_insert_with(|| self.body(*number, true))))
        };
        *self.in_use.lock() = BodiesInUse(numbers.iter().map(body).collect());
        self.next_number.store(next_number, Ordering::Relaxed);
    }

    fn body(&self, number: u64, is_sealed: bool) -> Arc<Body> {
        Arc::new(Body { number, home: Arc::clone(&self.home), is_sealed: AtomicBool::new(is_sealed) })
    }

    pub(crate) fn create(&self) -> Arc<Body> {
        self.body(self.next_number.fetch_add(1, Ordering::Relaxed), false)
    }

    pub(crate) fn own(&self, extent: &Extent) -> Option<Arc<Body>> {
        extent.blob_as::<Body>().filter(|body| Arc::ptr_eq(&body.home, &self.home) && extent.start == 0)
    }

    /// Gives a durable body with those bytes, which is a copy unless they are in this vault already.
    pub(crate) fn keep(&self, extent: &Extent) -> Result<Extent, StoreError> {
        let read = |offset| {
            let mut chunk = Vec::new();
            while chunk.len() < CHUNK_BYTES.min(extent.len - offset) {
                chunk.extend_from_slice(&extent.read(offset + chunk.len())?);
            }
            chunk.truncate(CHUNK_BYTES);
            Ok(chunk)
        };
        let body = self.own(extent).map_or_else(|| self.copy(extent.len, read), Ok)?;
        Ok(Extent::whole(sealed(body)?, extent.len))
    }

    fn copy(&self, len: usize, read: impl Fn(usize) -> io::Result<Vec<u8>>) -> Result<Arc<Body>, StoreError> {
        let body = self.create();
        for (index, offset) in (0..).zip((0..len).step_by(CHUNK_BYTES)) {
            body.write_chunk(index, &read(offset).map_err(from_io)?)?;
        }
        Ok(body)
    }

    /// A body that is in memory stays within its record up to `max_inline` bytes.
    #[inline]
    pub(crate) fn place(&self, message: &Message, max_inline: usize) -> Result<Placement, StoreError> {
        let body = message.body();
        let apart = match body.extent().map(|extent| self.own(extent)) {
            None if body.len() <= max_inline => return Ok(Placement::InMemory),
            Some(Some(own)) => own,
            Some(None) if body.len() <= MAX_UNSPOOLED_BYTES => {
                return Ok(Placement::Fetched(body.read(0, usize::MAX).map_err(from_io)?));
            }
            _ => self.copy(body.len(), |offset| body.read(offset, CHUNK_BYTES))?,
        };
        Ok(Placement::Apart(sealed(apart)?))
    }

    /// For one that a crash has orphaned.
    pub(crate) fn discard(&self, number: u64) {
        self.home.unheld.lock().push(number);
    }

    pub(crate) fn tidy(&self) -> Result<(), StoreError> {
        if let Some(damage) = self.home.damage.lock().take() {
            return Err(damage.into());
        }
        let next = || self.home.unheld.lock().pop();
        while let Some(number) = next() {
            self.home.vault.delete(number).inspect_err(|_| self.discard(number))?;
        }
        Ok(())
    }
}

fn sealed(body: Arc<Body>) -> Result<Arc<Body>, StoreError> {
    if !body.is_sealed.load(Ordering::Acquire) {
        body.home.vault.seal(body.number)?;
        body.is_sealed.store(true, Ordering::Release);
    }
    Ok(body)
}

impl Blob for Body {
    fn read_chunk(&self, index: u64) -> io::Result<Bytes> {
        self.home.vault.read_chunk(self.number, index).map_err(|error| {
            if !error.is::<Unavailable>() {
                self.home.damage.lock().get_or_insert_with(|| error.to_string());
            }
            into_io(error)
        })
    }
}

impl SpoolFile for Body {
    fn write_chunk(&self, index: u64, chunk: &[u8]) -> Result<(), StoreError> {
        self.home.vault.write_chunk(self.number, index, chunk)
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.home.unheld.lock().push(self.number);
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "body {}", self.number)
    }
}
