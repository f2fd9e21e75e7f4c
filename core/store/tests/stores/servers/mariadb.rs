//! A MariaDB server of the test's own. It has no system tables, and so takes any user.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use super::process::{Process, output_of};

pub(crate) struct MariaDb(pub(crate) Process);

impl MariaDb {
    pub(crate) fn start() -> Self {
        let mut server = Self(Process::new(Signal::KILL));
        output_of(server.0.command("mkdir").arg("data")).unwrap();
        // InnoDB survives a crash only once it has been shut down cleanly.
        output_of(server.program().arg("--bootstrap")).unwrap();
        server.crash_and_restart();
        server
    }

    pub(crate) fn socket(&self) -> PathBuf {
        self.0.folder().join("socket")
    }

    pub(crate) fn crash_and_restart(&mut self) {
        let (mut mariadbd, socket) = (self.program(), self.socket());
        self.0.restart(&mut mariadbd, |_| UnixStream::connect(&socket).is_ok());
    }

    fn program(&self) -> Command {
        let program = std::env::var_os("MARIADBD").expect("set $MARIADBD, or use `interop-tests/run`");
        let mut mariadbd = self.0.command(program);
        mariadbd.args(["--no-defaults", "--skip-networking", "--skip-grant-tables"]);
        mariadbd.args(["--innodb-log-file-size=32M", "--innodb-file-per-table=0"]);
        for (option, name) in [("datadir", "data"), ("socket", "socket"), ("pid-file", "pid"), ("tmpdir", ".")] {
            mariadbd.arg(format!("--{option}={}", self.0.folder().join(name).display()));
        }
        mariadbd
    }
}
