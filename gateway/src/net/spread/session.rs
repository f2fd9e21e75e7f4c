//! One session across engines: its answers in order, its deliveries, and its consumers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crossdock_session::{
    Answer, Command, Consume, ConsumerId, Credit, Delivery, Error, ErrorKind, Event, EventKind, OnFailure, Outcome,
    Parts, Reach, Reply, Request, RequestId, Send, SessionId, Settle, Target, argument,
};

use super::ledger::{Held, Ledger};
use super::legs::{Engine, Engines, FIRST, Legs, OURS};
use super::lending::Lending;

type Asked = (RequestId, Answer);

/// For a request that the client has not made.
const UNASKED: Asked = (RequestId(0), Answer::OnFailure);

pub(super) struct Session {
    id: SessionId,
    on_failure: OnFailure,
    standing: Standing,
    /// Nothing more may be asked of it, not even by us.
    is_closing: bool,
    /// Those that it is open on.
    pub(super) engines: Engines,
    window: Option<u32>,
    is_paused: bool,
    /// Its sends make their queues, so none may be dropped for want of one.
    creates_queues: bool,
    /// The engines whose latest sends are answered only if they fail.
    unheard: Engines,
    /// Of such a request, and the number of the slot that it comes before.
    failure: Option<(u64, RequestId, Reply)>,
    slots: VecDeque<Slot>,
    /// The number of the first slot. They count from 1.
    first_slot: u64,
    ledger: Ledger,
    /// What each open transaction has settled.
    in_transaction: BTreeMap<u32, Vec<Held>>,
    consumers: BTreeMap<ConsumerId, Consumer>,
    /// Those whose credit may have to move.
    restless: BTreeSet<ConsumerId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Open,
    /// It takes no more commands, and the answers before its failure are still to come.
    Failing,
    Halted,
}

struct Consumer {
    auto_accept: bool,
    is_spread: bool,
    /// Earlier deliveries were to another consumer with its id.
    first_delivery: u64,
    lending: Option<Lending>,
}

/// A request's place in the order of answers.
struct Slot {
    asked: Asked,
    purpose: Purpose,
    awaited: Engines,
    reply: Reply,
    is_control: bool,
    is_far: bool,
}

enum Purpose {
    Plain,
    /// The session has halted before it.
    Void,
    Locate,
    /// As it is for each part, and the credit to share between them.
    Consume(Box<(Consume, Option<Lending>)>),
    Cancel {
        consumer: ConsumerId,
        requeue: bool,
    },
    Fetch {
        auto_accept: bool,
    },
    Commit(Vec<Held>),
    Close,
}

pub(super) enum News {
    Located(Option<Box<Parts>>),
    Closed,
}

/// What the client asks.
impl Session {
    pub(super) fn new(id: SessionId, on_failure: OnFailure) -> Self {
        let (window, is_paused, creates_queues, slots, ledger, in_transaction, consumers, restless) = <_>::default();
        Self {
            id,
            on_failure,
            standing: Standing::Open,
            is_closing: false,
            engines: Engines::of(FIRST),
            window,
            is_paused,
            creates_queues,
            unheard: Engines::default(),
            failure: None,
            slots,
            first_slot: 1,
            ledger,
            in_transaction,
            consumers,
            restless,
        }
    }

    pub(super) fn is_halted(&self) -> bool {
        self.standing != Standing::Open
    }

    pub(super) fn reaches_further(&self, command: &Command) -> bool {
        matches!(command, Command::Settle(_)) && self.engines.has_further()
    }

    pub(super) fn locate(&mut self, question: Command, legs: &mut Legs) {
        let id = self.add_slot(UNASKED, Purpose::Locate, Engines::of(FIRST), false, legs);
        legs.put(FIRST, Request { session: self.id, id, answer: Answer::Always, command: question });
    }

    pub(super) fn send(&mut self, asked: Asked, mut send: Send, engine: Engine, legs: &mut Legs) {
        if engine != FIRST {
            self.open_on(engine, legs);
            legs.unsettled.insert(engine);
            let creates = send.create.take().is_some();
            send.mandatory |= creates;
            self.creates_queues |= creates;
        }
        let id = self.id_for(asked, Engines::of(engine), legs);
        if asked.1 == Answer::OnFailure {
            self.unheard.insert(engine);
        }
        legs.put(engine, Request { session: self.id, id, answer: asked.1, command: Command::Send(send) });
    }

    pub(super) fn settle(&mut self, asked: Asked, settle: Settle, legs: &mut Legs) {
        let all = match self.ledger.remove(&settle) {
            Ok(all) => all,
            Err(error) => return self.fail(asked, error, legs),
        };
        if settle.transaction.is_some() && all.iter().any(|held| held.engine != FIRST) {
            self.ledger.restore(all);
            return self.fail(asked, beyond_transactions(), legs);
        }
        let (mut engines, mut latest) = (Engines::default(), Vec::new());
        latest.extend(all.iter().rev().filter(|held| engines.insert(held.engine)).copied());
        let id = self.id_for(asked, engines, legs);
        // An engine may have delivered more by now, which the client cannot mean.
        let reach = if settle.target == Target::All { Reach::AndEarlierInSession } else { settle.reach };
        let gives_all_back =
            settle.target == Target::All && matches!(settle.outcome, Outcome::Release | Outcome::Retry(_));
        for held in latest {
            let command = Command::Settle(Settle { target: Target::Delivery(held.id), reach, ..settle });
            if gives_all_back && asked.1 == Answer::Always {
                // What an earlier leader has delivered is back already, and must not fail for being out of reach.
                legs.put(held.engine, Request { session: self.id, id: asked.0, answer: Answer::OnFailure, command });
                self.ping(held.engine, id, legs);
            } else {
                legs.put(held.engine, Request { session: self.id, id, answer: asked.1, command });
            }
            if held.engine != FIRST {
                legs.unsettled.insert(held.engine);
            }
        }
        match settle.transaction {
            Some(transaction) => self.in_transaction.entry(transaction.0).or_default().extend(all),
            None => self.give_credit_back(&all),
        }
    }

    /// The first engine alone decides whether it may, so the others are told only afterwards.
    pub(super) fn consume(
        &mut self,
        asked: Asked,
        mut consume: Box<Consume>,
        (further, near): (Engine, Engine),
        legs: &mut Legs,
    ) {
        consume.further_parts = further;
        let lending = match consume.credit {
            Credit::Window(window) if further > 0 && !consume.auto_accept => {
                Some(Lending::new(window, further, near.min(further)))
            }
            _ => None,
        };
        let purpose = Purpose::Consume(Box::new(((*consume).clone(), lending)));
        let id = self.add_slot(asked, purpose, Engines::of(FIRST), true, legs);
        legs.put(FIRST, Request { session: self.id, id, answer: Answer::Always, command: Command::Consume(consume) });
    }

    pub(super) fn execute(&mut self, asked: Asked, command: Command, is_control: bool, legs: &mut Legs) {
        let mut purpose = Purpose::Plain;
        match command {
            Command::Ping if asked.1 == Answer::Always => {
                let id = self.id_for(asked, Engines::of(FIRST), legs);
                return self.ping(FIRST, id, legs);
            }
            Command::Grant { .. } if asked.1 == Answer::OnFailure => {
                return legs.put(FIRST, Request { session: self.id, id: asked.0, answer: asked.1, command });
            }
            Command::Close => purpose = Purpose::Close,
            Command::Cancel { consumer, requeue } => purpose = Purpose::Cancel { consumer, requeue },
            Command::Fetch { auto_accept, .. } => purpose = Purpose::Fetch { auto_accept },
            Command::Commit(id) => purpose = Purpose::Commit(self.in_transaction.remove(&id.0).unwrap_or_default()),
            Command::Rollback(id) => self.ledger.restore(self.in_transaction.remove(&id.0).unwrap_or_default()),
            Command::SetWindow(window) => self.window = window,
            Command::SetPaused(is_paused) => self.is_paused = is_paused,
            _ => {}
        }
        self.is_closing |= matches!(purpose, Purpose::Close);
        let engines = if copy_for_further(&command).is_some() { self.engines } else { Engines::of(FIRST) };
        let (session, id) = (self.id, self.add_slot(asked, purpose, engines, is_control, legs));
        for (engine, command) in engines.iter().skip(1).zip(std::iter::from_fn(|| copy_for_further(&command))) {
            legs.put(engine, Request { session, id, answer: Answer::Always, command });
        }
        legs.put(FIRST, Request { session, id, answer: Answer::Always, command });
    }

    fn open_on(&mut self, engine: Engine, legs: &mut Legs) {
        if self.engines.insert(engine) {
            legs.log_in(engine);
            let settings = [Command::SetWindow(self.window), Command::SetPaused(self.is_paused)];
            for command in [Command::Open(OnFailure::Continue)].into_iter().chain(settings) {
                legs.put_errand(engine, self.id, command);
            }
        }
    }

    /// One that is answered only if it fails keeps its own id, and has no slot. Any other waits to hear of those.
    fn id_for(&mut self, asked: Asked, mut engines: Engines, legs: &mut Legs) -> RequestId {
        if asked.1 == Answer::OnFailure {
            return asked.0;
        }
        let unheard: Vec<_> = std::mem::take(&mut self.unheard).iter().filter(|it| engines.insert(*it)).collect();
        let id = self.add_slot(asked, Purpose::Plain, engines, false, legs);
        unheard.into_iter().for_each(|engine| self.ping(engine, id, legs));
        id
    }

    fn ping(&self, engine: Engine, id: RequestId, legs: &mut Legs) {
        legs.put(engine, Request { session: self.id, id, answer: Answer::Always, command: Command::Ping });
    }

    fn add_slot(
        &mut self,
        asked: Asked,
        purpose: Purpose,
        awaited: Engines,
        is_control: bool,
        legs: &mut Legs,
    ) -> RequestId {
        let is_far = awaited.has_further() || matches!(&purpose, Purpose::Consume(it) if it.0.further_parts > 0);
        legs.controls += usize::from(is_control);
        legs.far_requests += usize::from(is_far);
        self.slots.push_back(Slot { asked, purpose, awaited, reply: Reply::Done, is_control, is_far });
        RequestId(OURS | (self.first_slot + self.slots.len() as u64 - 1))
    }

    fn fail(&mut self, asked: Asked, error: Error, legs: &mut Legs) {
        self.add_slot(asked, Purpose::Plain, Engines::default(), false, legs);
        self.slots.back_mut().expect("it was just added").reply = Reply::Failed(error);
        if self.on_failure == OnFailure::Halt {
            self.standing = Standing::Failing;
        }
    }

    fn give_credit_back(&mut self, settled: &[Held]) {
        for (id, number) in settled.iter().filter_map(|held| Some((held.consumer?, held.number))) {
            if self.consumers.get(&id).is_some_and(|consumer| consumer.first_delivery <= number) {
                self.with_lending(id, Lending::settled);
            }
        }
    }

    fn with_lending(&mut self, consumer: ConsumerId, change: impl FnOnce(&mut Lending)) {
        if let Some(lending) = self.consumers.get_mut(&consumer).and_then(|it| it.lending.as_mut()) {
            change(lending);
            self.restless.insert(consumer);
        }
    }

    pub(super) fn lend(&mut self, legs: &mut Legs) {
        for consumer in std::mem::take(&mut self.restless).into_iter().filter(|_| !self.is_closing) {
            let Some(lending) = self.consumers.get_mut(&consumer).and_then(|it| it.lending.as_mut()) else { continue };
            lending.lend(|engine, credit, drain| {
                legs.put_errand(engine, self.id, Command::Grant { consumer, credit, drain })
            });
        }
    }
}

/// What the engines say.
impl Session {
    pub(super) fn handle_event(&mut self, engine: Engine, kind: EventKind, legs: &mut Legs, events: &mut Vec<Event>) {
        let kind = match kind {
            EventKind::Reply(id, Reply::Returned(message)) if engine != FIRST && self.creates_queues => {
                let cause = format!("queue '{}' has just been deleted; send again", message.annotations().routing_key);
                EventKind::Reply(id, Reply::Failed(Error::new(ErrorKind::NotFound, cause)))
            }
            kind => kind,
        };
        match kind {
            EventKind::Reply(RequestId(id), reply) if id & OURS != 0 => self.fill_slot(id & !OURS, engine, reply),
            _ if self.standing == Standing::Halted => {}
            EventKind::Reply(id, reply @ Reply::Failed(_)) if self.on_failure == OnFailure::Halt => {
                let earlier = self.slots.iter().take_while(|slot| !slot.awaited.contains(engine)).count();
                self.failure.get_or_insert((self.first_slot + earlier as u64, id, reply));
                self.standing = Standing::Failing;
            }
            EventKind::Reply(id, reply) => self.answer(id, reply, legs, events),
            EventKind::Delivery(consumer, delivery) => self.deliver(engine, consumer, delivery, events),
            EventKind::Starved(consumer) => self.with_lending(consumer, |it| it.starved(engine)),
            EventKind::Drained(consumer) if self.consumers.get(&consumer).is_some_and(|it| !it.is_spread) => {
                events.push(Event { session: self.id, kind });
            }
            EventKind::Drained(consumer) => self.with_lending(consumer, |it| it.drained(engine)),
            EventKind::Cancelled(consumer) | EventKind::BrowseEnded(consumer) if engine == FIRST => {
                if self.consumers.remove(&consumer).is_some_and(|it| it.is_spread) && !self.is_closing {
                    self.execute(UNASKED, Command::Cancel { consumer, requeue: false }, false, legs);
                }
                events.push(Event { session: self.id, kind });
            }
            _ => {}
        }
    }

    fn deliver(&mut self, engine: Engine, id: ConsumerId, mut delivery: Delivery, events: &mut Vec<Event>) {
        // Otherwise it is of a queue that has been deleted.
        let Some(consumer) = self.consumers.get_mut(&id).filter(|it| it.is_spread || engine == FIRST) else { return };
        consumer.lending.iter_mut().for_each(|lending| lending.delivered(engine));
        self.ledger.enter(&mut delivery, engine, Some(id), consumer.auto_accept);
        events.push(Event { session: self.id, kind: EventKind::Delivery(id, delivery) });
    }

    fn fill_slot(&mut self, number: u64, engine: Engine, reply: Reply) {
        let slot = number.checked_sub(self.first_slot).and_then(|index| self.slots.get_mut(index as usize));
        if let Some(slot) = slot
            && slot.awaited.remove(engine)
            && matches!(slot.reply, Reply::Done)
        {
            slot.reply = reply;
        }
    }

    /// Passes answers on, until one is still awaited or there is news for the router.
    pub(super) fn release(&mut self, legs: &mut Legs, events: &mut Vec<Event>) -> Option<News> {
        loop {
            if let Some((_, id, reply)) = self.failure.take_if(|(before, ..)| *before <= self.first_slot) {
                self.answer(id, reply, legs, events);
            }
            let slot = self.slots.pop_front_if(|slot| slot.awaited.is_empty())?;
            let Slot { asked: (id, answer), purpose, mut reply, is_control, is_far, .. } = slot;
            self.first_slot += 1;
            legs.controls -= usize::from(is_control);
            legs.far_requests -= usize::from(is_far);
            let (has_failed, is_close) = (matches!(reply, Reply::Failed(_)), matches!(purpose, Purpose::Close));
            match (purpose, &mut reply) {
                (Purpose::Void, _) => continue,
                (Purpose::Locate, _) => {
                    return Some(News::Located(if let Reply::Parts(parts) = reply { Some(parts) } else { None }));
                }
                (Purpose::Consume(consume), Reply::Done) => self.start(consume.0, consume.1, legs),
                (Purpose::Cancel { consumer, requeue }, _) => {
                    self.consumers.remove(&consumer);
                    if requeue {
                        self.ledger.forget_those_of(consumer);
                    }
                }
                (Purpose::Fetch { auto_accept }, Reply::Fetched { delivery, .. }) => {
                    self.ledger.enter(delivery, FIRST, None, auto_accept);
                }
                (Purpose::Commit(settled), Reply::Done) => self.give_credit_back(&settled),
                (Purpose::Commit(settled), _) => self.ledger.restore(settled),
                _ => {}
            }
            if answer == Answer::Always || has_failed {
                self.answer(id, reply, legs, events);
            }
            if is_close {
                return Some(News::Closed);
            }
        }
    }

    fn start(&mut self, consume: Consume, lending: Option<Lending>, legs: &mut Legs) {
        for engine in 1..=consume.further_parts {
            self.open_on(engine, legs);
            legs.put_errand(engine, self.id, Command::Consume(Box::new(consume.clone())));
        }
        let (auto_accept, is_spread) = (consume.auto_accept, consume.further_parts > 0);
        let first_delivery = self.ledger.last_number() + 1;
        self.consumers.insert(consume.consumer, Consumer { auto_accept, is_spread, first_delivery, lending });
        self.restless.insert(consume.consumer);
    }

    fn answer(&mut self, id: RequestId, reply: Reply, legs: &mut Legs, events: &mut Vec<Event>) {
        if matches!(reply, Reply::Failed(_)) && self.on_failure == OnFailure::Halt {
            self.halt(legs);
        }
        events.push(Event { session: self.id, kind: EventKind::Reply(id, reply) });
    }

    /// The first engine may have halted too, and would then answer nothing but `Close`.
    fn halt(&mut self, legs: &mut Legs) {
        (self.standing, self.failure) = (Standing::Halted, None);
        self.consumers.clear();
        for slot in &mut self.slots {
            match slot.purpose {
                Purpose::Close => {}
                Purpose::Locate => slot.awaited = Engines::default(),
                _ => (slot.purpose, slot.awaited) = (Purpose::Void, Engines::default()),
            }
        }
        if !self.is_closing {
            self.engines.iter().for_each(|engine| legs.put_errand(engine, self.id, Command::SetPaused(true)));
        }
    }
}

/// For the commands that every engine of a session must get.
fn copy_for_further(command: &Command) -> Option<Command> {
    Some(match *command {
        Command::Close => Command::Close,
        Command::Cancel { consumer, requeue } => Command::Cancel { consumer, requeue },
        Command::SetWindow(window) => Command::SetWindow(window),
        Command::SetPaused(is_paused) => Command::SetPaused(is_paused),
        _ => return None,
    })
}

fn beyond_transactions() -> Error {
    let cause = format!(
        "a transaction cannot settle a message from another engine's part of a clustered queue; begin with transactions \
         before consuming, or give the consumer the argument {}=true",
        argument::GATHER
    );
    Error::new(ErrorKind::Conflict, cause)
}
