//! Attaching and detaching links (section 2.6).

use bytes::BytesMut;
use crossdock_session::{Command, ConsumerId, ErrorKind, Output, Reply, Wire};

use super::asking::Awaited;
use super::consuming::Consumer;
use super::producing::Producer;
use super::transactions::Transactions;
use super::{Session, Shared, failure_of};
use crate::encoding::descriptor::*;
use crate::encoding::{Item, Malformed, Put};
use crate::fault::{Condition, Fault};
use crate::frame;
use crate::terminus::{OwnNode, Plan, Receiver};

/// Of one connection.
const MAX_LINKS: usize = 16 * 1024;

const SETTLED: u8 = 1;
const MIXED: u8 = 2;

pub(super) struct Link {
    pub(super) role: Role,
    pub(super) node: Option<OwnNode>,
}

/// The client's.
pub(super) enum Role {
    Producer(Box<Producer>),
    Consumer(Consumer),
    /// We have detached it, and what the client sends until it does too is passed over.
    Ended,
}

impl Role {
    /// Tells whether it was a consumer.
    pub(super) fn end(&mut self, transactions: &mut Transactions, shared: &mut Shared) -> bool {
        if let Self::Producer(producer) = self {
            transactions.lose_send(producer.take_unfinished(shared).and_then(|it| it.transaction));
        }
        matches!(std::mem::replace(self, Self::Ended), Self::Consumer(_))
    }
}

/// A link whose plan is being carried out.
pub(super) struct Attaching {
    greeting: Greeting,
    steps: std::vec::IntoIter<Command>,
    undo: Option<Command>,
    terminus: BytesMut,
    link: Link,
}

/// What our `attach` repeats of the client's.
struct Greeting {
    handle: u32,
    name: String,
    is_consumer: bool,
    sender_mode: u8,
    receiver_mode: u8,
    own_terminus: Vec<u8>,
}

pub(super) struct Detaching {
    handle: u32,
    is_closed: bool,
    steps: std::vec::IntoIter<Command>,
    fault: Option<Fault>,
    /// We had detached first.
    is_answered: bool,
}

impl Session {
    #[inline]
    pub(super) fn link(&mut self, handle: u32) -> Result<&mut Link, Fault> {
        let unknown = || Condition::UNATTACHED_HANDLE.because(format_args!("no link has the handle {handle}"));
        self.links.get_mut(&handle).ok_or_else(unknown)
    }

    pub(super) fn handle_attach(
        &mut self,
        performative: Item<'_>,
        shared: &mut Shared,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let [
            name,
            handle,
            role,
            sender_mode,
            receiver_mode,
            source,
            target,
            _,
            _,
            count,
            max_size,
            _,
            desired,
            properties,
        ] = performative.first()?;
        let (name, handle, is_consumer) =
            (name.text()?.ok_or(Malformed::Not("a link's name"))?, handle.required()?, role.flag()?);
        if self.links.contains_key(&handle) {
            return Err(Condition::HANDLE_IN_USE.because(format_args!("the handle {handle} is in use")));
        } else if shared.links == MAX_LINKS {
            return Err(Condition::LIMIT_EXCEEDED.because(format_args!("a connection may have {MAX_LINKS} links")));
        }
        let sender_mode = sender_mode.number()?.unwrap_or(MIXED);
        let (planned, receiver_mode) = if is_consumer {
            let receiver = Receiver { consumer: ConsumerId(handle), name, desired, properties, topics: &shared.topics };
            let max_size = max_size.number()?.filter(|size| *size > 0);
            let planned = Plan::for_source(&receiver, source, &shared.terms).map(|(plan, browses)| {
                let is_presettled = sender_mode == SETTLED || (browses && sender_mode == MIXED);
                (plan, Role::Consumer(Consumer::new(is_presettled, browses, max_size)))
            });
            (planned, receiver_mode.number()?.unwrap_or(0))
        } else {
            let count = count.number()?.unwrap_or(0);
            (Plan::for_target(target).map(|(plan, aim)| (plan, Role::Producer(Box::new(Producer::new(aim, count))))), 0)
        };
        let own_terminus = if is_consumer { target } else { source }.whole.to_vec();
        let greeting = Greeting { handle, name: name.into(), is_consumer, sender_mode, receiver_mode, own_terminus };
        shared.links += 1;
        match planned {
            Ok((Plan { steps, undo, terminus, node }, role)) => {
                let attaching =
                    Attaching { greeting, steps: steps.into_iter(), undo, terminus, link: Link { role, node } };
                self.go_on_attaching(attaching, Reply::Done, shared, out);
            }
            Err(fault) => self.refuse(&greeting, &fault, shared, &mut out.wire),
        }
        Ok(())
    }

    pub(super) fn go_on_attaching(
        &mut self,
        mut attaching: Attaching,
        reply: Reply,
        shared: &mut Shared,
        out: &mut Output,
    ) {
        shared.awaits_engine = false;
        if let Some(fault) = failure_of(reply) {
            attaching.undo.into_iter().for_each(|undo| self.asker.ask(undo, Awaited::Nothing, out));
            return self.refuse(&attaching.greeting, &fault, shared, &mut out.wire);
        } else if let Some(step) = attaching.steps.next() {
            shared.awaits_engine = true;
            return self.asker.ask(step, Awaited::Attach(Box::new(attaching)), out);
        }
        let Attaching { greeting, terminus, mut link, .. } = attaching;
        self.put_attach(&greeting, &terminus, shared, &mut out.wire);
        if let Role::Producer(producer) = &mut link.role {
            self.put_flow(&mut out.wire, producer.renew_credit(greeting.handle));
        }
        link.node.iter().for_each(|node| node.enrol(&mut shared.topics));
        self.links.insert(greeting.handle, link);
    }

    /// An `attach` with no terminus, and then the error (section 2.6.3).
    fn refuse(&mut self, greeting: &Greeting, fault: &Fault, shared: &Shared, wire: &mut Wire) {
        tracing::warn!(cause = ?fault.description, "refusing a link");
        self.put_attach(greeting, Item::NULL.whole, shared, wire);
        self.put_detach(greeting.handle, true, Some(fault), wire);
        self.links.insert(greeting.handle, Link { role: Role::Ended, node: None });
    }

    fn put_attach(&self, greeting: &Greeting, terminus: &[u8], shared: &Shared, wire: &mut Wire) {
        let Greeting { handle, name, is_consumer, sender_mode, receiver_mode, own_terminus } = greeting;
        frame::put(wire, self.asker.channel, ATTACH, |put| {
            put.string(name).uint(*handle).flag(!is_consumer).ubyte(*sender_mode).ubyte(*receiver_mode);
            if *is_consumer {
                put.raw(terminus).raw(own_terminus).nulls(2).uint(0).null().symbols(["SHARED-SUBS"]);
            } else {
                put.raw(own_terminus).raw(terminus).nulls(3).ulong(shared.limits.max_message_size as u64);
                put.symbols(["DELAYED_DELIVERY"]);
            }
        });
    }

    fn put_detach(&self, handle: u32, is_closed: bool, fault: Option<&Fault>, wire: &mut Wire) {
        frame::put(wire, self.asker.channel, DETACH, |put| {
            _ = put.uint(handle).flag(is_closed).optional(fault, Put::fault)
        });
    }

    pub(super) fn handle_detach(
        &mut self,
        performative: Item<'_>,
        shared: &mut Shared,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let [handle, closed] = performative.first()?;
        let (handle, is_closed) = (handle.required()?, closed.flag()?);
        let link = self.link(handle)?;
        let (is_answered, node) = (matches!(link.role, Role::Ended), link.node.take());
        // The answer to the first step also comes after the outcomes of all that the link has sent.
        let first = self.stop_link(handle, shared, out).unwrap_or(Command::Ping);
        let deletion = node.and_then(|node| node.deletion(is_closed && !is_answered, &mut shared.topics));
        let steps = Vec::from_iter([first].into_iter().chain(deletion)).into_iter();
        self.go_on_detaching(Detaching { handle, is_closed, steps, fault: None, is_answered }, None, shared, out);
        Ok(())
    }

    pub(super) fn go_on_detaching(
        &mut self,
        mut detaching: Detaching,
        reply: Option<Reply>,
        shared: &mut Shared,
        out: &mut Output,
    ) {
        if let Some(Reply::Failed(error)) = reply {
            let is_in_use = error.kind() == ErrorKind::Conflict;
            detaching.fault = Some(if is_in_use { Condition::RESOURCE_LOCKED.because(error) } else { error.into() });
        }
        shared.awaits_engine = detaching.steps.len() > 0;
        if let Some(step) = detaching.steps.next() {
            return self.asker.ask(step, Awaited::Detach(Box::new(detaching)), out);
        }
        self.links.remove(&detaching.handle);
        shared.links -= 1;
        if !detaching.is_answered {
            self.put_detach(detaching.handle, detaching.is_closed, detaching.fault.as_ref(), &mut out.wire);
        }
    }

    /// Detaches a link of our own accord.
    #[cold]
    pub(super) fn end_link(&mut self, handle: u32, fault: &Fault, shared: &mut Shared, out: &mut Output) {
        if self.links.get(&handle).is_some_and(|link| !matches!(link.role, Role::Ended)) {
            tracing::warn!(cause = ?fault.description, "detaching a link");
            self.stop_link(handle, shared, out).into_iter().for_each(|cancel| self.asker.tell(cancel, out));
            self.accepted.flush(self.asker.channel, &mut out.wire);
            self.put_detach(handle, true, Some(fault), &mut out.wire);
        }
    }

    /// Gives the command that ends a consumer in the engine.
    fn stop_link(&mut self, handle: u32, shared: &mut Shared, out: &mut Output) -> Option<Command> {
        self.roll_back_those_of(handle, out);
        self.links.get_mut(&handle)?.role.end(&mut self.transactions, shared).then(|| {
            self.give_back(Some(handle), out);
            Command::Cancel { consumer: ConsumerId(handle), requeue: false }
        })
    }
}
