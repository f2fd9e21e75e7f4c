//! The store in PostgreSQL, MySQL, MariaDB or SQLite. A commit is one transaction.
//!
//! Like the journal it keeps a ledger in memory, so that it never has to ask the database what is live. While the
//! database is away the ledger is ahead of it by one commit, which is made again until it has taken effect.

mod address;
mod archive;
mod change;
mod contents;
mod dialect;
mod error;
mod lease;
mod link;
mod node;
mod schema;
mod statement;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

pub use address::{NodeName, SqlUrl};
use archive::SqlArchive;
use change::Change;
use contents::Contents;
use crossdock_engine::store::{Archive, Holdings, Record, Snapshot, Store, StoreError, Unavailable};
pub use error::SqlError;
use lease::Lease;
use link::{Database, Link};
use node::{Node, Standing};
use roaring::RoaringTreemap;
use schema::{CHUNKS, MESSAGES, MIGRATIONS, Migration};
use statement::Statement;

use crate::journal::SpoolFolder;
use crate::ledger::Ledger;
use crate::{DiskSettings, Formats, record};

type Result<T, E = SqlError> = std::result::Result<T, E>;

/// Beside those that die in it, how many dead messages' rows one commit deletes. A purge leaves millions.
const GARBAGE_PER_COMMIT: usize = 10_000;
const GARBAGE_COMMITS_PER_REST: usize = 4;
const SHRINKINGS_PER_REST: usize = 8;

/// A durable [`Store`] in a database, where its node stays locked until it is dropped.
pub struct SqlStore {
    node: Node,
    archive: Arc<SqlArchive>,
    state: State,
}

enum State {
    Opened,
    Running(Box<Running>),
    /// Closed, failed, or only read.
    Stopped,
}

struct Running {
    ledger: Ledger,
    garbage: RoaringTreemap,
    /// The commit that the database has yet to confirm.
    pending: Option<Commit>,
}

struct Commit {
    standing: Standing,
    statements: Vec<Statement>,
    dead: RoaringTreemap,
    /// It is the engine's, which will ask for it again. Any other only deletes garbage.
    has_records: bool,
}

impl SqlStore {
    /// Makes the tables and the node if need be. What does not fit in memory is spooled to a folder in `data_dir`.
    pub fn open(
        url: SqlUrl,
        name: NodeName,
        data_dir: &Path,
        formats: Formats,
        settings: DiskSettings,
    ) -> Result<Self> {
        Self::open_with(url, name, data_dir, formats, settings, Some(MIGRATIONS))
    }

    /// For a broker with a standby. It loses the node if it falls silent, and stops if the database stays away.
    #[must_use]
    pub fn leased(mut self) -> Self {
        self.node.lease = Lease::new(&self.node.link);
        self
    }

    /// For a node that is there already, to take a [`Store::snapshot`] of.
    pub fn open_existing(url: SqlUrl, name: NodeName, formats: Formats) -> Result<Self> {
        Self::open_with(url, name, Path::new(""), formats, DiskSettings::default(), None)
    }

    fn open_with(
        url: SqlUrl,
        name: NodeName,
        data_dir: &Path,
        formats: Formats,
        settings: DiskSettings,
        migrations: Option<&[Migration]>,
    ) -> Result<Self> {
        // With a dot, so that the folder would still do for a journal.
        let spool = SpoolFolder::new(&data_dir.join(format!(".spool-{}", name.0)), settings);
        let database = Database::new(url)?;
        let node = Node::open(&database, name, migrations)?;
        Ok(Self { archive: SqlArchive::new(&database, node.number, formats, spool), node, state: State::Opened })
    }

    /// In place of a recovery: all that can still be read, and a line for each row that cannot.
    pub fn salvage(&mut self) -> Result<(Snapshot, Vec<String>), StoreError> {
        let (mut link, mut damage) = (Link::new(&self.node.link.database), Vec::new());
        link.connect()?;
        link.allow_idling()?;
        link.database.dialect.begin_snapshot().iter().try_for_each(|it| link.execute(&(*it).into()).map(drop))?;
        let contents = Contents::read(&mut link, self.node.number, &mut damage)?;
        if let State::Opened = self.state {
            self.state = State::Stopped;
            self.archive.bodies.restore(&contents.bodies, 0);
        }
        Ok((Snapshot { holdings: contents.ledger.holdings(contents.is_closed), shelf: self.archive.pin(link) }, damage))
    }

    fn check_whole(&self, damage: Vec<String>) -> Result<()> {
        damage.first().map_or(Ok(()), |first| Err(self.node.link.database.corrupt(first)))
    }

    fn restore_bodies(&mut self, contents: &Contents) -> Result<()> {
        // At random, so that a broker that has been taken over and does not know yet cannot write to the same ones.
        self.archive.bodies.restore(&contents.bodies, uuid::Uuid::new_v4().as_u64_pair().0 >> 2);
        let in_use: BTreeSet<_> = contents.bodies.values().collect();
        let query = format!("SELECT body FROM {} WHERE node = {} AND part = 0", CHUNKS.name, self.node.number);
        let all = self.node.link.query(&query.into(), 1)?.into_iter().map(|row| row.numbers[0].cast_unsigned());
        all.filter(|body| !in_use.contains(body)).for_each(|orphan| self.archive.bodies.discard(orphan));
        Ok(())
    }

    fn write(&mut self, records: &[Record], is_closed: bool) -> Result<(), StoreError> {
        let State::Running(running) = &mut self.state else { return Err(SqlError::NotRunning.into()) };
        let outcome = running.write(&mut self.node, &self.archive, records, is_closed);
        if outcome.as_ref().is_err_and(|error| !error.is::<Unavailable>()) {
            self.state = State::Stopped;
        }
        outcome
    }
}

impl Running {
    fn write(
        &mut self,
        node: &mut Node,
        archive: &SqlArchive,
        records: &[Record],
        is_closed: bool,
    ) -> Result<(), StoreError> {
        let is_repeat = self.pending.as_ref().is_some_and(|commit| commit.has_records);
        self.finish(node, archive)?;
        if is_repeat {
            return Ok(());
        }
        let mut change = Change::of(records, &mut self.ledger, &archive.bodies)?;
        let mut statements = change.statements(&self.ledger, &archive.bodies, node.link.database.dialect, node.number);
        self.garbage |= &change.dead;
        let collected: Vec<_> = self.garbage.iter().take(GARBAGE_PER_COMMIT + records.len()).collect();
        collected.last().inspect(|last| _ = self.garbage.remove_range(..=**last));
        statements.extend(MESSAGES.delete(node.number, "", "id", &collected));

        let (Ledger { last_object, last_message, .. }, mut garbage) = (&self.ledger, Vec::new());
        record::put_ids(&mut garbage, &self.garbage);
        let standing = Standing { last_object: *last_object, last_message: *last_message, is_closed, garbage };
        self.pending = Some(Commit { standing, statements, dead: change.dead, has_records: !records.is_empty() });
        self.finish(node, archive)
    }

    fn finish(&mut self, node: &mut Node, archive: &SqlArchive) -> Result<(), StoreError> {
        if let Some(commit) = &self.pending {
            node.commit(&commit.standing, &commit.statements).map_err(SqlError::for_engine)?;
            archive.bodies.in_use.lock().release(&commit.dead);
            self.pending = None;
        }
        Ok(())
    }
}

impl Store for SqlStore {
    fn recover(&mut self) -> Result<Holdings, StoreError> {
        let State::Opened = self.state else { return Err(SqlError::NotRunning.into()) };
        self.state = State::Stopped;
        self.archive.spool.claim()?;
        let (was_closed, mut damage) = (self.node.take_over()?, Vec::new());
        let contents = Contents::read(&mut self.node.link, self.node.number, &mut damage)?;
        self.check_whole(damage)?;
        self.restore_bodies(&contents)?;
        let holdings = contents.ledger.holdings(was_closed);
        self.state =
            State::Running(Box::new(Running { ledger: contents.ledger, garbage: contents.garbage, pending: None }));
        Ok(holdings)
    }

    fn archive(&self) -> Arc<dyn Archive> {
        Arc::clone(&self.archive) as _
    }

    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        self.write(records, false)?;
        if self.archive.room_for_file().is_some_and(i64::is_negative) {
            // The commit stands whatever comes of this, and the next rest would report the same failure.
            let _ = self.node.shrink_file();
        }
        Ok(())
    }

    fn rest(&mut self) -> Result<(), StoreError> {
        for _ in 0..GARBAGE_COMMITS_PER_REST {
            match &self.state {
                State::Running(running) if running.garbage.is_empty() && running.pending.is_none() => break,
                _ => self.write(&[], false)?,
            }
        }
        if self.archive.room_for_file().is_some() {
            let mut steps = 0..SHRINKINGS_PER_REST;
            while steps.next().is_some() && self.node.shrink_file().map_err(SqlError::for_engine)? {}
        }
        self.node.ping().map_err(SqlError::for_engine)
    }

    fn snapshot(&mut self) -> Result<Snapshot, StoreError> {
        let (snapshot, damage) = self.salvage()?;
        self.check_whole(damage)?;
        Ok(snapshot)
    }

    fn close(&mut self) -> Result<(), StoreError> {
        self.write(&[], true)?;
        self.state = State::Stopped;
        self.archive.tidy()
    }
}

impl Drop for SqlStore {
    fn drop(&mut self) {
        self.archive.spool.release();
    }
}
