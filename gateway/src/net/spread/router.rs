//! Decides where each request goes, and when. It has no I/O.
//!
//! Each engine keeps the order of what it is given, and the router keeps it between them: a command that looks at a
//! queue waits for what further engines were given before it, and holds back what they are given after it.

use std::collections::{BTreeMap, VecDeque};

use crossdock_cluster::EngineSet;
use crossdock_session::{Command, Event, EventKind, OnFailure, Reply, Request, SessionId};

use super::legs::{BARRIER, ERRAND, Engine, FIRST, Legs};
use super::placing::Places;
use super::session::{News, Session};

pub(super) struct Router {
    legs: Legs,
    /// Where sends go that may, and where consumers look first.
    near: Engine,
    places: Places,
    /// With one for the connection itself.
    sessions: BTreeMap<SessionId, Session>,
    /// The first waits for an answer, and the rest for their turn.
    parked: VecDeque<Request>,
    is_asking: bool,
    /// The client has gone, so nothing waits any more.
    is_hanging_up: bool,
    /// The first engine cannot be heard, so a right that it has granted may be gone.
    pub(super) is_deaf: bool,
    blocked: EngineSet,
    breakdown: Option<String>,
}

impl Router {
    pub(super) fn new(further: Engine, near: Engine) -> Self {
        let (places, sessions, parked, is_asking, is_hanging_up, is_deaf, blocked, breakdown) = <_>::default();
        Self {
            legs: Legs::new(further),
            near,
            places,
            sessions,
            parked,
            is_asking,
            is_hanging_up,
            is_deaf,
            blocked,
            breakdown,
        }
    }

    pub(super) fn wants_requests(&self) -> bool {
        self.parked.is_empty()
    }

    pub(super) fn has_requests(&self) -> bool {
        self.legs.has_requests()
    }

    pub(super) fn take_requests(&mut self, engine: Engine) -> Vec<Request> {
        self.legs.take(engine)
    }

    /// Why the connection must end, if a further engine has refused what the first has allowed.
    pub(super) fn take_breakdown(&mut self) -> Option<String> {
        self.breakdown.take()
    }

    pub(super) fn handle_requests(&mut self, requests: impl Iterator<Item = Request>, events: &mut Vec<Event>) {
        self.parked.extend(requests);
        self.is_hanging_up |= self.parked.back().is_some_and(Request::is_hang_up);
        self.advance(events);
    }

    pub(super) fn handle_events(&mut self, engine: Engine, arrived: Vec<Event>, events: &mut Vec<Event>) {
        if arrived.is_empty() || self.is_hanging_up {
            return;
        }
        for event in arrived {
            self.handle_event(engine, event, events);
        }
        self.advance(events);
    }

    fn handle_event(&mut self, engine: Engine, Event { session: id, kind }: Event, events: &mut Vec<Event>) {
        match (kind, self.sessions.get_mut(&id)) {
            (EventKind::Reply(ERRAND, Reply::Done), _) if id == BARRIER => self.legs.far_requests -= 1,
            (EventKind::Reply(ERRAND, reply), _) => self.note_failed_errand(engine, id, reply),
            (EventKind::Relocated, _) => self.places.forget(),
            (kind @ (EventKind::Blocked(_) | EventKind::Unblocked), _) => {
                let was_free = self.blocked.is_empty();
                _ = if matches!(kind, EventKind::Unblocked) {
                    self.blocked.remove(engine)
                } else {
                    self.blocked.insert(engine)
                };
                events.extend((was_free != self.blocked.is_empty()).then_some(Event { session: id, kind }));
            }
            (kind, Some(session)) => {
                session.handle_event(engine, kind, &mut self.legs, events);
                self.release(id, events);
            }
            (kind, None) => events.extend((engine == FIRST).then_some(Event { session: id, kind })),
        }
    }

    /// A part that is missing has been deleted, and the first engine says so. Its own failures end the session anyway.
    fn note_failed_errand(&mut self, engine: Engine, session: SessionId, reply: Reply) {
        let Reply::Failed(error) = reply else { return };
        let is_deleted = session != SessionId::CONNECTION && error.kind() == crossdock_session::ErrorKind::NotFound;
        if engine != FIRST && !is_deleted {
            self.breakdown.get_or_insert_with(|| format!("engine {engine} of the cluster has failed: {error}"));
        }
    }

    /// Passes on the answers whose turn has come.
    fn release(&mut self, id: SessionId, events: &mut Vec<Event>) {
        while let Some(news) = self.sessions.get_mut(&id).and_then(|it| it.release(&mut self.legs, events)) {
            match (news, self.parked.front()) {
                (News::Closed, _) => _ = self.sessions.remove(&id),
                (News::Located(parts), asker) => {
                    self.is_asking = false;
                    asker.inspect(|it| self.places.learn(&it.command, parts.as_deref(), self.near));
                    parts.inspect(|it| self.legs.virtual_host = it.virtual_host.clone());
                }
            }
        }
    }

    fn advance(&mut self, events: &mut Vec<Event>) {
        while let Some(request) = self.parked.pop_front() {
            let session = request.session;
            if let Some(request) = self.attempt(request) {
                self.parked.push_front(request);
                break;
            }
            self.release(session, events);
        }
        if self.parked.is_empty() {
            // An idle connection holds no buffer.
            self.parked = VecDeque::new();
        }
        if !self.is_hanging_up {
            self.sessions.values_mut().for_each(|session| session.lend(&mut self.legs));
        }
    }

    /// Gives the request back if it must wait.
    fn attempt(&mut self, request: Request) -> Option<Request> {
        let (id, legs, may_wait) = (request.session, &mut self.legs, !self.is_hanging_up);
        match request.command {
            _ if request.is_hang_up() => {
                (FIRST..=legs.further())
                    .for_each(|engine| legs.put(engine, Request { command: Command::Close, ..request }));
                return None;
            }
            _ if self.is_asking && may_wait => return Some(request),
            Command::Open(on_failure) => _ = self.sessions.entry(id).or_insert_with(|| Session::new(id, on_failure)),
            Command::Close if id == SessionId::CONNECTION => {
                self.sessions.entry(id).or_insert_with(|| Session::new(id, OnFailure::Continue)).engines = legs.open;
            }
            _ => {}
        }
        let Some(session) = self.sessions.get_mut(&id) else {
            legs.put(FIRST, request);
            return None;
        };
        if session.is_halted() && !matches!(request.command, Command::Close) {
            return None;
        }
        let wants_question = may_wait && (self.near != FIRST || !matches!(request.command, Command::Send(_)));
        if wants_question && let Some(question) = self.places.question(&request.command) {
            self.is_asking = true;
            session.locate(question, legs);
            return Some(request);
        }
        let goes_near =
            !self.is_deaf && matches!(&request.command, Command::Send(send) if self.places.may_go_near(send));
        let is_far = goes_near || session.reaches_further(&request.command);
        let is_control = is_control(&request.command);
        if may_wait && ((is_far && legs.controls > 0) || (is_control && !legs.catch_up())) {
            return Some(request);
        }
        let Request { id: asked, answer, command, .. } = request;
        match command {
            Command::Send(send) => session.send((asked, answer), send, if goes_near { self.near } else { FIRST }, legs),
            Command::Settle(settle) => session.settle((asked, answer), settle, legs),
            Command::Consume(consume) => {
                let further = self.places.take_parts(&consume).min(legs.further());
                session.consume((asked, answer), consume, (further, self.near), legs);
            }
            command => session.execute((asked, answer), command, is_control, legs),
        }
        None
    }
}

fn is_control(command: &Command) -> bool {
    !matches!(command, Command::Send(_) | Command::Settle(_) | Command::Ping | Command::Open(_) | Command::Grant { .. })
}
