//! Migrations that do not exist yet, and what is special to SQLite's file. All else is tested on every database, in `tests/stores/`.

use std::fs::File;
use std::path::Path;
use std::thread;
use std::time::Duration;

use crossdock_engine::store::{Archive, NoRoom, SpoolFile, Store};
use crossdock_message::{CHUNK_BYTES, Extent};
use futures_executor::block_on;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor};

use super::schema::{MIGRATIONS, Migration};
use super::{NodeName, Result, SqlError, SqlStore};
use crate::DiskSettings;
use crate::file_lock::FileLock;
use crate::tests::fixtures::*;

/// It fails if it is run twice.
const ADD_COLUMN: Migration = |_| vec!["ALTER TABLE crossdock_objects ADD COLUMN note BIGINT".into()];

fn open_with_later(folder: &Path, later: &[Migration]) -> Result<SqlStore> {
    let url = format!("sqlite://{}/broker.db", folder.display()).parse().unwrap();
    let migrations = [MIGRATIONS, later].concat();
    SqlStore::open_with(url, NodeName::default(), folder, FORMATS, DiskSettings::default(), Some(&migrations))
}

#[test]
fn a_migration_runs_once_and_keeps_the_data() {
    let (folder, records) = (tempfile::tempdir().unwrap(), [define(1), enqueue(1, &[1])]);
    let mut store = open_with_later(folder.path(), &[]).unwrap();
    store.recover().unwrap();
    store.commit(&records).unwrap();
    drop(store);
    for _ in 0..2 {
        assert_eq!(replay(&mut open_with_later(folder.path(), &[ADD_COLUMN]).unwrap()).unwrap().0, described(&records));
    }
    assert!(matches!(open_with_later(folder.path(), &[]), Err(SqlError::NewerSchema { .. })));
}

#[test]
fn a_migration_that_fails_is_undone() {
    let folder = tempfile::tempdir().unwrap();
    let failing: Migration = |dialect| [ADD_COLUMN(dialect), vec!["DROP TABLE absent".into()]].concat();
    assert!(matches!(open_with_later(folder.path(), &[failing]), Err(SqlError::Failed { .. })));
    open_with_later(folder.path(), &[]).unwrap();
    open_with_later(folder.path(), &[ADD_COLUMN]).unwrap();
}

#[test]
fn an_sqlite_file_shrinks_once_its_messages_have_gone() {
    let folder = tempfile::tempdir().unwrap();
    let size = || std::fs::metadata(folder.path().join("broker.db")).unwrap().len();
    let mut store = open_with_later(folder.path(), &[]).unwrap();
    store.recover().unwrap();
    let body = store.archive.bodies.create();
    (0..40).for_each(|index| body.write_chunk(index, &[7; CHUNK_BYTES]).unwrap());
    assert!(size() > 4 << 20);

    drop(body);
    store.archive.tidy().unwrap();
    store.rest().unwrap();

    assert!(size() < 1 << 20, "{}", size());
}

#[test]
fn sqlite_does_not_begin_to_copy_a_body_that_has_no_room() {
    let folder = tempfile::tempdir().unwrap();
    let store = open_with_later(folder.path(), &[]).unwrap();
    let boundless = Extent::whole(store.archive.create().unwrap(), 1 << 60);
    assert!(store.archive.keep(&boundless).unwrap_err().is::<NoRoom>());
}

#[test]
fn a_node_waits_for_another_that_is_setting_up_the_sqlite_file() {
    let folder = tempfile::tempdir().unwrap();
    let schema_lock = FileLock::try_new(File::create(folder.path().join("broker.db-lock-0")).unwrap()).unwrap();
    let options = SqliteConnectOptions::new().filename(folder.path().join("broker.db")).create_if_missing(true);
    let mut other = block_on(options.connect()).unwrap();
    block_on(other.execute("CREATE TABLE early (one BIGINT); BEGIN IMMEDIATE")).unwrap();

    thread::scope(|scope| {
        let opening = scope.spawn(|| open_with_later(folder.path(), &[]));
        thread::sleep(Duration::from_millis(300));
        block_on(other.close()).unwrap();
        drop(schema_lock);
        opening.join().unwrap().unwrap();
    });
}
