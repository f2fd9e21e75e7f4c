//! A database server in a temporary folder, run without privileges. It listens only on a Unix socket there.

#![allow(dead_code, reason = "the store's tests and the gateway's each use a part")]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Process {
    child: Option<Child>,
    folder: TempDir,
    /// Ends all of the server at once, with nothing written back.
    crash: Signal,
}

impl Process {
    /// Makes the folder, and starts nothing yet.
    pub(crate) fn new(crash: Signal) -> Self {
        let folder = tempfile::tempdir().unwrap();
        if let Some((user, group)) = unprivileged_ids() {
            chown(folder.path(), Some(user), Some(group)).unwrap();
        }
        Self { child: None, folder, crash }
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The environment is left out, since variables such as `PGHOSTADDR` would lead to another server.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("LC_ALL", "C").current_dir(self.folder()).stdin(Stdio::null());
        if let Some((user, group)) = unprivileged_ids() {
            command.uid(user).gid(group);
        }
        command
    }

    /// Crashes the server if it runs, and starts it.
    pub(crate) fn restart(&mut self, server: &mut Command, mut is_ready: impl FnMut(&Self) -> bool) {
        self.crash();
        let log = File::options().create(true).append(true).open(self.folder().join("log")).unwrap();
        self.child = Some(server.stderr(log).spawn().unwrap_or_else(|error| panic!("cannot run {server:?}: {error}")));
        let deadline = Instant::now() + PATIENCE;
        while !is_ready(self) {
            assert!(self.child.as_mut().unwrap().try_wait().unwrap().is_none(), "{server:?} has ended");
            assert!(Instant::now() < deadline, "{server:?} does not get ready");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn crash(&mut self) {
        if let Some(mut child) = self.child.take()
            && child.try_wait().unwrap().is_none()
        {
            kill_process(Pid::from_child(&child), self.crash).unwrap();
            child.wait().unwrap();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.crash();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", fs::read_to_string(self.folder().join("log")).unwrap_or_default());
        }
    }
}

/// The servers refuse to run as root.
fn unprivileged_ids() -> Option<(u32, u32)> {
    let id = |which| output_of(Command::new("id").args([which, "nobody"])).unwrap().trim().parse().unwrap();
    geteuid().is_root().then(|| (id("-u"), id("-g")))
}

/// What it prints, or else its error.
pub(crate) fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
