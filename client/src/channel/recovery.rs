//! What a break does to a session, and how the session goes on.
//!
//! Whatever names the old connection's deliveries or transactions is dropped. Sends and commits keep their numbers
//! until the broker has said which took effect, through any number of further breaks.

use std::collections::HashSet;
use std::mem::take;

use crossdock_session::{Reply, RequestId};

use super::op::{Call, Conclusion, Ending, Fence, Op, Repeat};
use super::starting::Purpose;
use super::{Phase, State};
use crate::{Error, ErrorKind, Result, Retry};

impl State {
    pub(crate) fn handle_break(&mut self) {
        if self.phase == Phase::Offline {
            return;
        }
        (self.phase, self.written_cost, self.scheduled) = (Phase::Offline, 0, false);
        self.epoch += 1;
        self.transactions.cut_off();
        for (op, was_written) in self.take_ops() {
            self.carry_over(op, was_written);
        }
        self.fences = 0;

        let mut browsers = Vec::new();
        for (id, inbox) in &mut self.inboxes {
            self.lost_deliveries |= !inbox.taken.is_empty();
            (inbox.credit_owed, inbox.last_enlisted, inbox.was_interrupted) = (0, None, true);
            inbox.taken.clear();
            match inbox.plan.purpose {
                Purpose::Browsing if inbox.has_started => browsers.push(*id),
                _ => inbox.prefetched.clear(),
            }
        }
        let interrupted = lost("before the browser had seen everything").with_retry(Retry::NotDone);
        browsers.into_iter().for_each(|id| self.end_consumer(id, Some(interrupted.clone())));
        self.inboxes.retain(|_, inbox| !inbox.is_spent());
        self.wake_producers();
        self.wake_consumers();
        self.end_if_nothing_is_owed();
    }

    /// Every op in order, and whether it has been written on this connection.
    fn take_ops(&mut self) -> impl Iterator<Item = (Op, bool)> + use<> {
        let written = take(&mut self.unanswered).into_iter().map(|op| (op, true));
        written.chain(take(&mut self.unwritten).into_iter().map(|op| (op, false)))
    }

    fn carry_over(&mut self, op: Op, was_written: bool) {
        match op {
            Op::Send(sending) if sending.transaction.is_some() => self.finish_send(sending, Err(Error::cut_off())),
            Op::Send(sending) if sending.outgoing.upload.is_some() && sending.sequence == 0 => {
                self.finish_send(sending, Err(Error::upload_cut_off()));
            }
            Op::Send(_) => self.unwritten.push_back(op),
            Op::Call(call) => self.carry_call_over(call, was_written),
            Op::Conclude(conclusion) => self.carry_conclusion_over(conclusion, was_written),
            Op::Fence(fence) => {
                self.deciding -= usize::from(matches!(fence.0, Fence::GiveBack(_)));
                self.skip_fence(&fence.0, fence.1);
            }
            Op::Settle(..) | Op::Note(_) | Op::Start(..) | Op::Open | Op::Identify | Op::Close | Op::Abandoned => {}
        }
    }

    fn carry_call_over(&mut self, call: Box<Call>, was_written: bool) {
        let outcome = match call.repeat {
            Repeat::Never | Repeat::Stale if was_written => Err(lost("before the broker had answered")),
            Repeat::Freely | Repeat::Never => return self.unwritten.push_back(Op::Call(call)),
            Repeat::Stale => Err(Error::stale()),
            Repeat::Moot => Ok(Reply::Done),
            Repeat::Branching(transaction) => {
                self.cancel_branch(transaction);
                Err(Error::cut_off())
            }
        };
        _ = call.answer.send(outcome);
    }

    fn carry_conclusion_over(&mut self, mut conclusion: Box<Conclusion>, was_written: bool) {
        if conclusion.sequence > 0 {
            if let Ending::Commit(received, _) = &mut conclusion.ending {
                received.clear();
            }
            return self.unwritten.push_back(Op::Conclude(conclusion));
        }
        match conclusion.ending {
            Ending::Composite(ticket, parts) => self.queue_composite(ticket, parts),
            Ending::Branch { .. } if was_written => {
                self.conclude(*conclusion, Err(lost("as the branch ended; roll it back")));
            }
            _ => self.conclude(*conclusion, Err(Error::cut_off())),
        }
    }

    /// Finishes what took effect, and leaves the rest to be written under new numbers.
    pub(super) fn resume(&mut self, last: RequestId, failed: Vec<RequestId>) {
        if self.phase != Phase::Resuming {
            return;
        }
        self.phase = Phase::Online;
        let failed: HashSet<_> = failed.into_iter().collect();
        let took_effect = |sequence| (1..=last.0).contains(&sequence) && !failed.contains(&RequestId(sequence));
        for op in take(&mut self.unwritten) {
            match op {
                Op::Send(sending) if took_effect(sending.sequence) => self.finish_send(sending, Ok(())),
                // Of an exchange's queues, one may have been full while the others stored it.
                Op::Send(sending)
                    if failed.contains(&RequestId(sending.sequence))
                        && !sending.outgoing.message.annotations().exchange.is_empty() =>
                {
                    self.finish_send(sending, Err(lost("before the broker had said why it refused the message")));
                }
                Op::Send(sending) if sending.outgoing.upload.is_some() => {
                    self.finish_send(sending, Err(Error::upload_cut_off()));
                }
                Op::Send(mut sending) => {
                    sending.sequence = 0;
                    self.unwritten.push_back(Op::Send(sending));
                }
                Op::Conclude(conclusion) if took_effect(conclusion.sequence) => self.conclude(*conclusion, Ok(())),
                Op::Conclude(mut conclusion) if conclusion.sequence > 0 => {
                    conclusion.sequence = 0;
                    self.carry_conclusion_over(conclusion, false);
                }
                other => self.unwritten.push_back(other),
            }
        }
    }

    /// A closing session does not wait for a connection only to say goodbye.
    pub(super) fn end_if_nothing_is_owed(&mut self) {
        let is_owed = |op: &Op| matches!(op, Op::Send(_) | Op::Call(_) | Op::Conclude(_));
        if self.closed.is_some() && self.phase == Phase::Offline && !self.unwritten.iter().any(is_owed) {
            self.end(Ok(()));
        }
    }

    /// Ends the session for good, and fails all that it had yet to do.
    pub(crate) fn fail(&mut self, cause: &Error) {
        if self.has_ended() {
            return;
        }
        self.fail_ops(cause);
        self.end(Err(cause.clone()));
    }

    /// The broker will not have the session. It still answers what was written behind the opening, so the session
    /// keeps its id until it has closed as any other does.
    pub(super) fn handle_refusal(&mut self, cause: &Error) {
        let owed = self.unanswered.len();
        self.fail_ops(cause);
        self.unanswered.resize_with(owed, || Op::Abandoned);
        self.phase = Phase::Online;
    }

    fn fail_ops(&mut self, cause: &Error) {
        let (unknown, not_done) = (cause.with_retry(Retry::OutcomeUnknown), cause.clone());
        let error = |may_have_happened| if may_have_happened { unknown.clone() } else { not_done.clone() };
        self.phase = Phase::Offline;
        for (op, was_written) in self.take_ops() {
            match op {
                Op::Send(sending) => {
                    let error = error(sending.sequence > 0);
                    self.finish_send(sending, Err(error));
                }
                Op::Call(call) => _ = call.answer.send(Err(error(was_written))),
                Op::Conclude(conclusion) => {
                    let error = error(was_written || conclusion.sequence > 0);
                    self.conclude(*conclusion, Err(error));
                }
                Op::Fence(fence) => self.skip_fence(&fence.0, fence.1),
                _ => {}
            }
        }
        self.epoch += 1;
        self.refuse_more(cause.clone());
    }

    pub(super) fn end(&mut self, outcome: Result<()>) {
        self.ended.send_replace(Some(outcome));
    }
}

fn lost(when: &str) -> Error {
    Error::new(ErrorKind::ConnectionLost, format_args!("the connection broke {when}"))
}
