//! What the engines say: deliveries pass at once, and answers in the order of their slots.

use crossdock_cluster::EngineSet;
use crossdock_session::{
    Answer, Command, Consume, ConsumerId, Delivery, Error, ErrorKind, Event, EventKind, OnFailure, Reply, RequestId,
};

use super::{Consumer, News, Purpose, Session, Slot, Standing, UNASKED};
use crate::net::spread::legs::{Engine, FIRST, Legs, OURS};
use crate::net::spread::lending::Lending;

impl Session {
    pub(in crate::net::spread) fn handle_event(
        &mut self,
        engine: Engine,
        kind: EventKind,
        legs: &mut Legs,
        events: &mut Vec<Event>,
    ) {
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
    pub(in crate::net::spread) fn release(&mut self, legs: &mut Legs, events: &mut Vec<Event>) -> Option<News> {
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
                Purpose::Locate => slot.awaited = EngineSet::default(),
                _ => (slot.purpose, slot.awaited) = (Purpose::Void, EngineSet::default()),
            }
        }
        if !self.is_closing {
            self.engines.iter().for_each(|engine| legs.put_errand(engine, self.id, Command::SetPaused(true)));
        }
    }
}
