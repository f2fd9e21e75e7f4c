//! Wraps a protocol, to act once its client has logged in.
//!
//! The engine grants nothing before a login, so its first answer that is not a failure is the sign.

use std::time::Instant;
use std::vec::Drain;

use bytes::BytesMut;
use crossdock_session::{Event, EventKind, Output, Protocol, Reply};

pub(super) struct AfterLogin<P, F> {
    protocol: P,
    action: Option<F>,
}

impl<P, F: FnOnce()> AfterLogin<P, F> {
    pub(super) fn new(protocol: P, action: F) -> Self {
        Self { protocol, action: Some(action) }
    }
}

impl<P: Protocol, F: FnOnce()> Protocol for AfterLogin<P, F> {
    fn handle_events(&mut self, now: Instant, events: Drain<'_, Event>, out: &mut Output) {
        let is_granted = |event: &Event| matches!(event.kind, EventKind::Reply(_, Reply::Done));
        if let Some(action) = self.action.take_if(|_| events.as_slice().iter().any(is_granted)) {
            action();
        }
        self.protocol.handle_events(now, events, out);
    }

    fn handle_input(&mut self, now: Instant, input: &mut BytesMut, out: &mut Output) {
        self.protocol.handle_input(now, input, out);
    }

    fn wants_input(&self) -> bool {
        self.protocol.wants_input()
    }

    fn handle_timeout(&mut self, now: Instant, out: &mut Output) {
        self.protocol.handle_timeout(now, out);
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.protocol.poll_timeout()
    }

    fn handle_shutdown(&mut self, now: Instant, out: &mut Output) {
        self.protocol.handle_shutdown(now, out);
    }

    fn handle_eviction(&mut self, now: Instant, cause: &str, out: &mut Output) {
        self.protocol.handle_eviction(now, cause, out);
    }
}
