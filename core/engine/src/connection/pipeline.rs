//! Keeps one session's commands and answers in order while some of them wait for the log.
//!
//! Sends and settlements stream through. A command that looks at a queue first waits until the connection's earlier
//! sends have reached theirs, so that a client always sees its own work. Answers enter in log order, so releasing them
//! only ever pops from the front; one that waits for nothing still waits its turn.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crossdock_session::{
    Answer, Command, Event, EventKind, Reach, Reply, Request, RequestId, Send, SessionId, Settle, Target,
};

use super::client::Context;
use super::session::{Hold, Session, Step};
use crate::errors::out_of_order;
use crate::mailbox::Ticket;

/// The connection stops reading when this many of a session's answers or requests are waiting.
const MAX_WAITING: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Answers(VecDeque<(Ticket, RequestId, Reply)>);

impl Answers {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The default ticket waits for nothing.
    pub(super) fn push(
        &mut self,
        session: SessionId,
        (id, answer): (RequestId, Answer),
        reply: Reply,
        ticket: Ticket,
        events: &mut Vec<Event>,
    ) {
        if answer == Answer::OnFailure && !matches!(reply, Reply::Returned(_) | Reply::Refused(_) | Reply::Failed(_)) {
            return;
        }
        match self.0.back() {
            None if ticket == Ticket::default() => events.push(Event { session, kind: EventKind::Reply(id, reply) }),
            last => self.0.push_back((last.map_or(ticket, |last| ticket.max(last.0)), id, reply)),
        }
    }

    pub(super) fn release(&mut self, session: SessionId, completed: Ticket, events: &mut Vec<Event>) {
        while let Some((_, id, reply)) = self.0.pop_front_if(|(ticket, ..)| *ticket <= completed) {
            events.push(Event { session, kind: EventKind::Reply(id, reply) });
        }
    }

    fn last_ticket(&self) -> Ticket {
        self.0.back().map(|(ticket, ..)| *ticket).unwrap_or_default()
    }
}

/// Outlives its session until the last answer has gone out.
pub(super) struct Pipeline {
    id: SessionId,
    session: Option<Session>,
    answers: Answers,
    parked: VecDeque<Request>,
    /// What the first parked request waits for.
    resume_at: Ticket,
    /// The connection is shared with other sessions, so a send waits here for memory rather than in the socket.
    is_multiplexed: bool,
    /// What the first parked request is short of, if anything.
    pub(super) hold: Option<Hold>,
    wants_confirms: bool,
}

impl Pipeline {
    pub(super) fn new(id: SessionId, is_multiplexed: bool) -> Self {
        Self {
            id,
            session: None,
            answers: Answers::default(),
            parked: VecDeque::new(),
            resume_at: Ticket::default(),
            is_multiplexed,
            hold: None,
            wants_confirms: false,
        }
    }

    pub(super) fn session(&mut self) -> Option<&mut Session> {
        self.session.as_mut()
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.answers.is_empty() || !self.parked.is_empty()
    }

    pub(super) fn is_congested(&self) -> bool {
        self.parked.len() > if self.is_multiplexed { MAX_WAITING } else { 0 } || self.answers.0.len() >= MAX_WAITING
    }

    /// For a connection that is closing, which must not wait for ever. None of these has been confirmed.
    pub(super) fn abandon_held(&mut self) {
        if self.hold.take().is_some() {
            let sends = self.parked.iter().filter(|request| matches!(request.command, Command::Send(_))).count();
            if sends > 0 {
                tracing::warn!(sends, "a connection has closed while it was blocked, so its last sends were not taken");
            }
            self.parked.clear();
        }
    }

    /// Goes on with whatever the log has unblocked, and then with `requests`.
    pub(super) fn run(&mut self, cx: &mut Context<'_, '_>, requests: impl Iterator<Item = Request>) {
        let completed = cx.client.mailbox.completed();
        self.answers.release(self.id, completed, cx.events);
        let mut has_waited = true;
        while self.resume_at <= completed
            && let Some(request) = self.parked.pop_front()
        {
            self.hold = None;
            if let Some(request) = self.attempt(cx, request, completed, std::mem::take(&mut has_waited)) {
                self.parked.push_front(request);
                break;
            }
        }
        // What was parked before memory ran out may pass the blocked send too.
        let behind =
            if self.hold.is_some() && !self.parked.is_empty() { self.parked.split_off(1) } else { VecDeque::new() };
        let mut has_parked_settlement = false;
        self.take_in(cx, behind.into_iter(), completed, &mut has_parked_settlement);
        self.take_in(cx, requests, completed, &mut has_parked_settlement);
        if let Some(session) = &mut self.session {
            session.flush(cx);
            session.shown().wants_confirms.store(self.wants_confirms, Relaxed);
            session.shown().unconfirmed.store(self.answers.0.len() as u64, Relaxed);
        }
    }

    fn take_in(
        &mut self,
        cx: &mut Context<'_, '_>,
        requests: impl Iterator<Item = Request>,
        completed: Ticket,
        has_parked_settlement: &mut bool,
    ) {
        for request in requests {
            let request = match request {
                Request { id, answer, command: Command::Send(send), .. } if self.parked.is_empty() => {
                    self.attempt_send(cx, (id, answer), send)
                }
                _ if self.parked.is_empty() || self.lets_pass(cx, &request, *has_parked_settlement) => {
                    self.attempt(cx, request, completed, false)
                }
                _ => Some(request),
            };
            if let Some(request) = request {
                *has_parked_settlement |= matches!(request.command, Command::Settle(_));
                self.parked.push_back(request);
            }
        }
    }

    fn lets_pass(&self, cx: &Context<'_, '_>, request: &Request, has_parked_settlement: bool) -> bool {
        self.hold.is_some()
            && may_pass(request, has_parked_settlement)
            && !self.session.as_ref().is_some_and(|session| session.waits_for_parts(cx, &request.command))
    }

    pub(super) fn close(self, cx: &mut Context<'_, '_>) {
        if let Some(session) = self.session {
            session.close(cx, false);
        }
    }

    /// Gives the request back if it must wait: for what it is short of, or for `resume_at`.
    fn attempt(
        &mut self,
        cx: &mut Context<'_, '_>,
        request: Request,
        completed: Ticket,
        has_waited: bool,
    ) -> Option<Request> {
        if let Command::Send(send) = request.command {
            return self.attempt_send(cx, (request.id, request.answer), send);
        }
        if matches!(request.command, Command::Append { .. }) && self.must_wait_for_memory(cx) {
            return self.conclude(cx, (request.id, request.answer), Step::Hold(request.command, Hold::Memory));
        }
        if !has_waited && !streams(&request.command) {
            self.resume_at = self.answers.last_ticket().max(cx.client.last_logged_send);
            if self.resume_at > completed {
                return Some(request);
            }
        }
        let Request { session: id, id: request_id, answer, command } = request;
        let is_unheeded_change = answer == Answer::OnFailure && !streams(&command);
        let step = match (&mut self.session, command) {
            (None, Command::Open(on_failure)) => {
                self.wants_confirms = false;
                let opened = Session::open(cx, id, on_failure).map(|session| self.session = Some(session));
                Step::Answer(opened.map_or_else(Reply::Failed, |()| Reply::Done))
            }
            (session, Command::Close) => {
                session.take().into_iter().for_each(|session| session.close(cx, true));
                Step::done_when_durable(cx.client.took_stored)
            }
            (None, _) => not_open(),
            (Some(session), command) => session.execute(cx, request_id, answer, command),
        };
        if is_unheeded_change && matches!(step, Step::AnswerWhenDurable(_)) {
            cx.client.headway.note_change();
        }
        self.conclude(cx, (request_id, answer), step)
    }

    /// Sends have a way of their own, on which they are never copied as a whole request.
    #[inline(always)]
    fn attempt_send(
        &mut self,
        cx: &mut Context<'_, '_>,
        (id, answer): (RequestId, Answer),
        send: Send,
    ) -> Option<Request> {
        if self.must_wait_for_memory(cx) {
            return self.conclude(cx, (id, answer), Step::hold(send, Hold::Memory));
        }
        self.wants_confirms |= answer == Answer::Always;
        let Some(session) = &mut self.session else { return self.conclude(cx, (id, answer), not_open()) };
        match session.execute_send(cx, id, answer, send) {
            Step::Answer(Reply::Done) if answer == Answer::OnFailure => None,
            step => self.conclude(cx, (id, answer), step),
        }
    }

    #[inline(always)]
    fn must_wait_for_memory(&self, cx: &mut Context<'_, '_>) -> bool {
        let must_wait = self.is_multiplexed && cx.work.core.memory.holds_back(&cx.client.mailbox);
        cx.client.has_sent |= must_wait;
        must_wait
    }

    /// Queues the answer, or gives the request back.
    fn conclude(
        &mut self,
        cx: &mut Context<'_, '_>,
        (request_id, answer): (RequestId, Answer),
        step: Step,
    ) -> Option<Request> {
        let id = self.id;
        let (reply, ticket) = match step {
            Step::Answer(reply) => (reply, Ticket::default()),
            Step::AnswerWhenDurable(reply) if answer == Answer::Always => (reply, cx.ticket()),
            Step::AnswerWhenDurable(reply) => (reply, Ticket::default()),
            Step::Committed { returned } => {
                let ticket = cx.ticket();
                for (send, message) in returned {
                    self.answers.push(id, (send, answer), Reply::Returned(message), ticket, cx.events);
                }
                (Reply::Done, ticket)
            }
            Step::Retry(command, ticket) => {
                self.resume_at = ticket;
                return Some(Request { session: id, id: request_id, answer, command });
            }
            Step::Hold(command, hold) => {
                self.hold = Some(hold);
                return Some(Request { session: id, id: request_id, answer, command });
            }
            Step::Ignore => return None,
        };
        self.answers.push(id, (request_id, answer), reply, ticket, cx.events);
        None
    }
}

fn not_open() -> Step {
    Step::Answer(Reply::Failed(out_of_order("the session is not open")))
}

fn streams(command: &Command) -> bool {
    use Command::*;
    matches!(
        command,
        Send(_) | Settle(_) | Grant { .. } | Ping | Open(_) | Append { .. } | Discard(_) | Read { .. } | Locate { .. }
    )
}

/// It may pass blocked sends, because it has no answer to keep in order and may be what they are waiting for.
fn may_pass(request: &Request, has_parked_settlement: bool) -> bool {
    request.answer == Answer::OnFailure
        && match request.command {
            // One that reaches back would decide a delivery that the parked one names.
            Command::Settle(Settle { transaction: None, reach, target, .. }) => {
                !has_parked_settlement || (reach == Reach::Only && target != Target::All)
            }
            Command::Grant { .. } => true,
            _ => false,
        }
}
