//! One connection from its first byte to its last: splits frames, hands them to sessions, and closes.
//!
//! Every close goes through the engine first. So a client hears of it only after every outcome that it is owed, and once
//! its messages are back in their queues.

use std::time::{Duration, Instant};
use std::vec::Drain;

use bytes::{Buf, BytesMut};
use crossdock_message::Timestamp;
use crossdock_session::{Command, Event, EventKind, Heartbeat, Limits, Output, Protocol, Pulse, Reply, SessionId};

use crate::encoding::descriptor::CLOSE;
use crate::encoding::{Item, Put};
use crate::fault::{Condition, Fault};
use crate::frame::{self, Frame};
use crate::greeting::{Greeting, IDLE_TIMEOUT, ask};
use crate::session::Sessions;

/// How long a client has to answer our `close`.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
/// A JMS client logs in when its connection is made, and sends `open` only when that is first used.
const OPEN_TIMEOUT: Duration = Duration::from_secs(600);
/// Room for a token.
const MAX_GREETING_FRAME_BYTES: u32 = 32 * 1024;
const QUICKEST_BEAT: Duration = Duration::from_millis(10);

/// The server's side of an AMQP 1.0 connection.
pub struct Amqp1 {
    phase: Phase,
    /// When the opening or the closing runs out of time.
    deadline: Option<Instant>,
    heartbeat: Heartbeat,
    has_certificate: bool,
    /// A frame's end was lost, so nothing more can be parsed.
    is_garbled: bool,
    sessions: Sessions,
}

enum Phase {
    Greeting(Greeting),
    Open,
    /// Events still go out, until the engine answers `Close`. There is no fault if the client has asked to close.
    Draining(Option<Fault>),
    AwaitingClose,
}

impl Amqp1 {
    pub fn new(now: Instant, limits: Limits) -> Self {
        Self {
            phase: Phase::Greeting(Greeting::FirstHeader),
            deadline: now.checked_add(limits.login_timeout),
            heartbeat: Heartbeat::new(now, None, None),
            has_certificate: false,
            is_garbled: false,
            sessions: Sessions::new(limits),
        }
    }

    /// For a client that has shown a certificate, and so may log in by the mechanism `EXTERNAL`.
    #[must_use]
    pub fn offering_external(self, has_certificate: bool) -> Self {
        Self { has_certificate, ..self }
    }

    /// Without the time of day, a message's `ttl` is passed on whole. `clock` is asked only for one that has any.
    #[must_use]
    pub fn counting_down_by(mut self, clock: fn() -> Timestamp) -> Self {
        self.sessions.set_clock(clock);
        self
    }

    /// Tells whether it has taken anything.
    fn take_frame(&mut self, now: Instant, input: &mut BytesMut, out: &mut Output) -> Result<bool, Fault> {
        let most = match &mut self.phase {
            Phase::Greeting(greeting) if greeting.awaits_header() => {
                greeting.handle_header(input, self.has_certificate, out);
                return Ok(!greeting.awaits_header());
            }
            Phase::Greeting(_) => MAX_GREETING_FRAME_BYTES,
            _ => frame::MAX_BYTES,
        };
        let Some(frame) = Frame::peek(input, most).inspect_err(|_| self.is_garbled = true)? else { return Ok(false) };
        let (len, handled) =
            (frame.len, if frame.body.is_empty() { Ok(()) } else { self.handle_frame(now, frame, out) });
        input.advance(len);
        handled.map(|()| true)
    }

    fn handle_frame(&mut self, now: Instant, frame: Frame<'_>, out: &mut Output) -> Result<(), Fault> {
        let mut payload = frame.body;
        let performative = Item::take(&mut payload)?;
        let is_close = performative.descriptor == Some(CLOSE);
        match &mut self.phase {
            Phase::Open if frame.is_sasl => return Err(Condition::FRAMING_ERROR.because("SASL is over")),
            Phase::Open if is_close => {
                self.sessions.give_back_all(out);
                self.drain(None, out);
            }
            Phase::Open => self.sessions.handle_frame(frame.channel, performative, payload, out)?,
            Phase::Greeting(greeting) if frame.is_sasl => {
                greeting.handle_sasl(performative, self.has_certificate, out)?
            }
            Phase::Greeting(greeting) => {
                let terms = greeting.handle_open(performative, out)?;
                let beat = terms.idle_timeout.map(|timeout| (timeout / 2).max(QUICKEST_BEAT));
                self.heartbeat = Heartbeat::new(now, beat, Some(2 * IDLE_TIMEOUT));
                self.sessions.agree_to(terms);
            }
            Phase::AwaitingClose => out.finished |= is_close,
            Phase::Draining(_) => {}
        }
        Ok(())
    }

    fn handle_reply(&mut self, now: Instant, reply: Reply, out: &mut Output) -> Result<(), Fault> {
        match &mut self.phase {
            Phase::Greeting(greeting) => {
                if greeting.handle_reply(reply, &mut out.wire)? {
                    (self.phase, self.deadline) = (Phase::Open, None);
                } else {
                    self.deadline = Some(now + OPEN_TIMEOUT);
                }
            }
            Phase::Draining(fault) => {
                let fault = fault.take();
                self.sessions.flush(out);
                self.say_goodbye(now, fault, out);
            }
            Phase::Open | Phase::AwaitingClose => {}
        }
        Ok(())
    }

    #[cold]
    fn fail(&mut self, now: Instant, fault: Fault, out: &mut Output) {
        if matches!(self.phase, Phase::Greeting(_) | Phase::Open) {
            tracing::warn!(cause = ?fault.description, "closing the connection");
        }
        self.close(now, fault, out);
    }

    fn close(&mut self, now: Instant, fault: Fault, out: &mut Output) {
        match self.phase {
            Phase::Greeting(greeting) => {
                greeting.refuse(&mut out.wire);
                if greeting.is_past_sasl() { self.say_goodbye(now, Some(fault), out) } else { out.finished = true }
            }
            Phase::Open => self.drain(Some(fault), out),
            Phase::Draining(_) | Phase::AwaitingClose => {}
        }
    }

    fn drain(&mut self, fault: Option<Fault>, out: &mut Output) {
        self.sessions.stop_asking();
        ask(Command::Close, out);
        self.phase = Phase::Draining(fault);
    }

    fn say_goodbye(&mut self, now: Instant, fault: Option<Fault>, out: &mut Output) {
        frame::put(&mut out.wire, 0, CLOSE, |put| _ = put.optional(fault.as_ref(), Put::fault));
        (out.finished, out.peer_hangs_up) = (fault.is_none(), fault.is_none());
        self.sessions.clear();
        (self.phase, self.deadline) = (Phase::AwaitingClose, Some(now + CLOSE_TIMEOUT));
        self.heartbeat = Heartbeat::new(now, None, None);
    }

    fn end_turn(&mut self, now: Instant, len_before: usize, out: &mut Output) {
        self.sessions.flush(out);
        if out.wire.len() != len_before {
            self.heartbeat.spoke(now);
        }
    }
}

impl Protocol for Amqp1 {
    fn handle_input(&mut self, now: Instant, input: &mut BytesMut, out: &mut Output) {
        self.heartbeat.heard(now);
        let len_before = out.wire.len();
        while !out.finished && !self.is_garbled && self.wants_input() {
            match self.take_frame(now, input, out) {
                Ok(true) => {}
                Ok(false) => break,
                Err(fault) => self.fail(now, fault, out),
            }
        }
        if self.is_garbled {
            input.clear();
        }
        self.end_turn(now, len_before, out);
    }

    fn wants_input(&self) -> bool {
        match self.phase {
            Phase::Greeting(greeting) => !greeting.awaits_engine(),
            Phase::Open => !self.sessions.awaits_engine(),
            Phase::Draining(_) | Phase::AwaitingClose => true,
        }
    }

    fn handle_events(&mut self, now: Instant, events: Drain<'_, Event>, out: &mut Output) {
        let len_before = out.wire.len();
        for Event { session, kind } in events {
            let handled = match (session, kind) {
                _ if out.finished || matches!(self.phase, Phase::AwaitingClose) => break,
                (SessionId::CONNECTION, EventKind::Reply(_, reply)) => self.handle_reply(now, reply, out),
                // A client that is blocked finds that it is not read.
                (SessionId::CONNECTION, _) => Ok(()),
                (session, kind) => self.sessions.handle_event(session, kind, out),
            };
            if let Err(fault) = handled {
                self.fail(now, fault, out);
            }
        }
        self.end_turn(now, len_before, out);
    }

    fn handle_timeout(&mut self, now: Instant, out: &mut Output) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            self.fail(now, Condition::FORCED.because("the connection was not opened in time"), out);
            out.finished = true;
            return;
        }
        if !self.wants_input() {
            // Its beats may be waiting unread.
            self.heartbeat.heard(now);
        }
        match self.heartbeat.check(now) {
            Pulse::Fine => {}
            // Nothing may come before our `open`.
            Pulse::Beat if matches!(self.phase, Phase::Greeting(_)) => {}
            Pulse::Beat => frame::put_heartbeat(&mut out.wire),
            Pulse::PeerSilent(silence) => {
                tracing::warn!(?silence, "closing the connection: the client has been idle too long");
                let fault = Condition::LIMIT_EXCEEDED.because(format_args!("nothing has come for {silence:.0?}"));
                self.say_goodbye(now, Some(fault), out);
                out.finished = true;
            }
        }
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.deadline.into_iter().chain(self.heartbeat.deadline()).min()
    }

    fn handle_shutdown(&mut self, now: Instant, out: &mut Output) {
        self.close(now, Condition::FORCED.because("the broker is stopping"), out);
    }

    fn handle_eviction(&mut self, now: Instant, cause: &str, out: &mut Output) {
        self.close(now, Condition::FORCED.because(cause), out);
    }

    fn handle_loss(&mut self, now: Instant, cause: &str, out: &mut Output) {
        let fault = Condition::FORCED.because(cause);
        match &mut self.phase {
            Phase::AwaitingClose => {}
            Phase::Greeting(_) => self.close(now, fault, out),
            // Even a client that is closing gets an error, or it would take all that it has sent to be safe.
            Phase::Draining(earlier) => {
                let fault = earlier.take().unwrap_or(fault);
                self.say_goodbye(now, Some(fault), out);
            }
            Phase::Open => self.say_goodbye(now, Some(fault), out),
        }
    }
}
