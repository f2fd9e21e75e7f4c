//! Gives deliveries back so that they come again in order.
//!
//! Messages that are prefetched or on their way would overtake those given back. So deliveries are paused first, and
//! once the broker has answered that, everything goes back together.

use crossdock_session::{Command, ConsumerId, Outcome, Reach, Reply, Retry};

use super::op::{Answer, Call, Fence, Op, Received, Repeat};
use super::receiving::{Stage, settlement};
use super::starting::Purpose;
use super::{Phase, State};

impl State {
    /// `answer` is given once the broker has done it.
    pub(super) fn fence(&mut self, fence: Fence, answer: Option<Answer>) {
        if self.phase == Phase::Offline {
            return self.skip_fence(&fence, answer);
        }
        self.fences += 1;
        self.deciding += usize::from(matches!(fence, Fence::GiveBack(_)));
        self.unwritten.push_back(Op::Fence(Box::new((fence, answer))));
    }

    /// With no connection, the broker holds nothing of ours.
    pub(super) fn skip_fence(&mut self, fence: &Fence, answer: Option<Answer>) {
        if let Fence::Stop(consumer) = fence {
            self.mark_stopped(*consumer);
        }
        answer.into_iter().for_each(|answer| _ = answer.send(Ok(Reply::Done)));
    }

    pub(super) fn pass_fence(&mut self, fence: Fence, answer: Option<Answer>) {
        match fence {
            Fence::GiveBack(received) => self.give_back(received),
            Fence::Stop(consumer) => self.cancel(consumer),
        }
        self.fences -= 1;
        if self.fences == 0 && self.closed.is_none() {
            self.note(Command::SetPaused(false));
        }
        if let Some(answer) = answer {
            let call = Call { command: Box::new(|| Command::Ping), repeat: Repeat::Moot, answer };
            self.unwritten.push_back(Op::Call(Box::new(call)));
        }
    }

    fn give_back(&mut self, received: Received) {
        let all_until =
            |last, outcome| Command::Settle(settlement(last, Reach::AndEarlierOfItsConsumer, outcome, None));
        received.into_iter().for_each(|last| self.note(all_until(last, Outcome::Retry(Retry::Failed))));
        for (id, inbox) in self.inboxes.iter_mut().filter(|(_, inbox)| inbox.plan.purpose == Purpose::Consuming) {
            let Some(last) = inbox.prefetched.back().map(|delivery| delivery.id) else { continue };
            self.unwritten.push_back(Op::Note(Box::new(all_until(last, Outcome::Release))));
            let count = inbox.prefetched.drain(..).count();
            inbox.repay(*id, count as u32, &mut self.unwritten);
            inbox.wake();
        }
        self.deciding -= 1;
    }

    fn cancel(&mut self, consumer: ConsumerId) {
        let Some(inbox) = self.inboxes.get_mut(&consumer) else { return };
        let holds_them = inbox.plan.purpose == Purpose::Consuming;
        // One by one, since the application may still hold earlier ones.
        for delivery in inbox.prefetched.drain(..).filter(|_| holds_them) {
            self.unwritten
                .push_back(Op::Settle(consumer, settlement(delivery.id, Reach::Only, Outcome::Release, None)));
        }
        // A queue that never had a consumer does not go with its last one.
        let unused = inbox.plan.private_queue.clone().filter(|_| !inbox.has_started);
        self.note(Command::Cancel { consumer, requeue: false });
        if let Some(name) = unused {
            self.note(Command::DeleteQueue { name, if_unused: false, if_empty: false });
        }
        self.mark_stopped(consumer);
    }

    fn mark_stopped(&mut self, consumer: ConsumerId) {
        self.inboxes.entry(consumer).and_modify(|inbox| inbox.stage = Stage::Stopped);
        self.inboxes.retain(|_, inbox| !inbox.is_spent());
    }

    /// Takes everything off the application's hands, for the caller to settle.
    pub(super) fn take_received(&mut self) -> Received {
        let last_seen = self.inboxes.values_mut().filter_map(|inbox| {
            let last_taken = inbox.taken.drain(..).next_back();
            inbox.last_enlisted.take().or(last_taken)
        });
        let received = last_seen.collect();
        self.inboxes.retain(|_, inbox| !inbox.is_spent());
        received
    }
}
