//! A queue's consumers, and whose turn it is.
//!
//! The queue assigns a message by putting it in a consumer's outbox, and the consumer's connection takes it from there
//! when its socket has room. Until then nobody has seen the message, so it can go back unmarked.

use std::collections::VecDeque;
use std::sync::Arc;

use crossdock_session::Credit;
use slab::Slab;

use super::backlog::Entry;
use crate::mailbox::{Address, Mailbox};

/// Enough for a full write, and little enough that a stalled consumer keeps few messages from the others.
const OUTBOX_ENTRIES: usize = 1024;
const OUTBOX_WEIGHT: usize = 256 * 1024;

pub(crate) struct ConsumerOptions {
    pub(crate) mailbox: Arc<Mailbox>,
    pub(crate) address: Address,
    pub(crate) credit: Credit,
    pub(crate) priority: i64,
    pub(crate) exclusive: bool,
    /// The most that the consumer's session can take now.
    pub(crate) room: usize,
}

/// Stays harmless after its consumer has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ConsumerKey {
    slot: usize,
    serial: u64,
}

pub(super) struct Consumer {
    pub(super) options: ConsumerOptions,
    serial: u64,
    outbox: VecDeque<Entry>,
    outbox_weight: usize,
    in_line: bool,
    /// Its connection has been told to look, and has not yet.
    announced: bool,
}

impl Consumer {
    fn can_take(&self) -> bool {
        !matches!(self.options.credit, Credit::Window(0) | Credit::Granted(0))
            && self.outbox.len() < self.options.room.min(OUTBOX_ENTRIES)
            && self.outbox_weight < OUTBOX_WEIGHT
    }

    pub(super) fn assign(&mut self, entry: Entry) {
        if let Credit::Window(left) | Credit::Granted(left) = &mut self.options.credit {
            *left -= 1;
        }
        self.outbox_weight += entry.message.weight();
        self.outbox.push_back(entry);
    }

    pub(super) fn take(&mut self) -> Option<Entry> {
        let entry = self.outbox.pop_front()?;
        self.outbox_weight -= entry.message.weight();
        Some(entry)
    }

    /// Takes back the latest assignment, if there are more than the consumer has room for.
    pub(super) fn unassign_surplus(&mut self) -> Option<Entry> {
        let is_surplus = self.outbox.len() > self.options.room;
        let entry = self.outbox.pop_back_if(|_| is_surplus)?;
        self.outbox_weight -= entry.message.weight();
        self.add_credit(1);
        Some(entry)
    }

    pub(super) fn add_credit(&mut self, credit: u32) {
        if let Credit::Window(left) | Credit::Granted(left) = &mut self.options.credit {
            *left = left.saturating_add(credit);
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
        self.announced = false;
    }
}

#[derive(Default)]
pub(super) struct Consumers {
    all: Slab<Consumer>,
    /// Those that could take a message when they joined it: by priority, and then in turn.
    line: VecDeque<usize>,
    /// On a queue with a single active consumer, that one.
    active: Option<usize>,
    next_serial: u64,
}

impl Consumers {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn has_exclusive(&self) -> bool {
        self.len() == 1 && self.all.iter().any(|(_, consumer)| consumer.options.exclusive)
    }

    pub(super) fn add(&mut self, options: ConsumerOptions, single_active: bool) -> ConsumerKey {
        self.next_serial += 1;
        let serial = self.next_serial;
        let outbox = VecDeque::new();
        let slot =
            self.all.insert(Consumer { options, serial, outbox, outbox_weight: 0, in_line: false, announced: false });
        if single_active {
            self.active.get_or_insert(slot);
        }
        self.line_up(slot);
        ConsumerKey { slot, serial }
    }

    pub(super) fn remove(&mut self, key: ConsumerKey) -> Option<Consumer> {
        self.get(key)?;
        let consumer = self.all.remove(key.slot);
        if consumer.in_line {
            self.line.retain(|slot| *slot != key.slot);
        }
        if self.active == Some(key.slot) {
            let seniority = |consumer: &Consumer| (std::cmp::Reverse(consumer.options.priority), consumer.serial);
            self.active = self.all.iter().min_by_key(|(_, consumer)| seniority(consumer)).map(|(slot, _)| slot);
            self.active.into_iter().for_each(|slot| self.line_up(slot));
        }
        Some(consumer)
    }

    pub(super) fn into_all(self) -> impl Iterator<Item = Consumer> {
        self.all.into_iter().map(|(_, consumer)| consumer)
    }

    /// Call [`Consumers::reconsider`] after any change that may let it take more.
    pub(super) fn get(&mut self, key: ConsumerKey) -> Option<&mut Consumer> {
        self.all.get_mut(key.slot).filter(|consumer| consumer.serial == key.serial)
    }

    pub(super) fn reconsider(&mut self, key: ConsumerKey) {
        if self.get(key).is_some() {
            self.line_up(key.slot);
        }
    }

    /// Lets `serve` assign one message to the consumer whose turn it is, and tells whether there was such a one.
    pub(super) fn serve_next(&mut self, serve: impl FnOnce(&mut Consumer)) -> bool {
        while let Some(slot) = self.line.pop_front() {
            let consumer = &mut self.all[slot];
            consumer.in_line = false;
            if consumer.can_take() {
                serve(consumer);
                self.line_up(slot);
                return true;
            }
        }
        false
    }

    fn line_up(&mut self, slot: usize) {
        let consumer = &mut self.all[slot];
        if consumer.in_line || !consumer.can_take() || self.active.is_some_and(|active| active != slot) {
            return;
        }
        consumer.in_line = true;
        let priority = consumer.options.priority;
        let goes_first = |other: &usize| self.all[*other].options.priority >= priority;
        if self.line.back().is_none_or(goes_first) {
            self.line.push_back(slot);
        } else {
            self.line.insert(self.line.partition_point(goes_first), slot);
        }
    }
}
