//! A client's sending links: transfers in, and their outcomes out.

use std::ops::RangeInclusive;

use crossdock_message::Annotations;
use crossdock_session::{Command, Destination, Output, Reply, Send, TransactionId, Wire};

use super::asking::Tag;
use super::linking::Role;
use super::transactions::transaction_of;
use super::{Session, Shared, failure_of};
use crate::address::{Address, Kind, Route};
use crate::encoding::descriptor::*;
use crate::encoding::{Item, Put};
use crate::fault::{Condition, Fault};
use crate::frame;
use crate::message::{Assembler, Inbound};
use crate::terminus::Aim;

/// It is renewed as it is used. What holds a client back is that it is not read.
const CREDIT: u32 = 8192;

pub(super) struct Producer {
    kind: ProducerKind,
    count: u32,
    renewed_at: u32,
    unfinished: Option<Box<Unfinished>>,
}

enum ProducerKind {
    Fixed(Route),
    /// With the last address as it was written, and what that came to.
    Relay(Option<(String, Kind, Route)>),
    Coordinator,
}

/// A delivery that has arrived in part.
pub(super) struct Unfinished {
    id: u32,
    is_settled: bool,
    pub(super) transaction: Option<TransactionId>,
    /// After a fault the rest is passed over.
    message: Result<Assembler, Fault>,
    /// As it is counted among the connection's.
    weight: usize,
}

impl Producer {
    pub(super) fn new(aim: Aim, count: u32) -> Self {
        let kind = match aim {
            Aim::At(address) => ProducerKind::Fixed(address.into()),
            Aim::Anywhere => ProducerKind::Relay(None),
            Aim::Coordinator => ProducerKind::Coordinator,
        };
        Self { kind, count, renewed_at: count, unfinished: None }
    }

    /// Gives the link's fields of a `flow`.
    pub(super) fn renew_credit(&mut self, handle: u32) -> impl FnOnce(&mut Put<'_>) + use<> {
        self.renewed_at = self.count;
        let count = self.count;
        move |put| _ = put.uint(handle).uint(count).uint(CREDIT)
    }

    pub(super) fn take_unfinished(&mut self, shared: &mut Shared) -> Option<Unfinished> {
        self.unfinished.take().map(|unfinished| *unfinished).inspect(|it| shared.unfinished_weight -= it.weight)
    }

    fn route(&mut self, message: &Inbound) -> Result<&Route, Fault> {
        match &mut self.kind {
            ProducerKind::Fixed(route) => Ok(route),
            ProducerKind::Relay(last) => {
                let nowhere = || Condition::INVALID_FIELD.because("a message needs `to` on a link that has no address");
                let (text, kind) = message.address()?.ok_or_else(nowhere)?;
                let known = last.take().filter(|last| (&*last.0, last.1) == (text, kind));
                let known =
                    known.map_or_else(|| Address::parse(text, kind).map(|it| (text.into(), kind, it.into())), Ok)?;
                Ok(&last.insert(known).2)
            }
            ProducerKind::Coordinator => unreachable!("its messages are orders"),
        }
    }

    fn send_of(&mut self, message: Inbound, transaction: Option<TransactionId>) -> Result<Send, Fault> {
        let Route { exchange, key, mandatory, create } = self.route(&message)?;
        let message = message.into_message(Annotations::new(exchange.clone(), key.clone()))?;
        Ok(Send { message, mandatory: *mandatory, transaction, create: create.clone(), upload: None })
    }
}

impl Unfinished {
    fn add(&mut self, payload: &[u8], shared: &Shared, out: &Output) {
        let Ok(assembler) = &mut self.message else { return };
        let (limits, fed) = (shared.limits, assembler.feed(payload, out.spool.as_deref()));
        self.weight = assembler.weight(limits.max_unspooled_size);
        let fault = if assembler.body_len() > limits.max_message_size {
            let cause = format!("the message is larger than `max-message-size`, {} bytes", limits.max_message_size);
            Condition::MESSAGE_SIZE_EXCEEDED.because(cause)
        } else if shared.unfinished_weight + self.weight > limits.max_uncommitted_size() {
            Condition::LIMIT_EXCEEDED.because("too much of other messages on this connection is unfinished")
        } else if let Err(fault) = fed {
            fault
        } else {
            return;
        };
        (self.message, self.weight) = (Err(fault), 0);
    }
}

/// Consecutive deliveries that one `disposition` will accept.
#[derive(Default)]
pub(super) struct Accepted(Option<(u32, u32)>);

impl Accepted {
    #[inline]
    fn add(&mut self, delivery: u32, channel: u16, wire: &mut Wire) {
        match &mut self.0 {
            Some((_, last)) if last.checked_add(1) == Some(delivery) => *last = delivery,
            _ => {
                self.flush(channel, wire);
                self.0 = Some((delivery, delivery));
            }
        }
    }

    pub(super) fn flush(&mut self, channel: u16, wire: &mut Wire) {
        if let Some((first, last)) = self.0.take() {
            put_outcome(wire, channel, first..=last, |put| put.bare(ACCEPTED));
        }
    }
}

pub(super) fn put_outcome(
    wire: &mut Wire,
    channel: u16,
    deliveries: RangeInclusive<u32>,
    state: impl for<'p, 'a> FnOnce(&'p mut Put<'a>) -> &'p mut Put<'a>,
) {
    frame::put(wire, channel, DISPOSITION, |put| {
        _ = state(put.flag(true).uint(*deliveries.start()).uint(*deliveries.end()).flag(true))
    });
}

impl Put<'_> {
    /// Accepted, unless there is a fault.
    pub(super) fn verdict(&mut self, fault: Option<&Fault>) -> &mut Self {
        match fault {
            None => self.bare(ACCEPTED),
            Some(fault) => self.described(REJECTED).list(|put| _ = put.fault(fault)),
        }
    }
}

impl Session {
    pub(super) fn handle_transfer(
        &mut self,
        performative: Item<'_>,
        payload: &[u8],
        shared: &mut Shared,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let [handle, id, _, format, settled, more, _, state, _, aborted] = performative.first()?;
        self.next_incoming = self.next_incoming.wrapping_add(1);
        let handle = handle.required()?;
        let producer = match &mut self.link(handle)?.role {
            Role::Producer(producer) => producer,
            Role::Consumer(_) => return Err(Condition::ILLEGAL_STATE.because("a receiver cannot transfer")),
            Role::Ended => {
                self.transactions.lose_send(transaction_of(state)?);
                return Ok(());
            }
        };
        let mut delivery = match producer.take_unfinished(shared) {
            Some(unfinished) => unfinished,
            None => {
                producer.count = producer.count.wrapping_add(1);
                let message = match format.number::<u32>()? {
                    None | Some(0) => Ok(Assembler::default()),
                    Some(other) => {
                        Err(Condition::NOT_IMPLEMENTED.because(format_args!("message format {other} is not known")))
                    }
                };
                Unfinished { id: id.required()?, is_settled: false, transaction: None, message, weight: 0 }
            }
        };
        delivery.is_settled |= settled.flag()?;
        delivery.transaction = transaction_of(state)?.or(delivery.transaction);
        let flow =
            (producer.count.wrapping_sub(producer.renewed_at) >= CREDIT / 2).then(|| producer.renew_credit(handle));
        if !aborted.flag()? {
            delivery.add(payload, shared, out);
            if more.flag()? {
                shared.unfinished_weight += delivery.weight;
                producer.unfinished = Some(Box::new(delivery));
            } else {
                self.take_delivery(handle, delivery, shared, out);
            }
        }
        if let Some(flow) = flow.filter(|_| matches!(self.links[&handle].role, Role::Producer(_))) {
            self.put_flow(&mut out.wire, flow);
        }
        Ok(())
    }

    fn take_delivery(&mut self, handle: u32, delivery: Unfinished, shared: &mut Shared, out: &mut Output) {
        let Some(Role::Producer(producer)) = self.links.get_mut(&handle).map(|link| &mut link.role) else { return };
        let Unfinished { id, is_settled, transaction, message, .. } = delivery;
        let (message, unsettled) = (message.and_then(Assembler::finish).map(Inbound::new), (!is_settled).then_some(id));
        let taken = if matches!(producer.kind, ProducerKind::Coordinator) {
            message.and_then(|order| self.coordinate(handle, unsettled, &order, shared, out))
        } else {
            message.and_then(|message| producer.send_of(message, transaction)).and_then(|mut send| {
                if let Some(transaction) = transaction {
                    return self.send_in_transaction(transaction, unsettled, send, out);
                }
                // A link is not to end because an exchange had no use for a message, or a caller has gone.
                let Annotations { exchange, routing_key, .. } = send.message.annotations();
                send.mandatory &= !is_settled || (exchange.is_empty() && !Destination::is_temporary_queue(routing_key));
                self.asker.request(unsettled.map_or(Tag::Presettled(handle), Tag::Send), Command::Send(send), out);
                Ok(())
            })
        };
        let Err(fault) = taken else { return };
        transaction.inspect(|transaction| self.transactions.doom(*transaction, &fault));
        match unsettled {
            Some(id) => put_outcome(&mut out.wire, self.asker.channel, id..=id, |put| put.verdict(Some(&fault))),
            None => self.end_link(handle, &fault, shared, out),
        }
    }

    #[inline]
    pub(super) fn answer_send(&mut self, delivery: u32, reply: Reply, wire: &mut Wire) {
        let channel = self.asker.channel;
        match reply {
            Reply::Done => self.accepted.add(delivery, channel, wire),
            Reply::Returned(message) if !message.annotations().exchange.is_empty() => {
                put_outcome(wire, channel, delivery..=delivery, |put| put.bare(RELEASED));
            }
            refusal => put_outcome(wire, channel, delivery..=delivery, |put| put.verdict(refusal_of(refusal).as_ref())),
        }
    }

    /// Ending its link is the only way to tell of it.
    pub(super) fn refuse_presettled(&mut self, handle: u32, reply: Reply, shared: &mut Shared, out: &mut Output) {
        refusal_of(reply).inspect(|fault| self.end_link(handle, fault, shared, out));
    }
}

fn refusal_of(reply: Reply) -> Option<Fault> {
    match reply {
        Reply::Returned(message) => Some(
            Condition::NOT_FOUND.because(format_args!("there is no queue '{}'", message.annotations().routing_key)),
        ),
        other => failure_of(other),
    }
}
