//! The deliveries that a client has yet to settle, and what its outcomes mean (section 3.4).

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crossdock_session::{Command, DeliveryId, Outcome, Output, Reach, Retry, Settle, Target, TransactionId, Wire};

use super::Session;
use super::asking::Awaited;
use super::transactions::transaction_of;
use crate::encoding::Item;
use crate::encoding::descriptor::*;
use crate::fault::{Condition, Fault};
use crate::frame;

#[derive(Clone, Copy)]
pub(super) struct Held {
    /// Its delivery id, without the wrapping.
    number: u64,
    pub(super) handle: u32,
    pub(super) delivery: DeliveryId,
}

#[derive(Default)]
pub(super) struct Unsettled {
    held: BTreeMap<u64, Held>,
    next: u64,
}

impl Unsettled {
    /// Gives the delivery's id. One that awaits no outcome is only counted.
    #[inline]
    pub(super) fn add(&mut self, handle: u32, delivery: Option<DeliveryId>) -> u32 {
        let number = self.next;
        self.next += 1;
        self.held.extend(delivery.map(|delivery| (number, Held { number, handle, delivery })));
        number as u32
    }

    pub(super) fn restore(&mut self, held: Held) {
        self.held.insert(held.number, held);
    }

    /// Ids that are not held are passed over: a range may span deliveries that are settled already.
    fn take(&mut self, first: u32, last: u32) -> impl Iterator<Item = Held> {
        let start = self.next.wrapping_sub((self.next as u32).wrapping_sub(first).into());
        let len =
            Some(last.wrapping_sub(first)).filter(|len| *len <= i32::MAX as u32).map_or(0, |len| u64::from(len) + 1);
        self.held.extract_if(start..start.saturating_add(len), |_, _| true).map(|(_, held)| held)
    }
}

fn settlement(delivery: DeliveryId, outcome: Outcome, transaction: Option<TransactionId>) -> Command {
    let target = Target::Delivery(delivery);
    Command::Settle(Settle { target, reach: Reach::Only, outcome, transaction, tolerate_late: true })
}

/// None for a state that decides nothing.
fn outcome_of(state: Item<'_>) -> Result<Option<Outcome>, Fault> {
    Ok(Some(match state.descriptor {
        Some(ACCEPTED) => Outcome::Accept,
        Some(REJECTED) => Outcome::Reject,
        Some(RELEASED) => Outcome::Release,
        Some(MODIFIED) => match state.first()? {
            // A queue cannot keep a message from one consumer alone. RabbitMQ gives it up too.
            [_, undeliverable_here] if undeliverable_here.flag()? => Outcome::Reject,
            [has_failed, _] if has_failed.flag()? => Outcome::Retry(Retry::Failed),
            _ => Outcome::Release,
        },
        _ => return Ok(None),
    }))
}

impl Session {
    #[inline]
    pub(super) fn settle(&self, delivery: DeliveryId, outcome: Outcome, out: &mut Output) {
        self.asker.tell(settlement(delivery, outcome, None), out);
    }

    pub(super) fn handle_disposition(&mut self, performative: Item<'_>, out: &mut Output) -> Result<(), Fault> {
        let [is_receiver, first, last, is_settled, state] = performative.first()?;
        let (first, is_settled, transaction) = (first.required()?, is_settled.flag()?, transaction_of(state)?);
        let last = last.number()?.unwrap_or(first);
        let outcome = outcome_of(if transaction.is_some() { state.first::<2>()?[1] } else { state })?;
        // We settle what a client sends ourselves, so it has nothing to add as a sender.
        let Some(outcome) =
            outcome.or(is_settled.then_some(Outcome::Release)).filter(|_| is_receiver.flag() == Ok(true))
        else {
            return Ok(());
        };
        let unknown =
            || Condition::UNKNOWN_TRANSACTION.because("a disposition names no open transaction of its session");
        let mut open = transaction.map(|id| self.transactions.get(id).ok_or_else(unknown)).transpose()?;
        let mut taken = self.unsettled.take(first, last).peekable();
        while let Some(held) = taken.next() {
            let command = settlement(held.delivery, outcome, transaction);
            match &mut open {
                Some(open) => open.hold(held, outcome, is_settled),
                None if !is_settled && taken.peek().is_none() => {
                    self.asker.ask(
                        command,
                        Awaited::Settlement { range: first..=last, state: state.whole.into() },
                        out,
                    );
                    break;
                }
                None => {}
            }
            self.asker.tell(command, out);
        }
        Ok(())
    }

    /// Settles our own deliveries, with an encoded state.
    pub(super) fn put_settled(&self, range: RangeInclusive<u32>, state: &[u8], wire: &mut Wire) {
        frame::put(wire, self.asker.channel, DISPOSITION, |put| {
            put.flag(false).uint(*range.start()).uint(*range.end()).flag(true).raw(state);
        });
    }

    pub(super) fn put_settled_as(&self, held: Held, outcome: Outcome, wire: &mut Wire) {
        let descriptor = match outcome {
            Outcome::Accept => ACCEPTED,
            Outcome::Reject => REJECTED,
            Outcome::Release => RELEASED,
            Outcome::Retry(_) => MODIFIED,
        };
        let id = held.number as u32;
        frame::put(wire, self.asker.channel, DISPOSITION, |put| {
            _ = put.flag(false).uint(id).uint(id).flag(true).bare(descriptor)
        });
    }

    /// For a link, or all, that ends in good order. That costs no attempt: a client says which deliveries have failed,
    /// and may never have looked at the rest.
    pub(super) fn give_back(&mut self, handle: Option<u32>, out: &mut Output) {
        let held = self.unsettled.held.extract_if(.., |_, held| handle.is_none_or(|handle| handle == held.handle));
        let deliveries: Vec<_> = held.map(|(_, held)| held.delivery).chain(self.backlog.remove(handle)).collect();
        deliveries.into_iter().for_each(|delivery| self.settle(delivery, Outcome::Release, out));
    }
}
