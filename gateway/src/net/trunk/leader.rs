//! The leader's end of a trunk: a protocol like any other, and the engine's connection behind the trunk's credit.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::task::Context;
use std::time::Instant;
use std::vec::Drain;

use bytes::BytesMut;
use crossdock_engine::Connection;
use crossdock_message::{Draft, Extent, Spool};
use crossdock_session::{Answer, Command, Event, EventKind, Output, Protocol, Reply, Request, RequestId};

use super::codec::{Codec, Upward, take_frame};
use super::{CONTROL, WINDOW, cost};
use crate::net::backend::{Backend, Dismissal};

#[derive(Default)]
pub(in crate::net) struct Trunk {
    codec: Codec,
    bodies: BTreeMap<u64, Arc<dyn Draft>>,
    /// The engine is stopping, and the trunk ends once what it has taken is answered.
    is_leaving: bool,
}

/// Asks [`Metered`] to deliver no more, and to answer once the connection is at rest.
const LEAVING: RequestId = RequestId(u64::MAX);

impl Trunk {
    fn read(&mut self, input: &mut BytesMut, out: &mut Output) -> io::Result<()> {
        while let Some(frame) = take_frame(input)? {
            let find_body = |number, len| Some(Extent::whole(Arc::clone(self.bodies.get(&number)?) as _, len));
            match self.codec.read_upward(&frame, find_body)? {
                Upward::Request(request) => out.requests.push(request),
                Upward::Chunk(number, chunk) => {
                    let spool = out.spool.as_ref().ok_or_else(|| io::Error::other("the leader has no spool"))?;
                    Arc::clone(self.bodies.entry(number).or_insert_with(|| spool.begin())).append(chunk);
                }
                Upward::Forget(number) => _ = self.bodies.remove(&number),
            }
        }
        Ok(())
    }
}

impl Protocol for Trunk {
    fn handle_input(&mut self, _: Instant, input: &mut BytesMut, out: &mut Output) {
        if let Err(error) = self.read(input, out) {
            tracing::warn!(%error, "cannot understand a node; do all nodes run the same release?");
            out.finished = true;
        }
    }

    fn wants_input(&self) -> bool {
        !self.is_leaving
    }

    fn handle_events(&mut self, _: Instant, events: Drain<'_, Event>, out: &mut Output) {
        for event in events {
            match (event.session, &event.kind) {
                (CONTROL, EventKind::Reply(LEAVING, _)) => out.finished = true,
                _ => self.codec.put_event(&event, &mut out.wire),
            }
        }
    }

    fn handle_timeout(&mut self, _: Instant, _: &mut Output) {}

    fn poll_timeout(&self) -> Option<Instant> {
        None
    }

    fn handle_shutdown(&mut self, _: Instant, out: &mut Output) {
        self.is_leaving = true;
        out.requests.push(Request { session: CONTROL, id: LEAVING, answer: Answer::Always, command: Command::Close });
    }

    fn handle_eviction(&mut self, _: Instant, cause: &str, out: &mut Output) {
        self.codec.put_eviction(cause, &mut out.wire);
    }
}

/// Delivers only within the trunk's credit, and tells the other end whenever nothing is in doubt.
pub(in crate::net) struct Metered {
    connection: Connection,
    /// What has been delivered and not passed on.
    spent: u64,
    requests: u64,
    vouched_for: u64,
    is_leaving: bool,
}

impl Metered {
    pub(in crate::net) fn new(connection: Connection) -> Self {
        Self { connection, spent: 0, requests: 0, vouched_for: 0, is_leaving: false }
    }

    fn credit(&self) -> usize {
        if self.is_leaving { 0 } else { WINDOW.saturating_sub(self.spent) as usize }
    }
}

impl Backend for Metered {
    fn spool(&self) -> Option<Arc<dyn Spool>> {
        self.connection.spool()
    }

    fn execute(&mut self, requests: Drain<'_, Request>, events: &mut Vec<Event>) {
        let before = events.len();
        let is_for_engine = |request: &Request| {
            match (request.session, &request.command) {
                (CONTROL, Command::Close) => self.is_leaving = true,
                (CONTROL, _) => self.spent = self.spent.saturating_sub(request.id.0),
                _ => self.requests += 1,
            }
            request.session != CONTROL
        };
        self.connection.execute(requests.filter(is_for_engine), events);
        self.spent += events[before..].iter().map(cost).sum::<u64>();
    }

    fn poll(&mut self, cx: &mut Context<'_>, budget: usize, events: &mut Vec<Event>) {
        let before = events.len();
        self.connection.poll(cx.waker(), budget.min(self.credit()), events);
        self.spent += events[before..].iter().map(cost).sum::<u64>();
        let is_at_rest = self.connection.is_at_rest();
        if is_at_rest && std::mem::replace(&mut self.vouched_for, self.requests) != self.requests {
            events.push(Event { session: CONTROL, kind: EventKind::Reply(RequestId(self.requests), Reply::Done) });
        }
        if self.is_leaving && (is_at_rest || self.requests == 0 || self.connection.is_closed()) {
            events.push(Event { session: CONTROL, kind: EventKind::Reply(LEAVING, Reply::Done) });
        }
    }

    fn has_deliveries(&self) -> bool {
        self.credit() > 0 && self.connection.has_deliveries()
    }

    fn take_dismissal(&mut self) -> Option<Dismissal> {
        self.connection.take_dismissal()
    }

    fn wants_requests(&self) -> bool {
        self.connection.wants_requests()
    }

    fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }
}
