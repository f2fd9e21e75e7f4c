//! What an operator sees of a queue, and what it has room for.

use crossdock_message::{Message, Timestamp};
use crossdock_session::Error;

use super::{ConsumerKey, Queue};
use crate::admin::{QueueCounts, QueueView, Totals};

impl Queue {
    pub(crate) fn counts(&self, now: Timestamp) -> QueueCounts {
        let state = self.state.lock();
        let waiting = state.backlog.waiting();
        QueueCounts {
            id: self.id.0,
            ready: state.ready_count(),
            paged: waiting.paged,
            ready_bytes: waiting.ready.bytes,
            delayed: waiting.delayed.len() as u64,
            unacknowledged: state.len - waiting.len(),
            consumers: state.consumers.len() as u64,
            memory: state.weight as u64,
            is_paused: state.pause.is_some(),
            oldest_age: waiting.oldest().map(|arrival| now.since(arrival)),
            totals: state.totals,
        }
    }

    pub(crate) fn stands_by(&self, consumer: ConsumerKey) -> bool {
        self.state.lock().consumers.active().is_some_and(|active| active != consumer)
    }

    pub(crate) fn totals(&self) -> Totals {
        self.state.lock().totals
    }

    pub(crate) fn view(&self, now: Timestamp) -> QueueView {
        let policy = self.state.lock().settings.policy.clone();
        QueueView { host: self.host_name.clone(), spec: self.spec.clone(), policy, counts: self.counts(now) }
    }

    /// Like [`Queue::reserve`], but a queue that would drop its head for the message refuses it too.
    pub(crate) fn reserve_harmlessly(&self, message: &Message, now: Timestamp) -> Result<(), Error> {
        let mut state = self.state.lock();
        if state.deleted {
            return Err(self.subject().not_found());
        }
        state.last_used = now;
        self.reserve_in(&mut state, message)
    }
}
