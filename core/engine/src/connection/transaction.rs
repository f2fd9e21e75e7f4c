//! Sends and settlements that are held back until a commit.
//!
//! A commit reserves room for every message before it changes anything, and then puts all of its work in one batch.

use crossdock_message::Message;
use crossdock_session::{Error, ErrorKind, Outcome, RequestId, Send, Settle, TransactionId};
use foldhash::HashMap;

use super::client::Context;
use super::held::Held;
use super::receiver::Receiver;
use super::sender::Sender;
use crate::routing::Targets;

#[derive(Default)]
struct Transaction {
    sends: Vec<(Message, Targets)>,
    /// Mandatory messages that no queue takes.
    returned: Vec<(RequestId, Message)>,
    settled: Vec<(Held, Outcome)>,
    weight: usize,
}

impl Transaction {
    fn reserve(&self) -> Result<(), Error> {
        for (index, (message, targets)) in self.sends.iter().enumerate().filter(|(_, send)| send.1.can_refuse()) {
            let (reserved, full) = targets.reserve(message);
            if let Some((_, error)) = full.first() {
                reserved.unreserve(message);
                self.sends[..index].iter().for_each(|(message, targets)| targets.unreserve(message));
                return Err(Error::new(error.kind(), format!("the transaction was rolled back: {error}")));
            }
        }
        Ok(())
    }

    fn roll_back(self, receiver: &mut Receiver) {
        if !self.settled.is_empty() {
            receiver.unsettled.restore(self.settled.into_iter().map(|(held, _)| held));
        }
    }
}

#[derive(Default)]
pub(super) struct Transactions(HashMap<TransactionId, Transaction>);

impl Transactions {
    pub(super) fn add_send(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: TransactionId,
        request: RequestId,
        send: Send,
        targets: &Targets,
    ) -> Result<(), Error> {
        let (weight, limit) = (send.message.weight(), cx.work.core.limits.max_uncommitted_size());
        if cx.client.uncommitted_weight + weight > limit {
            let cause = format!("open transactions may hold {limit} bytes on one connection; commit more often");
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        cx.client.uncommitted_weight += weight;
        let transaction = self.0.entry(id).or_default();
        transaction.weight += weight;
        if !targets.is_empty() {
            transaction.sends.push((send.message, targets.clone()));
        } else if send.mandatory {
            transaction.returned.push((request, send.message));
        }
        Ok(())
    }

    pub(super) fn add_settle(
        &mut self,
        id: TransactionId,
        settle: &Settle,
        receiver: &mut Receiver,
    ) -> Result<(), Error> {
        receiver.unsettled.remove(settle, |held| self.0.entry(id).or_default().settled.push((held, settle.outcome)))
    }

    /// Gives the messages to return. On an error the transaction has been rolled back.
    pub(super) fn commit(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: TransactionId,
        sender: &mut Sender,
        receiver: &mut Receiver,
    ) -> Result<Vec<(RequestId, Message)>, Error> {
        let transaction = self.end(cx, id);
        if let Err(error) = transaction.reserve() {
            transaction.roll_back(receiver);
            return Err(error);
        }
        for (mut message, targets) in transaction.sends {
            message.annotations_mut().received_at = cx.work.now;
            cx.work.batch.enqueue(&targets, message);
            sender.note_logged(cx);
        }
        transaction.settled.into_iter().for_each(|(held, outcome)| receiver.gather(cx, held, outcome));
        receiver.flush(cx);
        Ok(transaction.returned)
    }

    pub(super) fn roll_back(&mut self, cx: &mut Context<'_, '_>, id: TransactionId, receiver: &mut Receiver) {
        self.end(cx, id).roll_back(receiver);
    }

    pub(super) fn roll_back_all(&mut self, cx: &mut Context<'_, '_>, receiver: &mut Receiver) {
        for id in self.0.keys().copied().collect::<Vec<_>>() {
            self.roll_back(cx, id, receiver);
        }
    }

    fn end(&mut self, cx: &mut Context<'_, '_>, id: TransactionId) -> Transaction {
        let transaction = self.0.remove(&id).unwrap_or_default();
        cx.client.uncommitted_weight -= transaction.weight;
        transaction
    }
}
