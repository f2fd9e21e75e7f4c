//! A store under test, and the place where it keeps its data from one start to the next.

use std::path::Path;
use std::sync::Arc;

use crossdock_engine::store::{Archive, Holdings, Record, Store};
use crossdock_store::{DiskSettings, Journal, MemoryStore, SqlError, SqlStore};
use tempfile::TempDir;

use crate::fixtures::*;
use crate::servers::Database;
use crate::simulated::SimulatedDisk;

pub(crate) struct Subject {
    store: Option<Box<dyn Store>>,
    place: Place,
    pub(crate) folder: TempDir,
}

enum Place {
    Memory(MemoryStore),
    Journal(DiskSettings),
    Simulated(SimulatedDisk),
    Sql(Database),
}

impl Subject {
    fn at(place: impl FnOnce(&Path) -> Place) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { store: None, place: place(folder.path()), folder }
    }

    pub(crate) fn memory() -> Self {
        Self::at(|_| Place::Memory(MemoryStore::posing_as_disk()))
    }

    pub(crate) fn journal() -> Self {
        Self::at(|_| Place::Journal(DiskSettings { io_uring: false, ..DiskSettings::default() }))
    }

    /// Where the system has no io_uring, this tests the way back to the portable writer.
    pub(crate) fn io_uring_journal() -> Self {
        Self::at(|_| Place::Journal(DiskSettings { io_uring: true, ..DiskSettings::default() }))
    }

    /// Its segments are so small that idling is enough for a checkpoint and a compaction.
    pub(crate) fn compacting_journal() -> Self {
        Self::at(|_| Place::Simulated(SimulatedDisk::default()))
    }

    pub(crate) fn sqlite() -> Self {
        Self::at(|folder| Place::Sql(Database::sqlite(&folder.join("new/broker.db"))))
    }

    pub(crate) fn in_database(database: Database) -> Self {
        Self::at(|_| Place::Sql(database))
    }

    pub(crate) fn database(&self) -> Database {
        let Place::Sql(database) = &self.place else { panic!("it is no SQL store") };
        database.clone()
    }

    /// Abandons the store without closing it.
    pub(crate) fn kill(&mut self) {
        self.store = None;
    }

    /// Kills the store, and gives a new one that is not yet recovered.
    pub(crate) fn reopen(&mut self) -> Box<dyn Store> {
        self.kill();
        match &self.place {
            Place::Memory(store) => Box::new(store.clone()),
            Place::Journal(settings) => Box::new(Journal::open(self.folder.path(), FORMATS, *settings).unwrap()),
            Place::Simulated(disk) => Box::new(open(disk).unwrap()),
            Place::Sql(database) => Box::new(open_node(&database.url, "default", self.folder.path()).unwrap()),
        }
    }

    pub(crate) fn restart(&mut self) -> (Vec<String>, Holdings) {
        let store = self.reopen();
        replay(self.store.insert(store).as_mut()).unwrap()
    }

    pub(crate) fn store(&mut self) -> &mut dyn Store {
        if self.store.is_none() {
            self.restart();
        }
        self.store.as_deref_mut().unwrap()
    }

    pub(crate) fn archive(&mut self) -> Arc<dyn Archive> {
        self.store().archive()
    }

    #[track_caller]
    pub(crate) fn commit(&mut self, records: &[Record]) {
        self.store().commit(records).unwrap();
    }

    /// Both at once, and after the store has had time to forget what is dead.
    #[track_caller]
    pub(crate) fn assert_replays(&mut self, expected: &[Record]) {
        assert_eq!(self.restart().0, described(expected));
        self.tidy();
        assert_eq!(self.restart().0, described(expected));
    }

    pub(crate) fn tidy(&mut self) {
        idle(self.store());
        self.archive().tidy().unwrap();
    }

    /// After tidying, this many bodies take space outside their messages. In memory there is nothing to look at.
    #[track_caller]
    pub(crate) fn assert_bodies_apart(&mut self, count: usize) {
        self.tidy();
        let files_in = |folder: &Path| {
            let names = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name());
            names.filter(|name| name.to_string_lossy().ends_with(".body")).count()
        };
        let found = match &self.place {
            Place::Memory(_) => return,
            Place::Journal(_) => files_in(self.folder.path()),
            Place::Simulated(disk) => disk.files().keys().filter(|name| name.ends_with(".body")).count(),
            Place::Sql(database) => {
                let stored = database.run("SELECT DISTINCT body FROM crossdock_chunks").len();
                stored + files_in(&self.folder.path().join(".spool-default"))
            }
        };
        assert_eq!(found, count);
    }
}

pub(crate) fn open_node(url: &str, node: &str, folder: &Path) -> Result<SqlStore, SqlError> {
    SqlStore::open(url.parse().unwrap(), node.parse().unwrap(), folder, FORMATS, DiskSettings::default())
}
