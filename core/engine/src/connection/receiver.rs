//! A session's consumers, deliveries and settlements.
//!
//! Consecutive settlements for the same source are gathered, and share one lock on its queue.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, ready};

use crossdock_message::{BodyBuilder, MAX_UNSPOOLED_BYTES};
use crossdock_session::{
    Consume, ConsumerId, Credit, Delivery, Error, ErrorKind, Event, EventKind, Outcome, Reply, SessionId, Settle,
};

use super::client::{Client, Context};
use super::consumer::Consumer;
use super::held::{Held, Source, Unsettled};
use super::hoarding::{curb_hoarding, usual_max_unsettled};
use crate::engine::Core;
use crate::errors::out_of_order;
use crate::mailbox::Address;
use crate::queue::{Appetite, Entry, Queue, Supply};
use crate::roster::{Channel, ConsumerView};

/// On one connection.
const MAX_CONSUMERS: usize = 100_000;

type Settlements = Vec<(Entry, Outcome)>;

pub(super) struct Receiver {
    session: SessionId,
    pub(super) shown: Arc<Channel>,
    consumers: BTreeMap<ConsumerId, Box<Consumer>>,
    last_serial: u64,
    pub(super) unsettled: Unsettled,
    settling: Option<(Arc<Source>, Settlements)>,
    window: Option<u32>,
    /// Whatever its window.
    max_unsettled: usize,
    /// The unsettled deliveries that count against the window.
    in_window: usize,
    paused: bool,
    /// The visits that a pause has asked for have yet to begin, so another pause need ask for none.
    is_pausing: bool,
    /// Feeds whose queues have been told that there is no room, and must be told when there is.
    restrained: BTreeSet<Address>,
    last_served: Option<Address>,
}

impl Receiver {
    pub(super) fn new(session: SessionId, shown: Arc<Channel>, core: &Core) -> Self {
        Self {
            session,
            shown,
            consumers: BTreeMap::new(),
            last_serial: 0,
            unsettled: Unsettled::default(),
            settling: None,
            window: None,
            max_unsettled: usual_max_unsettled(core),
            in_window: 0,
            paused: false,
            is_pausing: false,
            restrained: BTreeSet::new(),
            last_served: None,
        }
    }

    pub(super) fn consume(&mut self, cx: &mut Context<'_, '_>, consume: &Consume) -> Result<(), Error> {
        if self.consumers.contains_key(&consume.consumer) {
            return Err(out_of_order("the session already has a consumer with that id"));
        } else if cx.client.consumers == MAX_CONSUMERS {
            let cause = format!("a connection may have {MAX_CONSUMERS} consumers; cancel some");
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        self.last_serial += 1;
        let (address, room) = (self.address(consume.consumer), self.room(consume.auto_accept));
        let consumer = Consumer::start(cx, consume, address, self.last_serial, room)?;
        let named = consumer.feeds.values().find(|feed| feed.source.queue.name == consume.queue);
        let seat = named.map(|feed| (Arc::downgrade(&feed.source.queue), feed.key));
        self.shown.consumers.lock().insert(consume.consumer, Box::new((ConsumerView::of(consume), seat)));
        cx.client.consumers_weight += consumer.weight;
        self.consumers.insert(consume.consumer, Box::new(consumer));
        cx.client.consumers += 1;
        Ok(())
    }

    /// Whether a visit there would find anyone.
    pub(super) fn answers_to(&self, address: Address) -> bool {
        let consumer = self.consumers.get(&address.consumer);
        consumer.is_some_and(|consumer| address.queue.is_none_or(|queue| consumer.feeds.contains_key(&queue)))
    }

    /// Those that feed its consumers.
    pub(super) fn queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.consumers.values().flat_map(|consumer| consumer.feeds.values()).map(|feed| &feed.source.queue)
    }

    /// For a consumer that has no other way to them: its queues that have parts, and whether it may pass messages over.
    pub(super) fn gathered_for(&self, cx: &Context<'_, '_>, id: ConsumerId) -> Option<(Vec<Arc<Queue>>, bool)> {
        let consumer = self.consumers.get(&id).filter(|it| it.options.further_parts == 0)?;
        let queues = consumer.feeds.values().map(|feed| Arc::clone(&feed.source.queue));
        let queues: Vec<_> = queues.filter(|queue| queue.has_parts(cx.work.core)).collect();
        (!queues.is_empty()).then(|| (queues, consumer.options.filter.selector.is_some()))
    }

    /// Brings the roster up to date.
    pub(super) fn show(&self) {
        self.shown.unacknowledged.store(self.unsettled.len() as u64, Relaxed);
    }

    fn forget(&mut self, cx: &mut Context<'_, '_>, id: ConsumerId) -> Option<Consumer> {
        self.shown.consumers.lock().remove(&id);
        let consumer = self.consumers.remove(&id)?;
        cx.client.consumers -= 1;
        cx.client.consumers_weight -= consumer.weight;
        Some(*consumer)
    }

    pub(super) fn cancel(&mut self, cx: &mut Context<'_, '_>, id: ConsumerId, requeue: bool) {
        if requeue {
            self.deliver_the_last(cx, id);
        }
        // One that has ended by itself may still hold deliveries.
        let consumer = self.forget(cx, id);
        consumer.iter().flat_map(Consumer::addresses).for_each(|address| _ = self.restrained.remove(&address));
        let held =
            if requeue { self.unsettled.remove_where(|held| held.source.consumer == Some(id)) } else { Vec::new() };
        self.in_window -= held.len();
        Consumer::stop_all(cx, consumer, held, cx.work.core.abandonment());
        self.revisit_restrained(cx);
    }

    /// Deliveries wait for the end of a turn, so a cancellation in the same turn as a send would get ahead of it.
    fn deliver_the_last(&mut self, cx: &mut Context<'_, '_>, id: ConsumerId) {
        let is_due = cx.client.is_reading && cx.client.member.eviction().is_none();
        let Some(consumer) = self.consumers.get(&id).filter(|it| is_due && it.auto_accept && !it.is_browser()) else {
            return;
        };
        for address in consumer.addresses().collect::<Vec<_>>() {
            if cx.client.answer_room > 0 {
                let weight = self.take_from_feed(cx, address, self.room(true), cx.client.answer_room);
                cx.client.answer_room = cx.client.answer_room.saturating_sub(weight);
            }
        }
    }

    pub(super) fn close(mut self, cx: &mut Context<'_, '_>) {
        cx.client.member.close_channel(self.session);
        cx.client.consumers -= self.consumers.len();
        cx.client.consumers_weight -= self.consumers.values().map(|consumer| consumer.weight).sum::<usize>();
        let held = self.unsettled.remove_where(|_| true);
        Consumer::stop_all(
            cx,
            self.consumers.into_values().map(|consumer| *consumer),
            held,
            cx.work.core.abandonment(),
        );
    }

    pub(super) fn grant(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: ConsumerId,
        credit: u32,
        drain: bool,
    ) -> Result<(), Error> {
        let address = self.address(id);
        // Credit for a consumer that the broker has just cancelled is nobody's mistake.
        let Some(consumer) = self.consumers.get_mut(&id) else { return Ok(()) };
        if !consumer.takes_grants() {
            return Err(out_of_order("the consumer does not take granted credit"));
        }
        match &mut consumer.shared_credit {
            Credit::Granted(left) => *left = left.saturating_add(credit),
            _ => consumer.feeds.values().for_each(|feed| feed.source.queue.grant(cx.work, feed.key, credit)),
        }
        if drain && !std::mem::replace(&mut consumer.draining, true) {
            consumer.feeds.values_mut().for_each(|feed| feed.draining = true);
            cx.ready.extend(consumer.addresses().chain([address]));
        }
        self.revisit_restrained(cx);
        Ok(())
    }

    pub(super) fn set_window(&mut self, cx: &mut Context<'_, '_>, window: Option<u32>) {
        self.window = window;
        self.revisit_restrained(cx);
    }

    pub(super) fn set_paused(&mut self, cx: &mut Context<'_, '_>, paused: bool) {
        if paused && !self.paused && !self.is_pausing {
            self.is_pausing = !self.consumers.is_empty();
            // The visit tells each queue that there is no room, before it sets anything more aside for this session.
            cx.ready.extend(self.consumers.values().flat_map(|consumer| consumer.addresses()));
        }
        self.paused = paused;
        self.revisit_restrained(cx);
    }

    /// Picks the next feed that has room again, in turn. Its visit picks another, until the room is used up.
    fn revisit_restrained(&mut self, cx: &mut Context<'_, '_>) {
        if self.restrained.is_empty() {
            return;
        }
        let has_room = |address: &&Address| {
            self.consumers.get(&address.consumer).is_some_and(|it| it.room(self.room(it.auto_accept)) > 0)
        };
        let later =
            self.restrained.range((self.last_served.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        if let Some(next) = later.chain(&self.restrained).find(has_room).copied() {
            self.restrained.remove(&next);
            cx.ready.push_back(next);
        }
    }

    fn address(&self, consumer: ConsumerId) -> Address {
        Address { session: self.session, consumer, queue: None }
    }

    fn room(&self, auto_accept: bool) -> usize {
        match self.window {
            _ if self.paused => 0,
            _ if auto_accept => usize::MAX,
            Some(window) => self.max_unsettled.min(window as usize).saturating_sub(self.in_window),
            None => self.max_unsettled.saturating_sub(self.in_window),
        }
    }

    /// Attends to a consumer that has been announced, and gives the weight that was delivered.
    pub(super) fn deliver(&mut self, cx: &mut Context<'_, '_>, address: Address, budget: usize) -> usize {
        self.is_pausing = false;
        let id = address.consumer;
        let room = self.consumers.get(&id).map(|consumer| self.room(consumer.auto_accept));
        let weight = room.map_or(0, |room| self.take_from_feed(cx, address, room, budget));
        self.show();
        self.revisit_restrained(cx);
        let Some(room) = room else { return 0 };
        let consumer = self.consumers.get_mut(&id).expect("it was just found");
        if address.queue.is_none() {
            consumer.discover(cx, room);
        }
        let kind = if consumer.has_ended() {
            let was_browser = self.forget(cx, id).is_some_and(|consumer| consumer.is_browser());
            if was_browser { EventKind::BrowseEnded(id) } else { EventKind::Cancelled(id) }
        } else if consumer.draining && consumer.feeds.values().all(|feed| !feed.draining) {
            consumer.draining = false;
            if let Credit::Granted(left) = &mut consumer.shared_credit {
                *left = 0;
            }
            EventKind::Drained(id)
        } else {
            return weight;
        };
        cx.events.push(Event { session: self.session, kind });
        weight
    }

    fn take_from_feed(&mut self, cx: &mut Context<'_, '_>, address: Address, room: usize, budget: usize) -> usize {
        let consumer = self.consumers.get_mut(&address.consumer).expect("the caller has found it");
        let (room, auto_accept) = (consumer.room(room), consumer.auto_accept);
        let (withholds, holds_real_ones) = (consumer.withholds, !auto_accept && !consumer.is_browser());
        let Some(feed) = address.queue.and_then(|queue| consumer.feeds.get_mut(&queue)) else { return 0 };
        let mut taken = Vec::new();
        let appetite = Appetite { room, weight: budget, auto_accept, drain: feed.draining };
        let supply = feed.source.queue.take(cx.work, feed.key, appetite, &mut taken);

        if taken.len() == room && supply != Supply::Ended {
            self.restrained.insert(address);
        }
        if !taken.is_empty() {
            self.last_served = Some(address);
            self.in_window += if auto_accept { 0 } else { taken.len() };
        }
        if let Credit::Window(left) | Credit::Granted(left) = &mut consumer.shared_credit {
            *left -= taken.len() as u32;
        }
        let (mut weight, count, mut first) = (0, taken.len(), None);
        // Unlike a push, this builds each event in its place.
        cx.events.extend(taken.into_iter().map(|entry| {
            let to = (cx.work.core, &mut *cx.client);
            let delivery = hand_over(to, &mut self.unsettled, &feed.source, entry, auto_accept, withholds);
            weight += delivery.message.size();
            first.get_or_insert(delivery.id);
            Event { session: self.session, kind: EventKind::Delivery(address.consumer, delivery) }
        }));
        if let Some(first) = first.filter(|_| holds_real_ones) {
            let (queue, each) = (&feed.source.queue, weight / count);
            self.max_unsettled = curb_hoarding(cx, &mut self.unsettled, queue, first, each, self.in_window);
        }
        match supply {
            Supply::Open => {}
            Supply::Starved => {
                cx.events.push(Event { session: self.session, kind: EventKind::Starved(address.consumer) })
            }
            Supply::Drained => feed.draining = false,
            Supply::Ended => {
                let queue = feed.source.queue.id;
                consumer.feeds.remove(&queue);
                self.restrained.remove(&address);
            }
        }
        weight
    }

    pub(super) fn fetch(
        &mut self,
        cx: &mut Context<'_, '_>,
        queue: Arc<Queue>,
        auto_accept: bool,
    ) -> Poll<Result<Reply, Error>> {
        if !auto_accept && self.unsettled.len_with_pledged() >= self.max_unsettled {
            let cause = format!("a session may hold {} messages unsettled; acknowledge some", self.max_unsettled);
            return Poll::Ready(Err(Error::new(ErrorKind::LimitExceeded, cause)));
        }
        let fetched = ready!(queue.fetch(cx.work, auto_accept, &cx.client.mailbox));
        let Some((entry, remaining)) = fetched else { return Poll::Ready(Ok(Reply::Empty)) };
        let source = Arc::new(Source { queue, consumer: None, serial: 0, window: None });
        let delivery = hand_over((cx.work.core, cx.client), &mut self.unsettled, &source, entry, auto_accept, false);
        cx.client.answer_room = cx.client.answer_room.saturating_sub(delivery.message.size());
        if !auto_accept {
            let (weight, used) = (delivery.message.weight(), self.unsettled.len_with_pledged());
            self.max_unsettled = curb_hoarding(cx, &mut self.unsettled, &source.queue, delivery.id, weight, used);
        }
        Poll::Ready(Ok(Reply::Fetched { delivery, remaining }))
    }

    /// Tells whether any of the messages was stored.
    pub(super) fn settle(&mut self, cx: &mut Context<'_, '_>, settle: &Settle) -> Result<bool, Error> {
        let (mut unsettled, mut stored) = (std::mem::take(&mut self.unsettled), false);
        let result = unsettled.remove(settle, |held| {
            stored |= held.entry.stored.is_some();
            self.gather(cx, held, settle.outcome);
        });
        self.unsettled = unsettled;
        result.map(|()| stored)
    }

    /// Call [`Receiver::flush`] before the turn ends.
    pub(super) fn gather(&mut self, cx: &mut Context<'_, '_>, held: Held, outcome: Outcome) {
        match &mut self.settling {
            Some((source, entries)) if Arc::ptr_eq(source, &held.source) => entries.push((held.entry, outcome)),
            _ => {
                self.flush(cx);
                self.settling = Some((held.source, vec![(held.entry, outcome)]));
            }
        }
    }

    pub(super) fn flush(&mut self, cx: &mut Context<'_, '_>) {
        let Some((source, entries)) = self.settling.take() else { return };
        let count = entries.len();
        source.queue.settle(cx.work, source.window, entries.into_iter());
        self.make_room(cx, &source, count);
    }

    /// Gives the consumer its credit back, though the delivery is not yet settled: that is now someone else's to do.
    pub(super) fn let_go(&mut self, cx: &mut Context<'_, '_>, held: Held) -> (Arc<Queue>, Entry) {
        if let Some(key) = held.source.window {
            held.source.queue.grant(cx.work, key, 1);
        }
        self.make_room(cx, &held.source, 1);
        (Arc::clone(&held.source.queue), held.entry)
    }

    fn make_room(&mut self, cx: &mut Context<'_, '_>, source: &Source, count: usize) {
        let Some(id) = source.consumer else { return };
        self.in_window -= count;
        let consumer = self.consumers.get_mut(&id).filter(|consumer| consumer.serial == source.serial);
        if let Some(Credit::Window(left)) = consumer.map(|consumer| &mut consumer.shared_credit) {
            *left += count as u32;
        }
        self.revisit_restrained(cx);
    }
}

#[inline(always)]
fn hand_over(
    (core, client): (&Core, &mut Client),
    unsettled: &mut Unsettled,
    source: &Arc<Source>,
    mut entry: Entry,
    auto_accept: bool,
    withholds: bool,
) -> Delivery {
    client.took_stored |= entry.stored.is_some();
    client.delivered += 1;
    let caller = &client.caller;
    core.interceptors.iter().for_each(|it| it.on_deliver(caller, &source.queue.name, &entry.message));
    core.tracer.on_deliver(caller, &source.queue.name, &entry.message);
    let (id, redelivered, attempts) = (unsettled.next_id(), entry.is_redelivered(), entry.attempts);
    let withheld = Some(entry.message.body().len()).filter(|len| withholds && *len > MAX_UNSPOOLED_BYTES).unwrap_or(0);
    let message = if auto_accept {
        entry.message
    } else {
        let mut message = entry.message.clone();
        if withheld > 0 {
            message = message.with_body(BodyBuilder::default());
        } else if entry.is_copy() {
            // No queue answers for the memory of a browser's copy.
            entry.message = message.with_body(BodyBuilder::default());
        }
        unsettled.hold(id, source, entry);
        message
    };
    let (attempts_matter, withheld) = (source.queue.attempts_matter(), withheld as u64);
    Delivery { id, message, redelivered, attempts, attempts_matter, withheld }
}
