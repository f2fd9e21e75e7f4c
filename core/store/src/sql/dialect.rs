//! All that differs between the three databases' SQL.

use super::address::Address;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Postgres,
    MySql,
    Sqlite,
}

impl Dialect {
    pub(super) fn of(address: &Address) -> Self {
        match address {
            Address::Postgres(_) => Self::Postgres,
            Address::MySql(_) => Self::MySql,
            Address::Sqlite(_) => Self::Sqlite,
        }
    }

    pub(super) fn on_connecting(self) -> &'static [&'static str] {
        match self {
            Self::Postgres => &[
                // A commit must be durable, whatever the server's default. Any stricter setting stays.
                "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
                // Tables fill and empty faster than their statistics follow.
                "SET enable_seqscan = off; SET jit = off; SET client_min_messages = warning",
                // So that the lock of a broker whose machine has died is soon given up.
                "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3",
            ],
            // The second does likewise. The first spares nodes from waiting on each other's gap locks.
            Self::MySql => &["SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "SET SESSION wait_timeout = 30"],
            Self::Sqlite => &[],
        }
    }

    /// Gives 1 if a commit is synced, for a server that may be set not to.
    pub(super) fn durability_query(self) -> Option<&'static str> {
        match self {
            Self::Postgres => Some("SELECT (current_setting('fsync') = 'on')::int::bigint"),
            Self::MySql => Some("SELECT CAST(@@innodb_flush_log_at_trx_commit IN (1, 3) AS SIGNED)"),
            Self::Sqlite => None,
        }
    }

    pub(super) fn begin(self) -> &'static str {
        if self == Self::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" }
    }

    /// For a connection that may be idle for long.
    pub(super) fn allow_idling(self) -> Option<&'static str> {
        (self == Self::MySql).then_some("SET SESSION wait_timeout = 28800")
    }

    /// Has a server end the connection, and so free its lock, after this long a silence. PostgreSQL can from 14 on.
    pub(super) fn end_after_silence(self, seconds: u64) -> Option<String> {
        match self {
            Self::Postgres => Some(format!(
                "SELECT set_config(name, '{seconds}s', false) FROM pg_settings \
                 WHERE name IN ('idle_session_timeout', 'idle_in_transaction_session_timeout')"
            )),
            Self::MySql => Some(format!("SET SESSION wait_timeout = {seconds}")),
            Self::Sqlite => None,
        }
    }

    /// What it sees is fixed by its first query.
    pub(super) fn begin_snapshot(self) -> &'static [&'static str] {
        match self {
            Self::Postgres => &["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"],
            Self::MySql => &["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "BEGIN"],
            Self::Sqlite => &["BEGIN"],
        }
    }

    /// Gives 1 if the connection now has the lock with this number, until it ends. SQLite has no such locks.
    pub(super) fn try_lock(self, number: i64) -> Option<String> {
        match self {
            Self::Postgres => Some(format!(
                "SELECT pg_try_advisory_lock(hashtext('crossdock.' || current_schema()), {number})::int::bigint"
            )),
            Self::MySql => Some(format!(
                "SELECT CAST(COALESCE(GET_LOCK(CONCAT('crossdock.', CRC32(DATABASE()), '.{number}'), 0), 0) AS SIGNED)"
            )),
            Self::Sqlite => None,
        }
    }

    pub(super) fn count_tables(self, name: &str) -> String {
        match self {
            Self::Postgres => format!("SELECT count(to_regclass('{name}'))"),
            Self::MySql => format!(
                "SELECT count(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = '{name}'"
            ),
            Self::Sqlite => format!("SELECT count(*) FROM sqlite_master WHERE name = '{name}'"),
        }
    }

    pub(super) fn bytes_type(self) -> &'static str {
        match self {
            Self::Postgres => "BYTEA",
            Self::MySql => "LONGBLOB",
            Self::Sqlite => "BLOB",
        }
    }

    pub(super) fn table_options(self) -> &'static str {
        if self == Self::MySql { " ENGINE = InnoDB" } else { "" }
    }

    /// Counted from 1.
    pub(super) fn placeholder(self, number: usize) -> String {
        if self == Self::Postgres { format!("${number}") } else { "?".into() }
    }

    /// Ends an INSERT that replaces any row with the same key.
    pub(super) fn or_replace(self, key: &[&str], others: &[&str]) -> String {
        let assign = |value: fn(&str) -> String| {
            others.iter().map(|column| format!("{column} = {}", value(column))).collect::<Vec<_>>().join(", ")
        };
        match self {
            Self::MySql => format!(" ON DUPLICATE KEY UPDATE {}", assign(|column| format!("VALUES({column})"))),
            _ => format!(" ON CONFLICT ({}) DO UPDATE SET {}", key.join(", "), assign(|it| format!("excluded.{it}"))),
        }
    }
}
