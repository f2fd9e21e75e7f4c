//! Sends and settlements that are held back until a commit.
//!
//! A commit reserves room for every message before it changes anything, and then puts all of its work in one batch.

use std::sync::Arc;
use std::time::Duration;

use crossdock_message::Message;
use crossdock_session::{Error, ErrorKind, Outcome, RequestId, Send, Settle, TransactionId, Xid};
use foldhash::HashMap;

use super::client::Context;
use super::held::Held;
use super::receiver::Receiver;
use super::sender::Sender;
use crate::errors::out_of_order;
use crate::routing::Targets;
use crate::xa::{BranchId, BranchWork, out_of_turn};

/// What a part of an XA branch counts for among the connection's uncommitted bytes. It can outlast its branch, so the
/// limit on branches does not bound it.
const PART_WEIGHT: usize = 16 << 10;

#[derive(Default)]
struct Transaction {
    sends: Vec<(Message, Targets)>,
    /// Mandatory messages that no queue takes.
    returned: Vec<(RequestId, Message)>,
    settled: Vec<(Held, Outcome)>,
    weight: usize,
    /// The XA branch that it is a part of.
    branch: Option<(Xid, BranchId)>,
}

impl Transaction {
    fn into_branch_work(self, cx: &mut Context<'_, '_>, receiver: &mut Receiver) -> BranchWork {
        let let_go = |(held, outcome)| {
            let (queue, entry) = receiver.let_go(cx, held);
            (queue, entry, outcome)
        };
        BranchWork { sends: self.sends, settled: self.settled.into_iter().map(let_go).collect() }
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
        let weight = send.message.weight();
        check_room(cx, weight)?;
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
        receiver.unsettled.pledge(settle, |held| self.0.entry(id).or_default().settled.push((held, settle.outcome)))
    }

    /// Gives the messages to return. On an error the transaction has been rolled back.
    pub(super) fn commit(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: TransactionId,
        sender: &mut Sender,
        receiver: &mut Receiver,
    ) -> Result<Vec<(RequestId, Message)>, Error> {
        let transaction = self.end_local(cx, id, receiver)?;
        if let Err(error) = Targets::reserve_all(cx.work.core, &transaction.sends) {
            transaction.roll_back(receiver);
            return Err(Error::new(error.kind(), format!("the transaction was rolled back: {error}")));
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

    pub(super) fn roll_back(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: TransactionId,
        receiver: &mut Receiver,
    ) -> Result<(), Error> {
        self.end_local(cx, id, receiver).map(|transaction| transaction.roll_back(receiver))
    }

    /// Fails if that is so of one of its mandatory messages.
    pub(super) fn roll_back_if_unroutable(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: TransactionId,
        receiver: &mut Receiver,
    ) -> Result<(), Error> {
        let Some((_, message)) = self.0.get(&id).and_then(|it| it.returned.first()) else { return Ok(()) };
        let key = &message.annotations().routing_key;
        let cause = format!("the transaction was rolled back: no queue takes its message for '{key}'");
        self.roll_back(cx, id, receiver)?;
        Err(Error::new(ErrorKind::NotFound, cause))
    }

    pub(super) fn roll_back_all(&mut self, cx: &mut Context<'_, '_>, receiver: &mut Receiver) {
        for id in self.0.keys().copied().collect::<Vec<_>>() {
            if self.roll_back(cx, id, receiver).is_err() {
                // The error is that the branch has been rolled back, which is what was asked.
                let _ = self.hand_to_branch(cx, id, receiver, Some("a session was lost in the middle of it"));
            }
        }
    }

    pub(super) fn start_branch(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: TransactionId,
        xid: Xid,
        join: bool,
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        if self.0.contains_key(&id) {
            return Err(out_of_order("the transaction is in use; end it before starting an XA branch with it"));
        } else if self.part_of(&xid).is_some() {
            return Err(out_of_turn(&xid, "is already started in this session"));
        }
        check_room(cx, PART_WEIGHT)?;
        let branch = cx.client.host.branches.start(cx.work, (&xid, &cx.client.caller.user), join, timeout)?;
        cx.client.uncommitted_weight += PART_WEIGHT;
        self.0.insert(id, Transaction { branch: Some((xid, branch)), weight: PART_WEIGHT, ..Transaction::default() });
        Ok(())
    }

    pub(super) fn end_branch(
        &mut self,
        cx: &mut Context<'_, '_>,
        xid: &Xid,
        failed: bool,
        receiver: &mut Receiver,
    ) -> Result<(), Error> {
        let id = self.part_of(xid).ok_or_else(|| out_of_turn(xid, "is not started in this session"))?;
        if failed {
            // Likewise.
            let _ = self.hand_to_branch(cx, id, receiver, Some("its work was ended as failed"));
            return Ok(());
        }
        let failure = (!self.0[&id].returned.is_empty()).then_some("no queue takes one of its mandatory messages");
        self.hand_to_branch(cx, id, receiver, failure)
    }

    fn part_of(&self, xid: &Xid) -> Option<TransactionId> {
        self.0.iter().find(|(_, it)| it.branch.as_ref().is_some_and(|(its, _)| its == xid)).map(|(id, _)| *id)
    }

    fn hand_to_branch(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: TransactionId,
        receiver: &mut Receiver,
        failure: Option<&'static str>,
    ) -> Result<(), Error> {
        let mut transaction = self.end(cx, id, receiver);
        let (xid, branch) = transaction.branch.take().expect("the caller has found that it is part of a branch");
        let (part, branches) = (transaction.into_branch_work(cx, receiver), Arc::clone(&cx.client.host.branches));
        branches.end(cx.work, (&xid, branch), part, failure)
    }

    fn end_local(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: TransactionId,
        receiver: &mut Receiver,
    ) -> Result<Transaction, Error> {
        match self.0.get(&id).and_then(|transaction| transaction.branch.as_ref()) {
            Some((xid, _)) => Err(out_of_turn(xid, "has this transaction; its manager decides it")),
            None => Ok(self.end(cx, id, receiver)),
        }
    }

    fn end(&mut self, cx: &mut Context<'_, '_>, id: TransactionId, receiver: &mut Receiver) -> Transaction {
        let transaction = self.0.remove(&id).unwrap_or_default();
        cx.client.uncommitted_weight -= transaction.weight;
        transaction.settled.iter().for_each(|(held, _)| receiver.unsettled.redeem(held));
        transaction
    }
}

fn check_room(cx: &Context<'_, '_>, weight: usize) -> Result<(), Error> {
    let limit = cx.work.core.limits.max_uncommitted_size();
    if cx.client.uncommitted_weight + weight > limit {
        let cause = format!("open transactions may hold {limit} bytes on one connection; commit more often");
        return Err(Error::new(ErrorKind::LimitExceeded, cause));
    }
    Ok(())
}
