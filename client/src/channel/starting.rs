//! Starts consumers, at first and again after each break.
//!
//! Each step waits for the one before it: a subscription that could not be declared must not be consumed from.

use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crossdock_message::{Name, Table};
use crossdock_session::{Command, Consume, ConsumerId, Credit, IfExists, QueueSpec, Subscription, argument};

use super::op::Op;
use super::receiving::{Inbox, Stage};
use super::{Phase, State};
use crate::{Error, ErrorKind, Mode, Result};

/// All that it takes to start a consumer.
pub(crate) struct Plan {
    pub(crate) declarations: Vec<Declaration>,
    pub(crate) queue: Name,
    /// Keep other consumers out.
    pub(crate) sole: bool,
    /// The queue that was made for this consumer alone, if it has no other.
    pub(crate) private_queue: Option<Name>,
    pub(crate) arguments: Table,
    pub(crate) prefetch: u32,
    pub(crate) purpose: Purpose,
}

pub(crate) enum Declaration {
    Queue(QueueSpec),
    Subscription(Subscription),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Consuming,
    Browsing,
    Replies,
}

impl State {
    pub(crate) fn add_consumer(&mut self, plan: Plan) -> Result<ConsumerId> {
        self.check_open()?;
        self.last_consumer += 1;
        let id = ConsumerId(self.last_consumer);
        // A window opens only at the commit, so it would stall a transaction that receives more than the prefetch.
        let grants = plan.purpose != Purpose::Consuming || self.mode == Mode::Transacted || self.is_xa;
        self.inboxes.insert(id, Inbox::new(plan, grants));
        self.unwritten.push_back(Op::Start(id, 0));
        Ok(id)
    }

    pub(crate) fn consumer_queue(&self, id: ConsumerId) -> Option<Name> {
        self.inboxes.get(&id).map(|inbox| inbox.plan.queue.clone())
    }

    pub(crate) fn poll_started(&mut self, cx: &Context<'_>, id: ConsumerId) -> Poll<Result<()>> {
        self.check_open()?;
        let Some(inbox) = self.inboxes.get_mut(&id) else { return Poll::Ready(Err(Error::closed("consumer"))) };
        match &inbox.stage {
            _ if inbox.has_started => Poll::Ready(Ok(())),
            Stage::Ended(Some(error)) => Poll::Ready(Err(error.clone())),
            _ => {
                inbox.waker = Some(cx.waker().clone());
                Poll::Pending
            }
        }
    }

    /// None if the consumer is no longer wanted.
    pub(super) fn start_command(&self, id: ConsumerId, step: usize) -> Option<Command> {
        let inbox = self.inboxes.get(&id).filter(|inbox| inbox.is_live() && self.closed.is_none())?;
        let plan = &inbox.plan;
        Some(match plan.declarations.get(step) {
            Some(Declaration::Queue(spec)) => Command::DeclareQueue(Box::new(spec.clone()), IfExists::UseAsItIs),
            Some(Declaration::Subscription(wanted)) => Command::DeclareSubscription(Box::new(wanted.clone())),
            None => {
                let mut arguments = plan.arguments.clone();
                if plan.private_queue.is_some() {
                    // Outrank the consumer of a broken connection that the broker still believes in.
                    arguments.set(argument::PRIORITY, self.epoch as i64);
                }
                Command::Consume(Box::new(Consume {
                    further_parts: 0,
                    label: None,
                    consumer: id,
                    queue: plan.queue.clone(),
                    auto_accept: plan.purpose != Purpose::Consuming,
                    credit: if inbox.grants { Credit::Granted(plan.prefetch) } else { Credit::Window(plan.prefetch) },
                    exclusive: plan.sole,
                    arguments,
                }))
            }
        })
    }

    pub(super) fn handle_start(&mut self, id: ConsumerId, step: usize, outcome: Result<()>, patience: Duration) {
        let Some(inbox) = self.inboxes.get_mut(&id).filter(|inbox| inbox.is_live()) else { return };
        match outcome {
            Ok(()) if step < inbox.plan.declarations.len() => self.unwritten.push_back(Op::Start(id, step + 1)),
            Ok(()) => {
                (inbox.stage, inbox.has_started, inbox.refused_since) = (Stage::Running, true, None);
                inbox.wake();
            }
            Err(error) => {
                let may_be_our_ghost = match error.kind() {
                    ErrorKind::AccessRefused | ErrorKind::Locked | ErrorKind::Conflict => true,
                    // The ghost's leaving deleted what had just been declared.
                    ErrorKind::NotFound => step > 0,
                    _ => false,
                };
                let is_returning = inbox.has_started || inbox.was_interrupted;
                if is_returning
                    && may_be_our_ghost
                    && inbox.refused_since.get_or_insert_with(Instant::now).elapsed() < patience
                {
                    inbox.stage = Stage::Refused;
                } else {
                    self.end_consumer(id, Some(error));
                }
            }
        }
    }

    pub(crate) fn has_refused_consumers(&self) -> bool {
        self.epoch > 0 && self.inboxes.values().any(|inbox| matches!(inbox.stage, Stage::Refused))
    }

    pub(crate) fn retry_refused_consumers(&mut self) {
        for (id, inbox) in self.inboxes.iter_mut().filter(|(_, inbox)| matches!(inbox.stage, Stage::Refused)) {
            inbox.stage = Stage::Starting;
            self.unwritten.push_back(Op::Start(*id, 0));
        }
    }

    /// They go first, so that a request's reply queue is back before the request is resent.
    pub(super) fn restart_consumers(&mut self) {
        debug_assert!(self.phase == Phase::Offline);
        self.unwritten.retain(|op| !matches!(op, Op::Start(..)));
        for (id, inbox) in self.inboxes.iter_mut().rev().filter(|(_, inbox)| inbox.is_live()) {
            (inbox.stage, inbox.refused_since) = (Stage::Starting, None);
            self.unwritten.push_front(Op::Start(*id, 0));
        }
    }
}
