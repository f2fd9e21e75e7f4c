//! What sessions ask of a queue: to consume, take, fetch and settle.

use std::sync::Arc;

use crossdock_session::{Credit, Error, ErrorKind, Outcome};

use super::{ConsumerKey, ConsumerOptions, Entry, Guard, Queue};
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Supply {
    /// The connection will be told when there is more.
    Open,
    Drained,
    QueueDeleted,
}

impl Queue {
    pub(crate) fn add_consumer(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        options: ConsumerOptions,
    ) -> Result<ConsumerKey, Error> {
        let single_active = self.settings.single_active_consumer;
        self.update(work, |state| {
            if state.deleted {
                Err(self.subject().not_found())
            } else if state.consumers.has_exclusive()
                || (options.exclusive && (single_active || !state.consumers.is_empty()))
            {
                Err(Error::new(ErrorKind::AccessRefused, format!("{} in exclusive use", self.subject())))
            } else {
                Ok(state.consumers.add(options, single_active))
            }
        })
    }

    /// `held` goes back under the same lock, so that whoever takes over sees the messages in order.
    pub(crate) fn remove_consumer(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        key: ConsumerKey,
        held: impl Iterator<Item = (Entry, Outcome)>,
    ) {
        let is_unused = self.update(work, |state| {
            held.for_each(|(entry, outcome)| state.settle(entry, outcome));
            state.set_room(key, 0);
            state.last_used = state.now;
            state.consumers.remove(key).is_some() && state.consumers.is_empty()
        });
        if is_unused && self.auto_delete && !work.core.is_stopping() {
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
            let Some(consumer) = state.consumers.get(key) else { return Supply::QueueDeleted };
            consumer.note_visit();
            let (mut room, mut weight) = (appetite.room, 0);
            while room > 0
                && weight < appetite.weight
                && let Some(entry) = state.consumers.get(key).and_then(|consumer| consumer.take())
            {
                (room, weight) = (room - 1, weight + entry.message.weight());
                taken.push(state.hand_over(entry, appetite.auto_accept));
            }
            state.set_room(key, room);
            state.dispatch();
            let consumer = state.consumers.get(key).expect("it was there under this same lock");
            if consumer.has_assignments() {
                consumer.announce(&mut state.effects.announcements);
            } else if appetite.drain {
                consumer.options.credit = Credit::Granted(0);
                return Supply::Drained;
            }
            Supply::Open
        })
    }

    pub(crate) fn grant(self: &Arc<Self>, work: &mut Work<'_>, key: ConsumerKey, credit: u32) {
        self.update(work, |state| {
            state.consumers.get(key).into_iter().for_each(|consumer| consumer.add_credit(credit));
            state.consumers.reconsider(key);
        });
    }

    /// Gives the next message and the number left.
    pub(crate) fn fetch(self: &Arc<Self>, work: &mut Work<'_>, auto_accept: bool) -> Option<(Entry, u64)> {
        self.update(work, |state| {
            state.last_used = state.now;
            let entry = state.backlog.pop()?;
            Some((state.hand_over(entry, auto_accept), state.backlog.len()))
        })
    }

    /// `window` is the consumer whose window the entries have been filling, if any.
    pub(crate) fn settle(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        window: Option<ConsumerKey>,
        entries: impl ExactSizeIterator<Item = (Entry, Outcome)>,
    ) {
        self.update(work, |state| {
            if let Some((key, consumer)) = window.and_then(|key| Some((key, state.consumers.get(key)?))) {
                consumer.add_credit(entries.len().try_into().unwrap_or(u32::MAX));
                state.consumers.reconsider(key);
            }
            entries.for_each(|(entry, outcome)| state.settle(entry, outcome));
        });
    }
}
