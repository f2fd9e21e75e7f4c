//! What is under a queue's lock, and the rules by which messages move there.
//!
//! Nothing here routes, logs a record or wakes a task. It notes those in [`Effects`], for after the lock is released.

use std::sync::Arc;
use std::time::Duration;

use crossdock_message::{DeathReason, Message, Timestamp};
use crossdock_session::Outcome;

use super::backlog::Backlog;
use super::consumers::{ConsumerKey, Consumers};
use super::control::{Arrears, Pause};
use super::cursor::Cursor;
use super::groups::Groups;
use super::lane::Entry;
use super::paging::Paging;
use super::parts::Elsewhere;
use super::waiting::Waiting;
use crate::admin::Totals;
use crate::mailbox::{Address, Mailbox, Waiters};
use crate::settings::{Load, Overflow, Settings};
use crate::store::{MessageId, Progress, Record};
use crate::work::Work;

/// How many messages may expire, or come out of their delay, under one hold of the lock.
const EXPIRIES_PER_TURN: usize = 1024;
/// How often a queue that waits for room looks again. Not everything that makes room tells it.
const RECHECK_ROOM_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Effects {
    pub(super) announcements: Vec<(Arc<Mailbox>, Address)>,
    pub(super) settled: Vec<MessageId>,
    pub(super) progress: Vec<(MessageId, Progress)>,
    pub(super) dead: Vec<(Entry, DeathReason)>,
    /// Of the pages' summaries.
    pub(super) records: Vec<Record>,
}

pub(super) struct State {
    pub(super) settings: Arc<Settings>,
    pub(super) arrears: Arrears,
    pub(super) pause: Option<Pause>,
    pub(super) totals: Totals,
    /// A part's, when it last reported them.
    pub(super) reported: Option<Box<Totals>>,
    pub(super) now: Timestamp,
    pub(super) stopping: bool,
    pub(super) effects: Effects,
    pub(super) backlog: Backlog,
    pub(super) paging: Paging,
    pub(super) consumers: Consumers,
    pub(super) fetch_cursor: Cursor,
    /// If it has parts on further engines.
    pub(super) elsewhere: Option<Box<Elsewhere>>,
    /// Nothing expires, because the disk has no room for the dead letters.
    pub(super) spares_disk: bool,
    /// Nothing is delivered, because memory is short and what has come back fills the queue's share.
    pub(super) is_glutted: bool,
    /// The last dispatch ran out of looks before it ran out of entries.
    pub(super) still_looking: bool,
    /// Room promised to messages that are on their way through the log.
    pub(super) reserved: Load,
    /// The producers that wait for room, and the least that any of them needs, in bytes.
    pub(super) blocked: Option<(Waiters, usize)>,
    /// Of every resident entry, whether it is ready, assigned or held by a session.
    pub(super) weight: usize,
    /// How many entries there are, with the paged ones.
    pub(super) len: u64,
    pub(super) next_position: u64,
    /// One that asked for it by name, which is what an auto-delete queue waits for.
    pub(super) has_had_consumer: bool,
    pub(super) last_used: Timestamp,
    /// The time of the queue's entry in the engine's timers.
    pub(super) timer: Timestamp,
    pub(super) deleted: bool,
}

impl State {
    pub(super) fn new(settings: Arc<Settings>, now: Timestamp) -> Self {
        Self {
            backlog: Backlog::new(Groups::new(settings.redelivery_delay.is_some())),
            settings,
            arrears: Arrears::default(),
            pause: None,
            totals: Totals::default(),
            reported: None,
            now,
            stopping: false,
            effects: Effects::default(),
            fetch_cursor: Cursor::default(),
            elsewhere: None,
            spares_disk: false,
            is_glutted: false,
            still_looking: false,
            paging: Paging::default(),
            blocked: None,
            consumers: Consumers::default(),
            reserved: Load::default(),
            weight: 0,
            len: 0,
            next_position: 0,
            has_had_consumer: false,
            last_used: now,
            timer: Timestamp::NEVER,
            deleted: false,
        }
    }

    pub(super) fn expiry_of(&self, message: &Message) -> Timestamp {
        self.settings.expiry_of(message.annotations())
    }

    #[inline(always)]
    pub(super) fn new_entry(&mut self, message: Message, stored: Option<MessageId>) -> Entry {
        let expires_at = self.expiry_of(&message);
        let (lane, position) = (self.settings.lane(message.annotations().priority), self.next_position);
        self.len += 1;
        self.next_position += 1;
        self.weight += message.weight();
        self.paging.arrived += message.weight();
        Entry { message, stored, attempts: 0, marks: <_>::default(), lane, position, expires_at }
    }

    #[inline(always)]
    pub(super) fn enqueue(&mut self, message: Message, stored: Option<MessageId>) {
        // Whatever the settings are now: they may have changed since the room was reserved.
        self.reserved.remove(message.body().len());
        self.totals.published += 1;
        let entry = self.new_entry(message, stored);
        // With a lifetime of zero it has not yet expired: it gets one chance at a waiting consumer.
        if entry.expires_at < entry.message.annotations().received_at {
            self.kill(entry, DeathReason::Expired);
        } else {
            self.backlog.push(entry);
        }
    }

    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        let ready = self.backlog.ready();
        let mut load = Load { count: ready.count + self.reserved.count, bytes: ready.bytes + self.reserved.bytes };
        load.add(bytes);
        // What is on its way to a waiting consumer will never be ready, however much of it the log holds.
        let fits_alone = !Load { count: 1, bytes: bytes as u64 }.exceeds(self.settings.max_ready);
        !load.exceeds(self.settings.max_ready)
            || self.settings.overflow == Overflow::Page
            || (fits_alone && self.pause.is_none() && self.consumers.can_absorb(load.count))
    }

    /// Whether a send of this many bytes that finds no room should wait for it.
    pub(super) fn blocks(&self, bytes: usize) -> bool {
        self.settings.overflow == Overflow::Block
            && !self.deleted
            && !Load { count: 1, bytes: bytes as u64 }.exceeds(self.settings.max_ready)
    }

    #[inline]
    pub(super) fn review_blocked(&mut self) {
        if let Some((_, bytes)) = self.blocked
            && (self.has_room_for(bytes) || !self.blocks(bytes))
        {
            self.blocked.take().into_iter().for_each(|(mut waiters, _)| waiters.wake());
        }
    }

    /// Notes that a client gets the entry. One that is accepted at once is gone from the queue.
    #[inline(always)]
    pub(super) fn hand_over(&mut self, entry: &Entry, auto_accept: bool) {
        self.backlog.groups.hand_over(entry);
        self.totals.delivered += 1;
        self.totals.redelivered += u64::from(entry.is_redelivered());
        if auto_accept {
            self.totals.acknowledged += 1;
            self.backlog.groups.land(entry);
            self.forget(entry);
        }
    }

    pub(super) fn settle(&mut self, mut entry: Entry, outcome: Outcome) {
        if let Outcome::Retry(_) = outcome {
            entry.attempts = entry.attempts.saturating_add(1);
        }
        let is_spent = self.settings.max_attempts.is_some_and(|max| u64::from(entry.attempts) >= max);
        let death = match outcome {
            _ if entry.is_copy() => return,
            _ if self.deleted => return self.let_go(&entry),
            Outcome::Accept => None,
            Outcome::Reject => Some(DeathReason::Rejected),
            Outcome::Retry(_) if is_spent => Some(DeathReason::DeliveryLimit),
            Outcome::Retry(_) | Outcome::Release => return self.requeue(entry, outcome),
        };
        self.backlog.groups.land(&entry);
        match death {
            None => {
                self.totals.acknowledged += 1;
                self.forget(&entry);
            }
            Some(reason) => self.kill(entry, reason),
        }
    }

    fn requeue(&mut self, mut entry: Entry, outcome: Outcome) {
        entry.marks = entry.marks.redelivered_if(true);
        let policy = self.settings.redelivery_delay.as_ref().filter(|_| !self.stopping || outcome != Outcome::Release);
        let delay = policy.map(|policy| policy.after(outcome, entry.attempts)).filter(|delay| !delay.is_zero());
        let not_before = delay.map(|delay| self.now + delay);
        let progress = Progress { attempts: entry.attempts, not_before: not_before.unwrap_or_default() };
        self.effects.progress.extend(entry.stored.map(|id| (id, progress)));
        match not_before {
            Some(time) => self.backlog.delay(Entry { expires_at: self.expiry_of(&entry.message), ..entry }, time),
            None => self.put_back(entry),
        }
    }

    /// Takes back an entry that has been in flight, perhaps since before the queue's settings changed.
    fn put_back(&mut self, mut entry: Entry) {
        entry.expires_at = self.expiry_of(&entry.message);
        self.backlog.groups.land(&entry);
        if entry.expires_at <= self.now {
            self.kill(entry, DeathReason::Expired);
        } else {
            self.backlog.put_back(entry);
        }
    }

    /// Limits what a consumer is assigned, and takes back anything over that.
    pub(super) fn set_room(&mut self, key: ConsumerKey, room: usize) {
        let Some(consumer) = self.consumers.get(key) else { return };
        consumer.options.room = room;
        let surplus: Vec<_> = std::iter::from_fn(|| consumer.unassign_surplus()).collect();
        surplus.into_iter().for_each(|entry| self.put_back(entry));
        self.consumers.reconsider(key);
    }

    pub(super) fn take_backlog(&mut self) -> Waiting {
        self.weight -= self.backlog.waiting().weight;
        self.len -= self.backlog.waiting().len();
        self.effects.records.extend(self.backlog.waiting().summaries().map(|id| Record::Remove { id }));
        self.backlog.clear()
    }

    pub(super) fn let_go(&mut self, entry: &Entry) {
        self.weight -= entry.message.weight();
        self.len -= 1;
    }

    pub(super) fn forget(&mut self, entry: &Entry) {
        self.let_go(entry);
        if let Some(id) = entry.stored {
            self.effects.settled.push(id);
        }
    }

    pub(super) fn kill(&mut self, entry: Entry, reason: DeathReason) {
        self.let_go(&entry);
        if !self.settings.is_schedule {
            self.totals.dead_lettered += 1;
            self.totals.expired += u64::from(reason == DeathReason::Expired);
        }
        self.effects.dead.push((entry, reason));
    }

    /// What has expired by this time goes.
    pub(super) fn expiry_time(&self) -> Timestamp {
        if self.spares_disk { Timestamp::default() } else { self.now }
    }

    /// Tells whether every message that is due has now expired, or come out of its delay, or waits for a page.
    pub(super) fn expire_some(&mut self, work: &Work<'_>) -> bool {
        let (core, mut to_store) = (work.core, work.batch.weight());
        let delayed = self.backlog.waiting().delayed_weight;
        self.is_glutted =
            delayed > 0 && core.can_page && core.memory.is_pressed() && delayed > core.memory.largest_hoard();
        if self.arrears.any() && !self.catch_up() {
            return false;
        }
        if self.paging.owes_drops {
            self.drop_overflow();
        }
        for _ in 0..EXPIRIES_PER_TURN {
            // Order gives way to the limit on memory, when much has expired in a jumble.
            let in_order = self.paging.overdue == 0 || self.paging.overdue < 2 * core.memory.sizes().ahead;
            self.spares_disk = self.settings.sends_expired_on() && !core.may_store_unasked(to_store);
            let expired = self.backlog.pop_expired(self.expiry_time(), in_order);
            self.paging.holds_expired = expired.is_err();
            if let Ok(Some(entry)) = expired {
                to_store += entry.message.weight();
                self.paging.overdue = self.paging.overdue.saturating_sub(entry.message.weight());
                self.kill(entry, DeathReason::Expired);
            } else if let Some(entry) = self.backlog.pop_delayed(self.now) {
                self.put_back(entry);
            } else {
                self.paging.overdue *= usize::from(self.paging.holds_expired);
                return true;
            }
        }
        false
    }

    /// What consumers can take does not count against the limit, so this comes after `dispatch`.
    pub(super) fn drop_overflow(&mut self) {
        while self.drop_head() {}
    }

    /// Tells whether that was called for, and could be done.
    #[inline]
    pub(super) fn drop_head(&mut self) -> bool {
        let head = if self.must_drop_head() { self.backlog.pop() } else { Ok(None) };
        self.paging.owes_drops = head.is_err();
        head.ok().flatten().map(|entry| self.kill(entry, DeathReason::MaxLength)).is_some()
    }

    /// In all its parts. Leaves out what is dropped as soon as its page is back.
    pub(super) fn ready_count(&self) -> u64 {
        let limit = if self.paging.owes_drops { self.settings.max_ready.count } else { u64::MAX };
        self.backlog.ready().count.min(limit) + self.ready_elsewhere()
    }

    pub(super) fn must_drop_head(&self) -> bool {
        self.settings.overflow == Overflow::DropHead && self.backlog.ready().exceeds(self.settings.max_ready)
    }

    pub(super) fn idle_deadline(&self) -> Timestamp {
        let lifetime = self.settings.idle_lifetime.filter(|_| self.consumers.is_empty() && !self.deleted);
        lifetime.map_or(Timestamp::NEVER, |lifetime| self.last_used + lifetime)
    }

    pub(super) fn next_deadline(&self) -> Timestamp {
        if self.still_looking || self.arrears.any() {
            return self.now;
        }
        let is_put_off = self.paging.holds_expired || self.spares_disk;
        let expiry = if is_put_off { Timestamp::NEVER } else { self.backlog.next_expiry() };
        let awaits_room = self.blocked.is_some() || self.spares_disk || self.is_glutted;
        let recheck = if awaits_room { self.now + RECHECK_ROOM_AFTER } else { Timestamp::NEVER };
        expiry.min(recheck).min(self.backlog.next_waking()).min(self.idle_deadline()).min(self.paging_deadline())
    }
}
