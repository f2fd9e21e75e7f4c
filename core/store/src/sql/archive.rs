//! Reads messages and chunks back, and writes chunks, on connections of their own so that commits never wait for them.

use std::sync::Arc;

use bytes::Bytes;
use crossdock_engine::store::{Archive, MessageId, NoRoom, Shelf, SpoolFile, StoreError};
use crossdock_message::{Blob, Extent, Message};
use parking_lot::Mutex;

use super::address::Address;
use super::link::{Database, Link};
use super::schema::{CHUNKS, MESSAGES};
use super::statement::{MAX_LISTED, Value, among};
use super::{Result, SqlError};
use crate::Formats;
use crate::bodies::{Bodies, BodiesInUse, Vault};
use crate::journal::SpoolFolder;
use crate::record::{self, Stored, verified, with_checksum};

/// Larger rows are read one at a time. No caller knows their sizes, and a thousand of them could take a gigabyte.
const MAX_SMALL_ROW_BYTES: usize = 16 << 10;
/// How many chunks one statement deletes.
const CHUNKS_AT_ONCE: i64 = 256;

pub(super) struct SqlArchive {
    pub(super) bodies: Bodies,
    pub(super) spool: SpoolFolder,
    reader: Reader,
    database: Arc<Database>,
}

struct Reader {
    node: i64,
    formats: Formats,
    link: Mutex<Link>,
}

impl SqlArchive {
    pub(super) fn new(database: &Arc<Database>, node: i64, formats: Formats, spool: SpoolFolder) -> Arc<Self> {
        let bodies = Bodies::new(ChunkTable { node, link: Mutex::new(Link::new(database)) });
        let reader = Reader { node, formats, link: Mutex::new(Link::new(database)) };
        Arc::new(Self { bodies, spool, reader, database: Arc::clone(database) })
    }

    /// A server's disk cannot be seen from here.
    pub(super) fn room_for_file(&self) -> Option<i64> {
        let Address::Sqlite(path) = &self.database.url.0 else { return None };
        Some(self.spool.settings.room_at(path))
    }

    /// `link` is in a transaction that sees the messages, and that cannot be begun again.
    pub(super) fn pin(self: &Arc<Self>, link: Link) -> Arc<dyn Shelf> {
        let reader = Reader { link: Mutex::new(link), ..self.reader };
        Arc::new(Pinned { reader, bodies: self.bodies.in_use.lock().clone() })
    }
}

impl Reader {
    fn read(
        &self,
        ids: &[MessageId],
        may_reconnect: bool,
        find_body: &dyn Fn(MessageId) -> Option<Arc<dyn Blob>>,
        visit: &mut dyn FnMut(MessageId, Message),
    ) -> Result<()> {
        let query = |record: &str, ids: &[u64]| {
            let (table, ids) = (MESSAGES.name, among("id", ids));
            let query =
                format!("SELECT id, {record} FROM {table} WHERE node = {} AND {ids} ORDER BY id", self.node).into();
            let mut link = self.link.lock();
            if may_reconnect { link.attempt(|link| link.query(&query, 1)) } else { link.query(&query, 1) }
        };
        let database = Arc::clone(&self.link.lock().database);
        let if_small = format!("CASE WHEN length(record) <= {MAX_SMALL_ROW_BYTES} THEN record END");
        for part in ids.iter().map(|id| id.get()).collect::<Vec<_>>().chunks(MAX_LISTED) {
            for row in query(&if_small, part)? {
                let whole = if row.bytes.is_empty() {
                    query("record", &[row.numbers[0].cast_unsigned()])?.pop()
                } else {
                    Some(row)
                };
                let Some(row) = whole else { continue };
                let damaged = |cause: &dyn ToString| {
                    database.corrupt(format!("message {}: {}", row.numbers[0], cause.to_string()))
                };
                let record = verified(&row.bytes).map(|mut record| record::decode(&mut record));
                let stored = match record {
                    Some(Ok(Stored::Enqueue(stored))) if stored.id.get() == row.numbers[0].cast_unsigned() => stored,
                    _ => return Err(damaged(&"its row does not match its checksum")),
                };
                let message = stored.decode(self.formats, || find_body(stored.id)).map_err(|cause| damaged(&cause))?;
                message.into_iter().for_each(|message| visit(stored.id, message));
            }
        }
        Ok(())
    }
}

impl Shelf for SqlArchive {
    fn read(&self, ids: &[MessageId], visit: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError> {
        self.reader.read(ids, true, &|id| self.bodies.in_use.lock().get(id), visit).map_err(SqlError::for_engine)
    }
}

impl Archive for SqlArchive {
    fn can_spool(&self) -> bool {
        true
    }

    fn create(&self) -> Result<Arc<dyn SpoolFile>, StoreError> {
        Ok(self.spool.files.create())
    }

    fn keep(&self, body: &Extent) -> Result<Extent, StoreError> {
        let lacks_room = |room| room < body.len as i64 && self.bodies.own(body).is_none();
        if self.room_for_file().is_some_and(lacks_room) { Err(NoRoom.into()) } else { self.bodies.keep(body) }
    }

    fn room(&self) -> i64 {
        self.spool.room().min(self.room_for_file().unwrap_or(i64::MAX))
    }

    fn reserve(&self) -> u64 {
        self.spool.reserve()
    }

    fn tidy_spool(&self) -> Result<(), StoreError> {
        self.spool.files.tidy()
    }

    fn hurry(&self) {
        self.database.hurry();
    }

    fn tidy(&self) -> Result<(), StoreError> {
        self.tidy_spool()?;
        self.bodies.tidy()
    }
}

struct Pinned {
    reader: Reader,
    bodies: BodiesInUse,
}

impl Shelf for Pinned {
    fn read(&self, ids: &[MessageId], visit: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError> {
        self.reader.read(ids, false, &|id| self.bodies.get(id), visit).map_err(SqlError::for_engine)
    }
}

struct ChunkTable {
    node: i64,
    link: Mutex<Link>,
}

impl ChunkTable {
    fn attempt<T>(&self, work: impl FnMut(&mut Link) -> Result<T>) -> Result<T, StoreError> {
        self.link.lock().attempt(work).map_err(SqlError::for_engine)
    }
}

impl Vault for ChunkTable {
    fn write_chunk(&self, body: u64, index: u64, chunk: &[u8]) -> Result<(), StoreError> {
        let row = vec![body.into(), index.into(), Value::Bytes(with_checksum(chunk.into()))];
        let statements = CHUNKS.insert(self.link.lock().database.dialect, self.node, vec![row]);
        self.attempt(|link| statements.iter().try_for_each(|statement| link.execute(statement).map(drop)))
    }

    fn read_chunk(&self, body: u64, index: u64) -> Result<Bytes, StoreError> {
        let query = CHUNKS.select(self.node, &format!(" AND body = {body} AND part = {index}"));
        self.attempt(|link| {
            let bytes = link.query(&query, 2)?.pop().unwrap_or_default().bytes;
            let damaged = || link.database.corrupt(format!("chunk {index} of body {body} is damaged or missing"));
            let len = verified(&bytes).ok_or_else(damaged)?.len();
            Ok(Bytes::from(bytes).slice(..len))
        })
    }

    /// Each chunk has been a commit of its own.
    fn seal(&self, _: u64) -> Result<(), StoreError> {
        Ok(())
    }

    /// From the end, since it is by its first chunk that an orphan is found.
    fn delete(&self, body: u64) -> Result<(), StoreError> {
        let rows = format!("{} WHERE node = {} AND body = {body}", CHUNKS.name, self.node);
        let last = format!("SELECT part FROM {rows} ORDER BY part DESC LIMIT 1").into();
        for turn in (0..=self.attempt(|link| link.number(&last))? / CHUNKS_AT_ONCE).rev() {
            let delete = format!("DELETE FROM {rows} AND part >= {}", turn * CHUNKS_AT_ONCE).into();
            self.attempt(|link| link.execute(&delete))?;
        }
        Ok(())
    }
}
