//! A connection to any of the three databases, behind calls that block.
//!
//! Any failure drops the connection, which rolls back whatever it had begun.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::sqlite::{SqliteAutoVacuum, SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Row as _};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::time::sleep;

use super::address::{Address, SqlUrl};
use super::dialect::Dialect;
use super::statement::{Statement, Value};
use super::{Result, SqlError};

/// A database that says nothing for this long is taken to be away.
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const STATEMENT_PATIENCE: Duration = Duration::from_secs(60);
/// Once the broker is stopping. After one such wait in vain, there are no more.
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

/// What all of a store's connections share.
pub(super) struct Database {
    pub(super) url: SqlUrl,
    pub(super) dialect: Dialect,
    /// It only drives sockets and timers. Statements run on their callers' threads.
    runtime: Option<Runtime>,
    closing_patience: watch::Sender<Option<Duration>>,
}

impl Database {
    pub(super) fn new(url: SqlUrl) -> Result<Arc<Self>> {
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("crossdock-sql").enable_all().build();
        let mut database = Self { dialect: Dialect::of(&url.0), url, runtime: None, closing_patience: <_>::default() };
        database.runtime = Some(runtime.map_err(|error| database.failed(error))?);
        Ok(Arc::new(database))
    }

    pub(super) fn failed(&self, cause: impl ToString) -> SqlError {
        SqlError::Failed { database: self.url.to_string(), cause: cause.to_string() }
    }

    pub(super) fn corrupt(&self, cause: impl ToString) -> SqlError {
        SqlError::Corrupt { database: self.url.to_string(), cause: cause.to_string() }
    }

    /// Unlike the runtime's own, this may be called from a task of another runtime.
    fn block_on<T>(&self, patience: Duration, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        let _entered = self.runtime.as_ref().expect("it is there until the drop").enter();
        futures_executor::block_on(tokio::task::unconstrained(async {
            tokio::select! {
                biased;
                outcome = work => outcome.map_err(|error| self.failed(error)),
                () = sleep(patience) => Err(self.failed(format_args!("it has not answered for {patience:?}"))),
                () = self.wait_while_closing() => Err(self.failed("it has not answered, and the broker is stopping")),
            }
        }))
    }

    pub(super) fn hurry(&self) {
        self.closing_patience.send_modify(|patience| _ = patience.get_or_insert(CLOSING_PATIENCE));
    }

    async fn wait_while_closing(&self) {
        let patience = self.closing_patience.subscribe().wait_for(Option::is_some).await.ok().and_then(|it| *it);
        sleep(patience.unwrap_or_default()).await;
        self.closing_patience.send_replace(Some(Duration::ZERO));
    }

    async fn connect(&self) -> sqlx::Result<Connection> {
        Ok(match &self.url.0 {
            Address::Postgres(url) => {
                let options = PgConnectOptions::from_url(url)?;
                let name = options.get_application_name().unwrap_or("crossdock").to_owned();
                let options = options.application_name(&name);
                Connection::Postgres(options.disable_statement_logging().connect().await?)
            }
            Address::MySql(url) => {
                Connection::MySql(MySqlConnectOptions::from_url(url)?.disable_statement_logging().connect().await?)
            }
            Address::Sqlite(path) => {
                let mut options = SqliteConnectOptions::new().filename(path).disable_statement_logging();
                // Only a file that is still empty can be made one that shrinks.
                if path.metadata().is_ok_and(|file| file.len() == 0) {
                    options = options.auto_vacuum(SqliteAutoVacuum::Incremental);
                }
                let options = options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
                let options = options.pragma("journal_size_limit", "4194304").pragma("fullfsync", "on");
                Connection::Sqlite(options.busy_timeout(CONNECT_PATIENCE).connect().await?)
            }
        })
    }
}

impl Drop for Database {
    /// The last message to hold it may be dropped in a task, which must not wait.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Makes the file and its folder if they are missing, private to this user.
pub(super) fn open_private(path: &Path) -> std::io::Result<File> {
    path.parent().map(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder)).transpose()?;
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

enum Connection {
    Postgres(PgConnection),
    MySql(MySqlConnection),
    Sqlite(SqliteConnection),
}

/// Every query gives whole numbers, and then at most one column of bytes. NULL counts as none.
#[derive(Default)]
pub(super) struct Row {
    pub(super) numbers: Vec<i64>,
    pub(super) bytes: Vec<u8>,
}

/// sqlx's types differ for each database, where the code does not.
macro_rules! on_any {
    ($connection:expr, |$each:ident| $work:expr) => {
        match $connection {
            Connection::Postgres($each) => $work,
            Connection::MySql($each) => $work,
            Connection::Sqlite($each) => $work,
        }
    };
}

/// Only one with values is worth preparing: the others have their numbers in their text, and seldom come again.
macro_rules! bound {
    ($statement:expr) => {{
        let query = sqlx::query(AssertSqlSafe($statement.text.as_str())).persistent(!$statement.values.is_empty());
        $statement.values.iter().fold(query, |query, value| match value {
            Value::Number(number) => query.bind(*number),
            Value::Bytes(bytes) => query.bind(bytes.as_slice()),
            Value::Text(text) => query.bind(text.as_str()),
        })
    }};
}

#[derive(Clone, Copy)]
pub(super) struct Patience {
    pub(super) connecting: Duration,
    pub(super) statement: Duration,
}

pub(super) struct Link {
    pub(super) patience: Patience,
    connection: Option<Connection>,
    /// After the connection, which needs its runtime to the last.
    pub(super) database: Arc<Database>,
}

impl Link {
    pub(super) fn new(database: &Arc<Database>) -> Self {
        let patience = Patience { connecting: CONNECT_PATIENCE, statement: STATEMENT_PATIENCE };
        Self { patience, connection: None, database: Arc::clone(database) }
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    pub(super) fn connect(&mut self) -> Result<()> {
        self.connection = Some(self.database.block_on(self.patience.connecting, self.database.connect())?);
        self.database.dialect.on_connecting().iter().try_for_each(|setting| self.execute(&(*setting).into()).map(drop))
    }

    pub(super) fn allow_idling(&mut self) -> Result<()> {
        self.database.dialect.allow_idling().map_or(Ok(()), |setting| self.execute(&setting.into()).map(drop))
    }

    /// Says goodbye if that takes no waiting, since a server logs a warning for each connection that just ends.
    pub(super) fn disconnect(&mut self) {
        if let Some(connection) = self.connection.take() {
            let goodbye = async { on_any!(connection, |connection| connection.close().await) };
            let _ = pin!(goodbye).poll(&mut Context::from_waker(Waker::noop()));
        }
    }

    /// Connects if need be. Work that fails on an old connection, which may have timed out, gets one new one.
    pub(super) fn attempt<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        if self.is_connected() {
            match work(self) {
                Err(SqlError::Failed { .. }) => {}
                outcome => return outcome,
            }
        }
        self.connect()?;
        work(self)
    }

    /// Gives the number of rows that it has changed.
    pub(super) fn execute(&mut self, statement: &Statement) -> Result<u64> {
        self.run(async |connection| {
            on_any!(connection, |connection| Ok(if statement.values.is_empty() {
                sqlx::raw_sql(AssertSqlSafe(statement.text.as_str())).execute(connection).await?.rows_affected()
            } else {
                bound!(statement).execute(connection).await?.rows_affected()
            }))
        })
    }

    /// For a query whose first `numbers` columns are whole numbers.
    pub(super) fn query(&mut self, statement: &Statement, numbers: usize) -> Result<Vec<Row>> {
        self.run(async |connection| {
            on_any!(connection, |connection| {
                let rows = bound!(statement).fetch_all(connection).await?;
                rows.into_iter()
                    .map(|row| {
                        let bytes: Option<_> = if row.len() > numbers { row.try_get(numbers)? } else { None };
                        let bytes = bytes.unwrap_or_default();
                        Ok(Row { numbers: (0..numbers).map(|at| row.try_get(at)).collect::<sqlx::Result<_>>()?, bytes })
                    })
                    .collect()
            })
        })
    }

    /// For a query of one number, which is 0 if there is no row.
    pub(super) fn number(&mut self, statement: &Statement) -> Result<i64> {
        Ok(self.query(statement, 1)?.first().map_or(0, |row| row.numbers[0]))
    }

    fn run<T>(&mut self, work: impl AsyncFnOnce(&mut Connection) -> sqlx::Result<T>) -> Result<T> {
        let connection = self.connection.as_mut().ok_or_else(|| self.database.failed("the connection has broken"))?;
        self.database.block_on(self.patience.statement, work(connection)).inspect_err(|_| self.connection = None)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.disconnect();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn a_stopping_broker_waits_only_once_for_a_database_that_hangs() {
        let database = Database::new("sqlite://unused".parse().unwrap()).unwrap();
        let hang = || database.block_on(STATEMENT_PATIENCE, std::future::pending::<sqlx::Result<()>>()).unwrap_err();
        let start = Instant::now();
        std::thread::scope(|scope| {
            let waiting = scope.spawn(hang);
            database.hurry();
            assert!(waiting.join().unwrap().to_string().contains("the broker is stopping"));
        });
        (0..20).for_each(|_| drop(hang()));
        assert!((CLOSING_PATIENCE..STATEMENT_PATIENCE).contains(&start.elapsed()));
    }
}
