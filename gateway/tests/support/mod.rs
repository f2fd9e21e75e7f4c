//! Runs the real binary on free loopback ports, with its data in a temporary folder.
#![allow(dead_code, reason = "each test crate uses its own part")]

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// How long to wait for something that must happen.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Broker {
    pub(crate) amqp: SocketAddr,
    pub(crate) stomp: SocketAddr,
    pub(crate) websocket: SocketAddr,
    pub(crate) http: SocketAddr,
    folder: TempDir,
    process: Child,
}

impl Broker {
    pub(crate) fn start() -> Self {
        Self::with_config("")
    }

    pub(crate) fn with_config(toml: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("crossdock.toml"), toml).unwrap();
        let unknown = SocketAddr::from(([127, 0, 0, 1], 0));
        let process = spawn(&folder);
        let mut broker = Self { amqp: unknown, stomp: unknown, websocket: unknown, http: unknown, folder, process };
        broker.await_ready().unwrap();
        broker
    }

    pub(crate) fn amqp_url(&self) -> String {
        format!("amqp://guest:guest@{}/%2F", self.amqp)
    }

    pub(crate) fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id()
    }

    /// What the latest run has logged.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap()).into_owned()
    }

    /// SIGKILL.
    pub(crate) fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// SIGTERM, without waiting.
    pub(crate) fn terminate(&self) {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually(|| self.process.try_wait().unwrap())
    }

    /// Starts a broker that has ended again, on new ports. The error is the log of one that would not start.
    pub(crate) fn start_again(&mut self) -> Result<(), String> {
        self.process = spawn(&self.folder);
        self.await_ready()
    }

    pub(crate) fn crash_and_restart(&mut self) {
        self.kill();
        self.start_again().unwrap();
    }

    fn await_ready(&mut self) -> Result<(), String> {
        let log = eventually(|| match self.process.try_wait().unwrap() {
            Some(_) => Some(Err(self.log())),
            None => Some(self.log()).filter(|log| log.contains(" ready")).map(Ok),
        })?;
        let address = |listener: &str| {
            let (_, rest) = log.split_once(&format!("listener=\"{listener}\" address=")).unwrap();
            rest.split_whitespace().next().unwrap().parse().unwrap()
        };
        [self.amqp, self.stomp, self.websocket, self.http] = ["amqp", "stomp", "websocket", "http"].map(address);
        Ok(())
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("the broker's log:\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}

fn spawn(folder: &TempDir) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    command.current_dir(folder).args(["serve", "--config", "crossdock.toml", "--data-dir", "data"]);
    for listener in ["--amqp", "--stomp", "--websocket", "--http"] {
        command.args([listener, "127.0.0.1:0"]);
    }
    command.stdin(Stdio::null()).stderr(File::create(folder.path().join("log")).unwrap()).spawn().unwrap()
}

/// Polls until `probe` gives something.
pub(crate) fn eventually<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}
