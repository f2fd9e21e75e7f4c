//! One broker's place in a database, and the connection that commits to it.
//!
//! A lock keeps a second broker from starting under the same name. Safety does not rest on that, since a lock goes with
//! its connection: every commit also checks that the node's row still names this broker, and counts itself there. The
//! count tells, after a break, whether the last commit took effect.

use std::fs::TryLockError;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::address::{Address, NodeName};
use super::lease::{Lease, STEP_DOWN_AFTER};
use super::link::{Database, Link, open_private};
use super::schema::{self, Migration};
use super::statement::{Statement, Value};
use super::{Result, SqlError};
use crate::file_lock::FileLock;

/// The number of the lock that guards the schema and the list of nodes. Theirs count from 1.
const SCHEMA_LOCK: i64 = 0;
const SCHEMA_PATIENCE: Duration = Duration::from_secs(60);
/// A database takes a moment to notice that a broker has been killed.
const NODE_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Node {
    pub(super) number: i64,
    pub(super) link: Link,
    pub(super) lease: Option<Lease>,
    name: NodeName,
    /// A random number that stands for this run of the broker.
    holder: i64,
    commits: i64,
    /// SQLite's lock.
    lock_file: Option<FileLock>,
    has_lock: bool,
}

/// What a commit writes to the node's own row.
pub(super) struct Standing {
    pub(super) last_object: u64,
    pub(super) last_message: u64,
    pub(super) is_closed: bool,
    pub(super) garbage: Vec<u8>,
}

impl Node {
    /// With `migrations` it makes whatever is missing, and without them it changes nothing.
    pub(super) fn open(database: &Arc<Database>, name: NodeName, migrations: Option<&[Migration]>) -> Result<Self> {
        let holder = uuid::Uuid::new_v4().as_u64_pair().1.cast_signed();
        let link = Link::new(database);
        let mut node =
            Self { number: SCHEMA_LOCK, link, lease: None, name, holder, commits: 0, lock_file: None, has_lock: false };
        if let (Address::Sqlite(path), Some(_)) = (&database.url.0, migrations) {
            // The first connection turns the file to WAL mode, which fails at once if another is writing.
            node.wait_for_lock(SCHEMA_PATIENCE)?;
            // Closing a handle of a file drops the locks that SQLite has on it in this process.
            if !path.exists() {
                open_private(path).map_err(|error| database.failed(error))?;
            }
        }
        node.link.connect()?;
        node.wait_for_lock(SCHEMA_PATIENCE)?;
        node.number = match migrations {
            Some(migrations) => schema::migrate(&mut node.link, migrations).and_then(|()| node.enrol())?,
            None => node.find_existing()?,
        };
        // A new connection is the one way to give a lock up in all three.
        node.link.disconnect();
        (node.lock_file, node.has_lock) = (None, false);
        node.link.connect()?;
        node.wait_for_lock(NODE_PATIENCE)?;
        if migrations.is_none() {
            // A tool never pings, and its lock must last as long as it reads.
            node.link.allow_idling()?;
        }
        Ok(node)
    }

    fn find(&mut self) -> Result<Option<i64>> {
        let text =
            format!("SELECT node FROM crossdock_nodes WHERE name = {}", self.link.database.dialect.placeholder(1));
        let found = self.link.number(&Statement { text, values: vec![Value::Text(self.name.0.clone())] })?;
        Ok(Some(found).filter(|number| *number != 0))
    }

    fn find_existing(&mut self) -> Result<i64> {
        let (found, supported) = (schema::version(&mut self.link)?, schema::MIGRATIONS.len() as i64);
        let (database, node) = (self.link.database.url.to_string(), self.name.0.clone());
        if found > supported {
            return Err(SqlError::NewerSchema { database, found, supported });
        }
        let number = if found == 0 { None } else { self.find()? };
        number.ok_or(SqlError::NoSuchNode { database, node })
    }

    fn enrol(&mut self) -> Result<i64> {
        if let Some(number) = self.find()? {
            return Ok(number);
        }
        let number = self.link.number(&"SELECT node FROM crossdock_nodes ORDER BY node DESC LIMIT 1".into())? + 1;
        let [garbage, name] = [1, 2].map(|number| self.link.database.dialect.placeholder(number));
        let text = format!(
            "INSERT INTO crossdock_nodes (node, holder, commits, last_object, last_message, is_closed, garbage, name) \
             VALUES ({number}, 0, 0, 0, 0, 1, {garbage}, {name})"
        );
        self.link
            .execute(&Statement { text, values: vec![Value::Bytes(Vec::new()), Value::Text(self.name.0.clone())] })?;
        Ok(number)
    }

    fn wait_for_lock(&mut self, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        while !self.try_lock()? {
            if Instant::now() > deadline {
                return Err(SqlError::InUse {
                    database: self.link.database.url.to_string(),
                    node: self.name.0.clone(),
                });
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    fn try_lock(&mut self) -> Result<bool> {
        let database = Arc::clone(&self.link.database);
        if let Some(query) = database.dialect.try_lock(self.number).filter(|_| !self.has_lock) {
            self.has_lock = self.link.number(&query.into())? == 1;
        } else if let (Address::Sqlite(path), None) = (&database.url.0, &self.lock_file) {
            let mut name = path.clone().into_os_string();
            name.push(format!("-lock-{}", self.number));
            let file = open_private(name.as_ref()).map_err(|error| database.failed(error))?;
            match FileLock::try_new(file) {
                Ok(lock) => self.lock_file = Some(lock),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(database.failed(error)),
            }
        }
        Ok(self.has_lock || self.lock_file.is_some())
    }

    /// From now on no earlier holder can commit. Tells whether the last one closed the node.
    pub(super) fn take_over(&mut self) -> Result<bool> {
        let (node, holder) = (self.number, self.holder);
        let [set_holder, set_open] = [format!("holder = {holder}"), "is_closed = 0".into()]
            .map(|change| format!("UPDATE crossdock_nodes SET {change} WHERE node = {node}"));
        self.link.execute(&set_holder.into())?;
        let was_closed =
            self.link.number(&format!("SELECT is_closed FROM crossdock_nodes WHERE node = {node}").into())?;
        self.commits = self.link.number(&format!("SELECT commits FROM crossdock_nodes WHERE node = {node}").into())?;
        self.link.execute(&set_open.into())?;
        if let Some(query) = self.link.database.dialect.durability_query()
            && self.link.number(&query.into())? != 1
        {
            tracing::warn!(
                "the database is set not to sync its commits, so a power cut there loses confirmed messages"
            );
        }
        Ok(was_closed == 1)
    }

    /// After [`SqlError::Failed`], it must be called again with the same statements. They take effect once.
    pub(super) fn commit(&mut self, standing: &Standing, statements: &[Statement]) -> Result<()> {
        let [commits, last_object, last_message, is_closed, garbage, node, holder, before] =
            std::array::from_fn(|index| self.link.database.dialect.placeholder(index + 1));
        let text = format!(
            "UPDATE crossdock_nodes SET commits = {commits}, last_object = {last_object}, last_message = {last_message}, \
             is_closed = {is_closed}, garbage = {garbage} WHERE node = {node} AND holder = {holder} AND commits = {before}"
        );
        let mut values =
            vec![Value::Number(self.commits + 1), standing.last_object.into(), standing.last_message.into()];
        values.extend([Value::Number(standing.is_closed.into()), Value::Bytes(standing.garbage.clone())]);
        values.extend([self.number, self.holder, self.commits].map(Value::Number));
        let count_it = Statement { text, values };

        self.attempt(|node| {
            node.link.execute(&node.link.database.dialect.begin().into())?;
            if node.link.execute(&count_it)? == 0 {
                node.link.execute(&"ROLLBACK".into())?;
                return node.check(node.commits + 1);
            }
            statements.iter().try_for_each(|statement| node.link.execute(statement).map(drop))?;
            node.link.execute(&"COMMIT".into()).map(drop)
        })?;
        self.commits += 1;
        Ok(())
    }

    /// Keeps the connection and its lock alive, and finds out if the node is no longer this broker's.
    pub(super) fn ping(&mut self) -> Result<()> {
        self.attempt(|node| node.check(node.commits))
    }

    /// Gives some of SQLite's free pages back to the file system, and tells whether there were any.
    pub(super) fn shrink_file(&mut self) -> Result<bool> {
        self.link.attempt(|link| {
            let has_free_pages = link.number(&"PRAGMA freelist_count".into())? > 0;
            if has_free_pages {
                // Few enough that the write-ahead log needs little room, which is what may be short.
                link.execute(&"PRAGMA incremental_vacuum(512); PRAGMA wal_checkpoint(PASSIVE)".into())?;
            }
            Ok(has_free_pages)
        })
    }

    fn attempt(&mut self, work: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        let (began, outcome) = (Instant::now(), self.attempt_with_lock(work));
        match &mut self.lease {
            Some(lease) => lease.review(began, outcome),
            None => outcome,
        }
    }

    /// Like [`Link::attempt`], and takes the lock again if it can. Our own broken connection may hold it for a while.
    fn attempt_with_lock(&mut self, work: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        let once = |node: &mut Self, is_new_connection| {
            node.lease.as_mut().map(|lease| lease.put_on(&mut node.link, is_new_connection)).transpose()?;
            node.try_lock().and_then(|_| work(node))
        };
        if self.link.is_connected() {
            let began = Instant::now();
            match once(self, false) {
                Err(SqlError::Failed { .. }) if self.lease.is_none() || began.elapsed() < STEP_DOWN_AFTER => {}
                outcome => return outcome,
            }
        }
        self.has_lock = false;
        self.link.connect()?;
        once(self, true)
    }

    fn check(&mut self, commits: i64) -> Result<()> {
        let query = format!("SELECT holder, commits FROM crossdock_nodes WHERE node = {}", self.number);
        let (rows, database) = (self.link.query(&query.into(), 2)?, self.link.database.url.to_string());
        let (holder, found) = rows.first().map_or((0, 0), |row| (row.numbers[0], row.numbers[1]));
        match (holder == self.holder, found) {
            (_, found) if found < self.commits => Err(SqlError::RolledBack { database, lost: self.commits - found }),
            (true, found) if found == commits => Ok(()),
            (true, _) => Err(self.link.database.failed("it has neither taken nor refused a commit")),
            (false, _) => Err(SqlError::TakenOver { database, node: self.name.0.clone() }),
        }
    }
}
