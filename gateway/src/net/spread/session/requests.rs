//! What the client asks: each request goes to its engines, and takes a slot for its answer.

use crossdock_cluster::EngineSet;
use crossdock_session::{
    Answer, Command, Consume, Credit, Error, ErrorKind, OnFailure, Outcome, Reach, Reply, Request, RequestId, Send,
    Settle, Target, argument,
};

use super::{Asked, Purpose, Session, Slot, Standing, UNASKED};
use crate::net::spread::legs::{Engine, FIRST, Legs, OURS};
use crate::net::spread::lending::Lending;

impl Session {
    pub(in crate::net::spread) fn locate(&mut self, question: Command, legs: &mut Legs) {
        let id = self.add_slot(UNASKED, Purpose::Locate, EngineSet::of(FIRST), false, legs);
        legs.put(FIRST, Request { session: self.id, id, answer: Answer::Always, command: question });
    }

    pub(in crate::net::spread) fn send(&mut self, asked: Asked, mut send: Send, engine: Engine, legs: &mut Legs) {
        if engine != FIRST {
            self.open_on(engine, legs);
            legs.unsettled.insert(engine);
            let creates = send.create.take().is_some();
            send.mandatory |= creates;
            self.creates_queues |= creates;
        }
        let id = self.id_for(asked, EngineSet::of(engine), legs);
        if asked.1 == Answer::OnFailure {
            self.unheard.insert(engine);
        }
        legs.put(engine, Request { session: self.id, id, answer: asked.1, command: Command::Send(send) });
    }

    pub(in crate::net::spread) fn settle(&mut self, asked: Asked, settle: Settle, legs: &mut Legs) {
        let all = match self.ledger.remove(&settle) {
            Ok(all) => all,
            Err(error) => return self.fail(asked, error, legs),
        };
        if settle.transaction.is_some() && all.iter().any(|held| held.engine != FIRST) {
            self.ledger.restore(all);
            return self.fail(asked, beyond_transactions(), legs);
        }
        let (mut engines, mut latest) = (EngineSet::default(), Vec::new());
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
    pub(in crate::net::spread) fn consume(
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
        let id = self.add_slot(asked, purpose, EngineSet::of(FIRST), true, legs);
        legs.put(FIRST, Request { session: self.id, id, answer: Answer::Always, command: Command::Consume(consume) });
    }

    pub(in crate::net::spread) fn execute(
        &mut self,
        asked: Asked,
        command: Command,
        is_control: bool,
        legs: &mut Legs,
    ) {
        let mut purpose = Purpose::Plain;
        match command {
            Command::Ping if asked.1 == Answer::Always => {
                let id = self.id_for(asked, EngineSet::of(FIRST), legs);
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
        let engines = if copy_for_further(&command).is_some() { self.engines } else { EngineSet::of(FIRST) };
        let (session, id) = (self.id, self.add_slot(asked, purpose, engines, is_control, legs));
        for (engine, command) in engines.iter().skip(1).zip(std::iter::from_fn(|| copy_for_further(&command))) {
            legs.put(engine, Request { session, id, answer: Answer::Always, command });
        }
        legs.put(FIRST, Request { session, id, answer: Answer::Always, command });
    }

    pub(super) fn open_on(&mut self, engine: Engine, legs: &mut Legs) {
        if self.engines.insert(engine) {
            legs.log_in(engine);
            let settings = [Command::SetWindow(self.window), Command::SetPaused(self.is_paused)];
            for command in [Command::Open(OnFailure::Continue)].into_iter().chain(settings) {
                legs.put_errand(engine, self.id, command);
            }
        }
    }

    /// One that is answered only if it fails keeps its own id, and has no slot. Any other waits to hear of those.
    fn id_for(&mut self, asked: Asked, mut engines: EngineSet, legs: &mut Legs) -> RequestId {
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
        awaited: EngineSet,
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
        self.add_slot(asked, Purpose::Plain, EngineSet::default(), false, legs);
        self.slots.back_mut().expect("it was just added").reply = Reply::Failed(error);
        if self.on_failure == OnFailure::Halt {
            self.standing = Standing::Failing;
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
