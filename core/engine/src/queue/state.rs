//! What is under a queue's lock, and the rules by which messages move there.
//!
//! Nothing here routes, logs a record or wakes a task. It notes those in [`Effects`], for after the lock is released.

use std::sync::Arc;

use crossdock_message::{DeathReason, Message, Timestamp};
use crossdock_session::Outcome;

use super::backlog::{Backlog, Waiting};
use super::consumers::{ConsumerKey, Consumers};
use super::cursor::Cursor;
use super::groups::Groups;
use super::lane::Entry;
use crate::mailbox::{Address, Mailbox};
use crate::settings::{Load, Overflow, Settings};
use crate::store::{MessageId, Progress};

/// How many messages may expire, or come out of their delay, under one hold of the lock.
const EXPIRIES_PER_TURN: usize = 1024;

#[derive(Default)]
pub(super) struct Effects {
    pub(super) announcements: Vec<(Arc<Mailbox>, Address)>,
    pub(super) settled: Vec<MessageId>,
    pub(super) progress: Vec<(MessageId, Progress)>,
    pub(super) dead: Vec<(Entry, DeathReason)>,
}

pub(super) struct State {
    settings: Arc<Settings>,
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
            now,
            stopping: false,
            effects: Effects::default(),
            fetch_cursor: Cursor::default(),
            still_looking: false,
            consumers: Consumers::default(),
            reserved: Load::default(),
            weight: 0,
            next_position: 0,
            has_had_consumer: false,
            last_used: now,
            timer: Timestamp::NEVER,
            deleted: false,
        }
    }

    pub(super) fn new_entry(&mut self, message: Message, stored: Option<MessageId>) -> Entry {
        let annotations = message.annotations();
        let expires_at = match &annotations.extras().schedule {
            Some(schedule) if self.settings.is_schedule => schedule.due,
            _ => {
                let by_queue = self.settings.message_lifetime.map(|lifetime| annotations.received_at + lifetime);
                by_queue.into_iter().chain(annotations.expiry()).min().unwrap_or(Timestamp::NEVER)
            }
        };
        let (lane, position) = (self.settings.lane(annotations.priority), self.next_position);
        self.next_position += 1;
        self.weight += message.weight();
        Entry { message, stored, attempts: 0, redelivered: false, is_copy: false, lane, position, expires_at }
    }

    pub(super) fn enqueue(&mut self, message: Message, stored: Option<MessageId>) {
        if self.settings.overflow.refuses() {
            self.reserved.remove(message.body().len());
        }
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
        !load.exceeds(self.settings.max_ready) || (fits_alone && self.consumers.can_absorb(load.count))
    }

    /// Readies an entry for a client's eyes. One that is accepted at once is gone from the queue.
    pub(super) fn hand_over(&mut self, entry: Entry, auto_accept: bool) -> Entry {
        self.backlog.groups.hand_over(&entry);
        if auto_accept {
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
            _ if self.deleted => return self.weight -= entry.message.weight(),
            Outcome::Accept => None,
            Outcome::Reject => Some(DeathReason::Rejected),
            Outcome::Retry(_) if is_spent => Some(DeathReason::DeliveryLimit),
            Outcome::Retry(_) | Outcome::Release => return self.requeue(entry, outcome),
        };
        self.backlog.groups.land(&entry);
        match death {
            None => self.forget(&entry),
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
            Some(time) => self.backlog.delay(entry, time),
            None => self.put_back(entry),
        }
    }

    /// Takes back an entry that has been in flight.
    fn put_back(&mut self, entry: Entry) {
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
        self.weight -= self.backlog.waiting().weight();
        self.backlog.clear()
    }

    fn forget(&mut self, entry: &Entry) {
        self.weight -= entry.message.weight();
        if let Some(id) = entry.stored {
            self.effects.settled.push(id);
        }
    }

    fn kill(&mut self, entry: Entry, reason: DeathReason) {
        self.weight -= entry.message.weight();
        self.effects.dead.push((entry, reason));
    }

    /// Tells whether every message that is due has now expired, or come out of its delay.
    pub(super) fn expire_some(&mut self) -> bool {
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
        while self.settings.overflow == Overflow::DropHead && self.backlog.ready().exceeds(self.settings.max_ready) {
            let entry = self.backlog.pop().expect("an empty backlog exceeds no limit");
            self.kill(entry, DeathReason::MaxLength);
        }
    }

    pub(super) fn idle_deadline(&self) -> Timestamp {
        let lifetime = self.settings.idle_lifetime.filter(|_| self.consumers.is_empty() && !self.deleted);
        lifetime.map_or(Timestamp::NEVER, |lifetime| self.last_used + lifetime)
    }

    pub(super) fn next_deadline(&self) -> Timestamp {
        if self.still_looking { self.now } else { self.backlog.next_deadline().min(self.idle_deadline()) }
    }
}
