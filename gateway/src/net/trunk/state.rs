//! What a connection has set up in the engine, so that it can be set up again in the next leader's.
//!
//! That is done only where the client could not tell the difference, apart from redeliveries. A client that has relied
//! on anything which does not fail over must hear of it.

use std::collections::{BTreeMap, BTreeSet};

use crossdock_message::{Name, Table};
use crossdock_session::{
    Answer, Bound, Command, Consume, ConsumerId, Credentials, Credit, DeliveryId, Event, EventKind, IfUnknown,
    OnFailure, Outcome, QueueSpec, Reach, Reply, Request, RequestId, SessionId, Settle, Target, argument,
};

/// A connection that has named more queues and exchanges than this does not move.
const MAX_NAMES: usize = 256;
/// For looking at those.
const INSPECTION: SessionId = SessionId(u32::MAX - 1);

#[derive(Default)]
pub(super) struct State {
    credentials: Option<Credentials>,
    attachment: Option<Attachment>,
    sessions: BTreeMap<SessionId, Session>,
    /// What it has named, which the next engine must have too.
    queues: BTreeSet<Name>,
    exchanges: BTreeSet<Name>,
    /// It has declared something that is not durable, or is on its way out.
    is_bound_to_engine: bool,
    pub(super) is_blocked: bool,
}

#[derive(Clone)]
struct Attachment {
    virtual_host: Name,
    if_unknown: IfUnknown,
    client_id: Option<Name>,
    client_properties: Table,
}

struct Session {
    on_failure: OnFailure,
    window: Option<u32>,
    is_paused: bool,
    consumers: BTreeMap<ConsumerId, Consume>,
    open_transactions: BTreeSet<u32>,
    /// It has failed, or has asked for something that is not recorded here.
    is_bound_to_engine: bool,
    /// As the client counts them. Those up to `stale` came from earlier engines, and this one counts from 1 again.
    deliveries: u64,
    stale: u64,
    /// The client may take one of those to be unsettled.
    may_hold_stale: bool,
}

pub(super) enum Verdict {
    Pass,
    /// It settles what an earlier engine has delivered, and which comes again anyway.
    Drop,
    /// Likewise, but the client would take it to have worked.
    Impossible,
}

impl State {
    #[inline]
    pub(super) fn note_request(&mut self, request: &mut Request) -> Verdict {
        if !self.is_bound_to_engine {
            self.note_names(request);
        }
        let is_durable = |queue: &QueueSpec| queue.durable && !queue.exclusive;
        match (&mut request.command, self.sessions.get_mut(&request.session)) {
            (Command::Send(send), Some(session)) => session.open_transactions.extend(send.transaction.map(|it| it.0)),
            (Command::Settle(settle), Some(session)) => return session.note_settle(settle, request.answer),
            (Command::LogIn(credentials), _) => self.credentials = Some((**credentials).clone()),
            (Command::UpdateSecret(secret), _) => {
                if let Some(Credentials::Password { password, .. }) = &mut self.credentials {
                    password.clone_from(secret);
                }
            }
            (Command::Attach { virtual_host, if_unknown, client_id, client_properties }, _) => {
                let (virtual_host, client_id, client_properties) =
                    (virtual_host.clone(), client_id.clone(), client_properties.clone());
                self.attachment =
                    Some(Attachment { virtual_host, if_unknown: *if_unknown, client_id, client_properties });
            }
            (Command::Open(on_failure), _) => _ = self.sessions.insert(request.session, Session::new(*on_failure)),
            (Command::Close, _) if request.session != SessionId::CONNECTION => {
                _ = self.sessions.remove(&request.session)
            }
            (Command::DeclareExchange(exchange), _) => self.is_bound_to_engine |= !exchange.durable,
            (Command::DeclareQueue(queue, _), _) => self.is_bound_to_engine |= !is_durable(queue),
            (Command::DeclareSubscription(subscription), _) => {
                self.is_bound_to_engine |= !is_durable(&subscription.queue)
            }
            (Command::Close | Command::JoinClient(_), _) => self.is_bound_to_engine = true,
            (command, Some(session)) => session.note(command),
            (_, None) => {}
        }
        Verdict::Pass
    }

    #[inline]
    fn note_names(&mut self, request: &Request) {
        let (queue, exchange) = match &request.command {
            Command::Send(send) => match send.message.annotations() {
                it if it.exchange.is_empty() => (send.create.is_none().then_some(&it.routing_key), None),
                it => (None, Some(&it.exchange)),
            },
            Command::DeclareQueue(queue, _) => (Some(&queue.name), None),
            Command::InspectQueue { name, .. } => (Some(name), None),
            Command::DeclareExchange(exchange) => (None, Some(&exchange.name)),
            Command::InspectExchange(name) => (None, Some(name)),
            Command::Bind(binding) if request.answer == Answer::Always => match &binding.destination {
                Bound::Queue(queue) => (Some(queue), Some(&binding.source)),
                Bound::Exchange(other) => {
                    self.exchanges.insert(other.clone());
                    (None, Some(&binding.source))
                }
            },
            // Unless it is awaited, nothing tells when it is durable.
            Command::Bind(_) | Command::Unbind(_) | Command::DeclareSubscription(_) | Command::PurgeQueue(_) => {
                return self.is_bound_to_engine |= request.answer != Answer::Always;
            }
            Command::DeleteQueue { name, .. } | Command::DeleteExchange { name, .. } => {
                let is_queue = matches!(request.command, Command::DeleteQueue { .. });
                (if is_queue { &mut self.queues } else { &mut self.exchanges }).remove(name);
                return self.is_bound_to_engine |= request.answer != Answer::Always;
            }
            _ => return,
        };
        for (name, names) in [(queue, &mut self.queues), (exchange, &mut self.exchanges)] {
            names.extend(name.filter(|name| !names.contains(*name)).cloned());
        }
        self.is_bound_to_engine |= self.queues.len() + self.exchanges.len() > MAX_NAMES;
    }

    pub(super) fn bind_to_engine(&mut self) {
        self.is_bound_to_engine = true;
    }

    pub(super) fn consumes_unacknowledged(&self) -> bool {
        self.sessions.values().flat_map(|session| session.consumers.values()).any(|consume| consume.auto_accept)
    }

    pub(super) fn leave_engine(&mut self, may_hold_deliveries: bool) {
        for session in self.sessions.values_mut() {
            session.may_hold_stale |= may_hold_deliveries && session.deliveries > session.stale;
            session.stale = session.deliveries;
        }
    }

    #[inline]
    pub(super) fn note_event(&mut self, event: &mut Event) {
        match (&mut event.kind, self.sessions.get_mut(&event.session)) {
            (
                EventKind::Delivery(_, delivery) | EventKind::Reply(_, Reply::Fetched { delivery, .. }),
                Some(session),
            ) => {
                delivery.id.0 += session.stale;
                session.deliveries = delivery.id.0;
            }
            (EventKind::Reply(_, Reply::Failed(_)), Some(session)) => session.is_bound_to_engine = true,
            (EventKind::Reply(_, Reply::Failed(_)), None) => {
                self.is_bound_to_engine |= event.session == SessionId::CONNECTION
            }
            (EventKind::Cancelled(consumer) | EventKind::BrowseEnded(consumer), Some(session)) => {
                session.consumers.remove(consumer);
            }
            (EventKind::Blocked(_), _) => self.is_blocked = true,
            (EventKind::Unblocked, _) => self.is_blocked = false,
            _ => {}
        }
    }

    pub(super) fn can_move(&self) -> bool {
        self.attachment.is_some() && !self.is_bound_to_engine && self.sessions.values().all(Session::can_move)
    }

    /// What it has lost by a move: all granted credit, and what it was told of clustered queues.
    pub(super) fn losses(&self) -> impl Iterator<Item = Event> {
        let drained = self.sessions.iter().flat_map(|(id, session)| {
            let granted = session.consumers.values().filter(|it| matches!(it.credit_here(), Credit::Granted(_)));
            // The new engine may have said `Starved` already, and the grant that answered it has been dropped.
            let news = granted.flat_map(|it| [EventKind::Drained(it.consumer), EventKind::Starved(it.consumer)]);
            news.map(|kind| Event { session: *id, kind })
        });
        drained.chain([Event { session: SessionId::CONNECTION, kind: EventKind::Relocated }])
    }

    /// The requests that set it up in a new engine. Each is answered.
    pub(super) fn moved(&self) -> Vec<Request> {
        let attach = |Attachment { virtual_host, if_unknown, client_id, client_properties }| Command::Attach {
            virtual_host,
            if_unknown,
            client_id,
            client_properties,
        };
        let login = self.credentials.clone().map(|it| Command::LogIn(Box::new(it))).into_iter();
        let mut commands: Vec<_> =
            login.chain(self.attachment.clone().map(attach)).map(|it| (SessionId::CONNECTION, it)).collect();
        let queues = self.queues.iter().map(|name| Command::InspectQueue { name: name.clone(), any_owner: true });
        let inspections = queues.chain(self.exchanges.iter().cloned().map(Command::InspectExchange));
        let inspections = [Command::Open(OnFailure::Continue)].into_iter().chain(inspections).chain([Command::Close]);
        commands.extend(inspections.map(|command| (INSPECTION, command)));
        for (id, session) in &self.sessions {
            let settings = [
                Command::Open(session.on_failure),
                Command::SetWindow(session.window),
                Command::SetPaused(session.is_paused),
            ];
            let consumers = session.consumers.values().map(|consume| Command::Consume(Box::new(consume.clone())));
            commands.extend(settings.into_iter().chain(consumers).map(|command| (*id, command)));
        }
        let request =
            |(session, command)| Request { session, id: RequestId::default(), answer: Answer::Always, command };
        commands.into_iter().map(request).collect()
    }
}

impl Session {
    fn new(on_failure: OnFailure) -> Self {
        let (window, is_paused, consumers, open_transactions, is_bound_to_engine, deliveries, stale, may_hold_stale) =
            <_>::default();
        Self {
            on_failure,
            window,
            is_paused,
            consumers,
            open_transactions,
            is_bound_to_engine,
            deliveries,
            stale,
            may_hold_stale,
        }
    }

    fn note(&mut self, command: &Command) {
        match command {
            Command::Consume(consume) => _ = self.consumers.insert(consume.consumer, (**consume).clone()),
            Command::Cancel { consumer, .. } => _ = self.consumers.remove(consumer),
            Command::SetWindow(window) => self.window = *window,
            Command::SetPaused(is_paused) => self.is_paused = *is_paused,
            Command::Commit(transaction) | Command::Rollback(transaction) => {
                _ = self.open_transactions.remove(&transaction.0)
            }
            Command::Ping | Command::Fetch { .. } | Command::Bind(_) | Command::Unbind(_) | Command::PurgeQueue(_) => {}
            Command::InspectExchange(_)
            | Command::InspectQueue { .. }
            | Command::Locate { .. }
            | Command::Grant { .. } => {}
            Command::DeleteExchange { .. } | Command::DeleteQueue { .. } => {}
            _ => self.is_bound_to_engine = true,
        }
    }

    fn note_settle(&mut self, settle: &mut Settle, answer: Answer) -> Verdict {
        self.open_transactions.extend(settle.transaction.map(|it| it.0));
        if self.stale == 0 {
            return Verdict::Pass;
        }
        let (is_exact, is_promised) =
            (settle.reach == Reach::Only, answer == Answer::Always || settle.transaction.is_some());
        match &mut settle.target {
            Target::Delivery(DeliveryId(0)) => {}
            Target::Delivery(DeliveryId(id)) if *id <= self.stale => {
                return if is_promised { Verdict::Impossible } else { Verdict::Drop };
            }
            // A commit would seem to cover the stale ones too.
            Target::Delivery(_) if self.may_hold_stale && !is_exact && settle.transaction.is_some() => {
                return Verdict::Impossible;
            }
            Target::Delivery(DeliveryId(id)) => {
                self.may_hold_stale &= settle.reach != Reach::AndEarlierInSession;
                *id -= self.stale;
            }
            _ if !self.may_hold_stale => {}
            Target::All
                if settle.outcome != Outcome::Accept
                    && settle.outcome != Outcome::Reject
                    && settle.transaction.is_none() =>
            {
                self.may_hold_stale = false;
            }
            Target::Message(..) if is_exact && !is_promised => settle.tolerate_late = true,
            // It could reach redeliveries that the client has yet to read.
            Target::Message(..) | Target::All => return Verdict::Impossible,
        }
        Verdict::Pass
    }

    /// Another consumer may have been served between two engines, and a browser would start again.
    fn can_move(&self) -> bool {
        let is_plain = |it: &Consume| {
            !it.exclusive && !matches!(it.credit, Credit::Granted(1..)) && it.arguments.get(argument::BROWSE).is_none()
        };
        !self.is_bound_to_engine && self.open_transactions.is_empty() && self.consumers.values().all(is_plain)
    }
}
