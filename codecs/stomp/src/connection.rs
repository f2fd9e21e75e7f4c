//! The life of a connection, from CONNECT to its last frame.
//!
//! That last frame waits until the engine has closed the connection. So it follows every receipt that was earned and
//! every message that was taken from a queue, and a client that has read it can count on its work being durable.

use std::time::Instant;
use std::vec::Drain;

use bytes::BytesMut;
use crossdock_session::{
    Command, Event, EventKind, Heartbeat, Limits, Output, Protocol, Pulse, Reply, RequestId, SessionId,
};

use crate::client::{Client, Goodbye};
use crate::escape::Version;
use crate::fault::{Failure, Fault, quote};
use crate::login::{self, Terms};
use crate::reader::Reader;
use crate::receipts::write_receipt;
use crate::requests::{Purpose, SESSION};
use crate::settings::Settings;

/// The broker's side of one STOMP connection.
#[derive(Debug)]
pub struct Stomp {
    stage: Stage,
    version: Version,
    limits: Limits,
    accepted_at: Instant,
    heartbeat: Heartbeat,
    reader: Reader,
    client: Client,
}

#[derive(Debug)]
enum Stage {
    AwaitingConnect,
    LoggingIn(Terms),
    Open,
    Closing(LastWord),
    Finished,
}

#[derive(Debug)]
enum LastWord {
    /// The answer to DISCONNECT.
    Receipt(Option<Vec<u8>>),
    /// Nothing is wrong with the frames that the engine has yet to answer.
    Error(Box<Failure>),
    /// The engine has turned a frame down. Receipts are cumulative, so no later frame may get one.
    Refusal(Box<Failure>),
}

impl Stomp {
    /// `now` is when the socket was accepted.
    pub fn new(now: Instant, limits: Limits, settings: Settings) -> Self {
        Self {
            stage: Stage::AwaitingConnect,
            version: Version::V1_0,
            limits,
            accepted_at: now,
            heartbeat: Heartbeat::new(now, None, None),
            reader: Reader::new(limits.max_message_size),
            client: Client::new(settings),
        }
    }

    /// False if the next frame has not all arrived.
    fn read_frame(&mut self, input: &mut BytesMut, out: &mut Output) -> Result<bool, Box<Failure>> {
        if matches!(self.stage, Stage::AwaitingConnect) {
            let greeting = self.reader.read(input, None, |head, _| login::connect(head, &mut out.requests))?;
            let Some((terms, client_id)) = greeting else { return Ok(false) };
            self.client.subscriptions.client_id = client_id;
            self.version = terms.version;
            self.reader.set_version(terms.version);
            self.stage = Stage::LoggingIn(terms);
            return Ok(true);
        }
        let (spool, requests) = (out.spool.as_deref(), &mut out.requests);
        match self.reader.read(input, spool, |head, payload| self.client.handle_frame(head, payload, requests))? {
            Some(Some(Goodbye { receipt })) => self.close(LastWord::Receipt(receipt), out),
            Some(None) => {}
            None => return Ok(false),
        }
        Ok(true)
    }

    fn handle_reply(&mut self, now: Instant, id: RequestId, reply: Reply, out: &mut Output) {
        let purpose = Purpose::from(id);
        let fault = match reply {
            Reply::Refused(error) | Reply::Failed(error) => Fault::Engine(error),
            Reply::Returned(message) => Fault::NoSuchQueue(quote(message.annotations().routing_key.as_str())),
            _ => return self.handle_success(now, purpose, out),
        };
        let receipt = match purpose {
            Purpose::Towards(number) | Purpose::Receipt(number) => self.client.receipts.get(number).map(Vec::from),
            _ => None,
        };
        self.close(LastWord::Refusal(Box::new(Failure { fault, receipt })), out);
    }

    fn handle_success(&mut self, now: Instant, purpose: Purpose, out: &mut Output) {
        match (purpose, &self.stage) {
            (Purpose::Receipt(_), Stage::Closing(LastWord::Refusal(_))) => {}
            (Purpose::Receipt(number), _) => self.client.receipts.release(number, &mut out.wire),
            (Purpose::Cancel(consumer), _) => self.client.subscriptions.forget(consumer),
            (Purpose::LogIn, Stage::LoggingIn(terms)) => {
                terms.write_connected(&mut out.wire);
                self.heartbeat = terms.heartbeat(now);
                self.stage = Stage::Open;
            }
            (Purpose::CloseSession, _) => {
                out.requests.push(Purpose::CloseConnection.request(SessionId::CONNECTION, Command::Close));
            }
            (Purpose::CloseConnection, _) => {
                if let Stage::Closing(last_word) = std::mem::replace(&mut self.stage, Stage::Finished) {
                    self.finish(last_word, out);
                }
            }
            _ => {}
        }
    }

    fn close(&mut self, last_word: LastWord, out: &mut Output) {
        match (&self.stage, &last_word) {
            (Stage::AwaitingConnect | Stage::LoggingIn(_), _) => self.finish(last_word, out),
            (Stage::Open, _) => {
                out.requests.push(Purpose::CloseSession.request(SESSION, Command::Close));
                self.stage = Stage::Closing(last_word);
            }
            // The refused frame came before whatever began the closing.
            (Stage::Closing(LastWord::Receipt(_) | LastWord::Error(_)), LastWord::Refusal(_)) => {
                self.stage = Stage::Closing(last_word);
            }
            (Stage::Closing(_) | Stage::Finished, _) => {}
        }
    }

    fn finish(&mut self, last_word: LastWord, out: &mut Output) {
        match last_word {
            LastWord::Receipt(None) => {}
            LastWord::Receipt(Some(receipt)) => write_receipt(&receipt, &mut out.wire),
            LastWord::Error(failure) | LastWord::Refusal(failure) => failure.report(self.version, &mut out.wire),
        }
        self.stage = Stage::Finished;
        out.finished = true;
    }
}

impl From<Fault> for LastWord {
    fn from(fault: Fault) -> Self {
        Self::Error(Box::new(fault.into()))
    }
}

impl Protocol for Stomp {
    fn handle_input(&mut self, now: Instant, input: &mut BytesMut, out: &mut Output) {
        self.heartbeat.heard(now);
        while self.wants_input() {
            match self.read_frame(input, out) {
                Ok(true) => {}
                Ok(false) => break,
                Err(failure) => self.close(LastWord::Error(failure), out),
            }
        }
        self.client.producer.rest();
    }

    fn wants_input(&self) -> bool {
        matches!(self.stage, Stage::AwaitingConnect | Stage::Open) && !self.client.is_backlogged()
    }

    fn handle_events(&mut self, now: Instant, events: Drain<'_, Event>, out: &mut Output) {
        let written = out.wire.len();
        for event in events {
            match event.kind {
                _ if out.finished => break,
                EventKind::Delivery(consumer, delivery) => {
                    self.client.subscriptions.deliver(consumer, &delivery, &mut out.wire);
                }
                EventKind::Reply(id, reply) => self.handle_reply(now, id, reply, out),
                EventKind::Cancelled(consumer) => {
                    if let Some(id) = self.client.subscriptions.id_of(consumer) {
                        self.close(Fault::Cancelled(quote(id)).into(), out);
                    }
                }
                EventKind::BrowseEnded(consumer) => self.client.subscriptions.end_browsing(consumer, &mut out.wire),
                // STOMP has no frame for these.
                EventKind::Drained(_) | EventKind::Blocked(_) | EventKind::Unblocked => {}
                EventKind::Starved(_) | EventKind::Relocated => {}
            }
        }
        if out.wire.len() > written {
            self.heartbeat.spoke(now);
        }
    }

    fn handle_timeout(&mut self, now: Instant, out: &mut Output) {
        if self.poll_timeout().is_none_or(|due| now < due) {
            return;
        }
        if matches!(self.stage, Stage::AwaitingConnect | Stage::LoggingIn(_)) {
            return self.finish(Fault::LoginTimeout(self.limits.login_timeout).into(), out);
        }
        if !self.wants_input() {
            // Its beats may be waiting unread.
            self.heartbeat.heard(now);
        }
        match self.heartbeat.check(now) {
            Pulse::Fine => {}
            Pulse::Beat => {
                out.wire.put(b"\n");
                out.wire.end_frame();
            }
            // A peer that has gone reads nothing either, so there is no point in closing in order.
            Pulse::PeerSilent(silence) => self.finish(Fault::PeerSilent(silence).into(), out),
        }
    }

    fn poll_timeout(&self) -> Option<Instant> {
        match self.stage {
            Stage::AwaitingConnect | Stage::LoggingIn(_) => self.accepted_at.checked_add(self.limits.login_timeout),
            Stage::Open | Stage::Closing(_) => self.heartbeat.deadline(),
            Stage::Finished => None,
        }
    }

    fn handle_shutdown(&mut self, _now: Instant, out: &mut Output) {
        self.close(Fault::ShuttingDown.into(), out);
    }

    fn handle_eviction(&mut self, _now: Instant, cause: &str, out: &mut Output) {
        self.close(Fault::Evicted(cause.into()).into(), out);
    }

    fn handle_loss(&mut self, _now: Instant, cause: &str, out: &mut Output) {
        let last_word = match std::mem::replace(&mut self.stage, Stage::Finished) {
            Stage::Closing(error @ (LastWord::Error(_) | LastWord::Refusal(_))) => error,
            _ => Fault::Evicted(cause.into()).into(),
        };
        self.finish(last_word, out);
    }
}
