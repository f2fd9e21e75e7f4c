//! What a SQL store does in any database: nodes, the schema, and damage.

use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;

use crossdock_engine::store::{Store, Unavailable};
use crossdock_store::{NodeName, SqlError, SqlStore, tools};

use crate::fixtures::*;
use crate::subject::{Subject, open_node};

fn open_existing(subject: &Subject, node: &str) -> Result<SqlStore, SqlError> {
    SqlStore::open_existing(subject.database().url.parse().unwrap(), node.parse().unwrap(), FORMATS)
}

pub(crate) fn a_node_serves_one_broker_at_a_time(subject: &mut Subject) {
    subject.commit(&[define(1)]);
    let second = open_node(&subject.database().url, "default", tempfile::tempdir().unwrap().path());
    assert!(matches!(second, Err(SqlError::InUse { .. })));
    subject.commit(&[define(2)]);
    subject.assert_replays(&[define(1), define(2)]);
}

pub(crate) fn nodes_that_start_at_once_in_a_new_database_stay_apart(subject: &mut Subject) {
    let names = ["a-b", "a_b", "..", "--", "null", "0"];
    let (url, folder, start) = (subject.database().url, subject.folder.path(), Barrier::new(names.len()));
    let message = |name: &str| enqueue_body(2, &[1], &name.repeat(LARGE / name.len()).into_bytes());
    let live = |name| {
        start.wait();
        let mut store = open_node(&url, name, folder).unwrap();
        assert_eq!(replay(&mut store).unwrap().0, [""; 0]);
        store.commit(&[define(1), enqueue(1, &[1]), message(name)]).unwrap();
        store.commit(&[settle(1, 1)]).unwrap();
        store.close().unwrap();
    };
    std::thread::scope(|scope| names.into_iter().for_each(|name| _ = scope.spawn(move || live(name))));
    for name in names {
        let (records, _) = replay(&mut open_node(&url, name, folder).unwrap()).unwrap();
        assert_eq!(records, described(&[define(1), message(name)]), "{name}");
    }
}

pub(crate) fn a_tool_makes_no_schema_and_no_node(subject: &mut Subject) {
    assert!(open_existing(subject, "default").is_err());
    subject.commit(&[define(1)]);
    assert!(matches!(open_existing(subject, "mistyped"), Err(SqlError::NoSuchNode { .. })));
    assert_eq!(subject.database().rows("nodes"), 1);
}

pub(crate) fn a_newer_schema_is_refused(subject: &mut Subject) {
    drop(subject.reopen());
    subject.database().run("INSERT INTO crossdock_schema (version) VALUES (99)");
    for opened in [open_node(&subject.database().url, "new", subject.folder.path()), open_existing(subject, "default")]
    {
        assert!(matches!(opened, Err(SqlError::NewerSchema { found: 99, .. })));
    }
    assert_eq!(subject.database().rows("nodes"), 1);
}

pub(crate) fn an_interrupted_migration_is_finished(subject: &mut Subject) {
    drop(subject.reopen());
    subject.database().run("DROP TABLE crossdock_chunks; DELETE FROM crossdock_schema");
    let records = [define(1), enqueue_sized(1, &[1], LARGE)];
    subject.commit(&records);
    subject.assert_replays(&records);
    assert_eq!(subject.database().run("SELECT version FROM crossdock_schema"), [1]);
}

pub(crate) fn a_purge_leaves_no_rows_even_across_a_crash(subject: &mut Subject) {
    let messages = (1..=12_000).map(|id| enqueue_sized(id, &[1], 1));
    subject.commit(&[define(1)].into_iter().chain(messages).chain([progress(1, 5, 1, 0)]).collect::<Vec<_>>());
    subject.commit(&[remove(1)]);
    assert!(subject.database().rows("messages") > 0, "a commit's work is bounded");
    subject.assert_replays(&[]);
    for table in ["objects", "references", "progress", "messages"] {
        assert_eq!(subject.database().rows(table), 0, "{table}");
    }
}

pub(crate) fn a_database_that_has_lost_a_commit_stops_the_store(subject: &mut Subject) {
    subject.commit(&[define(1)]);
    subject.database().run("UPDATE crossdock_nodes SET commits = commits - 1");
    let error = subject.store().commit(&[define(2)]).unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(SqlError::RolledBack { lost: 1, .. })), "{error}");
    assert!(!subject.store().commit(&[define(2)]).unwrap_err().is::<Unavailable>());
}

pub(crate) fn a_commit_that_the_database_refuses_is_whole_once_it_is_taken(subject: &mut Subject) {
    subject.commit(&[define(1), enqueue(1, &[1])]);
    let records = [define(2), settle(1, 1), enqueue(2, &[1, 2])];
    subject.database().run("ALTER TABLE crossdock_messages RENAME TO aside");
    for _ in 0..2 {
        assert!(subject.store().commit(&records).unwrap_err().is::<Unavailable>());
        assert_eq!(subject.database().rows("objects"), 1);
    }
    subject.database().run("ALTER TABLE aside RENAME TO crossdock_messages");
    subject.commit(&records);
    subject.assert_replays(&[define(1), define(2), enqueue(2, &[1, 2])]);
}

pub(crate) fn damaged_rows_fail_a_check_and_are_reported_by_a_salvage(subject: &mut Subject) {
    subject.commit(&[define(1), define(2), enqueue(1, &[1]), enqueue(2, &[1]), enqueue(3, &[1])]);
    subject.commit(&[enqueue_sized(4, &[1], LARGE), enqueue(5, &[1]), enqueue(6, &[2])]);
    subject.kill();
    for (damage, complaint) in [
        ("DELETE FROM crossdock_chunks WHERE part = 2", "chunk 2 of body"),
        ("DELETE FROM crossdock_messages WHERE id = 3", "lacks message 3"),
        ("UPDATE crossdock_messages SET record = 'junk' WHERE id = 2", "message 2: its row does not match"),
        ("UPDATE crossdock_objects SET definition = 'junk' WHERE id = 2", "row [2] of crossdock_objects"),
    ] {
        subject.database().run(damage);
        let checked = open_existing(subject, "default").unwrap().snapshot().and_then(|it| tools::check(&it));
        let error = checked.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }

    let (mut damaged, mut copy) = (open_existing(subject, "default").unwrap(), Subject::journal());
    let (snapshot, findings) = damaged.salvage().unwrap();
    let (_, losses) = tools::salvage(snapshot, &mut *copy.reopen()).unwrap();
    assert!(findings[0].contains("crossdock_objects") && findings[1].contains("'salvaged.2'"), "{findings:?}");
    assert_eq!(losses.iter().map(|loss| loss.messages).collect::<Vec<_>>(), [3]);
    let (records, _) = copy.restart();
    assert!(records[1].contains("salvaged.2"));
    assert_eq!(records[2..], described(&[enqueue(1, &[1]), enqueue(5, &[1]), enqueue(6, &[2])]));
}

#[test]
fn sqlite_makes_its_file_and_folder_and_keeps_them_private() {
    let mut subject = Subject::sqlite();
    subject.commit(&[define(1)]);
    let folder = subject.folder.path().join("new");
    assert!(folder.join("broker.db").exists());
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).chain([folder]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_tool_makes_no_file_where_sqlite_has_none() {
    let subject = Subject::sqlite();
    assert!(open_existing(&subject, "default").is_err());
    assert_eq!(subject.folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_node_name_that_could_be_more_than_text_is_refused() {
    for name in ["", "a'b", "a\"b", "a;b", "a b", "../a", "a\\b", "a\0", "A", "é", "%", &"a".repeat(65)] {
        assert!(name.parse::<NodeName>().is_err(), "{name:?}");
    }
}
