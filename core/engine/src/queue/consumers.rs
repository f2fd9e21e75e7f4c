//! A queue's consumers, and whose turn it is.
//!
//! The queue assigns a message by putting it in a consumer's outbox, and the consumer's connection takes it from there
//! when its socket has room. Until then nobody has seen the message, so it can go back unmarked.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crossdock_session::Credit;
use slab::Slab;

use super::cursor::{Cursor, Filter};
use super::lane::Entry;
use crate::mailbox::{Address, Mailbox};

/// Enough for a full write, and little enough that a stalled consumer keeps few messages from the others.
const OUTBOX_ENTRIES: usize = 1024;
const OUTBOX_SIZE: usize = 256 * 1024;

#[derive(Clone)]
pub(crate) struct ConsumerOptions {
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) address: Address,
    pub(crate) role: Role,
    pub(crate) credit: Credit,
    pub(crate) priority: i64,
    pub(crate) filter: Filter,
    /// Its leaving deletes no queue: it has come by a wildcard, or only for one request.
    pub(crate) is_passing: bool,
    /// The most that the consumer's session can take now.
    pub(crate) room: usize,
    /// See [`Consume`](crossdock_session::Consume).
    pub(crate) further_parts: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Competing,
    /// No other consumer may join.
    Sole,
    /// While there are any of these, one of them gets everything.
    ActiveOrStandby,
    /// Gets copies when it asks, so it takes no turns and counts as no consumer.
    Browser,
}

/// How a consumer stands whose node lends its credit to whichever part of the queue has a use for it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Hunger {
    #[default]
    Fed,
    /// It has no credit, and the queue looks out for something that it would take.
    Watched,
    /// There is, and its connection has yet to hear of that.
    Starved,
    Reported,
}

/// Stays harmless after its consumer has gone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConsumerKey {
    serial: u64,
    slot: usize,
}

/// Sorts the highest priority first, and then the oldest.
pub(super) type Rank = (Reverse<i64>, ConsumerKey);

impl ConsumerKey {
    /// Stands for every fetch.
    pub(super) const FETCH: Self = Self { slot: usize::MAX, serial: 0 };
}

pub(super) struct Consumer {
    pub(super) key: ConsumerKey,
    pub(super) options: ConsumerOptions,
    pub(super) cursor: Cursor,
    /// The first position that was not yet in the queue when it joined. A browser stops there.
    pub(super) joined_at: u64,
    /// It is told to look again when a page has come back.
    pub(super) awaits_page: bool,
    pub(super) hunger: Hunger,
    outbox: VecDeque<Entry>,
    outbox_size: usize,
    in_line: bool,
    /// Its connection has been told to look, and has not yet.
    announced: bool,
}

impl Consumer {
    pub(super) fn is_browser(&self) -> bool {
        self.options.role == Role::Browser
    }

    pub(super) fn has_credit(&self) -> bool {
        !matches!(self.options.credit, Credit::Window(0) | Credit::Granted(0))
    }

    fn rank(&self) -> Rank {
        (Reverse(self.options.priority), self.key)
    }

    /// How many more messages it can be assigned, if they are small.
    fn capacity(&self) -> usize {
        let room = self.options.room.min(OUTBOX_ENTRIES).saturating_sub(self.outbox.len());
        match self.options.credit {
            _ if self.outbox_size >= OUTBOX_SIZE => 0,
            Credit::Window(left) | Credit::Granted(left) => room.min(left as usize),
            Credit::Unlimited => room,
        }
    }

    #[inline(always)]
    pub(super) fn assign(&mut self, entry: Entry) {
        self.spend_credit();
        self.outbox_size += entry.message.size();
        self.outbox.push_back(entry);
    }

    #[inline(always)]
    pub(super) fn take(&mut self) -> Option<Entry> {
        let entry = self.outbox.pop_front()?;
        self.outbox_size -= entry.message.size();
        Some(entry)
    }

    /// Takes back the latest assignment, if there are more than the consumer has room for.
    pub(super) fn unassign_surplus(&mut self) -> Option<Entry> {
        let is_surplus = self.outbox.len() > self.options.room;
        let entry = self.outbox.pop_back_if(|_| is_surplus)?;
        self.outbox_size -= entry.message.size();
        self.add_credit(1);
        Some(entry)
    }

    pub(super) fn spend_credit(&mut self) {
        if let Credit::Window(left) | Credit::Granted(left) = &mut self.options.credit {
            *left -= 1;
        }
    }

    pub(super) fn add_credit(&mut self, credit: u32) {
        if let Credit::Window(left) | Credit::Granted(left) = &mut self.options.credit {
            *left = left.saturating_add(credit);
        }
        if credit > 0 && self.hunger != Hunger::Watched {
            self.hunger = Hunger::Fed;
        }
    }

    pub(super) fn has_assignments(&self) -> bool {
        !self.outbox.is_empty()
    }

    pub(super) fn announce(&mut self, announcements: &mut Vec<(Arc<Mailbox>, Address)>) {
        if !std::mem::replace(&mut self.announced, true) {
            announcements.push((Arc::clone(&self.options.mailbox), self.options.address));
        }
    }

    pub(super) fn note_visit(&mut self) {
        (self.announced, self.awaits_page) = (false, false);
    }
}

#[derive(Default)]
pub(super) struct Consumers {
    all: Slab<Consumer>,
    browsers: usize,
    /// Those that could take a message when they joined it: by priority, and then in turn. Some may have gone.
    line: VecDeque<Rank>,
    /// The one that gets everything, if any does.
    active: Option<ConsumerKey>,
    standbys: BTreeSet<Rank>,
    /// Those that are [`Hunger::Watched`]. Some may have credit again.
    watched: Vec<ConsumerKey>,
    last_serial: u64,
}

impl Consumers {
    pub(super) fn len(&self) -> usize {
        self.all.len() - self.browsers
    }

    pub(super) fn len_with_browsers(&self) -> usize {
        self.all.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn has(&self, key: ConsumerKey) -> bool {
        self.all.get(key.slot).is_some_and(|consumer| consumer.key == key)
    }

    pub(super) fn has_sole(&self) -> bool {
        self.len() == 1 && self.all.iter().any(|(_, consumer)| consumer.options.role == Role::Sole)
    }

    pub(super) fn add(&mut self, options: ConsumerOptions, joined_at: u64) -> ConsumerKey {
        self.last_serial += 1;
        let key = ConsumerKey { slot: self.all.vacant_key(), serial: self.last_serial };
        let (cursor, awaits_page, hunger, outbox, outbox_size, in_line, announced) = <_>::default();
        let consumer =
            Consumer { key, options, cursor, joined_at, awaits_page, hunger, outbox, outbox_size, in_line, announced };
        match consumer.options.role {
            Role::Browser => self.browsers += 1,
            Role::ActiveOrStandby if self.active.is_none() => self.active = Some(key),
            Role::ActiveOrStandby => _ = self.standbys.insert(consumer.rank()),
            Role::Competing | Role::Sole => {}
        }
        self.all.insert(consumer);
        self.reconsider(key);
        key
    }

    pub(super) fn remove(&mut self, key: ConsumerKey) {
        let Some(consumer) = self.has(key).then(|| self.all.remove(key.slot)) else { return };
        self.browsers -= usize::from(consumer.is_browser());
        self.standbys.remove(&consumer.rank());
        self.watched.retain(|other| *other != key);
        if self.line.len() > 2 * self.all.len() {
            self.line = std::mem::take(&mut self.line).into_iter().filter(|(_, key)| self.has(*key)).collect();
        }
        if self.active == Some(key) {
            self.active = self.standbys.pop_first().map(|(_, next)| next);
            let freed = self.active.map_or_else(|| self.all.iter().map(|(_, it)| it.key).collect(), |next| vec![next]);
            freed.into_iter().for_each(|key| self.reconsider(key));
        }
    }

    pub(super) fn active(&self) -> Option<ConsumerKey> {
        self.active
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Consumer> {
        self.all.iter_mut().map(|(_, consumer)| consumer)
    }

    /// Call [`Consumers::reconsider`] after any change that may let it take more.
    pub(super) fn get(&mut self, key: ConsumerKey) -> Option<&mut Consumer> {
        self.all.get_mut(key.slot).filter(|consumer| consumer.key == key)
    }

    /// Whether `count` small messages, arriving now, would all go straight to consumers.
    pub(super) fn can_absorb(&self, count: u64) -> bool {
        let waiting = self.line.iter().filter(|(_, key)| self.has(*key) && !self.stands_by(*key));
        let takers = waiting.map(|(_, key)| &self.all[key.slot]).filter(|it| it.options.filter.admits_all());
        let mut total = 0;
        takers.into_iter().any(|consumer| {
            total += consumer.capacity() as u64;
            total >= count
        })
    }

    /// Lets `serve` assign one message to the consumer whose turn it is, and tells whether there was such a one.
    ///
    /// If `serve` finds nothing for it, it goes to `passed`, to keep its turn through [`Consumers::restore`].
    pub(super) fn serve_next(&mut self, passed: &mut Vec<Rank>, serve: impl FnOnce(&mut Consumer) -> bool) -> bool {
        while let Some(rank @ (_, key)) = self.line.pop_front() {
            let stands_by = self.stands_by(key);
            let Some(consumer) = self.get(key) else { continue };
            if stands_by || consumer.capacity() == 0 {
                consumer.in_line = false;
                self.watch_if_spent(key);
                continue;
            }
            if serve(consumer) {
                self.join_line(rank);
            } else {
                passed.push(rank);
            }
            return true;
        }
        false
    }

    pub(super) fn restore(&mut self, passed: &mut Vec<Rank>) {
        passed.drain(..).rev().for_each(|rank| self.line.push_front(rank));
    }

    pub(super) fn reconsider(&mut self, key: ConsumerKey) {
        let stands_by = self.stands_by(key);
        let is_due = |it: &&mut Consumer| !(it.in_line || stands_by || it.is_browser() || it.capacity() == 0);
        if let Some(consumer) = self.get(key).filter(is_due) {
            consumer.in_line = true;
            let rank = consumer.rank();
            self.join_line(rank);
        }
        self.watch_if_spent(key);
    }

    fn watch_if_spent(&mut self, key: ConsumerKey) {
        let is_spent =
            |it: &&mut Consumer| it.options.further_parts > 0 && it.hunger == Hunger::Fed && !it.has_credit();
        if let Some(consumer) = self.get(key).filter(is_spent) {
            consumer.hunger = Hunger::Watched;
            self.watched.push(key);
        }
    }

    /// Announces the watched consumers that could take something, and for which there `may_be` something.
    #[inline]
    pub(super) fn find_starved(
        &mut self,
        announcements: &mut Vec<(Arc<Mailbox>, Address)>,
        may_be: impl Fn(&Consumer) -> bool,
    ) {
        let Self { all, watched, active, .. } = self;
        watched.retain(|key| {
            let consumer = &mut all[key.slot];
            if consumer.has_credit() {
                consumer.hunger = Hunger::Fed;
            } else if active.is_none() && consumer.options.room > 0 && may_be(consumer) {
                consumer.hunger = Hunger::Starved;
                consumer.announce(announcements);
            }
            consumer.hunger == Hunger::Watched
        });
    }

    fn stands_by(&self, key: ConsumerKey) -> bool {
        self.active.is_some_and(|active| active != key)
    }

    fn join_line(&mut self, rank: Rank) {
        let goes_first = |other: &Rank| other.0 <= rank.0;
        if self.line.back().is_none_or(goes_first) {
            self.line.push_back(rank);
        } else {
            self.line.insert(self.line.partition_point(goes_first), rank);
        }
    }
}
