//! The tables, and how an older database gets them.
//!
//! A migration is never changed once released: a new one goes at the end. MySQL commits each of its statements alone,
//! so one must be safe to run again from its start.

use super::dialect::Dialect;
use super::link::Link;
use super::statement::Table;
use super::{Result, SqlError};

pub(super) const OBJECTS: Table =
    Table { name: "crossdock_objects", key: &["id"], others: &["definition"], replaces: true };
/// A row has the ids that a queue refers to within one block of ids.
pub(super) const REFERENCES: Table =
    Table { name: "crossdock_references", key: &["queue", "block"], others: &["ids"], replaces: true };
pub(super) const PROGRESS: Table = Table {
    name: "crossdock_progress",
    key: &["queue", "message"],
    others: &["attempts", "not_before"],
    replaces: true,
};
pub(super) const MESSAGES: Table =
    Table { name: "crossdock_messages", key: &["id"], others: &["record"], replaces: false };
pub(super) const BODIES: Table =
    Table { name: "crossdock_bodies", key: &["message"], others: &["body"], replaces: false };
pub(super) const CHUNKS: Table =
    Table { name: "crossdock_chunks", key: &["body", "part"], others: &["bytes"], replaces: true };

/// A block holds two to this power of ids.
pub(super) const BLOCK_BITS: u32 = 12;

pub(super) type Migration = fn(Dialect) -> Vec<String>;

/// The schema's version is the number of these that it has had.
pub(super) const MIGRATIONS: &[Migration] = &[first_tables];

fn first_tables(dialect: Dialect) -> Vec<String> {
    let table = |name, numbers: &[&str], rest: &str| {
        let numbers: String = numbers.iter().map(|column| format!("{column} BIGINT NOT NULL, ")).collect();
        let rest = rest.replace("BYTES", &format!("{} NOT NULL", dialect.bytes_type()));
        format!(
            "CREATE TABLE IF NOT EXISTS crossdock_{name} (node BIGINT NOT NULL, {numbers}{rest}){}",
            dialect.table_options()
        )
    };
    vec![
        table(
            "nodes",
            &["holder", "commits", "last_object", "last_message", "is_closed"],
            "garbage BYTES, name VARCHAR(64) NOT NULL UNIQUE, PRIMARY KEY (node)",
        ),
        table("objects", &["id"], "definition BYTES, PRIMARY KEY (node, id)"),
        table("references", &["queue", "block"], "ids BYTES, PRIMARY KEY (node, queue, block)"),
        table("progress", &["queue", "message", "attempts", "not_before"], "PRIMARY KEY (node, queue, message)"),
        table("messages", &["id"], "record BYTES, PRIMARY KEY (node, id)"),
        table("bodies", &["message", "body"], "PRIMARY KEY (node, message)"),
        table("chunks", &["body", "part"], "bytes BYTES, PRIMARY KEY (node, body, part)"),
    ]
}

/// The caller keeps other brokers out. A database that is up to date needs no right to change tables.
pub(super) fn migrate(link: &mut Link, migrations: &[Migration]) -> Result<()> {
    let (dialect, supported) = (link.database.dialect, migrations.len() as i64);
    let found = version(link)?;
    if found > supported {
        return Err(SqlError::NewerSchema { database: link.database.url.to_string(), found, supported });
    }
    if found == 0 {
        let options = dialect.table_options();
        link.execute(
            &format!("CREATE TABLE IF NOT EXISTS crossdock_schema (version BIGINT PRIMARY KEY){options}").into(),
        )?;
    }
    for (version, migration) in (1..).zip(migrations).skip(found as usize) {
        let note = format!("INSERT INTO crossdock_schema (version) VALUES ({version})");
        for statement in [dialect.begin().into()].into_iter().chain(migration(dialect)).chain([note, "COMMIT".into()]) {
            link.execute(&statement.into())?;
        }
        tracing::info!(version, "migrated the database's schema");
    }
    Ok(())
}

/// 0 for a database that has no schema.
pub(super) fn version(link: &mut Link) -> Result<i64> {
    if link.number(&link.database.dialect.count_tables("crossdock_schema").into())? == 0 {
        return Ok(0);
    }
    link.number(&"SELECT version FROM crossdock_schema ORDER BY version DESC LIMIT 1".into())
}
