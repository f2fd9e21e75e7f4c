//! The leader's end of a trunk: a protocol like any other, and the engine's connection behind the trunk's credit.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};
use std::vec::Drain;

use bytes::BytesMut;
use crossdock_engine::Connection;
use crossdock_message::{Draft, Extent, Spool};
use crossdock_session::{Event, Output, Protocol, Request};

use super::codec::{Codec, Upward, take_frame};
use super::control::{Prompt, Report};
use super::{WINDOW, cost};
use crate::net::backend::{Backend, Dismissal};

#[derive(Default)]
pub(in crate::net) struct Trunk {
    codec: Codec,
    bodies: BTreeMap<u64, Arc<dyn Draft>>,
    is_leaving: bool,
    /// When an evicted connection ends, even if its client is too stuck to be told.
    deadline: Option<Instant>,
}

const EVICTION_PATIENCE: Duration = Duration::from_secs(2);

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
        let before = input.len();
        if let Err(error) = self.read(input, out) {
            tracing::warn!(%error, "cannot understand a node; do all nodes run the same release?");
            out.finished = true;
        }
        out.requests.push(Prompt::Read((before - input.len()) as u64).into_request());
    }

    fn wants_input(&self) -> bool {
        !self.is_leaving
    }

    fn handle_events(&mut self, _: Instant, events: Drain<'_, Event>, out: &mut Output) {
        for event in events {
            out.finished |= matches!(Report::of(&event), Some(Report::Left));
            self.codec.put_event(&event, &mut out.wire);
        }
    }

    fn handle_timeout(&mut self, now: Instant, out: &mut Output) {
        out.finished |= self.deadline.is_some_and(|deadline| deadline <= now);
    }

    fn poll_timeout(&self) -> Option<Instant> {
        self.deadline
    }

    fn handle_shutdown(&mut self, _: Instant, out: &mut Output) {
        self.is_leaving = true;
        out.requests.push(Prompt::Leave.into_request());
    }

    fn handle_eviction(&mut self, now: Instant, cause: &str, out: &mut Output) {
        self.codec.put_eviction(cause, &mut out.wire);
        self.deadline = Some(now + EVICTION_PATIENCE);
    }
}

/// Keeps the trunk's credit in both directions, and tells the other end whenever nothing is in doubt.
pub(in crate::net) struct Metered {
    connection: Connection,
    /// What has been delivered and not passed on.
    spent: u64,
    bytes_read: u64,
    bytes_reported: u64,
    requests: u64,
    vouched_for: u64,
    has_attached: bool,
    is_leaving: bool,
}

impl Metered {
    pub(in crate::net) fn new(connection: Connection) -> Self {
        Self {
            connection,
            spent: 0,
            bytes_read: 0,
            bytes_reported: 0,
            requests: 0,
            vouched_for: 0,
            has_attached: false,
            is_leaving: false,
        }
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
            let prompt = Prompt::of(request);
            match prompt {
                Some(Prompt::Passed(cost)) => self.spent = self.spent.saturating_sub(cost),
                Some(Prompt::Read(bytes)) => self.bytes_read += bytes,
                Some(Prompt::Leave) => self.is_leaving = true,
                None => self.requests += 1,
            }
            prompt.is_none()
        };
        self.connection.execute(requests.filter(is_for_engine), events);
        self.spent += events[before..].iter().map(cost).sum::<u64>();
    }

    fn poll(&mut self, cx: &mut Context<'_>, budget: usize, events: &mut Vec<Event>) {
        let before = events.len();
        self.connection.poll(cx.waker(), budget.min(self.credit()), events);
        self.spent += events[before..].iter().map(cost).sum::<u64>();
        if self.bytes_read - self.bytes_reported >= WINDOW / 4 && self.connection.wants_requests() {
            self.bytes_reported = self.bytes_read;
            events.push(Report::Taken(self.bytes_read).into_event());
        }
        let (is_at_rest, requests) = (self.connection.is_at_rest(), self.requests);
        if is_at_rest && std::mem::replace(&mut self.vouched_for, requests) != requests {
            events.push(Report::AtRest { requests, holds_deliveries: self.connection.holds_deliveries() }.into_event());
        }
        self.has_attached |= self.connection.is_attached();
        if self.is_leaving && (is_at_rest || !self.has_attached || self.connection.is_closed()) {
            events.push(Report::Left.into_event());
        }
    }

    fn has_deliveries(&self) -> bool {
        self.credit() > 0 && self.connection.has_deliveries()
    }

    fn take_dismissal(&mut self) -> Option<Dismissal> {
        self.connection.take_dismissal()
    }

    /// The other end keeps to its credit, and may overshoot it by one read of its client's.
    fn wants_requests(&self) -> bool {
        self.bytes_read - self.bytes_reported < 8 * WINDOW
    }

    fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }
}
