//! The task behind a connection: writes frames, matches receipts, keeps the heart-beats, and says whose fault a break is.
//!
//! It never stops reading, so a broker that is slow to read cannot hold up receipts. Only a message's own receipt
//! confirms it: ActiveMQ goes on after an ERROR, so a later receipt says nothing of an earlier frame.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use crossdock_session::{Heartbeat, Pulse};
use crossdock_stomp::client_side::{BrokerFrame, BrokerReader, Kind};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::dialect::Dialect;
use crate::Failure;
use crate::address::Socket;

const BUFFER_BYTES: usize = 64 * 1024;
/// How long the broker's last words may take, once the connection is known to be ending.
const LAST_WORDS: Duration = Duration::from_secs(2);
const MAX_CAUSE_BYTES: usize = 500;
/// A restart explains one fruitless connection, and bad luck two.
const HANG_UPS_TO_SUSPECT: u32 = 3;

/// In lower case, what brokers say when the fault is no message's.
const NOT_A_MESSAGES_FAULT: [&str; 11] = [
    "is shutting down",
    "being stopped",
    "being shutdown",
    "brokerstoppedexception",
    "server is stopping",
    "server not started",
    "connection_forced",
    "outcome unknown",
    "nothing received for",
    "did not receive data from",
    "inactive for too",
];

/// How many connections in a row the broker has dropped without a word, with messages sent and none confirmed.
pub(super) type HangUps = Arc<AtomicU32>;

pub(super) struct Outgoing {
    pub(super) bytes: Bytes,
    pub(super) waiter: Option<Waiter>,
}

pub(super) struct Waiter {
    pub(super) receipt: u64,
    pub(super) is_suspect: bool,
    pub(super) reply: oneshot::Sender<Result<(), Failure>>,
}

enum End {
    Blameless(String),
    /// An ERROR that names no frame.
    Accused(String),
    HungUp(String),
}

pub(super) struct Driver {
    dialect: Dialect,
    heartbeat: Heartbeat,
    deliveries: mpsc::Sender<BrokerFrame>,
    broken: Arc<OnceLock<String>>,
    hang_ups: HangUps,
    waiters: BTreeMap<u64, Waiter>,
    /// The broker has confirmed or refused a message.
    has_judged: bool,
    /// Set once nothing more is to be written.
    ends_at: Option<Instant>,
}

impl Driver {
    pub(super) fn new(
        dialect: Dialect,
        heartbeat: Heartbeat,
        deliveries: mpsc::Sender<BrokerFrame>,
        broken: Arc<OnceLock<String>>,
        hang_ups: HangUps,
    ) -> Self {
        let waiters = BTreeMap::new();
        Self { dialect, heartbeat, deliveries, broken, hang_ups, waiters, has_judged: false, ends_at: None }
    }

    pub(super) async fn run(
        mut self,
        socket: Box<dyn Socket>,
        reader: BrokerReader,
        input: BytesMut,
        mut outgoing: mpsc::Receiver<Outgoing>,
    ) {
        let Err(end) = self.exchange(socket, reader, input, &mut outgoing).await;
        let is_fruitless = !self.has_judged && self.waiters.values().any(|waiter| waiter.is_suspect);
        let (cause, suspects) = match end {
            End::Blameless(cause) => (cause, false),
            End::Accused(cause) => (cause, true),
            End::HungUp(cause) => {
                (cause, is_fruitless && self.hang_ups.fetch_add(1, Ordering::Relaxed) >= HANG_UPS_TO_SUSPECT - 1)
            }
        };
        let cause = self.broken.get_or_init(|| cause);
        for Waiter { is_suspect, reply, .. } in self.waiters.into_values() {
            let failure = if suspects && is_suspect { Failure::Suspected } else { Failure::Outage };
            reply.send(Err(failure(cause.clone()))).ok();
        }
    }

    async fn exchange(
        &mut self,
        socket: Box<dyn Socket>,
        mut reader: BrokerReader,
        mut input: BytesMut,
        outgoing: &mut mpsc::Receiver<Outgoing>,
    ) -> Result<Infallible, End> {
        let (mut from_broker, mut to_broker) = tokio::io::split(socket);
        let (mut output, mut is_flushed) = (BytesMut::new(), true);
        loop {
            let unreadable = |error| End::Blameless(format!("cannot read the broker's frames: {error}"));
            while let Some(frame) = reader.read(&mut input).map_err(unreadable)? {
                self.handle(frame)?;
            }
            let hung_up = |how: &str| End::HungUp(format!("the broker {how}"));
            if self.broken.get().is_some() && self.waiters.is_empty() {
                return Err(hung_up("ended the connection"));
            }
            input.reserve(BUFFER_BYTES / 4);
            let (writes, due) =
                (self.ends_at.is_none(), self.ends_at.or(self.heartbeat.deadline().map(Instant::from_std)));
            tokio::select! {
                biased;
                written = write_some(&mut to_broker, &mut output), if writes && !is_flushed => match written {
                    Ok(done) => {
                        is_flushed = done;
                        self.heartbeat.spoke(Instant::now().into_std());
                    }
                    // An ERROR that says why may be waiting to be read.
                    Err(_) => self.ends_at = Some(Instant::now() + LAST_WORDS),
                },
                Some(first) = outgoing.recv(), if writes && output.len() < BUFFER_BYTES => {
                    let mut next = Some(first);
                    while let Some(Outgoing { bytes, waiter }) = next {
                        self.waiters.extend(waiter.map(|waiter| (waiter.receipt, waiter)));
                        if output.is_empty() { output = bytes.into() } else { output.extend_from_slice(&bytes) }
                        next = if output.len() < BUFFER_BYTES { outgoing.try_recv().ok() } else { None };
                    }
                    is_flushed = false;
                }
                read = from_broker.read_buf(&mut input) => match read {
                    Ok(0) => return Err(hung_up("hung up")),
                    Ok(_) => self.heartbeat.heard(Instant::now().into_std()),
                    Err(error) => return Err(hung_up(&format!("is gone: {error}"))),
                },
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    match self.heartbeat.check(Instant::now().into_std()) {
                        _ if !writes => return Err(hung_up("stopped reading")),
                        Pulse::Beat if is_flushed => (output, is_flushed) = ("\n".into(), false),
                        Pulse::Beat | Pulse::Fine => {}
                        Pulse::PeerSilent(time) => {
                            return Err(End::Blameless(format!("the broker has been silent for {} s", time.as_secs())));
                        }
                    }
                }
            }
        }
    }

    fn handle(&mut self, frame: BrokerFrame) -> Result<(), End> {
        match frame.kind {
            Kind::Message => self.deliveries.try_send(frame).map_err(|_| {
                End::Blameless("the broker sent far more messages than were asked for; it ignores the prefetch".into())
            }),
            Kind::Receipt => {
                if let Some(waiter) = self.take_waiter(&frame) {
                    waiter.reply.send(Ok(())).ok();
                }
                Ok(())
            }
            Kind::Error => self.handle_error(&frame),
            Kind::Connected => Err(End::Blameless("the broker sent CONNECTED twice".into())),
        }
    }

    fn handle_error(&mut self, frame: &BrokerFrame) -> Result<(), End> {
        let cause = cause_of(frame);
        // Quoted text may be a message's own.
        let own_words = cause.split('"').step_by(2).collect::<String>().to_lowercase();
        let cause = format!("{} said: {cause}", self.dialect);
        // Whatever follows a refusal that ends the connection is its consequence.
        if self.broken.get().is_some() || NOT_A_MESSAGES_FAULT.iter().any(|phrase| own_words.contains(phrase)) {
            return Err(End::Blameless(cause));
        }
        let Some(waiter) = self.take_waiter(frame) else { return Err(End::Accused(cause)) };
        if !waiter.is_suspect {
            return Err(End::Blameless(cause));
        }
        // ActiveMQ stores the messages that follow, so to leave now would double them. The others hang up.
        if self.dialect != Dialect::ActiveMq {
            self.broken.get_or_init(|| cause.clone());
            self.ends_at = Some(Instant::now() + LAST_WORDS);
        }
        waiter.reply.send(Err(Failure::Refused(cause))).ok();
        Ok(())
    }

    fn take_waiter(&mut self, frame: &BrokerFrame) -> Option<Waiter> {
        let waiter = self.waiters.remove(&frame.header("receipt-id")?.trim().parse().ok()?)?;
        if waiter.is_suspect && !self.has_judged {
            self.has_judged = true;
            self.hang_ups.store(0, Ordering::Relaxed);
        }
        Some(waiter)
    }
}

/// True once everything has been flushed. Nothing is lost if it is cancelled.
async fn write_some(socket: &mut (impl AsyncWrite + Unpin), output: &mut BytesMut) -> io::Result<bool> {
    if output.is_empty() {
        return socket.flush().await.map(|()| true);
    }
    match socket.write_buf(output).await? {
        0 => Err(io::ErrorKind::WriteZero.into()),
        _ => Ok(false),
    }
}

/// An ERROR in one short line. ActiveMQ's body is a stack trace, and RabbitMQ's `message` is only a code.
pub(super) fn cause_of(error: &BrokerFrame) -> String {
    let summary = error.header("message").unwrap_or_default().trim();
    let body = String::from_utf8_lossy(&error.body[..error.body.len().min(2 * MAX_CAUSE_BYTES)]);
    let mut cause = match body.lines().map(str::trim).find(|line| !line.is_empty()) {
        None if summary.is_empty() => "ERROR, with no cause".to_owned(),
        None => summary.to_owned(),
        Some(detail) if detail.to_lowercase().contains(&summary.to_lowercase()) => detail.to_owned(),
        Some(detail) if summary.contains(detail) => summary.to_owned(),
        Some(detail) => format!("{summary}: {detail}"),
    };
    cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
    cause.replace(char::is_control, " ")
}
