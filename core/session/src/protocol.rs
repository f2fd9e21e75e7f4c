//! A protocol as a state machine: it takes bytes, events and time as arguments, and never waits.

use std::sync::Arc;
use std::time::Instant;
use std::vec::Drain;

use bytes::BytesMut;
use crossdock_message::Spool;

use crate::{Event, Request, Wire};

/// What a protocol wants done. The driver carries it out after each call.
#[derive(Debug, Default)]
pub struct Output {
    pub wire: Wire,
    pub requests: Vec<Request>,
    /// Set by the driver: where the protocol puts large bodies as they arrive.
    pub spool: Option<Arc<dyn Spool>>,
    /// The protocol has finished. The driver still runs `requests` and writes `wire`, then closes the connection in
    /// the engine and hangs up. It makes no further call.
    pub finished: bool,
    /// The peer asked to close, so the driver gives it a moment to hang up first.
    pub peer_hangs_up: bool,
}

pub trait Protocol {
    /// Consumes what it can, leaving the start of a frame in `input`. It takes a large body as that arrives, so that
    /// what it leaves is bounded.
    ///
    /// Any call counts as a sign of life, even with no input: the driver makes such calls while it is not reading.
    fn handle_input(&mut self, now: Instant, input: &mut BytesMut, out: &mut Output);

    /// False while the protocol awaits an event before it can parse on, as during a login. The driver then stops
    /// reading, and offers the remaining input again when this is true.
    fn wants_input(&self) -> bool;

    /// Takes a batch of deliveries and answers.
    fn handle_events(&mut self, now: Instant, events: Drain<'_, Event>, out: &mut Output);

    fn handle_timeout(&mut self, now: Instant, out: &mut Output);

    /// When `handle_timeout` is next due. Calling it early is harmless.
    fn poll_timeout(&self) -> Option<Instant>;

    /// The broker is stopping: take no more work, answer what was taken, say goodbye and finish.
    fn handle_shutdown(&mut self, now: Instant, out: &mut Output);

    /// Like [`Protocol::handle_shutdown`], but for this connection alone. The client is told the cause.
    fn handle_eviction(&mut self, now: Instant, cause: &str, out: &mut Output);

    /// The engine is gone, and nothing more will be answered. The client is told the cause, if the protocol has a way.
    fn handle_loss(&mut self, _now: Instant, _cause: &str, out: &mut Output) {
        out.finished = true;
    }
}
