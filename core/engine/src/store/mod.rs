//! What a store must do: make records durable, and give back the messages that they name.

mod holdings;
mod record;

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

use crossdock_message::{Blob, Extent, Message};
pub use holdings::{Holdings, Object, Snapshot, Visitor};
pub use record::{Definition, Mark, MessageId, ObjectId, PageSummary, PageTally, Progress, Record, Settlement};

/// Any but [`Unavailable`] stops the broker, which can no longer tell what is durable.
pub type StoreError = Box<dyn Error + Send + Sync>;

/// The cause may pass, as that of a full disk or a database that is away does. Nothing has been lost.
#[derive(Debug)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Unavailable {}

/// [`Archive::keep`] would need more of the disk than is left, so the upload fails and gives its own space back.
#[derive(Debug)]
pub struct NoRoom;

impl fmt::Display for NoRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the disk has no room to keep the body")
    }
}

impl Error for NoRoom {}

/// For a [`Blob`] to give, which speaks in I/O errors: [`Unavailable`] becomes `ResourceBusy`.
pub fn into_io(error: StoreError) -> io::Error {
    io::Error::new(if error.is::<Unavailable>() { io::ErrorKind::ResourceBusy } else { io::ErrorKind::Other }, error)
}

/// Undoes [`into_io`].
pub fn from_io(error: io::Error) -> StoreError {
    match error.kind() {
        io::ErrorKind::ResourceBusy => Unavailable(error.to_string()).into(),
        _ => error.into(),
    }
}

/// For upkeep, which can wait: takes [`Unavailable`] for success.
pub fn unless_passing(outcome: Result<(), StoreError>) -> Result<(), StoreError> {
    outcome.or_else(|error| if error.is::<Unavailable>() { Ok(()) } else { Err(error) })
}

/// Called from one thread, which may block.
pub trait Store: Send {
    /// Called once, before any commit.
    fn recover(&mut self) -> Result<Holdings, StoreError>;

    /// Of use from [`Store::recover`] on, and for as long as the store lives.
    fn archive(&self) -> Arc<dyn Archive>;

    /// Returns once the records are durable. After a crash either all of them are there, or none.
    ///
    /// After [`Unavailable`], the only call that may follow is this one again, with the same records.
    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError>;

    /// Called when nothing has been committed for a moment, and about every second for as long as that lasts.
    fn rest(&mut self) -> Result<(), StoreError>;

    /// What the store holds now, which later commits leave as it is. It changes nothing, even before a recovery.
    fn snapshot(&mut self) -> Result<Snapshot, StoreError>;

    /// Called once, last, at a clean shutdown.
    fn close(&mut self) -> Result<(), StoreError>;
}

/// Gives stored messages back. Called from any thread that may block.
pub trait Shelf: Send + Sync {
    /// Visits the messages in the order of `ids`, which rise. One that is dead may be left out.
    fn read(&self, ids: &[MessageId], visit: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError>;
}

/// The side of a store that works beside its commits. Called from any thread that may block.
pub trait Archive: Shelf {
    /// Whether there is anywhere to put what does not fit in memory.
    fn can_spool(&self) -> bool;

    /// A blob that is never synced, and goes when it is dropped or the broker restarts.
    fn create(&self) -> Result<Arc<dyn SpoolFile>, StoreError>;

    /// Does the slow part of storing a large body, so that a commit of the result has only to name it.
    fn keep(&self, body: &Extent) -> Result<Extent, StoreError>;

    /// The bytes that may yet be written before only the reserve is left. Negative once that has been touched.
    fn room(&self) -> i64;

    /// The size of the reserve.
    fn reserve(&self) -> u64 {
        0
    }

    /// Deletes what nothing holds any more. Fails if a reader has found a body damaged.
    fn tidy(&self) -> Result<(), StoreError>;

    /// The part of [`Archive::tidy`] that needs no database, for a store that has one.
    fn tidy_spool(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// The broker is stopping, so no call of the store's should wait long for an answer. Never blocks.
    fn hurry(&self) {}
}

pub trait SpoolFile: Blob {
    /// Chunks are written in order. One that has failed may be written again.
    fn write_chunk(&self, index: u64, chunk: &[u8]) -> Result<(), StoreError>;
}
