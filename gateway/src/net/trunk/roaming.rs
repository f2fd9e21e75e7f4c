//! A client's way to whichever node leads, from one leader to the next.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::vec::Drain;

use crossdock_engine::Peer;
use crossdock_message::Spool;
use crossdock_session::{Command, Event, EventKind, Reply, Request, SessionId};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, Sleep, sleep};

use super::line::Line;
use super::state::{State, Verdict};
use super::uploads::Uploads;
use crate::net::backend::{Backend, Dismissal};
use crate::net::connections::Service;
use crate::net::relay::{Cause, Relay};

const CLOSING_PATIENCE: Duration = Duration::from_secs(10);

pub(in crate::net) struct Roaming {
    relay: Arc<Relay>,
    peer: Peer,
    stage: Stage,
    state: State,
    uploads: Uploads,
    /// What has been asked while there was no engine to ask.
    waiting: Vec<Request>,
    dismissal: Option<Dismissal>,
    /// Until the node drains.
    draining: Option<BoxFuture<'static, ()>>,
}

enum Stage {
    /// The leader is not troubled with a client that has yet to log in.
    Unasked,
    Seeking {
        finding: BoxFuture<'static, Result<Line, Cause>>,
        is_first: bool,
    },
    /// So many of the requests that set the connection up again are unanswered.
    Moving(Box<Line>, usize),
    Connected(Box<Line>),
    /// It is given up if nothing comes for a while.
    Closing(Box<Line>, Pin<Box<Sleep>>),
    Over,
}

impl Roaming {
    pub(in crate::net) fn new(relay: Arc<Relay>, peer: Peer) -> Self {
        let draining = Some(relay.draining().boxed());
        let (state, uploads, waiting, dismissal) = <_>::default();
        Self { relay, peer, stage: Stage::Unasked, state, uploads, waiting, dismissal, draining }
    }

    pub(in crate::net) fn is_held_up(&self) -> bool {
        matches!(&self.stage, Stage::Connected(line) if line.is_held_up())
    }

    fn seek(&mut self, is_first: bool) {
        let (relay, peer) = (Arc::clone(&self.relay), self.peer.clone());
        let finding = async move {
            let (upstream, leader_lost) = relay.find_leader(Service::Trunk, peer).await?;
            Ok(Line::new(upstream.input, upstream.output.until(leader_lost)))
        };
        self.stage = Stage::Seeking { finding: finding.boxed(), is_first };
    }

    fn lose(&mut self, cause: Cause) {
        (self.stage, self.dismissal) = (Stage::Over, Some(Dismissal::Lost(cause.text())));
    }

    fn ask(&mut self, mut request: Request) {
        let is_hang_up = request.is_hang_up();
        match &mut self.stage {
            // A client need not wait for its sends to leave before it goes.
            Stage::Seeking { .. } | Stage::Moving(..) if self.waiting.iter().any(is_send) && is_hang_up => {
                self.waiting.push(request);
            }
            _ if is_hang_up => {
                self.stage = match std::mem::replace(&mut self.stage, Stage::Over) {
                    Stage::Connected(mut line) | Stage::Closing(mut line, _) => {
                        line.hang_up();
                        Stage::Closing(line, Box::pin(sleep(CLOSING_PATIENCE)))
                    }
                    _ => Stage::Over,
                }
            }
            Stage::Connected(line) => match self.state.note_request(&mut request) {
                Verdict::Pass => line.put(&request, &self.uploads),
                Verdict::Drop => {}
                Verdict::Impossible => self.lose(Cause::StaleSettlement),
            },
            Stage::Unasked => {
                self.waiting.push(request);
                self.seek(true);
            }
            Stage::Seeking { is_first: false, .. } | Stage::Moving(..) if is_grant(&request) => {}
            Stage::Seeking { .. } | Stage::Moving(..) => self.waiting.push(request),
            Stage::Closing(..) | Stage::Over => {}
        }
    }

    fn go_on(&mut self, line: Box<Line>, events: &mut Vec<Event>) {
        self.stage = Stage::Connected(line);
        if std::mem::take(&mut self.state.is_blocked) {
            events.push(Event { session: SessionId::CONNECTION, kind: EventKind::Unblocked });
        }
        std::mem::take(&mut self.waiting).into_iter().for_each(|request| self.ask(request));
    }

    /// Ready if the stage has changed.
    fn poll_stage(&mut self, cx: &mut Context<'_>, has_room: bool, events: &mut Vec<Event>) -> Poll<()> {
        match &mut self.stage {
            Stage::Unasked | Stage::Over => return Poll::Pending,
            Stage::Seeking { finding, is_first } => match std::task::ready!(finding.poll_unpin(cx)) {
                Err(cause) => self.lose(cause),
                Ok(line) if *is_first => self.go_on(Box::new(line), events),
                Ok(mut line) => {
                    let requests = self.state.moved();
                    requests.iter().for_each(|request| line.put(request, &self.uploads));
                    self.stage = Stage::Moving(Box::new(line), requests.len());
                }
            },
            Stage::Moving(line, unanswered) => {
                let mut is_refused = false;
                let ended = line.poll(cx, has_room, &self.uploads, &mut |mut event| match event.kind {
                    EventKind::Reply(_, reply) => {
                        is_refused |= matches!(reply, Reply::Failed(_));
                        *unanswered = unanswered.saturating_sub(1);
                    }
                    _ => {
                        self.state.note_event(&mut event);
                        events.push(event);
                    }
                });
                match std::mem::replace(&mut self.stage, Stage::Over) {
                    _ if is_refused => self.lose(Cause::NotRestored),
                    _ if ended.is_ready() => self.lose(Cause::LeaderLost),
                    Stage::Moving(line, 0) => {
                        tracing::debug!("the connection has moved to the new leader");
                        self.go_on(line, events);
                        events.extend(self.state.losses());
                    }
                    unchanged => {
                        self.stage = unchanged;
                        return Poll::Pending;
                    }
                }
            }
            Stage::Connected(line) => {
                let ended = line.poll(cx, has_room, &self.uploads, &mut |mut event| {
                    self.state.note_event(&mut event);
                    events.push(event);
                });
                let is_at_rest = line.is_at_rest() && self.uploads.is_idle();
                if let Some(cause) = line.eviction.take() {
                    self.state.bind_to_engine();
                    self.dismissal = Some(Dismissal::Evicted(cause));
                }
                std::task::ready!(ended);
                let may_have_missed = !line.has_ended_in_order && self.state.consumes_unacknowledged();
                self.state.leave_engine(line.may_hold_deliveries);
                match (is_at_rest, self.state.can_move()) {
                    (true, true) if may_have_missed => self.lose(Cause::MayHaveMissed),
                    (true, true) => self.seek(false),
                    (true, false) => self.lose(Cause::NotRestored),
                    (false, _) => self.lose(Cause::LeaderLost),
                }
            }
            Stage::Closing(line, patience) => {
                let before = line.bytes_read;
                let ended = line.poll(cx, false, &self.uploads, &mut |event| events.push(event));
                if line.bytes_read != before {
                    patience.as_mut().reset(Instant::now() + CLOSING_PATIENCE);
                }
                if ended.is_pending() && patience.as_mut().poll(cx).is_pending() {
                    return Poll::Pending;
                }
                self.stage = Stage::Over;
            }
        }
        Poll::Ready(())
    }
}

fn is_send(request: &Request) -> bool {
    matches!(request.command, Command::Send(_))
}

fn is_grant(request: &Request) -> bool {
    matches!(request.command, Command::Grant { .. })
}

impl Backend for Roaming {
    fn spool(&self) -> Option<Arc<dyn Spool>> {
        Some(Arc::new(self.uploads.clone()))
    }

    fn execute(&mut self, requests: Drain<'_, Request>, _: &mut Vec<Event>) {
        requests.for_each(|request| self.ask(request));
    }

    fn poll(&mut self, cx: &mut Context<'_>, budget: usize, events: &mut Vec<Event>) {
        if self.draining.take_if(|draining| draining.poll_unpin(cx).is_ready()).is_some() {
            self.dismissal.get_or_insert(Dismissal::Evicted(Cause::Draining.text().into()));
        }
        while self.poll_stage(cx, budget > 0, events).is_ready() {}
    }

    fn has_deliveries(&self) -> bool {
        matches!(&self.stage, Stage::Connected(line) | Stage::Moving(line, _) if line.owes_credit())
    }

    fn take_dismissal(&mut self) -> Option<Dismissal> {
        self.dismissal.take()
    }

    fn wants_requests(&self) -> bool {
        match &self.stage {
            Stage::Connected(line) => line.wants_requests(),
            Stage::Seeking { .. } | Stage::Moving(..) => false,
            Stage::Unasked | Stage::Closing(..) | Stage::Over => true,
        }
    }

    fn is_closed(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }
}
