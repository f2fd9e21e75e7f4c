//! What sessions ask of a queue: to consume, browse, take, fetch and settle.

use std::sync::Arc;
use std::task::Poll;

use crossdock_session::{Credit, Error, ErrorKind, IN_EXCLUSIVE_USE, Outcome};

use super::consumers::Hunger;
use super::dispatch::LOOKS_PER_TURN;
use super::state::State;
use super::{ConsumerKey, ConsumerOptions, Entry, Guard, Queue, Role};
use crate::mailbox::Mailbox;
use crate::work::Work;

/// How much a consumer's connection will take.
#[derive(Clone, Copy)]
pub(crate) struct Appetite {
    /// Now and later, until it says otherwise.
    pub(crate) room: usize,
    /// Now. The last message may go over.
    pub(crate) weight: usize,
    pub(crate) auto_accept: bool,
    /// Withdraw the consumer's credit once there is nothing left for it.
    pub(crate) drain: bool,
}

impl Appetite {
    fn wants_more(self) -> bool {
        self.room > 0 && self.weight > 0
    }

    fn eat(&mut self, entry: &Entry) {
        self.room -= 1;
        self.weight = self.weight.saturating_sub(entry.message.size());
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Supply {
    /// The connection will be told when there is more.
    Open,
    /// Likewise, and there may be more now for a consumer that has no credit.
    Starved,
    Drained,
    /// The queue has been deleted, or a browser has seen all of it.
    Ended,
}

impl Queue {
    pub(crate) fn add_consumer(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        mut options: ConsumerOptions,
    ) -> Result<ConsumerKey, Error> {
        self.update(work, |state| {
            let single_active = state.settings.single_active_consumer;
            let is_kept_out = match options.role {
                Role::Browser => false,
                Role::Sole => single_active || !state.consumers.is_empty(),
                Role::Competing | Role::ActiveOrStandby => state.consumers.has_sole(),
            };
            if state.deleted {
                return Err(self.subject().not_found());
            } else if is_kept_out {
                return Err(Error::new(ErrorKind::AccessRefused, format!("{} {IN_EXCLUSIVE_USE}", self.subject())));
            }
            if single_active && options.role == Role::Competing {
                options.role = Role::ActiveOrStandby;
            }
            state.has_had_consumer |= !options.is_passing && options.role != Role::Browser;
            let key = state.consumers.add(options, state.next_position);
            if state.consumers.active() == Some(key) {
                state.backlog.groups.disown(|_| true);
            }
            state.add_credit(key, 0);
            Ok(key)
        })
    }

    /// `held` goes back under the same lock, so that whoever takes over sees the messages in order.
    pub(crate) fn remove_consumers(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        keys: &[ConsumerKey],
        held: Vec<Entry>,
        outcome: Outcome,
    ) {
        let is_unused = self.update(work, |state| {
            held.into_iter().for_each(|entry| state.settle(entry, outcome));
            let consumers_before = state.consumers.len();
            for key in keys {
                state.set_room(*key, 0);
                state.consumers.remove(*key);
                state.last_used = state.now;
            }
            if state.consumers.len() == consumers_before {
                return false;
            }
            state.backlog.groups.disown(|owner| !state.consumers.has(owner));
            state.consumers.is_empty() && state.has_had_consumer
        });
        if is_unused && self.spec.auto_delete && !work.core.is_stopping() {
            self.delete_if(work, Guard { if_unused: true, ..Guard::default() });
        }
    }

    /// Moves what the consumer has been assigned to `taken`.
    pub(crate) fn take(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        key: ConsumerKey,
        appetite: Appetite,
        taken: &mut Vec<Entry>,
    ) -> Supply {
        self.update(work, |state| {
            let Some(consumer) = state.consumers.get(key) else { return Supply::Ended };
            consumer.note_visit();
            let has_more = if consumer.is_browser() {
                let Some(has_more) = state.browse(key, appetite, taken) else {
                    state.consumers.remove(key);
                    return Supply::Ended;
                };
                has_more
            } else {
                state.take(key, appetite, taken)
            };
            let consumer = state.consumers.get(key).expect("it was there under this same lock");
            if has_more {
                consumer.announce(&mut state.effects.announcements);
            } else if appetite.drain && consumer.has_credit() && (consumer.awaits_page || state.paging.is_starved) {
                consumer.awaits_page = true;
            } else if appetite.drain {
                if let Credit::Granted(left) = &mut consumer.options.credit {
                    *left = 0;
                }
                if consumer.hunger == Hunger::Starved {
                    consumer.announce(&mut state.effects.announcements);
                }
                state.consumers.reconsider(key);
                return Supply::Drained;
            } else if consumer.hunger == Hunger::Starved {
                consumer.hunger = Hunger::Reported;
                return Supply::Starved;
            }
            state.paging.has_waiting_consumers |= consumer.awaits_page;
            Supply::Open
        })
    }

    pub(crate) fn grant(self: &Arc<Self>, work: &mut Work<'_>, key: ConsumerKey, credit: u32) {
        self.update(work, |state| state.add_credit(key, credit));
    }

    /// Gives the next message and the number left. If that is paged, `mailbox` is signalled when to ask again.
    pub(crate) fn fetch(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        auto_accept: bool,
        mailbox: &Arc<Mailbox>,
    ) -> Poll<Option<(Entry, u64)>> {
        let attempt = |state: &mut State| {
            state.last_used = state.now;
            let Poll::Ready(found) = state.fetch()? else {
                state.paging.waiters.add(mailbox);
                return Some(Poll::Pending);
            };
            Some(Poll::Ready(
                found.inspect(|entry| state.hand_over(entry, auto_accept)).map(|it| (it, state.ready_count())),
            ))
        };
        loop {
            if let Some(outcome) = self.update(work, attempt) {
                return outcome;
            }
        }
    }

    /// Notes that entries which sessions hold have lost this weight.
    pub(crate) fn lighten(self: &Arc<Self>, work: &mut Work<'_>, weight: usize) {
        self.update(work, |state| state.weight -= weight);
    }

    /// `window` is the consumer whose window the entries have been filling, if any.
    pub(crate) fn settle(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        window: Option<ConsumerKey>,
        entries: impl ExactSizeIterator<Item = (Entry, Outcome)>,
    ) {
        self.update(work, |state| {
            if let Some(key) = window {
                state.add_credit(key, entries.len().try_into().unwrap_or(u32::MAX));
            }
            entries.for_each(|(entry, outcome)| state.settle(entry, outcome));
        });
    }
}

impl State {
    fn add_credit(&mut self, key: ConsumerKey, credit: u32) {
        let Some(consumer) = self.consumers.get(key) else { return };
        consumer.add_credit(credit);
        if consumer.is_browser() {
            consumer.announce(&mut self.effects.announcements);
        }
        self.consumers.reconsider(key);
    }

    /// Tells whether the connection should come again.
    fn take(&mut self, key: ConsumerKey, mut appetite: Appetite, taken: &mut Vec<Entry>) -> bool {
        if self.consumers.get(key).is_some_and(|consumer| consumer.options.room == 0) {
            self.set_room(key, appetite.room);
            self.dispatch();
        }
        while appetite.wants_more()
            && let Some(entry) = self.consumers.get(key).and_then(|consumer| consumer.take())
        {
            appetite.eat(&entry);
            self.hand_over(&entry, appetite.auto_accept);
            taken.push(entry);
        }
        self.set_room(key, appetite.room);
        self.dispatch();
        (appetite.drain && self.still_looking) || self.consumers.get(key).is_some_and(|it| it.has_assignments())
    }

    /// Tells whether the connection should come again, or nothing once the browser has seen everything.
    fn browse(&mut self, key: ConsumerKey, mut appetite: Appetite, taken: &mut Vec<Entry>) -> Option<bool> {
        let (browser, mut budget) = (self.consumers.get(key)?, LOOKS_PER_TURN);
        browser.awaits_page = self.paging.is_behind();
        if browser.awaits_page {
            return Some(false);
        }
        while appetite.wants_more() && browser.has_credit() {
            let found =
                self.backlog.browse(&browser.options.filter, &mut browser.cursor, browser.joined_at, &mut budget);
            browser.awaits_page = found.is_err();
            let Ok(found) = found else { return Some(false) };
            let Some(copy) = found else { return (budget == 0).then_some(true) };
            browser.spend_credit();
            appetite.eat(&copy);
            taken.push(copy);
        }
        Some(appetite.room > 0 && browser.has_credit())
    }
}
