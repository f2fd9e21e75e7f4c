//! A PostgreSQL server of the test's own. It listens only on a Unix socket in its temporary folder.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::support::eventually;

pub(crate) struct Database {
    server: Child,
    folder: TempDir,
}

impl Database {
    pub(crate) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        if let Some((user, group)) = unprivileged_ids() {
            chown(folder.path(), Some(user), Some(group)).unwrap();
        }
        let mut initdb = program("initdb", folder.path());
        output_of(initdb.args(["--pgdata=data", "--username=test", "--auth=trust", "--no-sync"])).unwrap();
        let mut database = Self { server: spawn(folder.path()), folder };
        database.await_ready();
        database
    }

    /// Runs SQL in a new connection, and gives its rows, or else its error.
    pub(crate) fn run(&self, sql: &str) -> Result<Vec<String>, String> {
        let mut psql = program("psql", self.folder.path());
        psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--username=test", "--dbname=postgres"]);
        let rows = output_of(psql.arg("--host").arg(self.folder.path()).args(["--command", sql]))?;
        Ok(rows.lines().map(str::to_owned).collect())
    }

    pub(crate) fn crash_and_restart(&mut self) {
        self.crash();
        self.server = spawn(self.folder.path());
        self.await_ready();
    }

    /// SIGQUIT ends every process of the server with no checkpoint. SIGKILL would leave its children running.
    fn crash(&mut self) {
        if self.server.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.server), Signal::QUIT).unwrap();
            self.server.wait().unwrap();
        }
    }

    fn await_ready(&mut self) {
        eventually(|| {
            assert!(self.server.try_wait().unwrap().is_none(), "PostgreSQL has ended");
            self.run("SELECT 1").ok()
        });
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
        if std::thread::panicking() {
            eprintln!("PostgreSQL's log:\n{}", fs::read_to_string(self.folder.path().join("log")).unwrap_or_default());
        }
    }
}

fn spawn(folder: &Path) -> Child {
    let mut postgres = program("postgres", folder);
    postgres.args(["-D", "data", "--listen_addresses=", "--max_prepared_transactions=8", "-k"]).arg(folder);
    postgres.stderr(File::create(folder.join("log")).unwrap()).spawn().unwrap()
}

/// The environment is left out, since variables such as `PGHOSTADDR` would lead to another server.
fn program(name: &str, folder: &Path) -> Command {
    let programs = env::var_os("POSTGRES_BIN").expect("set $POSTGRES_BIN, or use `interop-tests/run postgres`");
    let mut command = Command::new(PathBuf::from(programs).join(name));
    command.env_clear().env("LC_ALL", "C").current_dir(folder).stdin(Stdio::null());
    if let Some((user, group)) = unprivileged_ids() {
        command.uid(user).gid(group);
    }
    command
}

/// PostgreSQL refuses to run as root.
fn unprivileged_ids() -> Option<(u32, u32)> {
    let id = |which| output_of(Command::new("id").args([which, "nobody"])).unwrap().trim().parse().unwrap();
    geteuid().is_root().then(|| (id("-u"), id("-g")))
}

fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
