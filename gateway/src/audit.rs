//! The audit log: who logged in, who was refused, and who changed what. Each record is one line of JSON.
//!
//! A thread of its own writes the file, so a slow disk holds up no client. What it cannot write goes to the ordinary
//! log, as everything does when there is no file.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::SystemTime;

use crossdock_engine::Peer;
use crossdock_engine::access::Principal;
use parking_lot::RwLock;
use serde::Serialize;

use crate::ConfigError;
use crate::config::Given;

const MAX_WAITING_LINES: usize = 4096;
/// A stranger chooses the name that is refused.
const MAX_TEXT_BYTES: usize = 1024;

#[derive(Default)]
pub(crate) struct Audit(RwLock<Option<Writer>>);

#[derive(Default, Serialize)]
struct Record<'a> {
    time: String,
    action: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vhost: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

impl<'a> Record<'a> {
    fn by(user: &'a str, peer: &'a Peer, action: &'a str) -> Self {
        Self { action, user: Some(clip(user)), peer: peer.address, protocol: Some(peer.protocol), ..Self::default() }
    }
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

impl Audit {
    pub(crate) fn login_accepted(&self, who: &Principal, peer: &Peer, method: &str) {
        self.write(Record { method: Some(method), ..Record::by(&who.name, peer, "accept login") });
    }

    pub(crate) fn login_refused(&self, user: &str, peer: &Peer, reason: &str) {
        self.write(Record { reason: Some(clip(reason)), ..Record::by(user, peer, "refuse login") });
    }

    /// `action` is a few fixed words, such as `delete queue`. `object` may be a user's own text.
    pub(crate) fn change(&self, who: &Principal, peer: &Peer, action: &str, host: Option<&str>, object: &str) {
        self.write(Record { vhost: host.map(clip), object: Some(clip(object)), ..Record::by(&who.name, peer, action) });
    }

    pub(crate) fn reload(&self, mistake: Option<&str>) {
        let action = if mistake.is_some() { "refuse reload" } else { "reload" };
        self.write(Record { action, reason: mistake, ..Record::default() });
    }

    /// Blocks until the earlier file has all its lines.
    pub(crate) fn switch_to(&self, writer: Option<Writer>) {
        let earlier = std::mem::replace(&mut *self.0.write(), writer);
        if let Some(Writer { lines, thread }) = earlier {
            drop(lines);
            // A panic has been reported.
            let _ = thread.join();
        }
    }

    fn write(&self, record: Record<'_>) {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let line = serde_json::to_string(&Record { time, ..record }).expect("a record is only text");
        let left_over = match &*self.0.read() {
            Some(writer) => match writer.lines.try_send(line) {
                Ok(()) => return,
                Err(TrySendError::Full(line) | TrySendError::Disconnected(line)) => line,
            },
            None => line,
        };
        tracing::info!(target: "audit", "audit {left_over}");
    }
}

pub(crate) struct Writer {
    lines: SyncSender<String>,
    thread: JoinHandle<()>,
}

impl Writer {
    pub(crate) fn open(path: &Given<PathBuf>) -> Result<Self, ConfigError> {
        let unusable = |error| path.mistake(format!("cannot write to {}: {error}", path.value.display()));
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path.value).map_err(unusable)?;
        let (lines, waiting) = sync_channel(MAX_WAITING_LINES);
        let thread = thread::Builder::new().name("crossdock-audit".into()).spawn(move || append(file, waiting));
        Ok(Self { lines, thread: thread.map_err(unusable)? })
    }
}

fn append(mut file: File, lines: Receiver<String>) {
    for line in lines {
        if let Err(error) = file.write_all(format!("{line}\n").as_bytes()) {
            tracing::error!(target: "audit", %error, "cannot write to the audit file: {line}");
        }
    }
}

/// Makes no file.
pub(crate) fn check(path: &Given<PathBuf>) -> Result<(), ConfigError> {
    let folder = path.value.parent().filter(|folder| *folder != Path::new(""));
    match folder.filter(|folder| !folder.is_dir()) {
        Some(missing) => Err(path.mistake(format!("there is no folder {}", missing.display()))),
        None if path.value.is_dir() => Err(path.mistake("this is a folder; name a file in it")),
        None => Ok(()),
    }
}
