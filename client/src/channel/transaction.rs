//! Local transactions and XA branches.
//!
//! Each gets an id of its own, so that a late failure is never held against the next. Deliveries join when the
//! application takes them, and are accepted in one request for each consumer at the end.

use std::time::Duration;

use crossdock_session::{Command, Outcome, Reach, Reply, TransactionId, Xa, Xid};

use super::State;
use super::op::{Answered, Conclusion, Ending, Fence, Op, Received, Repeat};
use super::receiving::settlement;
use crate::{Error, Mode, Result};

/// For sends to several destinations outside any other transaction.
pub(super) const PRIVATE: TransactionId = TransactionId(0);

#[derive(Default)]
pub(super) struct Transactions {
    open: Option<Open>,
    last_id: u32,
    /// The first send to fail in the private transaction, and in the latest other one to have had such a send.
    failures: [Option<(TransactionId, Error)>; 2],
}

struct Open {
    id: TransactionId,
    branch: Option<Xid>,
    has_work: bool,
    is_cut_off: bool,
}

impl Transactions {
    fn begin(&mut self, branch: Option<Xid>) -> TransactionId {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        let id = TransactionId(self.last_id);
        self.open = Some(Open { id, has_work: branch.is_some(), branch, is_cut_off: false });
        id
    }

    #[inline]
    pub(super) fn current(&self) -> Option<TransactionId> {
        self.open.as_ref().map(|open| open.id)
    }

    /// Gives the transaction that a send belongs to.
    #[inline]
    pub(super) fn enlist(&mut self) -> Result<Option<TransactionId>> {
        match &mut self.open {
            None => Ok(None),
            Some(Open { is_cut_off: true, .. }) => Err(Error::cut_off()),
            Some(open) => {
                open.has_work = true;
                Ok(Some(open.id))
            }
        }
    }

    /// Tells whether there is a transaction for a delivery to belong to.
    #[inline]
    pub(super) fn enlist_delivery(&mut self) -> bool {
        self.open.as_mut().map(|open| open.has_work = true).is_some()
    }

    pub(super) fn cut_off(&mut self) {
        self.open.iter_mut().for_each(|open| open.is_cut_off = open.has_work);
        self.failures = [None, None];
    }

    pub(super) fn note_failure(&mut self, id: TransactionId, error: &Error) {
        let failure = &mut self.failures[usize::from(id != PRIVATE)];
        if failure.as_ref().is_none_or(|(failed, _)| *failed != id) {
            *failure = Some((id, error.clone()));
        }
    }

    pub(super) fn take_failure(&mut self, id: TransactionId) -> Option<Error> {
        self.failures[usize::from(id != PRIVATE)].take().filter(|(failed, _)| *failed == id).map(|(_, error)| error)
    }
}

impl Conclusion {
    pub(super) fn op(transaction: TransactionId, ending: Ending) -> Op {
        Op::Conclude(Box::new(Self { transaction, ending, sequence: 0, spoiled: None }))
    }
}

impl State {
    pub(crate) fn set_mode(&mut self, mode: Mode, is_xa: bool) {
        (self.mode, self.is_xa) = (mode, is_xa);
        if mode == Mode::Transacted {
            self.transactions.begin(None);
        }
    }

    pub(crate) fn commit(&mut self) -> Result<Answered> {
        self.check_open()?;
        let (answer, answered) = Answered::pair();
        self.queue_conclusion(|received| Ending::Commit(received, answer))?;
        Ok(answered)
    }

    /// Also for a session without transactions, where it only gives back what is unacknowledged.
    pub(crate) fn roll_back(&mut self) -> Result<Answered> {
        self.check_open()?;
        let ((answer, answered), received) = (Answered::pair(), self.abandon_transaction());
        self.lost_deliveries = false;
        self.fence(Fence::GiveBack(received), Some(answer));
        Ok(answered)
    }

    pub(crate) fn start_branch(&mut self, xid: Xid, join: bool, timeout: Option<Duration>) -> Result<Answered> {
        self.check_open()?;
        if let Some(Open { branch: Some(current), .. }) = &self.transactions.open {
            return Err(Error::misplaced(format_args!(
                "the session is working for the branch {current}; end it first"
            )));
        }
        let transaction = self.transactions.begin(Some(xid.clone()));
        let start = Xa::Start { xid, transaction, join, timeout };
        self.call(Repeat::Branching(transaction), move || Command::Xa(Box::new(start.clone())))
    }

    pub(crate) fn end_branch(&mut self, xid: Xid, failed: bool) -> Result<Answered> {
        self.check_open()?;
        if self.transactions.open.as_ref().and_then(|open| open.branch.as_ref()) != Some(&xid) {
            return Err(Error::misplaced(format_args!("the session is not working for the branch {xid}")));
        }
        let (answer, answered) = Answered::pair();
        self.queue_conclusion(|received| Ending::Branch { xid, failed, received, answer })?;
        Ok(answered)
    }

    /// For a branch that could not be started.
    pub(super) fn cancel_branch(&mut self, transaction: TransactionId) {
        // The broker has taken any work that did not wait for the answer as a local transaction.
        self.note(Command::Rollback(transaction));
        if self.transactions.current() == Some(transaction) {
            let received = self.abandon_transaction();
            if !received.is_empty() {
                self.fence(Fence::GiveBack(received), None);
            }
        }
    }

    /// Rolls back the open transaction, if there is one. The caller gives back what the application has seen.
    pub(super) fn abandon_transaction(&mut self) -> Received {
        // A branch that the broker knows is rolled back by its end, or by the session's.
        let is_local = |open: &Open| open.branch.is_none() || open.is_cut_off;
        if let Some(open) = self.close_transaction().filter(|open| open.has_work && is_local(open)) {
            self.note(Command::Rollback(open.id));
        }
        self.take_received()
    }

    fn close_transaction(&mut self) -> Option<Open> {
        let open = self.transactions.open.take();
        if self.mode == Mode::Transacted {
            self.transactions.begin(None);
        }
        open
    }

    fn queue_conclusion(&mut self, ending: impl FnOnce(Received) -> Ending) -> Result<()> {
        if self.transactions.open.as_ref().is_some_and(|open| open.is_cut_off) {
            let received = self.abandon_transaction();
            self.fence(Fence::GiveBack(received), None);
            return Err(Error::cut_off());
        }
        let transaction = self.close_transaction().expect("the caller has checked for a transaction").id;
        for (consumer, inbox) in &self.inboxes {
            if let Some(last) = inbox.taken.back() {
                let accept = settlement(*last, Reach::AndEarlierOfItsConsumer, Outcome::Accept, Some(transaction));
                self.unwritten.push_back(Op::Settle(*consumer, accept));
            }
        }
        let ending = ending(self.take_received());
        self.deciding += 1;
        self.unwritten.push_back(Conclusion::op(transaction, ending));
        Ok(())
    }

    pub(super) fn conclude(&mut self, conclusion: Conclusion, outcome: Result<()>) {
        let Conclusion { ending, spoiled, .. } = conclusion;
        let outcome = spoiled.map_or(outcome, |error| Err(error.within("rolled back, because a send failed")));
        let is_rolled_back = outcome.is_err();
        match ending {
            Ending::Composite(ticket, _) => self.confirmations.finish(ticket, outcome),
            Ending::Commit(received, answer) | Ending::Branch { received, answer, .. } => {
                self.deciding -= 1;
                if is_rolled_back && !received.is_empty() {
                    self.fence(Fence::GiveBack(received), None);
                }
                _ = answer.send(outcome.map(|()| Reply::Done));
            }
        }
    }
}
