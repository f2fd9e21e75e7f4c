//! Holds deliveries until the application takes them, and settles them.
//!
//! A consumer hands its deliveries over in order, and settlements are written in order. So settling the oldest one
//! that the application holds may say "and all earlier", and a run of those becomes one request.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use crossdock_session::{Command, ConsumerId, Delivery, DeliveryId, Outcome, Reach, Settle, Target, TransactionId};

use super::State;
use super::op::{Answered, Fence, Op, Repeat};
use super::starting::{Plan, Purpose};
use crate::{Error, ErrorKind, Message, Mode, Result};

pub(super) struct Inbox {
    pub(super) plan: Plan,
    pub(super) stage: Stage,
    pub(super) has_started: bool,
    pub(super) was_interrupted: bool,
    pub(super) refused_since: Option<Instant>,
    /// Credit is granted as deliveries are taken, rather than regained as they are settled.
    pub(super) grants: bool,
    pub(super) credit_owed: u32,
    pub(super) prefetched: VecDeque<Delivery>,
    /// What the application has taken and not settled, oldest first.
    pub(super) taken: VecDeque<DeliveryId>,
    /// The last delivery taken in the open transaction.
    pub(super) last_enlisted: Option<DeliveryId>,
    pub(super) waker: Option<Waker>,
}

pub(super) enum Stage {
    Starting,
    /// To be started again shortly.
    Refused,
    Running,
    /// By the broker. The application is yet to see what was prefetched, and then the error.
    Ended(Option<Error>),
    /// By the application.
    Stopping,
    /// It stays only for what the application has yet to settle.
    Stopped,
}

/// Names a delivery that the application has taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handle {
    consumer: ConsumerId,
    pub(super) id: DeliveryId,
    pub(super) epoch: u64,
    pub(crate) duty: Duty,
}

/// What is left to do about a delivery if the application drops it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    /// It was accepted as it was taken.
    Settled,
    Accept,
    Retry,
    /// The transaction's end decides.
    Enlisted,
}

impl Inbox {
    pub(super) fn new(plan: Plan, grants: bool) -> Self {
        Self {
            plan,
            stage: Stage::Starting,
            has_started: false,
            was_interrupted: false,
            refused_since: None,
            grants,
            credit_owed: 0,
            prefetched: VecDeque::new(),
            taken: VecDeque::new(),
            last_enlisted: None,
            waker: None,
        }
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(self.stage, Stage::Starting | Stage::Refused | Stage::Running)
    }

    pub(super) fn is_spent(&self) -> bool {
        matches!(self.stage, Stage::Stopped) && self.taken.is_empty() && self.last_enlisted.is_none()
    }

    pub(super) fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    /// Grants half the prefetch at a time, so that the next deliveries arrive before these run out.
    #[inline]
    pub(super) fn repay(&mut self, consumer: ConsumerId, count: u32, unwritten: &mut VecDeque<Op>) {
        self.credit_owed += if self.grants { count } else { 0 };
        if self.credit_owed >= self.plan.prefetch.div_ceil(2) && matches!(self.stage, Stage::Running) {
            let credit = std::mem::take(&mut self.credit_owed);
            unwritten.push_back(Op::Note(Box::new(Command::Grant { consumer, credit, drain: false })));
        }
    }
}

pub(super) fn settlement(id: DeliveryId, reach: Reach, outcome: Outcome, transaction: Option<TransactionId>) -> Settle {
    Settle { target: Target::Delivery(id), reach, outcome, transaction, tolerate_late: true }
}

impl State {
    #[inline]
    pub(super) fn handle_delivery(&mut self, consumer: ConsumerId, delivery: Delivery) {
        let Some(inbox) = self.inboxes.get_mut(&consumer) else { return };
        if inbox.plan.purpose != Purpose::Replies {
            return inbox.prefetched.push_back(delivery);
        }
        inbox.repay(consumer, 1, &mut self.unwritten);
        let reply = Message::received(delivery.message);
        match reply.correlation_id().and_then(|id| self.requests.remove(id)) {
            Some(request) => _ = request.send(Ok(reply)),
            None => tracing::info!(correlation_id = reply.correlation_id(), "dropped a reply that no request awaits"),
        }
    }

    #[inline(always)]
    pub(crate) fn poll_delivery(
        &mut self,
        cx: &Context<'_>,
        consumer: ConsumerId,
    ) -> Poll<Option<Result<(Delivery, Handle)>>> {
        let Some(inbox) = self.inboxes.get_mut(&consumer) else { return Poll::Ready(None) };
        if let Some(error) = &self.closed {
            return Poll::Ready((error.kind() != ErrorKind::Closed).then(|| Err(error.clone())));
        }
        let Some(delivery) = inbox.prefetched.pop_front_if(|_| self.deciding == 0) else {
            if let (Stage::Ended(error), true) = (&inbox.stage, inbox.prefetched.is_empty()) {
                return Poll::Ready(error.clone().map(Err));
            }
            inbox.waker = Some(cx.waker().clone());
            return Poll::Pending;
        };
        inbox.repay(consumer, 1, &mut self.unwritten);
        let (id, is_consuming) = (delivery.id, inbox.plan.purpose == Purpose::Consuming);
        let duty = match self.mode {
            _ if !is_consuming => Duty::Settled,
            _ if self.transactions.enlist_delivery() => Duty::Enlisted,
            Mode::Client => Duty::Retry,
            Mode::DupsOk => Duty::Accept,
            Mode::Auto | Mode::Transacted => Duty::Settled,
        };
        if duty != Duty::Settled {
            inbox.taken.push_back(id);
            inbox.last_enlisted = (duty == Duty::Enlisted).then_some(id);
        } else if is_consuming {
            let reach = self.reach_of_oldest();
            self.queue_settlement(consumer, settlement(id, reach, Outcome::Accept, None));
        }
        Poll::Ready(Some(Ok((delivery, Handle { consumer, id, epoch: self.epoch, duty }))))
    }

    /// The broker finds a session's earlier deliveries faster than one consumer's.
    #[inline]
    fn reach_of_oldest(&self) -> Reach {
        if self.inboxes.len() == 1 { Reach::AndEarlierInSession } else { Reach::AndEarlierOfItsConsumer }
    }

    #[inline(always)]
    fn queue_settlement(&mut self, consumer: ConsumerId, settle: Settle) {
        if settle.reach != Reach::Only
            && let Some(Op::Settle(same, last)) = self.unwritten.back_mut()
            && (*same, last.outcome, last.transaction) == (consumer, settle.outcome, settle.transaction)
            && last.reach != Reach::Only
        {
            *last = settle;
        } else {
            self.unwritten.push_back(Op::Settle(consumer, settle));
        }
    }

    /// Takes the delivery off the application's hands.
    #[inline]
    fn prepare_settlement(&mut self, handle: Handle, outcome: Outcome) -> Result<Settle> {
        let inbox = self.inboxes.get_mut(&handle.consumer).filter(|_| handle.epoch == self.epoch);
        let inbox = inbox.ok_or_else(Error::stale)?;
        let is_oldest = inbox.taken.pop_front_if(|oldest| *oldest == handle.id).is_some();
        if !is_oldest {
            let index = inbox.taken.binary_search(&handle.id).map_err(|_| Error::stale())?;
            inbox.taken.remove(index);
        }
        let is_spent = inbox.is_spent();
        // What a fence is yet to give back is older still.
        let reach = if is_oldest && self.deciding == 0 { self.reach_of_oldest() } else { Reach::Only };
        if is_spent {
            self.inboxes.remove(&handle.consumer);
        }
        Ok(settlement(handle.id, reach, outcome, self.transactions.current()))
    }

    #[inline]
    pub(crate) fn settle(&mut self, handle: Handle, outcome: Outcome) -> Result<()> {
        let settle = self.prepare_settlement(handle, outcome)?;
        self.queue_settlement(handle.consumer, settle);
        Ok(())
    }

    pub(crate) fn accept_durably(&mut self, handle: Handle) -> Result<Answered> {
        let settle = self.prepare_settlement(handle, Outcome::Accept)?;
        self.call(Repeat::Stale, move || Command::Settle(settle))
    }

    /// Accepts all that the application has taken.
    pub(crate) fn accept_taken(&mut self) -> Result<Vec<Answered>> {
        self.check_open()?;
        let mut answers = Vec::new();
        for last in self.take_received() {
            let settle = settlement(last, Reach::AndEarlierOfItsConsumer, Outcome::Accept, None);
            answers.push(self.call(Repeat::Stale, move || Command::Settle(settle))?);
        }
        if std::mem::take(&mut self.lost_deliveries) { Err(Error::stale()) } else { Ok(answers) }
    }

    pub(super) fn end_consumer(&mut self, id: ConsumerId, error: Option<Error>) {
        let Some(inbox) = self.inboxes.get_mut(&id).filter(|inbox| inbox.is_live()) else { return };
        inbox.stage = Stage::Ended(error.clone());
        inbox.wake();
        if self.reply_consumer.take_if(|replies| *replies == id).is_some() {
            self.inboxes.remove(&id);
            self.fail_requests(&error.unwrap_or_else(|| Error::closed("reply queue")));
        }
    }

    /// None if there is nothing to wait for.
    pub(crate) fn stop_consumer(&mut self, id: ConsumerId) -> Option<Answered> {
        let inbox = self.inboxes.get_mut(&id).filter(|_| self.closed.is_none())?;
        if matches!(inbox.stage, Stage::Stopping | Stage::Stopped) {
            return None;
        }
        inbox.stage = Stage::Stopping;
        let (answer, answered) = Answered::pair();
        self.fence(Fence::Stop(id), Some(answer));
        Some(answered)
    }

    pub(super) fn wake_consumers(&mut self) {
        self.inboxes.values_mut().for_each(Inbox::wake);
    }

    pub(super) fn wake_ready_consumers(&mut self) {
        self.inboxes.values_mut().filter(|inbox| !inbox.prefetched.is_empty()).for_each(Inbox::wake);
    }
}
