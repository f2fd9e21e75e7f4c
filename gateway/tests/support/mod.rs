//! Runs the real binary on free loopback ports, with its data in a temporary folder.
#![allow(dead_code, reason = "each test crate uses its own part")]

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

/// How long to wait for something that must happen.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

const PLAIN_LISTENERS: [&str; 6] = ["amqp", "stomp", "websocket", "http", "native", "quic"];

pub(crate) struct Broker {
    pub(crate) amqp: SocketAddr,
    pub(crate) stomp: SocketAddr,
    pub(crate) websocket: SocketAddr,
    pub(crate) http: SocketAddr,
    pub(crate) native: SocketAddr,
    pub(crate) quic: SocketAddr,
    /// Empty unless the test has chosen a port.
    chosen: Vec<(String, SocketAddr)>,
    folder: TempDir,
    process: Child,
}

impl Broker {
    pub(crate) fn start() -> Self {
        Self::with_config("")
    }

    pub(crate) fn with_config(toml: &str) -> Self {
        Self::in_folder(tempfile::tempdir().unwrap(), toml)
    }

    /// For a configuration that names other files in `folder`.
    pub(crate) fn in_folder(folder: TempDir, toml: &str) -> Self {
        let mut broker = Self::launch(folder, toml, &[]);
        broker.await_ready().unwrap();
        broker
    }

    /// One with this broker's settings and journal, once it has found the store taken.
    pub(crate) fn standby(&self) -> Self {
        let (folder, toml) = (tempfile::tempdir().unwrap(), fs::read_to_string(self.folder().join("crossdock.toml")));
        if self.data_dir().join("format").exists() {
            std::os::unix::fs::symlink(self.data_dir(), folder.path().join("data")).unwrap();
        }
        let standby = Self::launch(folder, &toml.unwrap(), &[]);
        eventually(|| standby.log().find("standing by"));
        standby
    }

    /// With `listener` on this port, and the other plain ones on any.
    pub(crate) fn listening(folder: TempDir, toml: &str, listener: &str, port: u16) -> Self {
        let others = PLAIN_LISTENERS.into_iter().filter(|other| *other != listener).map(|other| (other, 0));
        let on_loopback = |(name, port): (&str, u16)| (name.to_owned(), SocketAddr::from(([127, 0, 0, 1], port)));
        let addresses: Vec<_> = others.chain([(listener, port)]).map(on_loopback).collect();
        let mut broker = Self::launch(folder, toml, &addresses);
        broker.await_ready().unwrap();
        broker
    }

    fn launch(folder: TempDir, toml: &str, addresses: &[(String, SocketAddr)]) -> Self {
        fs::write(folder.path().join("crossdock.toml"), toml).unwrap();
        let unknown = SocketAddr::from(([127, 0, 0, 1], 0));
        let process = spawn(&folder, addresses);
        Self {
            amqp: unknown,
            stomp: unknown,
            websocket: unknown,
            http: unknown,
            native: unknown,
            quic: unknown,
            chosen: addresses.to_vec(),
            folder,
            process,
        }
    }

    pub(crate) fn amqp_url(&self) -> String {
        format!("amqp://guest:guest@{}/%2F", self.amqp)
    }

    pub(crate) fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What a QUIC client must trust, unless the configuration names a certificate.
    pub(crate) fn quic_certificate(&self) -> PathBuf {
        self.data_dir().join("quic-certificate.pem")
    }

    /// Where a listener such as `amqp-tls` listens.
    pub(crate) fn address(&self, listener: &str) -> SocketAddr {
        self.addresses().into_iter().find(|(name, _)| name == listener).unwrap().1
    }

    fn addresses(&self) -> Vec<(String, SocketAddr)> {
        let parse = |line: &str| {
            let (name, address) = line.split_once("listening listener=\"")?.1.split_once("\" address=")?;
            Some((name.to_owned(), address.parse().ok()?))
        };
        self.log().lines().filter_map(parse).collect()
    }

    /// As `guest`. Gives the whole answer, from its status line on.
    pub(crate) fn http_get(&self, path: &str) -> String {
        let (mut socket, mut answer) = (TcpStream::connect(self.http).unwrap(), String::new());
        let login = "authorization: Basic Z3Vlc3Q6Z3Vlc3Q=";
        write!(socket, "GET {path} HTTP/1.1\r\nhost: localhost\r\n{login}\r\nconnection: close\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The most that the latest run has had resident, in bytes.
    pub(crate) fn peak_memory(&self) -> usize {
        self.status_bytes("VmHWM:")
    }

    /// Likewise, without its code. How much of a debug build's 90 MB is mapped depends on the page cache.
    pub(crate) fn peak_heap(&self) -> usize {
        let code = self.status_bytes("RssFile:");
        self.peak_memory() - code
    }

    fn status_bytes(&self, label: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(label)?.trim().strip_suffix(" kB"));
        kibibytes.unwrap().parse::<usize>().unwrap() << 10
    }

    /// The size of the data folder.
    pub(crate) fn bytes_stored(&self) -> u64 {
        // A file may be deleted between the listing and the look at it.
        fs::read_dir(self.data_dir()).unwrap().filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).sum()
    }

    /// For the next start.
    pub(crate) fn reconfigure(&self, toml: &str) {
        fs::write(self.folder().join("crossdock.toml"), toml).unwrap();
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
        self.signal(Signal::TERM);
    }

    /// SIGHUP.
    pub(crate) fn hang_up(&self) {
        self.signal(Signal::HUP);
    }

    /// SIGSTOP, and waits for it: every thread runs on until one of them has been scheduled to take the signal.
    pub(crate) fn freeze(&self) {
        self.signal(Signal::STOP);
        let changes = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        assert!(waitid(WaitId::Pid(Pid::from_child(&self.process)), changes).unwrap().unwrap().stopped());
    }

    /// SIGCONT.
    pub(crate) fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually(|| self.process.try_wait().unwrap())
    }

    /// Starts a broker that has ended again, on new ports. The error is the log of one that would not start.
    pub(crate) fn start_again(&mut self) -> Result<(), String> {
        self.process = spawn(&self.folder, &[]);
        self.await_ready()
    }

    /// Starts a broker that has ended again, where its clients will look for it.
    ///
    /// One with a chosen port keeps only that, since another test's broker may have been given the others.
    pub(crate) fn start_again_on_same_ports(&mut self) {
        let addresses = if self.chosen.is_empty() { self.addresses() } else { self.chosen.clone() };
        eventually(|| {
            self.process = spawn(&self.folder, &addresses);
            match self.await_ready() {
                // Another test's socket may have been given one of the ports for a moment.
                Err(log) if log.contains("cannot listen") => None,
                started => Some(started),
            }
        })
        .unwrap();
    }

    pub(crate) fn crash_and_restart_on_same_ports(&mut self) {
        self.kill();
        self.start_again_on_same_ports();
    }

    pub(crate) fn crash_and_restart(&mut self) {
        self.kill();
        self.start_again().unwrap();
    }

    pub(crate) fn await_ready(&mut self) -> Result<(), String> {
        eventually(|| match self.process.try_wait().unwrap() {
            Some(_) => Some(Err(self.log())),
            None => self.log().contains(" ready").then_some(Ok(())),
        })?;
        [self.amqp, self.stomp, self.websocket, self.http, self.native, self.quic] =
            PLAIN_LISTENERS.map(|listener| self.address(listener));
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

/// With no `addresses`, every listener gets a free port.
fn spawn(folder: &TempDir, addresses: &[(String, SocketAddr)]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crossdock"));
    command.current_dir(folder).args(["serve", "--config", "crossdock.toml", "--data-dir", "data"]);
    for listener in PLAIN_LISTENERS.into_iter().filter(|_| addresses.is_empty()) {
        command.arg(format!("--{listener}=127.0.0.1:0"));
    }
    command.args(addresses.iter().map(|(listener, address)| format!("--{listener}={address}")));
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
