//! What is under a queue's lock, and the rules by which messages move there.
//!
//! Nothing here routes, logs a record or wakes a task. It notes those in [`Effects`], for after the lock is released.

use std::sync::Arc;

use crossdock_message::{DeathReason, Message, Timestamp};
use crossdock_session::Outcome;

use super::backlog::Backlog;
use super::consumers::{ConsumerKey, Consumers};
use super::control::{Arrears, Pause};
use super::cursor::Cursor;
use super::groups::Groups;
use super::lane::Entry;
use super::waiting::Waiting;
use crate::admin::Totals;
use crate::mailbox::{Address, Mailbox};
use crate::settings::{Load, Overflow, Settings};
use crate::store::{MessageId, Progress};

/// How many messages may expire, or come out of their delay, under one hold of the lock.
const EXPIRIES_PER_TURN: usize = 1024;
/// A scheduled message is listed by when it is due, which must therefore be some time.
const LATEST_DUE: Timestamp = Timestamp::from_millis(u64::MAX - 1);

#[derive(Default)]
pub(super) struct Effects {
    pub(super) announcements: Vec<(Arc<Mailbox>, Address)>,
    pub(super) settled: Vec<MessageId>,
    pub(super) progress: Vec<(MessageId, Progress)>,
    pub(super) dead: Vec<(Entry, DeathReason)>,
}

pub(super) struct State {
    pub(super) settings: Arc<Settings>,
    pub(super) arrears: Arrears,
    pub(super) pause: Option<Pause>,
    pub(super) totals: Totals,
    pub(super) now: Timestamp,
    pub(super) stopping: bool,
    pub(super) effects: Effects,
    pub(super) backlog: Backlog,
    pub(super) consumers: Consumers,
    pub(super) fetch_cursor: Cursor,
    /// The last dispatch ran out of looks before it ran out of entries.
    pub(super) still_looking: bool,
    /// Room promised to messages that are on their way through the log.
    pub(super) reserved: Load,
    /// Of every entry, whether it is ready, assigned or held by a session.
    pub(super) weight: usize,
    /// How many such entries there are.
    pub(super) len: u64,
    next_position: u64,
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
            now,
            stopping: false,
            effects: Effects::default(),
            fetch_cursor: Cursor::default(),
            still_looking: false,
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
        let annotations = message.annotations();
        match &annotations.extras().schedule {
            Some(schedule) if self.settings.is_schedule => schedule.due.min(LATEST_DUE),
            _ => {
                let by_queue = self.settings.message_lifetime.map(|lifetime| annotations.received_at + lifetime);
                by_queue.into_iter().chain(annotations.expiry()).min().unwrap_or(Timestamp::NEVER)
            }
        }
    }

    pub(super) fn new_entry(&mut self, message: Message, stored: Option<MessageId>) -> Entry {
        let expires_at = self.expiry_of(&message);
        let (lane, position) = (self.settings.lane(message.annotations().priority), self.next_position);
        self.len += 1;
        self.next_position += 1;
        self.weight += message.weight();
        Entry { message, stored, attempts: 0, redelivered: false, is_copy: false, lane, position, expires_at }
    }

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

    pub(super) fn next_position(&self) -> u64 {
        self.next_position
    }

    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        let ready = self.backlog.ready();
        let mut load = Load { count: ready.count + self.reserved.count, bytes: ready.bytes + self.reserved.bytes };
        load.add(bytes);
        // What is on its way to a waiting consumer will never be ready, however much of it the log holds.
        let fits_alone = !Load { count: 1, bytes: bytes as u64 }.exceeds(self.settings.max_ready);
        !load.exceeds(self.settings.max_ready)
            || (fits_alone && self.pause.is_none() && self.consumers.can_absorb(load.count))
    }

    /// Readies an entry for a client's eyes. One that is accepted at once is gone from the queue.
    pub(super) fn hand_over(&mut self, entry: Entry, auto_accept: bool) -> Entry {
        self.backlog.groups.hand_over(&entry);
        self.totals.delivered += 1;
        self.totals.redelivered += u64::from(entry.redelivered);
        if auto_accept {
            self.totals.acknowledged += 1;
            self.backlog.groups.land(&entry);
            self.forget(&entry);
        }
        entry
    }

    pub(super) fn settle(&mut self, mut entry: Entry, outcome: Outcome) {
        if let Outcome::Retry(_) = outcome {
            entry.attempts = entry.attempts.saturating_add(1);
        }
        let is_spent = self.settings.max_attempts.is_some_and(|max| u64::from(entry.attempts) >= max);
        let death = match outcome {
            _ if entry.is_copy => return,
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
        entry.redelivered = true;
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

    /// Tells whether every message that is due has now expired, or come out of its delay.
    pub(super) fn expire_some(&mut self) -> bool {
        if self.arrears.any() && !self.catch_up() {
            return false;
        }
        for _ in 0..EXPIRIES_PER_TURN {
            if let Some(entry) = self.backlog.pop_expired(self.now) {
                self.kill(entry, DeathReason::Expired);
            } else if let Some(entry) = self.backlog.pop_delayed(self.now) {
                self.put_back(entry);
            } else {
                return true;
            }
        }
        false
    }

    /// What consumers can take does not count against the limit, so this comes after `dispatch`.
    pub(super) fn drop_overflow(&mut self) {
        while self.must_drop_head() {
            let entry = self.backlog.pop().expect("an empty backlog exceeds no limit");
            self.kill(entry, DeathReason::MaxLength);
        }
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
            self.now
        } else {
            self.backlog.next_deadline().min(self.idle_deadline())
        }
    }
}
