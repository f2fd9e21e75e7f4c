//! A session's consumers, deliveries and settlements.
//!
//! Consecutive settlements for the same source are gathered, and share one lock on its queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use crossdock_message::Table;
use crossdock_session::{
    Consume, ConsumerId, Credit, Delivery, Error, ErrorKind, Event, EventKind, Outcome, Reply, Retry, SessionId, Settle,
};

use super::client::Context;
use super::held::{Held, Source, Unsettled};
use crate::errors::out_of_order;
use crate::mailbox::Address;
use crate::queue::{Appetite, ConsumerKey, ConsumerOptions, Entry, Queue, Supply};
use crate::work::Work;

struct Consumer {
    source: Arc<Source>,
    key: ConsumerKey,
    auto_accept: bool,
    takes_grants: bool,
    draining: bool,
    /// The session's pause or window has cut it short, so it must be visited when that eases.
    restrained: bool,
}

#[derive(Default)]
struct Settlements {
    source: Option<Arc<Source>>,
    entries: Vec<(Entry, Outcome)>,
    /// How many of those that have been flushed had come through a consumer.
    consumed: usize,
}

impl Settlements {
    fn add(&mut self, work: &mut Work<'_>, held: Held, outcome: Outcome) {
        if !self.source.as_ref().is_some_and(|source| Arc::ptr_eq(source, &held.source)) {
            self.flush(work);
            self.source = Some(held.source);
        }
        self.entries.push((held.entry, outcome));
    }

    fn flush(&mut self, work: &mut Work<'_>) {
        if let Some(source) = self.source.take() {
            self.consumed += if source.consumer.is_some() { self.entries.len() } else { 0 };
            source.queue.settle(work, source.window, std::mem::take(&mut self.entries).into_iter());
        }
    }
}

pub(super) struct Receiver {
    session: SessionId,
    consumers: BTreeMap<ConsumerId, Box<Consumer>>,
    pub(super) unsettled: Unsettled,
    settlements: Settlements,
    window: Option<u32>,
    /// The unsettled deliveries that count against the window.
    in_window: usize,
    last_served: ConsumerId,
    paused: bool,
}

impl Receiver {
    pub(super) fn new(session: SessionId) -> Self {
        Self {
            session,
            consumers: BTreeMap::new(),
            unsettled: Unsettled::default(),
            settlements: Settlements::default(),
            window: None,
            in_window: 0,
            last_served: ConsumerId(0),
            paused: false,
        }
    }

    pub(super) fn consume(&mut self, cx: &mut Context<'_, '_>, consume: &Consume) -> Result<(), Error> {
        if self.consumers.contains_key(&consume.consumer) {
            return Err(out_of_order("the session already has a consumer with that id"));
        }
        let queue = cx.client.host.queue_for(&consume.queue, cx.client.owner)?;
        let credit = match consume.credit {
            Credit::Window(_) if consume.auto_accept => Credit::Unlimited,
            credit => credit,
        };
        let room = self.room(consume.auto_accept);
        let options = ConsumerOptions {
            mailbox: Arc::clone(&cx.client.mailbox),
            address: Address { session: self.session, consumer: consume.consumer },
            credit,
            priority: priority(&consume.arguments, &queue)?,
            exclusive: consume.exclusive,
            room,
        };
        let key = queue.add_consumer(cx.work, options)?;
        let window = matches!(credit, Credit::Window(_)).then_some(key);
        let consumer = Consumer {
            source: Arc::new(Source { queue, consumer: Some(consume.consumer), window }),
            key,
            auto_accept: consume.auto_accept,
            takes_grants: matches!(credit, Credit::Granted(_)),
            draining: false,
            restrained: room != usize::MAX,
        };
        self.consumers.insert(consume.consumer, Box::new(consumer));
        Ok(())
    }

    pub(super) fn cancel(&mut self, cx: &mut Context<'_, '_>, id: ConsumerId, requeue: bool) {
        let Some(consumer) = self.consumers.remove(&id) else { return };
        let held = self.unsettled.remove_where(|held| requeue && Arc::ptr_eq(&held.source, &consumer.source));
        self.settlements.consumed += held.len();
        let outcome = abandonment(cx);
        consumer.source.queue.remove_consumer(
            cx.work,
            consumer.key,
            held.into_iter().map(|held| (held.entry, outcome)),
        );
        self.flush(cx);
    }

    pub(super) fn close(mut self, cx: &mut Context<'_, '_>) {
        let outcome = abandonment(cx);
        let mut by_source: BTreeMap<_, Vec<Held>> = BTreeMap::new();
        for held in self.unsettled.remove_where(|_| true) {
            let consumer = held.source.consumer.and_then(|id| self.consumers.get(&id));
            match consumer.filter(|consumer| Arc::ptr_eq(&consumer.source, &held.source)) {
                Some(_) => by_source.entry(held.source.consumer).or_default().push(held),
                None => self.settlements.add(cx.work, held, outcome),
            }
        }
        self.settlements.flush(cx.work);
        for (id, consumer) in self.consumers {
            let held = by_source.remove(&Some(id)).unwrap_or_default().into_iter().map(|held| (held.entry, outcome));
            consumer.source.queue.remove_consumer(cx.work, consumer.key, held);
        }
    }

    pub(super) fn grant(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: ConsumerId,
        credit: u32,
        drain: bool,
    ) -> Result<(), Error> {
        // Credit for a consumer that the broker has just cancelled is nobody's mistake.
        let Some(consumer) = self.consumers.get_mut(&id) else { return Ok(()) };
        if !consumer.takes_grants {
            return Err(out_of_order("the consumer does not take granted credit"));
        }
        consumer.source.queue.grant(cx.work, consumer.key, credit);
        if drain && !std::mem::replace(&mut consumer.draining, true) {
            cx.ready.push_back(Address { session: self.session, consumer: id });
        }
        Ok(())
    }

    pub(super) fn set_window(&mut self, cx: &mut Context<'_, '_>, window: Option<u32>) {
        self.window = window;
        self.revisit_restrained(cx);
    }

    pub(super) fn set_paused(&mut self, cx: &mut Context<'_, '_>, paused: bool) {
        self.paused = paused;
        self.revisit_restrained(cx);
    }

    /// Starts after the last one served, so that consumers share a narrow window fairly.
    fn revisit_restrained(&mut self, cx: &mut Context<'_, '_>) {
        let (session, last_served) = (self.session, self.last_served);
        let restrained =
            self.consumers.iter_mut().filter_map(|(id, c)| std::mem::take(&mut c.restrained).then_some(*id));
        let (earlier, later): (Vec<_>, Vec<_>) = restrained.partition(|id| *id <= last_served);
        cx.ready.extend(later.into_iter().chain(earlier).map(|consumer| Address { session, consumer }));
    }

    fn room(&self, auto_accept: bool) -> usize {
        match self.window {
            _ if self.paused => 0,
            Some(window) if !auto_accept => (window as usize).saturating_sub(self.in_window),
            _ => usize::MAX,
        }
    }

    /// Gives the weight that was delivered.
    pub(super) fn deliver(&mut self, cx: &mut Context<'_, '_>, id: ConsumerId, budget: usize) -> usize {
        let Some(auto_accept) = self.consumers.get(&id).map(|consumer| consumer.auto_accept) else { return 0 };
        let room = self.room(auto_accept);
        let consumer = self.consumers.get_mut(&id).expect("it was just found");
        consumer.restrained = room != usize::MAX;
        let appetite = Appetite { room, weight: budget, auto_accept, drain: consumer.draining };
        let mut taken = Vec::new();
        let supply = consumer.source.queue.take(cx.work, consumer.key, appetite, &mut taken);

        if !taken.is_empty() {
            self.last_served = id;
            self.in_window += if auto_accept { 0 } else { taken.len() };
        }
        let mut weight = 0;
        cx.events.reserve(taken.len());
        for entry in taken {
            weight += entry.message.weight();
            cx.client.took_stored |= entry.stored.is_some();
            let delivery = hand_over(&mut self.unsettled, &consumer.source, entry, auto_accept);
            cx.events.push(Event { session: self.session, kind: EventKind::Delivery(id, delivery) });
        }
        let kind = match supply {
            Supply::Open => return weight,
            Supply::Drained => {
                consumer.draining = false;
                EventKind::Drained(id)
            }
            Supply::QueueDeleted => {
                self.consumers.remove(&id);
                EventKind::Cancelled(id)
            }
        };
        cx.events.push(Event { session: self.session, kind });
        weight
    }

    pub(super) fn fetch(&mut self, cx: &mut Context<'_, '_>, queue: Arc<Queue>, auto_accept: bool) -> Reply {
        let Some((entry, remaining)) = queue.fetch(cx.work, auto_accept) else { return Reply::Empty };
        cx.client.took_stored |= entry.stored.is_some();
        let source = Arc::new(Source { queue, consumer: None, window: None });
        Reply::Fetched { delivery: hand_over(&mut self.unsettled, &source, entry, auto_accept), remaining }
    }

    /// Tells whether any of the messages was stored.
    pub(super) fn settle(&mut self, cx: &mut Context<'_, '_>, settle: &Settle) -> Result<bool, Error> {
        let mut stored = false;
        self.unsettled.remove(settle, |held| {
            stored |= held.entry.stored.is_some();
            self.settlements.add(cx.work, held, settle.outcome);
        })?;
        Ok(stored)
    }

    pub(super) fn settle_held(&mut self, cx: &mut Context<'_, '_>, held: impl Iterator<Item = (Held, Outcome)>) {
        held.for_each(|(held, outcome)| self.settlements.add(cx.work, held, outcome));
        self.flush(cx);
    }

    pub(super) fn flush(&mut self, cx: &mut Context<'_, '_>) {
        self.settlements.flush(cx.work);
        let consumed = std::mem::take(&mut self.settlements.consumed);
        self.in_window -= consumed;
        if consumed > 0 && self.window.is_some() {
            self.revisit_restrained(cx);
        }
    }
}

fn hand_over(unsettled: &mut Unsettled, source: &Arc<Source>, entry: Entry, auto_accept: bool) -> Delivery {
    let (id, redelivered, attempts) = (unsettled.next_id(), entry.redelivered, entry.attempts);
    let message = if auto_accept {
        entry.message
    } else {
        let message = entry.message.clone();
        unsettled.hold(id, source, entry);
        message
    };
    Delivery { id, message, redelivered, attempts, attempts_matter: source.queue.settings.attempts_matter() }
}

/// What becomes of the messages that a consumer leaves behind.
fn abandonment(cx: &Context<'_, '_>) -> Outcome {
    if cx.work.core.is_stopping() { Outcome::Release } else { Outcome::Retry(Retry::Failed) }
}

fn priority(arguments: &Table, queue: &Queue) -> Result<i64, Error> {
    const PRIORITY: &str = "x-priority";
    let unknown: Vec<_> = arguments.iter().map(|(name, _)| name).filter(|name| *name != PRIORITY).collect();
    if !unknown.is_empty() {
        tracing::warn!(queue = ?queue.name, arguments = ?unknown, "ignoring a consumer's unknown arguments");
    }
    let Some(value) = arguments.get(PRIORITY) else { return Ok(0) };
    let cause = || format!("invalid arg '{PRIORITY}' for a consumer: expected a whole number, not {value}");
    value.as_integer().ok_or_else(|| Error::new(ErrorKind::InvalidArgument, cause()))
}
