//! Local transactions (part 4). One belongs to the session on which it was declared.
//!
//! A transaction that has lost a send can only roll back, so a commit first waits to hear of all its sends.

use std::collections::BTreeMap;

use crossdock_session::{Command, Outcome, Output, Reply, Retry, Send, TransactionId};

use super::asking::Awaited;
use super::producing::put_outcome;
use super::settling::Held;
use super::{Session, Shared, failure_of};
use crate::encoding::Item;
use crate::encoding::descriptor::*;
use crate::fault::{Condition, Fault};
use crate::message::Inbound;

const MAX_OPEN: usize = 1024;

#[derive(Default)]
pub(super) struct Transactions(BTreeMap<u32, Transaction>);

#[derive(Default)]
pub(super) struct Transaction {
    /// The handle of the link that declared it.
    coordinator: u32,
    unanswered: usize,
    /// With the outcome of each that the client has left for us to settle.
    retired: Vec<(Held, Option<Outcome>)>,
    doom: Option<Fault>,
    /// It takes no more work.
    is_discharged: bool,
}

pub(super) struct Discharge {
    id: TransactionId,
    /// The order's.
    delivery: u32,
    step: Step,
}

enum Step {
    AwaitingSends,
    Committing,
    /// With the cause, unless the client has asked for it.
    RollingBack(Option<Fault>),
}

/// Of a delivery's state. We never give out the id 0.
pub(super) fn transaction_of(state: Item<'_>) -> Result<Option<TransactionId>, Fault> {
    if state.descriptor != Some(TRANSACTIONAL_STATE) {
        return Ok(None);
    }
    Ok(Some(id_of(state.first::<1>()?[0])?))
}

fn id_of(id: Item<'_>) -> Result<TransactionId, Fault> {
    Ok(TransactionId(id.bytes()?.and_then(|bytes| bytes.try_into().ok()).map_or(0, u32::from_be_bytes)))
}

fn unknown() -> Fault {
    Condition::UNKNOWN_TRANSACTION.because("this session has no such open transaction")
}

impl Transaction {
    pub(super) fn hold(&mut self, held: Held, outcome: Outcome, is_settled: bool) {
        self.retired.push((held, (!is_settled).then_some(outcome)));
    }
}

impl Transactions {
    pub(super) fn get(&mut self, id: TransactionId) -> Option<&mut Transaction> {
        self.0.get_mut(&id.0).filter(|transaction| !transaction.is_discharged)
    }

    /// For a transfer that goes nowhere, since its link has ended.
    pub(super) fn lose_send(&mut self, id: Option<TransactionId>) {
        id.inspect(|id| self.doom(*id, &Condition::ILLEGAL_STATE.because("a message's link had been detached")));
    }

    pub(super) fn doom(&mut self, id: TransactionId, fault: &Fault) {
        if let Some(transaction) = self.0.get_mut(&id.0) {
            transaction.doom.get_or_insert_with(|| fault.clone());
        }
    }
}

impl Session {
    /// Takes a message to the coordinator whose link has that handle.
    pub(super) fn coordinate(
        &mut self,
        handle: u32,
        delivery: Option<u32>,
        message: &Inbound,
        shared: &mut Shared,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let order = message.order()?;
        let [id, fail] = order.first()?;
        match (order.descriptor, delivery) {
            (Some(DECLARE), _) if !id.is_null() => {
                Err(Condition::NOT_IMPLEMENTED.because("there are only local transactions"))
            }
            (Some(DECLARE), _) if self.transactions.0.len() == MAX_OPEN => {
                Err(Condition::LIMIT_EXCEEDED.because(format_args!("a session may have {MAX_OPEN} open transactions")))
            }
            (Some(DECLARE), Some(delivery)) => {
                let mut ids =
                    std::iter::successors(Some(shared.last_transaction), |id| Some(id.wrapping_add(1))).skip(1);
                let id = ids.find(|id| *id != 0 && !self.transactions.0.contains_key(id)).expect("few are in use");
                shared.last_transaction = id;
                self.transactions.0.insert(id, Transaction { coordinator: handle, ..Transaction::default() });
                put_outcome(&mut out.wire, self.asker.channel, delivery..=delivery, |put| {
                    put.described(DECLARED).list(|put| _ = put.binary(&id.to_be_bytes()))
                });
                Ok(())
            }
            (Some(DISCHARGE), Some(delivery)) => self.discharge(id_of(id)?, delivery, fail.flag()?, shared, out),
            _ => Err(Condition::INVALID_FIELD.because("a coordinator takes `declare` and `discharge`, unsettled")),
        }
    }

    fn discharge(
        &mut self,
        id: TransactionId,
        delivery: u32,
        fails: bool,
        shared: &mut Shared,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let transaction = self.transactions.get(id).ok_or_else(unknown)?;
        transaction.is_discharged = true;
        let discharge = Discharge { id, delivery, step: Step::AwaitingSends };
        if fails {
            self.roll_back(discharge, None, out);
        } else if transaction.unanswered > 0 {
            // Or an `end` that follows would get to the engine before the commit.
            shared.awaits_engine = true;
            self.asker.ask(Command::Ping, Awaited::Discharge(Box::new(discharge)), out);
        } else {
            self.go_on_discharging(discharge, Reply::Done, shared, out);
        }
        Ok(())
    }

    pub(super) fn go_on_discharging(
        &mut self,
        discharge: Discharge,
        reply: Reply,
        shared: &mut Shared,
        out: &mut Output,
    ) {
        let Discharge { id, delivery, step } = discharge;
        let fault = match step {
            Step::AwaitingSends => {
                shared.awaits_engine = false;
                let discharge = Discharge { id, delivery, step: Step::Committing };
                return match self.transactions.0.get_mut(&id.0).and_then(|it| it.doom.take()) {
                    Some(doom) => self.roll_back(discharge, Some(doom), out),
                    None => self.asker.ask(Command::Commit(id), Awaited::Discharge(Box::new(discharge)), out),
                };
            }
            Step::Committing => {
                let fault = failure_of(reply);
                self.conclude(id, fault.is_none(), out);
                fault
            }
            Step::RollingBack(cause) => cause,
        };
        let fault = fault.map(|fault| Fault { condition: Condition::ROLLED_BACK, ..fault });
        put_outcome(&mut out.wire, self.asker.channel, delivery..=delivery, |put| put.verdict(fault.as_ref()));
    }

    fn roll_back(&mut self, discharge: Discharge, cause: Option<Fault>, out: &mut Output) {
        self.asker.tell(Command::Rollback(discharge.id), out);
        self.conclude(discharge.id, false, out);
        self.asker.ask(
            Command::Ping,
            Awaited::Discharge(Box::new(Discharge { step: Step::RollingBack(cause), ..discharge })),
            out,
        );
    }

    /// After a rollback, a delivery stays with the client if that has neither settled it nor ended its link.
    fn conclude(&mut self, id: TransactionId, is_committed: bool, out: &mut Output) {
        for (held, unsettled) in self.transactions.0.remove(&id.0).unwrap_or_default().retired {
            match (is_committed, unsettled.filter(|_| self.consumer(held.handle).is_some())) {
                (true, Some(outcome)) => self.put_settled_as(held, outcome, &mut out.wire),
                (true, None) => {}
                (false, Some(_)) => self.unsettled.restore(held),
                (false, None) => self.settle(held.delivery, Outcome::Retry(Retry::Failed), out),
            }
        }
    }

    /// Those that a link has declared end with it (section 4.2).
    pub(super) fn roll_back_those_of(&mut self, coordinator: u32, out: &mut Output) {
        let is_its = |(_, it): &(&u32, &Transaction)| it.coordinator == coordinator && !it.is_discharged;
        for id in Vec::from_iter(self.transactions.0.iter().filter(is_its).map(|(id, _)| TransactionId(*id))) {
            self.asker.tell(Command::Rollback(id), out);
            self.conclude(id, false, out);
        }
    }

    pub(super) fn send_in_transaction(
        &mut self,
        id: TransactionId,
        delivery: Option<u32>,
        mut send: Send,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let transaction = self.transactions.get(id).ok_or_else(unknown)?;
        // Found at the commit, a missing queue would be reported after the rest had taken effect.
        let annotations = send.message.annotations();
        if send.mandatory && send.create.is_none() && annotations.exchange.is_empty() {
            let inspection = Command::InspectQueue { name: annotations.routing_key.clone(), any_owner: true };
            self.asker.ask(inspection, Awaited::InTransaction { transaction: id, delivery: None }, out);
            transaction.unanswered += 1;
        }
        send.mandatory = false;
        self.asker.ask(Command::Send(send), Awaited::InTransaction { transaction: id, delivery }, out);
        transaction.unanswered += 1;
        Ok(())
    }

    pub(super) fn answer_in_transaction(
        &mut self,
        id: TransactionId,
        delivery: Option<u32>,
        reply: Reply,
        out: &mut Output,
    ) {
        let fault = failure_of(reply);
        fault.as_ref().inspect(|fault| self.transactions.doom(id, fault));
        self.transactions.0.get_mut(&id.0).into_iter().for_each(|transaction| transaction.unanswered -= 1);
        if let Some(delivery) = delivery {
            put_outcome(&mut out.wire, self.asker.channel, delivery..=delivery, |put| {
                put.described(TRANSACTIONAL_STATE)
                    .list(|put| _ = put.binary(&id.0.to_be_bytes()).verdict(fault.as_ref()))
            });
        }
    }
}
