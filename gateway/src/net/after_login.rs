//! Wraps a backend, to act once its client has logged in.
//!
//! The engine grants nothing before a login, so its first answer that is not a failure is the sign.

use std::sync::Arc;
use std::task::Context;
use std::vec::Drain;

use crossdock_message::Spool;
use crossdock_session::{Event, EventKind, Reply, Request};

use super::backend::{Backend, Dismissal};

pub(super) struct AfterLogin<B, F> {
    backend: B,
    action: Option<F>,
}

impl<B, F: FnOnce()> AfterLogin<B, F> {
    pub(super) fn new(backend: B, action: F) -> Self {
        Self { backend, action: Some(action) }
    }
}

impl<B: Backend, F: FnOnce()> Backend for AfterLogin<B, F> {
    fn spool(&self) -> Option<Arc<dyn Spool>> {
        self.backend.spool()
    }

    #[inline]
    fn execute(&mut self, requests: Drain<'_, Request>, events: &mut Vec<Event>) {
        self.backend.execute(requests, events);
    }

    #[inline]
    fn poll(&mut self, cx: &mut Context<'_>, budget: usize, events: &mut Vec<Event>) {
        self.backend.poll(cx, budget, events);
        let is_granted = |event: &Event| matches!(event.kind, EventKind::Reply(_, Reply::Done));
        if let Some(action) = self.action.take_if(|_| events.iter().any(is_granted)) {
            action();
        }
    }

    #[inline]
    fn has_deliveries(&self) -> bool {
        self.backend.has_deliveries()
    }

    #[inline]
    fn take_dismissal(&mut self) -> Option<Dismissal> {
        self.backend.take_dismissal()
    }

    #[inline]
    fn wants_requests(&self) -> bool {
        self.backend.wants_requests()
    }

    #[inline]
    fn is_closed(&self) -> bool {
        self.backend.is_closed()
    }
}
