//! What a connection has set up in the engine, so that it can be set up again in the next leader's.
//!
//! That is done only where the client could not tell the difference, apart from redeliveries. A client that has relied
//! on anything which does not fail over must hear of it.

use std::collections::{BTreeMap, BTreeSet};

use crossdock_message::{Name, Table};
use crossdock_session::{
    Answer, Command, Consume, ConsumerId, Credentials, Credit, DeliveryId, Event, EventKind, OnFailure, QueueSpec,
    Reach, Reply, Request, RequestId, SessionId, Settle, Target, argument,
};

#[derive(Default)]
pub(super) struct State {
    credentials: Option<Credentials>,
    attachment: Option<Attachment>,
    sessions: BTreeMap<SessionId, Session>,
    /// It has declared something that is not durable, or is on its way out.
    is_bound_to_engine: bool,
    pub(super) is_blocked: bool,
}

#[derive(Clone)]
struct Attachment {
    virtual_host: Name,
    or_only_host: bool,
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
            (Command::Attach { virtual_host, or_only_host, client_id, client_properties }, _) => {
                let (virtual_host, client_id, client_properties) =
                    (virtual_host.clone(), client_id.clone(), client_properties.clone());
                self.attachment =
                    Some(Attachment { virtual_host, or_only_host: *or_only_host, client_id, client_properties });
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

    /// The requests that set it up in a new engine. Each is answered.
    pub(super) fn moved(&mut self) -> Vec<Request> {
        let attach = |Attachment { virtual_host, or_only_host, client_id, client_properties }| Command::Attach {
            virtual_host,
            or_only_host,
            client_id,
            client_properties,
        };
        let login = self.credentials.clone().map(|it| Command::LogIn(Box::new(it))).into_iter();
        let mut commands: Vec<_> =
            login.chain(self.attachment.clone().map(attach)).map(|it| (SessionId::CONNECTION, it)).collect();
        for (id, session) in &mut self.sessions {
            session.stale = session.deliveries;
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
        let (window, is_paused, consumers, open_transactions, is_bound_to_engine, deliveries, stale) = <_>::default();
        Self { on_failure, window, is_paused, consumers, open_transactions, is_bound_to_engine, deliveries, stale }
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
            Command::InspectExchange(_) | Command::InspectQueue { .. } => {}
            Command::DeleteExchange { .. } | Command::DeleteQueue { .. } => {}
            _ => self.is_bound_to_engine = true,
        }
    }

    fn note_settle(&mut self, settle: &mut Settle, answer: Answer) -> Verdict {
        self.open_transactions.extend(settle.transaction.map(|it| it.0));
        if self.stale == 0 {
            return Verdict::Pass;
        }
        let is_fresh = matches!(settle.target, Target::Delivery(DeliveryId(id)) if id > self.stale);
        let is_exact = is_fresh && settle.reach == Reach::Only;
        if (settle.transaction.is_some() && !is_exact) || (answer == Answer::Always && !is_fresh) {
            return Verdict::Impossible;
        }
        match &mut settle.target {
            Target::Delivery(DeliveryId(id)) if is_fresh => *id -= self.stale,
            Target::Delivery(DeliveryId(1..)) => return Verdict::Drop,
            Target::Message(..) => settle.tolerate_late = true,
            Target::Delivery(_) | Target::All => {}
        }
        Verdict::Pass
    }

    /// Another consumer may have been served between two engines, and a browser would start again.
    fn can_move(&self) -> bool {
        let is_plain = |it: &Consume| {
            !it.exclusive && !matches!(it.credit, Credit::Granted(_)) && it.arguments.get(argument::BROWSE).is_none()
        };
        !self.is_bound_to_engine && self.open_transactions.is_empty() && self.consumers.values().all(is_plain)
    }
}
