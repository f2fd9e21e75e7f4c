//! A PostgreSQL server of the test's own, with the user `test`.

#![allow(dead_code, reason = "the store's tests and the gateway's each use a part")]

use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use super::process::{Process, output_of};

pub(crate) struct Postgres(pub(crate) Process);

impl Postgres {
    pub(crate) fn start() -> Self {
        // SIGQUIT ends every process of the server with no checkpoint. SIGKILL would leave its children running.
        let mut server = Self(Process::new(Signal::QUIT));
        let mut initdb = program(&server.0, "initdb");
        output_of(initdb.args(["--pgdata=data", "--username=test", "--auth=trust", "--no-sync"])).unwrap();
        server.crash_and_restart();
        server
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.0.folder().join(".s.PGSQL.5432")
    }

    /// Runs SQL in a new connection, and gives its rows, or else its error.
    pub(crate) fn run(&self, sql: &str) -> Result<Vec<String>, String> {
        run(&self.0, sql)
    }

    pub(crate) fn crash_and_restart(&mut self) {
        let mut postgres = program(&self.0, "postgres");
        postgres.args(["-D", "data", "--listen_addresses=", "--max_prepared_transactions=8", "-k"]);
        postgres.arg(self.0.folder());
        self.0.restart(&mut postgres, |process| run(process, "SELECT 1").is_ok());
    }
}

fn run(process: &Process, sql: &str) -> Result<Vec<String>, String> {
    let mut psql = program(process, "psql");
    psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--username=test", "--dbname=postgres"]);
    let rows = output_of(psql.arg("--host").arg(process.folder()).args(["--command", sql]))?;
    Ok(rows.lines().map(str::to_owned).collect())
}

fn program(process: &Process, name: &str) -> Command {
    let programs = std::env::var_os("POSTGRES_BIN").expect("set $POSTGRES_BIN, or use `interop-tests/run`");
    process.command(PathBuf::from(programs).join(name))
}
