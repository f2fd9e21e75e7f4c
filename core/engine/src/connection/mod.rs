//! One client's connection to the engine: its login, and the sessions that it carries.
//!
//! Its driver owns it and calls it with batches, so nothing in it needs a lock.

mod bodies;
mod client;
mod consumer;
mod headway;
mod held;
mod hoarding;
mod login;
mod parts;
mod pipeline;
mod receiver;
mod rights;
mod routes;
mod sender;
mod session;
#[cfg(test)]
mod tests;
mod transaction;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use client::{ANSWER_ROOM, Client, Context};
use crossdock_message::Spool;
use crossdock_session::{Answer, Command, Error, Event, EventKind, Reply, Request, RequestId, SHORTAGES, SessionId};
use foldhash::HashMap;
use login::{Accepted, Login};
use pipeline::{Answers, Pipeline};
use session::Hold;

use crate::access::Principal;
use crate::engine::{Core, Engine};
use crate::errors::out_of_order;
use crate::hooks::Peer;
use crate::mailbox::{Address, Mailbox, Ticket};
use crate::resources::Uploads;
use crate::work::Work;

/// A producer's credit: the weight that it may have on the way to the disk before it has to wait.
const MAX_WEIGHT_IN_TRANSIT: usize = 16 << 20;
/// Its credit while memory is full, or many uploads together would take far more than the limit.
const SCANT_WEIGHT_IN_TRANSIT: usize = 1 << 20;

/// Fewer calls to consumers than this are not worth pruning.
const FEW_CALLS: usize = 1024;

/// Dropping it closes it, but abandons commands that are still waiting their turn: see [`Connection::is_closed`].
pub struct Connection {
    core: Arc<Core>,
    mailbox: Arc<Mailbox>,
    login: Login,
    /// What came behind a login that is being checked.
    deferred: Vec<Request>,
    is_multiplexed: bool,
    /// To the commands for the connection itself.
    answers: Answers,
    pipelines: HashMap<SessionId, Box<Pipeline>>,
    /// The pipelines that wait for the log.
    waiting: Vec<SessionId>,
    /// The consumers that have something to take.
    ready: VecDeque<Address>,
    /// How many of those were left by the last pruning.
    left_ready: usize,
    closing: Option<(RequestId, Answer)>,
    /// It has sent while memory is short, so it takes no more requests.
    is_held_back: bool,
    /// It has been told that it is.
    is_blocked: bool,
    has_told_eviction: bool,
}

impl Connection {
    pub(crate) fn new(core: Arc<Core>, peer: Peer) -> Self {
        Self {
            core,
            mailbox: Arc::default(),
            login: Login::Expected(Box::new(peer)),
            deferred: Vec::new(),
            is_multiplexed: false,
            answers: Answers::default(),
            pipelines: HashMap::default(),
            waiting: Vec::new(),
            ready: VecDeque::new(),
            left_ready: 0,
            closing: None,
            is_held_back: false,
            is_blocked: false,
            has_told_eviction: false,
        }
    }

    pub(crate) fn logged_in(core: Arc<Core>, peer: Peer, who: Principal) -> Self {
        let mut connection = Self::new(core, Peer::default());
        connection.login = Login::Accepted(Box::new(Accepted { peer, who, key: None, is_listed: false }));
        connection
    }

    /// For a protocol whose sessions must not hold each other up. One that has to wait then does so in here, while the
    /// connection is still read, so the protocol must bound each session's unanswered sends.
    #[must_use]
    pub fn multiplexed(mut self) -> Self {
        self.is_multiplexed = true;
        self
    }

    /// Where its codec puts large bodies as they arrive, if there is anywhere.
    pub fn spool(&self) -> Option<Arc<dyn Spool>> {
        let uploads =
            || Arc::new(Uploads { core: Arc::downgrade(&self.core), mailbox: Arc::clone(&self.mailbox) }) as _;
        self.core.can_page.then(uploads)
    }

    /// Runs a batch of requests, and appends the answers that are ready at once. Call [`Connection::poll`] next.
    pub fn execute(&mut self, requests: impl Iterator<Item = Request>, events: &mut Vec<Event>) {
        self.mailbox.signal_quietly();
        self.review_rights();
        let core = Arc::clone(&self.core);
        let (mut work, mut requests) = (Work::new(&core), requests.peekable());
        while let Some(id) = requests.peek().map(|request| request.session) {
            let same_session = std::iter::from_fn(|| requests.next_if(|request| request.session == id));
            if id == SessionId::CONNECTION {
                same_session.for_each(|request| self.execute_own(&mut work, request, events));
            } else if self.login.is_checking() {
                self.deferred.extend(same_session);
            } else {
                self.run_pipeline(&mut work, id, same_session, events);
            }
        }
        self.finish_turn(&mut work, events);
        drop(work);
        self.review_block(events);
    }

    /// Appends the answers that have become ready, and deliveries that weigh about `budget` bytes.
    ///
    /// `waker` is woken when there is more, except for what only waits for a larger budget: see
    /// [`Connection::has_deliveries`].
    pub fn poll(&mut self, waker: &Waker, mut budget: usize, events: &mut Vec<Event>) {
        if let Some((request, verdict)) = self.login.poll_verdict(&self.core, waker) {
            self.answer(request, verdict, events);
            let deferred = std::mem::take(&mut self.deferred);
            self.execute(deferred.into_iter(), events);
        }
        let mut signalled = self.mailbox.take_signal(waker);
        if self.is_shedding() {
            budget = 0;
        }
        if let Login::Attached(client) = &mut self.login {
            client.is_reading = budget > 0;
            signalled |= client.is_reading && std::mem::replace(&mut client.answer_room, ANSWER_ROOM) == 0;
        }
        if !signalled && (budget == 0 || self.ready.is_empty()) {
            return;
        }
        if !self.review_rights() {
            budget = 0;
        }
        let core = Arc::clone(&self.core);
        let mut work = Work::new(&core);
        for id in std::mem::take(&mut self.waiting) {
            self.run_pipeline(&mut work, id, std::iter::empty(), events);
        }
        self.finish_turn(&mut work, events);

        self.mailbox.collect(&mut self.ready);
        self.prune_ready();
        if let Login::Attached(client) = &mut self.login {
            let mut cx = Context { work: &mut work, client, events, ready: &mut self.ready };
            while budget > 0
                && let Some(address) = cx.ready.pop_front()
            {
                if let Some(session) = self.pipelines.get_mut(&address.session).and_then(|pipeline| pipeline.session())
                {
                    budget = budget.saturating_sub(session.deliver(&mut cx, address, budget));
                }
            }
        }
        drop(work);
        self.review_block(events);
    }

    /// A peer that does not read takes no deliveries, but can go on adding calls by starting and ending consumers.
    fn prune_ready(&mut self) {
        if self.ready.len() > FEW_CALLS + 2 * self.left_ready {
            let mut seen = BTreeSet::new();
            self.ready.retain(|address| {
                let session = self.pipelines.get_mut(&address.session).and_then(|pipeline| pipeline.session());
                session.is_some_and(|session| session.answers_to(*address)) && seen.insert(*address)
            });
            self.left_ready = self.ready.len();
        }
    }

    /// Whether [`Connection::poll`] would deliver something if it had the budget.
    pub fn has_deliveries(&self) -> bool {
        // A queue may have called just before the connection closed, and nothing takes that call any more.
        let Login::Attached(client) = &self.login else { return false };
        (client.answer_room == 0 || !self.ready.is_empty()) && !self.has_told_eviction && !self.is_shedding()
    }

    /// Whether deliveries must wait for the bodies of earlier ones to reach the spool.
    fn is_shedding(&self) -> bool {
        self.mailbox.weight_being_shed.load(Ordering::Relaxed) >= MAX_WEIGHT_IN_TRANSIT / 4
    }

    /// Why the connection must end, if an operator or a lost right has ended it. Said once; ask after each `poll`.
    pub fn take_eviction(&mut self) -> Option<String> {
        let Login::Attached(client) = &self.login else { return None };
        let cause = client.member.eviction()?;
        (!std::mem::replace(&mut self.has_told_eviction, true)).then(|| cause.into())
    }

    /// False while the connection has as much under way as it may. `poll`'s waker is woken when that can change.
    pub fn wants_requests(&self) -> bool {
        let credit = if self.core.memory.is_full() { SCANT_WEIGHT_IN_TRANSIT } else { MAX_WEIGHT_IN_TRANSIT };
        (!self.is_held_back || self.is_multiplexed)
            && !self.login.is_checking()
            && !self.login.is_renewing()
            && self.mailbox.weight_in_transit.load(Ordering::Relaxed) < credit
            && !matches!(&self.login, Login::Attached(client) if client.headway.is_too_great(&self.mailbox))
            && self.waiting.iter().all(|id| !self.pipelines[id].is_congested())
    }

    /// Whether all that it has been asked has been answered, and all that it has sent is as durable as it will be.
    pub fn is_at_rest(&self) -> bool {
        let Login::Attached(client) = &self.login else { return false };
        let is_answered = self.waiting.is_empty() && self.answers.is_empty() && !self.login.is_renewing();
        is_answered && client.last_logged_send <= self.mailbox.completed()
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.login, Login::Attached(_))
    }

    /// Whether any of its deliveries is unsettled.
    pub fn holds_deliveries(&mut self) -> bool {
        self.pipelines.values_mut().filter_map(|pipeline| pipeline.session()).any(|session| session.holds_deliveries())
    }

    /// Whether the connection's `Close` has run, and so has everything before it.
    pub fn is_closed(&self) -> bool {
        matches!(self.login, Login::Closed) && self.answers.is_empty()
    }

    fn execute_own(&mut self, work: &mut Work<'_>, request: Request, events: &mut Vec<Event>) {
        let result = match request.command {
            Command::Close if self.closing.is_none() => return self.closing = Some((request.id, request.answer)),
            Command::Close => return,
            _ if self.login.is_over() => return,
            _ if self.login.is_checking() || self.login.is_renewing() => return self.deferred.push(request),
            Command::LogIn(credentials) => {
                match self.login.begin(&Engine(Arc::clone(&self.core)), *credentials, (request.id, request.answer)) {
                    Ok(()) => return,
                    refusal => refusal,
                }
            }
            Command::JoinClient(key) => self.login.join(key),
            Command::Attach { virtual_host, if_unknown, client_id, client_properties } => {
                let host = work.core.host_or(&virtual_host, if_unknown);
                let (attached, spool) =
                    (self.login.attach(work, host, (client_id, client_properties), &self.mailbox), self.spool());
                if let Login::Attached(client) = &mut self.login {
                    (client.spool, client.is_multiplexed) = (spool, self.is_multiplexed);
                }
                attached
            }
            // A listener may take any success as a sign of a login.
            _ if matches!(self.login, Login::Expected(_)) => Err(out_of_order("log in first")),
            Command::UpdateSecret(secret) => {
                if self.login.renew(&Engine(Arc::clone(&self.core)), secret, (request.id, request.answer)) {
                    return;
                }
                Ok(())
            }
            Command::Ping => Ok(()),
            _ => Err(out_of_order("that command needs a session")),
        };
        self.answer((request.id, request.answer), result, events);
    }

    fn answer(&mut self, request: (RequestId, Answer), result: Result<(), Error>, events: &mut Vec<Event>) {
        let reply = result.map_or_else(Reply::Failed, |()| Reply::Done);
        self.answers.push(SessionId::CONNECTION, request, reply, Ticket::default(), events);
    }

    fn run_pipeline(
        &mut self,
        work: &mut Work<'_>,
        id: SessionId,
        requests: impl Iterator<Item = Request>,
        events: &mut Vec<Event>,
    ) {
        let Login::Attached(client) = &mut self.login else {
            let refusal = |request: Request| {
                let reply = Reply::Failed(out_of_order("log in and choose a virtual host first"));
                Event { session: id, kind: EventKind::Reply(request.id, reply) }
            };
            let is_over = self.login.is_over();
            return events.extend(requests.filter(|_| !is_over).map(refusal));
        };
        let pipeline = self.pipelines.entry(id).or_insert_with(|| Box::new(Pipeline::new(id, self.is_multiplexed)));
        pipeline.run(&mut Context { work, client, events, ready: &mut self.ready }, requests);
        if pipeline.is_waiting() {
            if !self.waiting.contains(&id) {
                self.waiting.push(id);
            }
            return;
        }
        self.waiting.retain(|other| *other != id);
        if pipeline.session().is_none() {
            self.pipelines.remove(&id);
        }
    }

    fn finish_turn(&mut self, work: &mut Work<'_>, events: &mut Vec<Event>) {
        // A peer that waits for the answer, and has no other way to learn of a loss, waits for its sends too.
        let is_awaited = |answer| answer == Answer::Always && !self.is_multiplexed && !self.core.is_stopping();
        if self.closing.is_some_and(|(_, answer)| !is_awaited(answer)) {
            self.pipelines.values_mut().for_each(|pipeline| pipeline.abandon_held());
            self.waiting.retain(|id| self.pipelines[id].is_waiting());
        }
        let is_idle = self.waiting.is_empty() && !self.login.is_renewing();
        if let Some(request) = self.closing.filter(|_| is_idle && !matches!(self.login, Login::Closed)) {
            let has_used_log = self.close(work);
            let ticket = if has_used_log { work.ticket(&self.mailbox) } else { Ticket::default() };
            self.answers.push(SessionId::CONNECTION, request, Reply::Done, ticket, events);
        }
        self.answers.release(SessionId::CONNECTION, self.mailbox.completed(), events);
        let Login::Attached(client) = &mut self.login else { return };
        client.headway.end_turn(work, &self.mailbox);
        if client.take_relocation(work.core) {
            events.push(Event { session: SessionId::CONNECTION, kind: EventKind::Relocated });
        }
    }

    /// Tells whether any of the connection's sends or settlements may still be in the log.
    fn close(&mut self, work: &mut Work<'_>) -> bool {
        let Login::Attached(mut client) = std::mem::replace(&mut self.login, Login::Closed) else { return false };
        let mut cx = Context { work, client: &mut client, events: &mut Vec::new(), ready: &mut self.ready };
        self.pipelines.drain().for_each(|(_, pipeline)| pipeline.close(&mut cx));
        self.waiting.clear();
        self.ready.clear();
        let Client { host, owner, caller, member, took_stored, last_logged_send, .. } = *client;
        member.set_token_expiry(work, None);
        work.core.roster.leave(&member);
        host.leave(work, owner, caller.client_id.as_ref());
        took_stored || last_logged_send > self.mailbox.completed()
    }

    /// Takes up any change to its rights, and tells whether the connection may go on.
    fn review_rights(&mut self) -> bool {
        let Login::Attached(client) = &mut self.login else { return true };
        if client.refresh_rights(&self.core) {
            let mut sessions = self.pipelines.values_mut().filter_map(|pipeline| pipeline.session());
            if let Err(refusal) = sessions.try_for_each(|session| session.check_consumers(client.may())) {
                client.member.evict(refusal.cause());
            }
        }
        client.member.eviction().is_none()
    }

    /// As in RabbitMQ, only a connection that sends is blocked, so that consumers can go on making room.
    fn review_block(&mut self, events: &mut Vec<Event>) {
        let Login::Attached(client) = &mut self.login else { return };
        let (memory, disk) = (&self.core.memory, &self.core.disk);
        let is_producer = std::mem::take(&mut client.has_sent) || self.is_held_back;
        self.is_held_back = is_producer && memory.holds_back(&self.mailbox);
        let is_held_by = |hold| self.waiting.iter().any(|id| self.pipelines[id].hold == Some(hold));
        client.is_short_of_disk = (client.is_short_of_disk || self.is_held_back) && disk.holds_back(&self.mailbox);
        if !client.is_short_of_disk && is_held_by(Hold::Disk) {
            self.mailbox.signal();
        }
        let applies = [client.is_short_of_disk, self.is_held_back && memory.is_alarmed(), is_held_by(Hold::Queue)];
        let shortage = applies.into_iter().zip(SHORTAGES).find_map(|(applies, shortage)| applies.then_some(shortage));
        client.member.show(client.sent, client.delivered, shortage.is_some());
        if shortage.is_some() != std::mem::replace(&mut self.is_blocked, shortage.is_some()) {
            let kind = shortage.map_or(EventKind::Unblocked, EventKind::Blocked);
            events.push(Event { session: SessionId::CONNECTION, kind });
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let core = Arc::clone(&self.core);
        self.close(&mut Work::new(&core));
    }
}
