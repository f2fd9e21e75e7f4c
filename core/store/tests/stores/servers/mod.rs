//! The databases that a SQL store is tested on. Each test gets an empty one.

mod mariadb;
mod postgres;
mod process;
mod relay;

use std::path::Path;
use std::sync::Arc;

pub(crate) use mariadb::MariaDb;
pub(crate) use postgres::Postgres;
pub(crate) use relay::{Break, Relay};
use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, Row, SqliteConnection};

pub(crate) const PASSWORD: &str = "correct-horse";

pub(crate) enum Server {
    Postgres(Postgres),
    MariaDb(MariaDb),
}

impl Server {
    pub(crate) fn new_database(&self) -> Database {
        let name = format!("test_{}", uuid::Uuid::new_v4().simple());
        // In PostgreSQL a schema, which is far quicker to make. Without TLS, so that a relay can tell statements apart.
        let (scheme, socket, first, own) = match self {
            Self::Postgres(server) => {
                let first = "postgres?sslmode=disable";
                ("postgres", server.socket(), first, format!("{first}&options[search_path]={name}"))
            }
            Self::MariaDb(server) => {
                ("mariadb", server.socket(), "information_schema?sslmode=disabled", format!("{name}?sslmode=disabled"))
            }
        };
        let [relay, bypass] = [(); 2].map(|()| Relay::to(socket.clone()));
        let url = |relay: &Relay, path: &str| format!("{scheme}://test:{PASSWORD}@{}/{path}", relay.address);
        query(&url(&bypass, first), &format!("CREATE SCHEMA {name}"));
        Database { url: url(&relay, &own), other_url: url(&bypass, &own), relays: Some(Arc::new([relay, bypass])) }
    }

    pub(crate) fn crash(&mut self) {
        let (Self::Postgres(Postgres(process)) | Self::MariaDb(MariaDb(process))) = self;
        process.crash();
    }

    pub(crate) fn restart(&mut self) {
        match self {
            Self::Postgres(server) => server.crash_and_restart(),
            Self::MariaDb(server) => server.crash_and_restart(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Database {
    pub(crate) url: String,
    /// A way to it that stays open when [`Database::network`] breaks.
    pub(crate) other_url: String,
    relays: Option<Arc<[Relay; 2]>>,
}

impl Database {
    pub(crate) fn sqlite(file: &Path) -> Self {
        let url = format!("sqlite://{}", file.display());
        Self { other_url: url.clone(), url, relays: None }
    }

    pub(crate) fn network(&self) -> &Relay {
        &self.relays.as_ref().expect("it is a server's")[0]
    }

    /// Gives the first column, which must be of whole numbers.
    pub(crate) fn run(&self, sql: &str) -> Vec<i64> {
        query(&self.other_url, sql)
    }

    pub(crate) fn rows(&self, table: &str) -> usize {
        self.run(&format!("SELECT count(*) FROM crossdock_{table}"))[0] as usize
    }
}

fn query(url: &str, sql: &str) -> Vec<i64> {
    macro_rules! through {
        ($connection:ty) => {{
            let mut connection = <$connection>::connect(url).await.unwrap();
            let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
            connection.close().await.unwrap();
            rows.iter().map(|row| row.get(0)).collect()
        }};
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        match url.split_once(':').unwrap().0 {
            "postgres" => through!(PgConnection),
            "mariadb" => through!(MySqlConnection),
            _ => through!(SqliteConnection),
        }
    })
}
