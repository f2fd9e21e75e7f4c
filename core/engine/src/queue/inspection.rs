//! What an operator sees of a queue.

use crossdock_message::Timestamp;

use super::{ConsumerKey, Queue};
use crate::admin::{QueueCounts, QueueView, Totals};

impl Queue {
    pub(crate) fn counts(&self, now: Timestamp) -> QueueCounts {
        let state = self.state.lock();
        let waiting = state.backlog.waiting();
        let here = QueueCounts {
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
        };
        // The ready messages and the totals already are those of all parts, and every consumer has a place here.
        state.counts_elsewhere().fold(here, |sum, part| QueueCounts {
            paged: sum.paged + part.paged,
            ready_bytes: sum.ready_bytes + part.ready_bytes,
            delayed: sum.delayed + part.delayed,
            unacknowledged: sum.unacknowledged + part.unacknowledged,
            memory: sum.memory + part.memory,
            oldest_age: sum.oldest_age.max(part.oldest_age),
            ..sum
        })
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
}
