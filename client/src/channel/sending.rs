//! Admits sends while the session has credit.
//!
//! A message is kept until it is answered, so the credit also bounds the memory that resending takes.

use std::task::{Context, Poll};

use crossdock_native::{SEND_WINDOW, send_cost};
use crossdock_session::{Limits, TransactionId};

use super::op::{Conclusion, Ending, Op, Outgoing, Sending};
use super::transaction::PRIVATE;
use super::{Channel, State};
use crate::confirmation::Ticket;
use crate::{Confirmation, Result};

/// Commits are numbered along with sends, and there is never more than one unanswered.
const MAX_QUEUED_SENDS: u64 = Limits::MAX_UNANSWERED_SENDS - 1;

/// A send's place among those that wait for credit. One that is given up, as in an outage, leaves nothing behind.
pub(crate) struct CreditWait<'a> {
    channel: &'a Channel,
    number: Option<u64>,
}

impl<'a> CreditWait<'a> {
    #[inline(always)]
    pub(crate) fn on(channel: &'a Channel) -> Self {
        Self { channel, number: None }
    }
}

impl Drop for CreditWait<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(number) = self.number {
            // The waker outlasts the lock, since dropping it may drop a task.
            let _waker = self.channel.with(|state| state.waiting_for_credit.remove(&number));
        }
    }
}

impl State {
    /// Ready once [`State::send`] may be given `parts`, until the lock is released.
    #[inline(always)]
    pub(crate) fn poll_credit(
        &mut self,
        cx: &Context<'_>,
        wait: &mut CreditWait<'_>,
        parts: &[Outgoing],
    ) -> Poll<Result<()>> {
        self.check_open()?;
        let cost: usize = parts.iter().map(|part| send_cost(&part.message)).sum();
        let fits = self.queued_cost + cost <= SEND_WINDOW && self.queued_sends + parts.len() as u64 <= MAX_QUEUED_SENDS;
        if fits || self.queued_sends == 0 {
            return Poll::Ready(Ok(()));
        }
        let number = *wait.number.get_or_insert_with(|| {
            self.last_credit_wait += 1;
            self.last_credit_wait
        });
        self.waiting_for_credit.insert(number, cx.waker().clone());
        Poll::Pending
    }

    #[inline(always)]
    pub(crate) fn send(&mut self, outgoing: Outgoing, transacted: bool) -> Result<Confirmation> {
        let transaction = if transacted { self.transactions.enlist()? } else { None };
        let (ticket, confirmation) = self.confirmations.issue();
        self.queue_send(outgoing, transaction, Some(ticket));
        Ok(confirmation)
    }

    pub(crate) fn send_to_each(&mut self, mut parts: Vec<Outgoing>, transacted: bool) -> Result<Confirmation> {
        let transaction = if transacted { self.transactions.enlist()? } else { None };
        let (ticket, confirmation) = self.confirmations.issue();
        if transaction.is_some() {
            let last = parts.pop().expect("a destination has at least one part");
            parts.into_iter().for_each(|part| self.queue_send(part, transaction, None));
            self.queue_send(last, transaction, Some(ticket));
        } else {
            self.queue_composite(ticket, parts);
        }
        Ok(confirmation)
    }

    pub(super) fn queue_composite(&mut self, ticket: Ticket, parts: Vec<Outgoing>) {
        parts.iter().for_each(|part| self.queue_send(part.clone(), Some(PRIVATE), None));
        self.unwritten.push_back(Conclusion::op(PRIVATE, Ending::Composite(ticket, parts)));
    }

    #[inline(always)]
    fn queue_send(&mut self, outgoing: Outgoing, transaction: Option<TransactionId>, ticket: Option<Ticket>) {
        let cost = send_cost(&outgoing.message);
        self.queued_cost += cost;
        self.queued_sends += 1;
        self.unwritten.push_back(Op::Send(Sending { outgoing, transaction, ticket, cost, sequence: 0 }));
    }

    #[inline]
    pub(super) fn finish_send(&mut self, sending: Sending, outcome: Result<()>) {
        self.queued_cost -= sending.cost;
        self.queued_sends -= 1;
        match (sending.ticket, sending.transaction, outcome) {
            (None, ..) => {}
            (Some(ticket), Some(_), Err(error)) => self.confirmations.fail_quietly(ticket, error),
            (Some(ticket), _, outcome) => self.confirmations.finish(ticket, outcome),
        }
    }

    pub(super) fn wake_producers(&mut self) {
        self.confirmations.wake();
        std::mem::take(&mut self.waiting_for_credit).into_values().for_each(std::task::Waker::wake);
    }
}
