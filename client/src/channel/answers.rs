//! Applies the broker's events. A session's answers come in the order of its requests, so each belongs to the oldest
//! op that has none.

use std::time::Duration;

use crossdock_message::Message;
use crossdock_session::{EventKind, Reply, RequestId};

use super::State;
use super::op::{Op, Repeat, Sending};
use super::writing::UNAWAITED;
use crate::{Destination, Error, ErrorKind, Result, Retry};

impl State {
    /// `patience` is how long the broker may go on believing in a connection that has broken.
    pub(crate) fn handle_events(&mut self, events: impl Iterator<Item = EventKind>, patience: Duration) -> Result<()> {
        let (queued, mut outcome) = (self.queued_sends, Ok(()));
        for event in events {
            match event {
                EventKind::Delivery(consumer, delivery) => self.handle_delivery(consumer, delivery),
                EventKind::Reply(id, Reply::Done) if id != UNAWAITED && self.confirm_oldest() => {}
                EventKind::Reply(id, reply) => {
                    outcome = self.handle_reply(id, reply, patience);
                    if outcome.is_err() {
                        break;
                    }
                }
                EventKind::Cancelled(consumer) => {
                    let error = Error::new(ErrorKind::NotFound, "the consumer's queue has been deleted");
                    self.end_consumer(consumer, Some(error));
                }
                EventKind::BrowseEnded(consumer) => self.end_consumer(consumer, None),
                EventKind::Drained(_) | EventKind::Blocked(_) | EventKind::Unblocked => {}
                EventKind::Starved(_) | EventKind::Relocated => {}
            }
        }
        if self.queued_sends == queued {
            self.confirmations.wake();
        } else {
            self.wake_producers();
        }
        self.wake_ready_consumers();
        outcome
    }

    /// Tells whether the link should give the session a turn to write, which it then must.
    pub(crate) fn claim_turn(&mut self) -> bool {
        let has_work = !self.unwritten.is_empty() || (self.closed.is_some() && !self.close_sent);
        has_work && !std::mem::replace(&mut self.scheduled, true)
    }

    /// The commonest answer by far. False if the oldest op is not a send.
    #[inline(always)]
    fn confirm_oldest(&mut self) -> bool {
        let Some(Op::Send(Sending { cost, ticket, .. })) = self.unanswered.front() else { return false };
        self.written_cost -= cost;
        self.queued_cost -= cost;
        self.queued_sends -= 1;
        if let Some(ticket) = *ticket {
            self.confirmations.finish(ticket, Ok(()));
        }
        self.unanswered.pop_front();
        true
    }

    fn handle_reply(&mut self, id: RequestId, reply: Reply, patience: Duration) -> Result<()> {
        if id == UNAWAITED {
            if let Err(error) = outcome_of(reply) {
                tracing::warn!(%error, "the broker refused a settlement or a grant of credit");
            }
            return Ok(());
        }
        let Some(op) = self.unanswered.pop_front() else { return Err(Error::unexpected(&reply)) };
        match op {
            Op::Send(sending) => self.handle_confirmation(sending, reply),
            Op::Call(call) => {
                let outcome = outcome_of(reply);
                if let (Repeat::Branching(transaction), Err(_)) = (call.repeat, &outcome) {
                    self.cancel_branch(transaction);
                }
                _ = call.answer.send(outcome);
            }
            Op::Conclude(conclusion) => self.conclude(*conclusion, outcome_of(reply).map(drop)),
            Op::Fence(fence) => self.pass_fence(fence.0, fence.1),
            Op::Start(consumer, step) => self.handle_start(consumer, step, outcome_of(reply).map(drop), patience),
            Op::Open | Op::Identify => match outcome_of(reply) {
                Ok(Reply::Resumed { last, failed }) => self.resume(last, failed),
                Ok(_) => {}
                Err(error) => self.handle_refusal(&error.within("the session could not be opened")),
            },
            Op::Close => self.end(Ok(())),
            Op::Abandoned => {}
            Op::Settle(..) | Op::Note(_) => unreachable!("these await no answer"),
        }
        Ok(())
    }

    fn handle_confirmation(&mut self, sending: Sending, reply: Reply) {
        self.written_cost -= sending.cost;
        let outcome = match reply {
            Reply::Done => Ok(()),
            // An exchange may have had other queues that took it.
            Reply::Refused(error) if !sending.outgoing.message.annotations().exchange.is_empty() => {
                Err(Error::from_broker(&error).with_retry(Retry::OutcomeUnknown))
            }
            other => outcome_of(other).map(drop),
        };
        if let (Some(transaction), Err(error)) = (sending.transaction, &outcome) {
            self.transactions.note_failure(transaction, error);
        }
        self.finish_send(sending, outcome);
    }
}

fn outcome_of(reply: Reply) -> Result<Reply> {
    match reply {
        Reply::Failed(error) | Reply::Refused(error) => Err(Error::from_broker(&error)),
        Reply::Returned(message) => Err(unroutable(&message)),
        reply => Ok(reply),
    }
}

fn unroutable(message: &Message) -> Error {
    let destination = Destination::sent_to(message.annotations());
    Error::new(ErrorKind::NotFound, format_args!("no queue took the message for {destination}"))
}
