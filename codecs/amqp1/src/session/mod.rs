//! A connection's sessions (section 2.5). Each is one of the engine's, and we answer on the client's own channel and
//! handle numbers.
//!
//! No frame is read while a link is being attached or detached, a commit awaits its sends, or a session ends, so those
//! never interleave. A breach of the protocol ends the connection. Any other failure ends at most one link.

mod asking;
mod consuming;
mod linking;
mod producing;
mod settling;
mod transactions;
mod transfers;

use std::collections::BTreeSet;

use asking::{Asker, Awaited, Tag};
use crossdock_message::Timestamp;
use crossdock_session::{Command, EventKind, Limits, OnFailure, Output, Reply, SessionId, Wire};
use foldhash::HashMap;
use linking::{Link, Role};
use producing::Accepted;
use settling::Unsettled;
use transactions::Transactions;
use transfers::Backlog;

use crate::encoding::descriptor::*;
use crate::encoding::{Item, Put};
use crate::fault::{Condition, Fault};
use crate::frame;
use crate::greeting::{CHANNEL_MAX, Terms};
use crate::terminus::OwnTopics;

/// We hold a client back by not reading, so our window is only renewed and never enforced.
const WINDOW: u32 = i32::MAX as u32;

pub(crate) struct Sessions {
    by_channel: HashMap<u16, Box<Session>>,
    /// Those that may have something to say at the end of the turn.
    touched: Vec<u16>,
    shared: Shared,
}

/// What a connection's sessions have in common.
struct Shared {
    limits: Limits,
    clock: fn() -> Timestamp,
    terms: Terms,
    links: usize,
    topics: OwnTopics,
    /// Of the messages that have arrived in part.
    unfinished_weight: usize,
    awaits_engine: bool,
    /// Ids are unique in the connection, so that one which another session has made is never mistaken.
    last_transaction: u32,
}

struct Session {
    asker: Asker,
    next_incoming: u32,
    /// Its value when our window was last renewed.
    renewed_at: u32,
    next_outgoing: u32,
    /// The id of the first frame that the client has no room for.
    window_end: u32,
    links: HashMap<u32, Link>,
    /// Consumers' links that may be owed credit in the engine, or a `flow`.
    restless: BTreeSet<u32>,
    backlog: Backlog,
    unsettled: Unsettled,
    accepted: Accepted,
    transactions: Transactions,
    is_touched: bool,
}

impl Sessions {
    pub(crate) fn new(limits: Limits) -> Self {
        let (terms, links, topics, unfinished_weight, awaits_engine, last_transaction) = <_>::default();
        let clock = Timestamp::default;
        let shared = Shared { limits, clock, terms, links, topics, unfinished_weight, awaits_engine, last_transaction };
        Self { by_channel: HashMap::default(), touched: Vec::new(), shared }
    }

    pub(crate) fn set_clock(&mut self, clock: fn() -> Timestamp) {
        self.shared.clock = clock;
    }

    pub(crate) fn agree_to(&mut self, terms: Terms) {
        self.shared.terms = terms;
    }

    pub(crate) fn awaits_engine(&self) -> bool {
        self.shared.awaits_engine
    }

    /// For a client that closes in good order.
    pub(crate) fn give_back_all(&mut self, out: &mut Output) {
        self.by_channel.values_mut().for_each(|session| session.give_back(None, out));
    }

    /// For a connection that the engine has been told to close.
    pub(crate) fn stop_asking(&mut self) {
        self.by_channel.values_mut().for_each(|session| session.asker.is_closed = true);
    }

    pub(crate) fn clear(&mut self) {
        self.by_channel = HashMap::default();
    }

    #[inline]
    fn touch(&mut self, channel: u16) -> Option<(&mut Session, &mut Shared)> {
        let session = self.by_channel.get_mut(&channel)?;
        if !std::mem::replace(&mut session.is_touched, true) {
            self.touched.push(channel);
        }
        Some((session, &mut self.shared))
    }

    #[inline]
    pub(crate) fn handle_frame(
        &mut self,
        channel: u16,
        performative: Item<'_>,
        payload: &[u8],
        out: &mut Output,
    ) -> Result<(), Fault> {
        if performative.descriptor == Some(BEGIN) {
            return self.begin(channel, performative, out);
        }
        let not_begun = || Condition::ILLEGAL_STATE.because(format_args!("no session has begun on channel {channel}"));
        let (session, shared) = self.touch(channel).ok_or_else(not_begun)?;
        match performative.descriptor {
            Some(TRANSFER) => session.handle_transfer(performative, payload, shared, out),
            Some(DISPOSITION) => session.handle_disposition(performative, out),
            Some(FLOW) => session.handle_flow(performative, out),
            Some(ATTACH) => session.handle_attach(performative, shared, out),
            Some(DETACH) => session.handle_detach(performative, shared, out),
            Some(END) => {
                session.end(shared, out);
                Ok(())
            }
            _ => Err(Condition::ILLEGAL_STATE.because("the frame has no place on an open connection")),
        }
    }

    fn begin(&mut self, channel: u16, performative: Item<'_>, out: &mut Output) -> Result<(), Fault> {
        let [remote_channel, next_outgoing, incoming_window] = performative.first()?;
        if channel > CHANNEL_MAX {
            return Err(Condition::FRAMING_ERROR.because(format_args!("channel {channel} is above {CHANNEL_MAX}")));
        } else if !remote_channel.is_null() || self.by_channel.contains_key(&channel) {
            return Err(Condition::ILLEGAL_STATE.because(format_args!("no session can begin on channel {channel}")));
        }
        let (next_incoming, window_end) = (next_outgoing.required()?, incoming_window.required()?);
        let (links, restless, backlog, unsettled, accepted, transactions) = <_>::default();
        let session = Session {
            asker: Asker::new(channel),
            next_incoming,
            renewed_at: next_incoming,
            next_outgoing: 0,
            window_end,
            links,
            restless,
            backlog,
            unsettled,
            accepted,
            transactions,
            is_touched: false,
        };
        session.asker.tell(Command::Open(OnFailure::Continue), out);
        frame::put(&mut out.wire, channel, BEGIN, |put| _ = put.ushort(channel).uint(0).uint(WINDOW).uint(WINDOW));
        self.by_channel.insert(channel, Box::new(session));
        Ok(())
    }

    #[inline]
    pub(crate) fn handle_event(&mut self, id: SessionId, event: EventKind, out: &mut Output) -> Result<(), Fault> {
        let channel = Asker::channel_of(id);
        let Some((session, shared)) = self.touch(channel) else { return Ok(()) };
        match event {
            EventKind::Delivery(consumer, delivery) => session.handle_delivery(consumer.0, delivery, shared, out),
            EventKind::Reply(id, reply) => match Tag::from(id) {
                Tag::Send(delivery) => session.answer_send(delivery, reply, &mut out.wire),
                Tag::Presettled(handle) => session.refuse_presettled(handle, reply, shared, out),
                Tag::Unwatched => return failure_of(reply).map_or(Ok(()), Err),
                Tag::Awaited => match session.asker.next_awaited() {
                    Some(Awaited::End) => {
                        session.accepted.flush(channel, &mut out.wire);
                        frame::put(&mut out.wire, channel, END, |_| {});
                        shared.awaits_engine = false;
                        self.by_channel.remove(&channel);
                    }
                    Some(awaited) => session.handle_answer(awaited, reply, shared, out),
                    None => {}
                },
            },
            EventKind::Drained(consumer) => session.handle_drained(consumer.0, false),
            EventKind::BrowseEnded(consumer) => session.handle_drained(consumer.0, true),
            EventKind::Cancelled(consumer) => {
                let fault = Condition::RESOURCE_DELETED.because("the link's queue has been deleted");
                session.end_link(consumer.0, &fault, shared, out);
            }
            EventKind::Blocked(_) | EventKind::Unblocked | EventKind::Starved(_) | EventKind::Relocated => {}
        }
        Ok(())
    }

    /// Says what has been gathered during a turn.
    pub(crate) fn flush(&mut self, out: &mut Output) {
        for channel in self.touched.drain(..) {
            let Some(session) = self.by_channel.get_mut(&channel) else { continue };
            session.is_touched = false;
            session.accepted.flush(channel, &mut out.wire);
            session.work_off_backlog(&self.shared, out);
            session.attend_to_consumers(out);
            if session.next_incoming.wrapping_sub(session.renewed_at) > WINDOW / 2 {
                session.put_flow(&mut out.wire, |_| {});
            }
        }
    }
}

impl Session {
    fn handle_answer(&mut self, awaited: Awaited, reply: Reply, shared: &mut Shared, out: &mut Output) {
        // What the client is told next must not overtake these.
        self.accepted.flush(self.asker.channel, &mut out.wire);
        match awaited {
            Awaited::Attach(attaching) => self.go_on_attaching(*attaching, reply, shared, out),
            Awaited::Detach(detaching) => self.go_on_detaching(*detaching, Some(reply), shared, out),
            Awaited::InTransaction { transaction, delivery } => {
                self.answer_in_transaction(transaction, delivery, reply, out)
            }
            Awaited::Discharge(discharge) => self.go_on_discharging(*discharge, reply, shared, out),
            Awaited::Settlement { range, state } => self.put_settled(range, &state, &mut out.wire),
            Awaited::End | Awaited::Nothing => {}
        }
    }

    fn handle_flow(&mut self, performative: Item<'_>, out: &mut Output) -> Result<(), Fault> {
        let [next_incoming, window, _, _, handle, count, credit, _, drain, echo] = performative.first()?;
        self.window_end =
            next_incoming.number::<u32>()?.unwrap_or(0).wrapping_add(window.required::<u32>()?.min(WINDOW));
        let Some(handle) = handle.number()? else {
            if echo.flag()? {
                self.put_flow(&mut out.wire, |_| {});
            }
            return Ok(());
        };
        match &mut self.link(handle)?.role {
            Role::Consumer(consumer) => {
                consumer.take_flow(count.number()?, credit.number()?, drain.flag()?, echo.flag()?);
                self.restless.insert(handle);
            }
            Role::Producer(producer) if echo.flag()? => {
                let state = producer.renew_credit(handle);
                self.put_flow(&mut out.wire, state);
            }
            Role::Producer(_) | Role::Ended => {}
        }
        Ok(())
    }

    /// How many more frames the client has room for.
    fn room(&self) -> usize {
        usize::try_from(self.window_end.wrapping_sub(self.next_outgoing) as i32).unwrap_or(0)
    }

    fn put_flow(&mut self, wire: &mut Wire, link_state: impl FnOnce(&mut Put<'_>)) {
        self.renewed_at = self.next_incoming;
        frame::put(wire, self.asker.channel, FLOW, |put| {
            link_state(put.uint(self.next_incoming).uint(WINDOW).uint(self.next_outgoing).uint(WINDOW));
        });
    }

    fn end(&mut self, shared: &mut Shared, out: &mut Output) {
        self.give_back(None, out);
        for (_, mut link) in std::mem::take(&mut self.links) {
            let deletion = link.node.take().and_then(|node| node.deletion(false, &mut shared.topics));
            deletion.into_iter().for_each(|it| self.asker.tell(it, out));
            link.role.end(&mut self.transactions, shared);
            shared.links -= 1;
        }
        self.asker.ask(Command::Close, Awaited::End, out);
        (self.asker.is_closed, shared.awaits_engine) = (true, true);
    }
}

fn failure_of(reply: Reply) -> Option<Fault> {
    match reply {
        Reply::Failed(error) | Reply::Refused(error) => Some(error.into()),
        _ => None,
    }
}
