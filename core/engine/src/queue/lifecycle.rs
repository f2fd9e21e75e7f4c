//! A queue's recovery, its timer, purging and deletion.

use std::sync::Arc;

use crossdock_message::{Message, Timestamp};
use crossdock_session::{Error, ErrorKind, Reply};

use super::state::State;
use super::waiting::Waiting;
use super::{Entry, Queue};
use crate::store::{MessageId, Progress, Record};
use crate::timers::Timed;
use crate::work::Work;

/// What must hold for a deletion to go ahead. It is checked under the queue's lock.
#[derive(Clone, Copy, Default)]
pub(crate) struct Guard {
    pub(crate) if_unused: bool,
    pub(crate) if_empty: bool,
    pub(crate) if_expired: bool,
}

impl Queue {
    /// Gives the entry, as if it had been delivered, if it is `held`. Call it in the order of the ids.
    pub(crate) fn restore(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        message: Message,
        id: MessageId,
        progress: Option<Progress>,
        held: bool,
    ) -> Option<Entry> {
        let mut state = self.state.lock();
        let weight = state.weight;
        state.next_position = id.get();
        let mut entry = state.new_entry(message, Some(id));
        entry.marks = entry.marks.redelivered_if(progress.is_some());
        state.revive(&mut entry);
        let Progress { attempts, not_before } = progress.unwrap_or_default();
        entry.attempts = attempts;
        let mut handed_over = None;
        if held || not_before > state.now {
            state.backlog.groups.take_off(&entry, None);
            if held { handed_over = Some(entry) } else { state.backlog.delay(entry, not_before) }
        } else {
            state.backlog.push(entry);
        }
        self.release(work, state, weight);
        handed_over
    }

    pub(crate) fn finish_recovery(self: &Arc<Self>, work: &mut Work<'_>, next_message: MessageId) {
        let mut state = self.state.lock();
        state.next_position = next_message.get();
        self.window.lock().trim(&mut work.batch.records);
        // Anything that is due waits for the timer, because dead-lettering may need what is not yet restored.
        let weight = state.weight;
        self.release(work, state, weight);
    }

    /// Counts as a use of the queue, and describes it.
    pub(crate) fn touch(self: &Arc<Self>, work: &mut Work<'_>) -> Reply {
        self.update(work, |state| {
            state.last_used = state.now;
            Reply::Queue {
                ready: state.ready_count(),
                duplicates: state.totals.duplicates,
                consumers: state.consumers.len().try_into().unwrap_or(u32::MAX),
            }
        })
    }

    pub(crate) fn purge(self: &Arc<Self>, work: &mut Work<'_>) -> u64 {
        let backlog = self.update(work, State::take_backlog);
        work.batch.records.extend(backlog.purge_record(self.id));
        backlog.len()
    }

    /// For deletions that the broker itself decides on, where a guard that fails just means that the queue stays.
    pub(crate) fn delete_if(self: &Arc<Self>, work: &mut Work<'_>, guard: Guard) {
        if let Some(Ok(discarded)) = self.host.upgrade().map(|host| host.delete_queue(work, self, guard)) {
            tracing::debug!(queue = ?self.name, discarded, "deleted a queue that is no longer used");
        }
    }

    /// The queue's half of a deletion. It runs under the topology's lock, so it must not dead-letter.
    ///
    /// Gives the waiting messages, or nothing if the queue was already deleted.
    pub(crate) fn close(self: &Arc<Self>, work: &mut Work<'_>, guard: Guard) -> Result<Option<Waiting>, Error> {
        let mut state = self.state.lock();
        let refuse = |why| Err(Error::new(ErrorKind::Conflict, format!("{} {why}", self.subject())));
        if state.deleted {
            return Ok(None);
        } else if (guard.if_unused && !state.consumers.is_empty())
            || (guard.if_expired && state.idle_deadline() > work.now)
        {
            return refuse("in use");
        } else if guard.if_empty && state.backlog.waiting().len() + state.reserved.count + state.waiting_elsewhere() > 0
        {
            return refuse("not empty");
        }
        let weight = state.weight;
        state.deleted = true;
        if state.elsewhere.take().is_some() {
            work.core.parts.strike_off(self);
            work.core.parts.relocate();
        }
        self.window.lock().close(&mut work.batch.records);
        work.batch.records.extend(state.pause.take().and_then(|pause| pause.stored_as).map(|id| Record::Remove { id }));
        for consumer in std::mem::take(&mut state.consumers).iter_mut() {
            while let Some(entry) = consumer.take() {
                state.let_go(&entry);
            }
            consumer.announce(&mut state.effects.announcements);
        }
        let backlog = state.take_backlog();
        work.core.timers.reschedule(self.id, self, state.timer, Timestamp::NEVER);
        self.release(work, state, weight);
        Ok(Some(backlog))
    }
}

impl Timed for Queue {
    fn on_timer(self: Arc<Self>, work: &mut Work<'_>) {
        let mut state = self.state.lock();
        let weight = state.weight;
        state.now = work.now;
        work.core.timers.reschedule(self.id, &self, state.timer, Timestamp::NEVER);
        state.timer = Timestamp::NEVER;
        if state.expire_some(work) {
            state.dispatch();
            state.drop_overflow();
        }
        let has_expired = state.idle_deadline() <= work.now;
        self.release(work, state, weight);
        if has_expired {
            self.delete_if(work, Guard { if_expired: true, ..Guard::default() });
        }
    }
}
