//! The stores in database servers, as their own tools dump them. `interop-tests/run stores` runs these.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use crate::mariadb::MariaDb;
use crate::postgres::Postgres;
use crate::process::output_of;
use crate::sets::{pack, unpacked};
use crate::stock::{SETTINGS, SURVEY, expect_all};
use crate::stores::{blank, fill_and_kill, start};

const DUMP: &str = "dump.sql";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn every_releases_postgres_tables_are_served() {
    expect_each_dump::<Postgres>().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs MariaDB"]
async fn every_releases_mariadb_tables_are_served() {
    expect_each_dump::<MariaDb>().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "adds fixtures, and needs PostgreSQL and MariaDB"]
async fn record_the_dumps() {
    record::<Postgres>().await;
    record::<MariaDb>().await;
}

async fn expect_each_dump<S: Server>() {
    for folder in unpacked(S::KIND) {
        let server = S::empty();
        output_of(server.loader().stdin(File::open(folder.path().join(DUMP)).unwrap())).unwrap();
        expect_all(start(folder, &server.settings())).await;
    }
}

async fn record<S: Server>() {
    let server = S::empty();
    let broker = fill_and_kill(start(blank(), &server.settings())).await;
    let dump = output_of(&mut server.dumper()).unwrap();
    // Orders to the client that loads it, which older ones do not know.
    let is_portable = |line: &&str| !["\\restrict", "\\unrestrict", "/*M!999999"].iter().any(|it| line.starts_with(it));
    fs::write(broker.folder().join(DUMP), dump.split_inclusive('\n').filter(is_portable).collect::<String>()).unwrap();
    pack(S::KIND, broker.folder(), &[SETTINGS, SURVEY, DUMP]);
}

trait Server: Sized {
    const KIND: &str;

    fn empty() -> Self;
    fn url(&self) -> String;
    /// Runs the SQL on its standard input.
    fn loader(&self) -> Command;
    fn dumper(&self) -> Command;

    fn settings(&self) -> String {
        format!("[store]\nkind = 'sql'\nurl = '{}'", self.url())
    }
}

impl Server for Postgres {
    const KIND: &str = "postgres";

    fn empty() -> Self {
        Self::start()
    }

    fn url(&self) -> String {
        format!("postgres://test@localhost/postgres?host={}", self.0.folder().display())
    }

    fn loader(&self) -> Command {
        postgres_tool(self, "psql", &["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file=-"])
    }

    fn dumper(&self) -> Command {
        postgres_tool(self, "pg_dump", &["--no-owner", "--no-privileges"])
    }
}

impl Server for MariaDb {
    const KIND: &str = "mariadb";

    fn empty() -> Self {
        let server = Self::start();
        output_of(&mut mariadb_tool(&server, "mariadb", &["--execute=CREATE DATABASE broker"])).unwrap();
        server
    }

    fn url(&self) -> String {
        format!("mariadb://test@localhost/broker?socket={}", self.socket().display())
    }

    fn loader(&self) -> Command {
        mariadb_tool(self, "mariadb", &["broker"])
    }

    fn dumper(&self) -> Command {
        mariadb_tool(self, "mariadb-dump", &["--hex-blob", "--skip-comments", "broker"])
    }
}

fn postgres_tool(server: &Postgres, name: &str, arguments: &[&str]) -> Command {
    let mut tool = server.0.command(folder_in("POSTGRES_BIN").join(name));
    tool.args(["--username=test", "--dbname=postgres", "--host"]).arg(server.0.folder()).args(arguments);
    tool
}

fn mariadb_tool(server: &MariaDb, name: &str, arguments: &[&str]) -> Command {
    let mut tool = server.0.command(folder_in("MARIADB_BIN").join(name));
    tool.args(["--no-defaults", "--user=test", "--socket"]).arg(server.socket()).args(arguments);
    tool
}

fn folder_in(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set ${variable}, or use `interop-tests/run`")).into()
}
