//! One connection from its first byte to its last: splits frames, hands them to channels, and closes.
//!
//! Every close goes through the engine first. So a client hears of it only after every confirm that it is owed, and
//! once its messages are back in their queues.

use std::time::{Duration, Instant};
use std::vec::Drain;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::connection::{AMQPMethod, Blocked, CloseOk, Unblocked, UpdateSecretOk};
use amq_protocol::types::ShortString;
use bytes::{Buf, BytesMut};
use crossdock_session::{
    Command, Event, EventKind, Heartbeat, Limits, Output, Protocol, Pulse, Reply, Secret, SessionId,
};

use crate::channel::Channels;
use crate::fault::{Code, Ending, Fault};
use crate::frame::{self, Frame};
use crate::handshake::{Handshake, ask, put};
use crate::method::{self, MethodId, Origin};
use crate::peer::Peer;

/// How long a client has to answer our `connection.close`.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

/// The server's side of an AMQP 0-9-1 connection.
#[derive(Debug)]
pub struct Amqp {
    phase: Phase,
    /// When the opening or the closing handshake runs out of time.
    deadline: Option<Instant>,
    heartbeat: Heartbeat,
    /// A frame's end was lost, so nothing more can be parsed.
    garbled: bool,
    peer: Peer,
    channels: Channels,
}

#[derive(Debug)]
enum Phase {
    Opening(Handshake),
    Open,
    /// Events still go out, until the engine answers `Close`.
    Draining(Ending),
    AwaitingCloseOk,
}

impl Amqp {
    pub fn new(now: Instant, limits: Limits) -> Self {
        Self {
            phase: Phase::Opening(Handshake::ProtocolHeader),
            deadline: now.checked_add(limits.login_timeout),
            heartbeat: Heartbeat::new(now, None, None),
            garbled: false,
            peer: Peer::new(limits),
            channels: Channels::default(),
        }
    }

    /// For a client that has shown a certificate, and so may log in by the mechanism `EXTERNAL`.
    #[must_use]
    pub fn offering_external(mut self, has_certificate: bool) -> Self {
        self.peer.has_certificate = has_certificate;
        self
    }

    fn handle_frames(&mut self, now: Instant, input: &mut BytesMut, out: &mut Output) {
        while !out.finished && !self.garbled && self.wants_input() {
            let handled = match Frame::peek(input, self.peer.frame_max) {
                Ok(None) => return,
                Ok(Some(frame)) if frame.channel != 0 && matches!(self.phase, Phase::Open) => {
                    self.channels.take_frame(frame.outline(), input, &mut self.peer, out)
                }
                Ok(Some(frame)) => {
                    let (len, handled) = (frame.len(), self.handle_frame(now, frame, out));
                    input.advance(len);
                    handled
                }
                Err(fault) => {
                    self.garbled = true;
                    Err(fault)
                }
            };
            if let Err(fault) = handled {
                self.fail(now, fault, out);
            }
        }
        if self.garbled {
            input.clear();
        }
    }

    /// Takes any frame but those of an open connection's channels.
    fn handle_frame(&mut self, now: Instant, frame: Frame<'_>, out: &mut Output) -> Result<(), Fault> {
        let closing = matches!(self.phase, Phase::Draining(_) | Phase::AwaitingCloseOk);
        match (frame.kind, frame.channel) {
            (frame::METHOD, 0) => {
                let (id, _) = MethodId::split(frame.payload)?;
                self.handle_method(now, id, frame.payload, out).map_err(|fault| fault.during(id))
            }
            (frame::HEARTBEAT, 0) => Ok(()),
            _ if closing => Ok(()),
            (_, 0) => Err(Code::UnexpectedFrame.because("content cannot be sent on channel 0")),
            (_, channel) => Err(Code::ChannelError.because(format_args!("channel {channel} is used before open-ok"))),
        }
    }

    fn handle_method(&mut self, now: Instant, id: MethodId, payload: &[u8], out: &mut Output) -> Result<(), Fault> {
        match (&mut self.phase, id) {
            (Phase::Opening(_) | Phase::AwaitingCloseOk, MethodId::CONNECTION_CLOSE) => {
                put(&mut out.wire, AMQPMethod::CloseOk(CloseOk {}));
                out.finished = true;
            }
            (Phase::Opening(handshake), _) => {
                handshake.handle_method(now, payload, &mut self.peer, &mut self.heartbeat, out)?;
            }
            (Phase::Open, _) => match method::decode(payload)?.0 {
                AMQPClass::Connection(AMQPMethod::Close(close)) => {
                    tracing::debug!(code = close.reply_code, text = ?close.reply_text.as_str(), "the client closes");
                    self.drain(Ending { fault: None, client_closed: true }, out);
                }
                AMQPClass::Connection(AMQPMethod::UpdateSecret(update)) => {
                    ask(id, Command::UpdateSecret(Secret(update.new_secret.as_bytes().to_vec())), out);
                }
                // Clients may send these too, and RabbitMQ does not slow down for them either.
                AMQPClass::Connection(AMQPMethod::Blocked(_) | AMQPMethod::Unblocked(_)) => {
                    tracing::debug!("ignoring the client's notice that it is blocked or unblocked");
                }
                AMQPClass::Connection(_) => return Err(id.unexpected("on an open connection")),
                _ => return Err(Code::ChannelError.because(format_args!("{id} needs a channel other than 0"))),
            },
            (Phase::Draining(ending), MethodId::CONNECTION_CLOSE) => ending.client_closed = true,
            (Phase::AwaitingCloseOk, MethodId::CONNECTION_CLOSE_OK) => out.finished = true,
            (Phase::Draining(_) | Phase::AwaitingCloseOk, _) => {}
        }
        Ok(())
    }

    fn handle_own_event(&mut self, now: Instant, event: EventKind, out: &mut Output) -> Result<(), Fault> {
        match event {
            EventKind::Reply(id, reply) => return self.handle_reply(now, id.into(), reply, out),
            EventKind::Blocked(reason) if self.peer.capabilities.connection_blocked => {
                put(&mut out.wire, AMQPMethod::Blocked(Blocked { reason: ShortString::truncated(reason) }));
            }
            EventKind::Unblocked if self.peer.capabilities.connection_blocked => {
                put(&mut out.wire, AMQPMethod::Unblocked(Unblocked {}));
            }
            _ => {}
        }
        Ok(())
    }

    fn handle_reply(&mut self, now: Instant, origin: Origin, reply: Reply, out: &mut Output) -> Result<(), Fault> {
        match (&mut self.phase, reply) {
            (Phase::Opening(handshake), reply) => {
                if handshake.handle_reply(reply, &mut out.wire)? {
                    (self.phase, self.deadline) = (Phase::Open, None);
                }
            }
            (Phase::Draining(ending), _) if origin == Origin::Method(MethodId::CONNECTION_CLOSE) => {
                let ending = std::mem::take(ending);
                self.channels.flush_confirms(&mut out.wire);
                self.channels = Channels::default();
                self.say_goodbye(now, ending, out);
            }
            (_, Reply::Failed(error)) => {
                return Err(Code::NotAllowed.because(error).during(MethodId::CONNECTION_UPDATE_SECRET));
            }
            _ => put(&mut out.wire, AMQPMethod::UpdateSecretOk(UpdateSecretOk {})),
        }
        Ok(())
    }

    #[cold]
    fn fail(&mut self, now: Instant, fault: Fault, out: &mut Output) {
        if matches!(self.phase, Phase::Opening(_) | Phase::Open) {
            tracing::warn!(cause = ?fault.text(), "closing the connection");
        }
        // The specification has a refused login end in a bare hang-up.
        let refused_login = matches!(self.phase, Phase::Opening(Handshake::LoggedIn));
        if refused_login && !self.peer.capabilities.authentication_failure_close {
            out.finished = true;
        } else {
            self.close(now, fault, out);
        }
    }

    fn close(&mut self, now: Instant, fault: Fault, out: &mut Output) {
        let ending = Ending { fault: Some(fault), client_closed: false };
        match self.phase {
            Phase::Opening(Handshake::ProtocolHeader) => out.finished = true,
            Phase::Opening(_) => self.say_goodbye(now, ending, out),
            Phase::Open => self.drain(ending, out),
            Phase::Draining(_) | Phase::AwaitingCloseOk => {}
        }
    }

    fn drain(&mut self, ending: Ending, out: &mut Output) {
        ask(MethodId::CONNECTION_CLOSE, Command::Close, out);
        self.peer.leaving = true;
        self.phase = Phase::Draining(ending);
    }

    fn say_goodbye(&mut self, now: Instant, ending: Ending, out: &mut Output) {
        if let Some(fault) = ending.fault {
            frame::put_method(&mut out.wire, 0, fault.into_connection_close());
        }
        if ending.client_closed {
            put(&mut out.wire, AMQPMethod::CloseOk(CloseOk {}));
            // Some clients report an error if the end of the stream comes right behind the answer.
            (out.finished, out.peer_hangs_up) = (true, true);
        }
        self.phase = Phase::AwaitingCloseOk;
        self.deadline = Some(now + CLOSE_TIMEOUT);
        self.heartbeat = Heartbeat::new(now, None, None);
    }

    fn note_output(&mut self, now: Instant, len_before: usize, out: &Output) {
        if out.wire.len() > len_before {
            self.heartbeat.spoke(now);
        }
    }
}

impl Protocol for Amqp {
    fn handle_input(&mut self, now: Instant, input: &mut BytesMut, out: &mut Output) {
        self.heartbeat.heard(now);
        if let Phase::Opening(handshake @ Handshake::ProtocolHeader) = &mut self.phase {
            handshake.handle_header(input, &self.peer, out);
            if *handshake == Handshake::ProtocolHeader {
                return;
            }
        }
        let len_before = out.wire.len();
        self.handle_frames(now, input, out);
        self.note_output(now, len_before, out);
    }

    fn wants_input(&self) -> bool {
        match self.phase {
            Phase::Opening(handshake) => !handshake.awaits_engine(),
            Phase::Open => !self.channels.is_backlogged(),
            Phase::Draining(_) | Phase::AwaitingCloseOk => true,
        }
    }

    fn handle_events(&mut self, now: Instant, events: Drain<'_, Event>, out: &mut Output) {
        let len_before = out.wire.len();
        for Event { session, kind } in events {
            if out.finished || matches!(self.phase, Phase::AwaitingCloseOk) {
                break;
            }
            let handled = match session {
                SessionId::CONNECTION => self.handle_own_event(now, kind, out),
                _ => self.channels.handle_event(session, kind, &mut self.peer, out),
            };
            if let Err(fault) = handled {
                self.fail(now, fault, out);
            }
        }
        self.channels.flush_confirms(&mut out.wire);
        self.note_output(now, len_before, out);
    }

    fn handle_timeout(&mut self, now: Instant, out: &mut Output) {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            if matches!(self.phase, Phase::Opening(_)) {
                let cause = format!("the connection was not opened within {:?}", self.peer.limits.login_timeout);
                self.fail(now, Code::ConnectionForced.because(cause), out);
            }
            out.finished = true;
            return;
        }
        match self.heartbeat.check(now) {
            Pulse::Fine => {}
            Pulse::Beat => frame::put_heartbeat(&mut out.wire),
            // Section 4.2.7: no closing handshake with a peer that is taken for dead.
            Pulse::PeerSilent(silence) => {
                tracing::warn!(?silence, "closing the connection: the client has missed its heartbeats");
                out.finished = true;
            }
        }
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.deadline.into_iter().chain(self.heartbeat.deadline()).min()
    }

    fn handle_shutdown(&mut self, now: Instant, out: &mut Output) {
        self.close(now, Code::ConnectionForced.because("broker forced connection closure with reason 'shutdown'"), out);
    }

    fn handle_eviction(&mut self, now: Instant, cause: &str, out: &mut Output) {
        self.close(now, Code::ConnectionForced.because(cause), out);
    }

    fn handle_loss(&mut self, now: Instant, cause: &str, out: &mut Output) {
        let fault = match &mut self.phase {
            Phase::AwaitingCloseOk => return,
            Phase::Draining(ending) => ending.fault.take(),
            Phase::Opening(_) | Phase::Open => None,
        };
        self.channels = Channels::default();
        // A client that is closing gets no close-ok, which would say that all it had sent was safe.
        let fault = fault.or_else(|| Some(Code::ConnectionForced.because(cause)));
        self.say_goodbye(now, Ending { fault, client_closed: false }, out);
    }
}
