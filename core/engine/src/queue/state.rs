//! What is under a queue's lock, and the rules by which messages move there.
//!
//! Nothing here routes, logs a record or wakes a task. It notes those in [`Effects`], for after the lock is released.

use std::sync::Arc;

use crossdock_message::{DeathReason, Message, Timestamp};
use crossdock_session::Outcome;

use super::backlog::{Backlog, Entry};
use super::consumers::{ConsumerKey, Consumers};
use super::settings::{Load, Overflow, Settings};
use crate::mailbox::{Address, Mailbox};
use crate::store::{MessageId, Progress};

/// How many messages may expire under one hold of the lock.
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
    pub(super) effects: Effects,
    pub(super) backlog: Backlog,
    pub(super) consumers: Consumers,
    /// Room promised to messages that are on their way through the log.
    pub(super) reserved: Load,
    /// Of every entry, whether it is ready, assigned or held by a session.
    pub(super) weight: usize,
    next_position: u64,
    /// Entries before this position were in the queue at a crash, so a consumer may have seen them.
    pub(super) seen_before: u64,
    pub(super) last_used: Timestamp,
    /// The time of the queue's entry in the engine's timers.
    pub(super) timer: Timestamp,
    pub(super) deleted: bool,
}

impl State {
    pub(super) fn new(settings: Arc<Settings>, now: Timestamp) -> Self {
        Self {
            settings,
            now,
            effects: Effects::default(),
            backlog: Backlog::default(),
            consumers: Consumers::default(),
            reserved: Load::default(),
            weight: 0,
            next_position: 0,
            seen_before: 0,
            last_used: now,
            timer: Timestamp::NEVER,
            deleted: false,
        }
    }

    pub(super) fn new_entry(&mut self, message: Message, stored: Option<MessageId>) -> Entry {
        let annotations = message.annotations();
        let by_queue = self.settings.message_lifetime.map(|lifetime| annotations.received_at + lifetime);
        let expires_at = by_queue.unwrap_or(Timestamp::NEVER).min(annotations.expiry().unwrap_or(Timestamp::NEVER));
        let (lane, position) = (self.settings.lane(annotations.priority), self.next_position);
        self.next_position += 1;
        self.weight += message.weight();
        Entry { message, stored, attempts: 0, redelivered: false, lane, position, expires_at }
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

    pub(super) fn mark_all_seen(&mut self) {
        self.seen_before = self.next_position;
    }

    pub(super) fn has_room_for(&self, bytes: usize) -> bool {
        let ready = self.backlog.load();
        let mut load = Load { count: ready.count + self.reserved.count, bytes: ready.bytes + self.reserved.bytes };
        load.add(bytes);
        !load.exceeds(self.settings.max_ready)
    }

    /// Readies an entry for a client's eyes. One that is accepted at once is gone from the queue.
    pub(super) fn hand_over(&mut self, mut entry: Entry, auto_accept: bool) -> Entry {
        entry.redelivered |= entry.position < self.seen_before;
        if auto_accept {
            self.forget(&entry);
        }
        entry
    }

    pub(super) fn settle(&mut self, mut entry: Entry, outcome: Outcome) {
        match outcome {
            _ if self.deleted => self.weight -= entry.message.weight(),
            Outcome::Accept => self.forget(&entry),
            Outcome::Reject => self.kill(entry, DeathReason::Rejected),
            Outcome::Release => self.requeue(entry),
            Outcome::Retry(_) => {
                entry.attempts = entry.attempts.saturating_add(1);
                if self.settings.max_attempts.is_some_and(|max| u64::from(entry.attempts) >= max) {
                    self.kill(entry, DeathReason::DeliveryLimit);
                } else {
                    self.requeue(entry);
                }
            }
        }
    }

    fn requeue(&mut self, mut entry: Entry) {
        entry.redelivered = true;
        let progress = Progress { attempts: entry.attempts, ..Progress::default() };
        self.effects.progress.extend(entry.stored.map(|id| (id, progress)));
        self.put_back(entry);
    }

    pub(super) fn put_back(&mut self, entry: Entry) {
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

    pub(super) fn take_backlog(&mut self) -> Backlog {
        self.weight -= self.backlog.weight();
        std::mem::take(&mut self.backlog)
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

    /// Tells whether every message that is due has now expired.
    pub(super) fn expire_some(&mut self) -> bool {
        for _ in 0..EXPIRIES_PER_TURN {
            let Some(entry) = self.backlog.pop_expired(self.now) else { return true };
            self.kill(entry, DeathReason::Expired);
        }
        false
    }

    pub(super) fn dispatch(&mut self) {
        let Self { backlog, consumers, effects, .. } = self;
        while backlog.len() > 0
            && consumers.serve_next(|consumer| {
                consumer.assign(backlog.pop().expect("the backlog is not empty"));
                consumer.announce(&mut effects.announcements);
            })
        {}
    }

    /// What consumers can take does not count against the limit, so this comes after `dispatch`.
    pub(super) fn drop_overflow(&mut self) {
        while self.settings.overflow == Overflow::DropHead && self.backlog.load().exceeds(self.settings.max_ready) {
            let entry = self.backlog.pop().expect("an empty backlog exceeds no limit");
            self.kill(entry, DeathReason::MaxLength);
        }
    }

    pub(super) fn idle_deadline(&self) -> Timestamp {
        let lifetime = self.settings.idle_lifetime.filter(|_| self.consumers.is_empty() && !self.deleted);
        lifetime.map_or(Timestamp::NEVER, |lifetime| self.last_used + lifetime)
    }

    pub(super) fn next_deadline(&self) -> Timestamp {
        self.backlog.next_expiry().min(self.idle_deadline())
    }
}
