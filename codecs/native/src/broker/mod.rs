//! The broker's end of a connection: its stages from greeting to goodbye, and its timers.
//!
//! Every call ends the frame that it has opened, because the driver writes the wire between calls.

pub(crate) mod admit;
mod intake;
mod ledger;

use std::fmt::Display;
use std::time::{Duration, Instant};
use std::vec::Drain;

use bytes::BytesMut;
use crossdock_session::{
    Command, Event, EventKind, Heartbeat, Limits, Output, Protocol, Pulse, Reply, RequestId, SessionId,
};
use ledger::{Ledger, Purpose};

use crate::error::{ProtocolError, Result};
use crate::field::Take;
use crate::frame::{HEADER_BYTES, Header, MAX_FRAME_BYTES};
use crate::reader::{Bounds, Reader, Record};
use crate::record::event::{self, DoneRun};
use crate::record::greeting::{Cluster, GREETING, Goodbye, Hello, MAX_EARLY_FRAME_BYTES, Welcome};
use crate::record::request::{QUIET, SEND};
use crate::writer::Writer;

const MIN_HEARTBEAT: Duration = Duration::from_millis(50);
const MAX_HEARTBEAT: Duration = Duration::from_secs(3600);
/// A client is given up after this many intervals of silence.
const MISSED_BEATS: u32 = 3;
/// How many requests a client may make until it has attached.
const MAX_EARLY_REQUESTS: u8 = 8;

/// The native protocol, as the broker speaks it to one client.
pub struct Native {
    reader: Reader,
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Greeting,
    LoggingIn,
    /// Later input waits for the answer to `Attach`, which decides its limits.
    Attaching,
    Open,
    /// The engine is finishing what it has taken.
    Closing,
}

struct Connection {
    stage: Stage,
    limits: Limits,
    /// Until the client has attached.
    login_deadline: Option<Instant>,
    early_requests: u8,
    heartbeat: Heartbeat,
    ledger: Ledger,
    writer: Writer,
    /// Answers that the next event may extend.
    run: Option<DoneRun>,
    eviction: Option<Box<str>>,
    /// Until it has been told.
    cluster: Option<Box<Cluster>>,
}

impl Native {
    /// For a connection that was accepted at `now`.
    pub fn new(now: Instant, limits: Limits) -> Self {
        let connection = Connection {
            stage: Stage::Greeting,
            limits,
            login_deadline: now.checked_add(limits.login_timeout),
            early_requests: 0,
            heartbeat: Heartbeat::new(now, None, None),
            ledger: Ledger::default(),
            writer: Writer::default(),
            run: None,
            eviction: None,
            cluster: None,
        };
        Self { reader: Reader::default(), connection }
    }

    /// For a broker in a cluster.
    #[must_use]
    pub fn telling_of(mut self, cluster: Option<Cluster>) -> Self {
        self.connection.cluster = cluster.map(Box::new);
        self
    }

    fn read_frames(&mut self, now: Instant, input: &mut BytesMut, out: &mut Output) -> Result<()> {
        let spool = out.spool.clone();
        while self.wants_input() {
            let (max_frame, bounds) = match self.connection.stage {
                Stage::Open => (MAX_FRAME_BYTES, intake::bounds(&self.connection.limits)),
                _ => (MAX_EARLY_FRAME_BYTES, Bounds::default()),
            };
            let Some(header) = Header::peek(input, max_frame)? else { break };
            if self.connection.stage != Stage::Open && header.session != SessionId::CONNECTION {
                return Err(ProtocolError::OutOfOrder("log in and attach before using a session"));
            }
            if input.len() < HEADER_BYTES + header.len {
                break;
            }
            self.reader.read_frame(header, input, bounds, spool.as_deref(), |record| {
                self.connection.accept(now, record, out)
            })?;
        }
        Ok(())
    }
}

impl Protocol for Native {
    fn handle_input(&mut self, now: Instant, input: &mut BytesMut, out: &mut Output) {
        self.connection.heartbeat.heard(now);
        match self.read_frames(now, input, out) {
            Ok(()) => {}
            Err(error @ ProtocolError::Version { .. }) => self.connection.refuse(error, out),
            Err(_) if self.connection.stage == Stage::Greeting => {
                let cause = "this port speaks Crossdock's native protocol, and the greeting was not its own";
                self.connection.refuse(cause, out);
            }
            Err(error) => self.connection.refuse(error, out),
        }
    }

    fn wants_input(&self) -> bool {
        let Connection { stage, ledger, limits, .. } = &self.connection;
        !matches!(stage, Stage::Attaching | Stage::Closing) && ledger.has_room(limits.max_uncommitted_size())
    }

    fn handle_events(&mut self, now: Instant, events: Drain<'_, Event>, out: &mut Output) {
        if !self.wants_input() {
            self.connection.heartbeat.heard(now);
        }
        let before = out.wire.len();
        for event in events.as_slice() {
            if !out.finished {
                self.connection.tell(event, out);
            }
        }
        self.connection.flush(out);
        if out.wire.len() > before {
            self.connection.heartbeat.spoke(now);
        }
    }

    fn handle_timeout(&mut self, now: Instant, out: &mut Output) {
        // While it is we who are not listening, the client's silence is not its fault.
        if !self.wants_input() {
            self.connection.heartbeat.heard(now);
        }
        let connection = &mut self.connection;
        if connection.login_deadline.is_some_and(|deadline| deadline <= now) {
            let timeout = connection.limits.login_timeout;
            return connection.refuse(format_args!("the client did not log in and attach within {timeout:?}"), out);
        }
        match connection.heartbeat.check(now) {
            Pulse::Fine => {}
            Pulse::Beat => {
                connection.ledger.trim();
                connection.writer.beat(&mut out.wire);
            }
            Pulse::PeerSilent(time) => connection.refuse(format_args!("the client was silent for {time:.1?}"), out),
        }
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.connection.login_deadline.into_iter().chain(self.connection.heartbeat.deadline()).min()
    }

    fn handle_shutdown(&mut self, _now: Instant, out: &mut Output) {
        match std::mem::replace(&mut self.connection.stage, Stage::Closing) {
            Stage::Open | Stage::Closing => self.connection.ledger.shut_down(&mut out.requests),
            Stage::Greeting | Stage::LoggingIn | Stage::Attaching => self.connection.announce_shutdown(out),
        }
    }

    /// The client may come back at once, and then learns whether it is still let in.
    fn handle_eviction(&mut self, now: Instant, cause: &str, out: &mut Output) {
        self.connection.eviction = Some(cause.into());
        self.handle_shutdown(now, out);
    }
}

impl Connection {
    #[inline(always)]
    fn accept(&mut self, now: Instant, mut record: Record<'_>, out: &mut Output) -> Result<()> {
        match self.stage {
            Stage::Open => {}
            Stage::Greeting => return self.greet(now, &record, out),
            Stage::Closing => return Ok(()),
            _ if self.early_requests == MAX_EARLY_REQUESTS => {
                return Err(ProtocolError::OutOfOrder("the client has made too many requests before attaching"));
            }
            Stage::LoggingIn | Stage::Attaching => self.early_requests += 1,
        }
        let (session, id) = (record.session, record.fields.field()?);
        if record.head.kind & !QUIET != SEND {
            return self.accept_command(id, record, out);
        }
        let fields_len = record.head.fields_len;
        match intake::send(record, &self.limits) {
            Ok(send) => {
                let weight = intake::weight(fields_len - send.message.encoded_properties().len());
                self.ledger.submit_send(session, id, send, weight, &mut out.requests)?;
            }
            Err(error) => self.ledger.fail(session, id, error, &mut out.requests),
        }
        Ok(())
    }

    fn accept_command(&mut self, id: RequestId, record: Record<'_>, out: &mut Output) -> Result<()> {
        let (session, weight) = (record.session, intake::weight(record.head.fields_len));
        match intake::request(id, record, &self.limits) {
            Ok(request) => {
                match request.command {
                    Command::Attach { .. } if self.stage == Stage::LoggingIn => self.stage = Stage::Attaching,
                    Command::Close if session == SessionId::CONNECTION => self.stage = Stage::Closing,
                    _ => {}
                }
                self.ledger.submit(request, weight, &mut out.requests)?;
            }
            Err(error) => self.ledger.fail(session, id, error, &mut out.requests),
        }
        Ok(())
    }

    fn greet(&mut self, now: Instant, record: &Record<'_>, out: &mut Output) -> Result<()> {
        if record.head.kind != GREETING {
            return Err(ProtocolError::Foreign);
        }
        let proposed = Hello::decode(record.fields)?.heartbeat;
        let interval = (!proposed.is_zero()).then(|| proposed.clamp(MIN_HEARTBEAT, MAX_HEARTBEAT));
        self.heartbeat = Heartbeat::new(now, interval, interval.map(|interval| interval * MISSED_BEATS));
        self.stage = Stage::LoggingIn;
        let welcome =
            Welcome { heartbeat: interval.unwrap_or_default(), max_message_size: self.limits.max_message_size };
        self.writer.record(SessionId::CONNECTION, &mut out.wire, |fields| welcome.encode(fields));
        self.flush(out);
        Ok(())
    }

    #[inline]
    fn tell(&mut self, event: &Event, out: &mut Output) {
        let (session, EventKind::Reply(id, reply)) = (event.session, &event.kind) else {
            return self.write(event, out);
        };
        match self.ledger.settle(session, *id, reply) {
            None | Some(Purpose::Send { .. } | Purpose::Other) => self.write(event, out),
            Some(Purpose::Probe) => {}
            Some(Purpose::Failure(error)) => {
                self.write(&Event { session, kind: EventKind::Reply(*id, Reply::Failed(*error)) }, out);
            }
            Some(Purpose::Close) => {
                self.write(event, out);
                out.finished |= session == SessionId::CONNECTION;
            }
            Some(Purpose::Login { is_last }) => {
                if let Some(cluster) = self.cluster.take_if(|_| is_last && !matches!(reply, Reply::Failed(_))) {
                    self.end_run(out);
                    self.writer.record(SessionId::CONNECTION, &mut out.wire, |fields| cluster.encode(fields));
                }
                self.write(event, out);
                if let Reply::Failed(error) = reply {
                    self.refuse(error, out);
                } else if is_last && self.stage == Stage::Attaching {
                    (self.stage, self.login_deadline) = (Stage::Open, None);
                }
            }
            Some(Purpose::Shutdown) => self.announce_shutdown(out),
        }
    }

    #[inline(always)]
    fn write(&mut self, event: &Event, out: &mut Output) {
        let EventKind::Reply(id, Reply::Done) = event.kind else {
            self.end_run(out);
            return event::write(event, &mut self.writer, &mut out.wire);
        };
        if !self.run.as_mut().is_some_and(|run| run.extend(event.session, id)) {
            self.end_run(out);
            self.run = Some(DoneRun { session: event.session, first: id, count: 1 });
        }
    }

    #[inline]
    fn end_run(&mut self, out: &mut Output) {
        if let Some(run) = self.run.take() {
            run.write(&mut self.writer, &mut out.wire);
        }
    }

    fn flush(&mut self, out: &mut Output) {
        self.end_run(out);
        self.writer.flush(&mut out.wire);
    }

    fn refuse(&mut self, cause: impl Display, out: &mut Output) {
        let cause = cause.to_string();
        tracing::info!(cause, "closing a native connection");
        self.say_goodbye(&Goodbye { shutting_down: false, cause: &cause }, out);
    }

    fn announce_shutdown(&mut self, out: &mut Output) {
        let eviction = self.eviction.take();
        let cause = eviction.as_deref().unwrap_or("the broker is shutting down");
        self.say_goodbye(&Goodbye { shutting_down: true, cause }, out);
    }

    fn say_goodbye(&mut self, goodbye: &Goodbye<'_>, out: &mut Output) {
        self.end_run(out);
        self.writer.record(SessionId::CONNECTION, &mut out.wire, |fields| goodbye.encode(fields));
        self.flush(out);
        (self.stage, out.finished) = (Stage::Closing, true);
    }
}
