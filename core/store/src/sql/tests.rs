//! Migrations that do not exist yet. All else is tested on every database, in `tests/stores/`.

use std::path::Path;

use crossdock_engine::store::Store;

use super::schema::{MIGRATIONS, Migration};
use super::{NodeName, Result, SqlError, SqlStore};
use crate::DiskSettings;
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
