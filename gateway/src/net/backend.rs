//! What a connection's protocol talks to: the engine, or a way to it.

use std::sync::Arc;
use std::task::Context;
use std::vec::Drain;

use crossdock_engine::Connection;
use crossdock_message::Spool;
use crossdock_session::{Event, Request};

/// Why the protocol must end the connection.
pub(super) enum Dismissal {
    /// It still answers what it has been asked.
    Evicted(String),
    /// It answers nothing more.
    Lost(&'static str),
}

/// See [`Connection`].
pub(super) trait Backend {
    fn spool(&self) -> Option<Arc<dyn Spool>>;
    fn execute(&mut self, requests: Drain<'_, Request>, events: &mut Vec<Event>);
    fn poll(&mut self, cx: &mut Context<'_>, budget: usize, events: &mut Vec<Event>);
    fn has_deliveries(&self) -> bool;
    fn take_dismissal(&mut self) -> Option<Dismissal>;
    fn wants_requests(&self) -> bool;
    fn is_closed(&self) -> bool;
}

impl Backend for Connection {
    fn spool(&self) -> Option<Arc<dyn Spool>> {
        self.spool()
    }

    #[inline]
    fn execute(&mut self, requests: Drain<'_, Request>, events: &mut Vec<Event>) {
        self.execute(requests, events);
    }

    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>, budget: usize, events: &mut Vec<Event>) {
        self.poll(cx.waker(), budget, events);
    }

    #[inline]
    fn has_deliveries(&self) -> bool {
        self.has_deliveries()
    }

    #[inline]
    fn take_dismissal(&mut self) -> Option<Dismissal> {
        self.take_eviction().map(Dismissal::Evicted)
    }

    #[inline]
    fn wants_requests(&self) -> bool {
        self.wants_requests()
    }

    #[inline]
    fn is_closed(&self) -> bool {
        self.is_closed()
    }
}
