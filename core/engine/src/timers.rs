//! When each queue or XA branch next needs attention. Each has at most one entry here.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::task::Waker;

use atomic_waker::AtomicWaker;
use crossdock_message::Timestamp;

use crate::locks::Mutex;
use crate::store::ObjectId;
use crate::work::Work;

pub(crate) trait Timed: Send + Sync {
    fn on_timer(self: Arc<Self>, work: &mut Work<'_>);
}

#[derive(Default)]
pub(crate) struct Timers {
    due: Mutex<BTreeMap<(Timestamp, ObjectId), Weak<dyn Timed>>>,
    waker: AtomicWaker,
}

impl Timers {
    /// Either time may be `NEVER`.
    pub(crate) fn reschedule(&self, id: ObjectId, timed: &Arc<impl Timed + 'static>, from: Timestamp, to: Timestamp) {
        let mut due = self.due.lock();
        due.remove(&(from, id));
        if to == Timestamp::NEVER {
            return;
        }
        let is_first = due.first_key_value().is_none_or(|((first, _), _)| to < *first);
        due.insert((to, id), Arc::downgrade(timed) as Weak<dyn Timed>);
        drop(due);
        if is_first {
            self.waker.wake();
        }
    }

    pub(crate) fn pop_due(&self, now: Timestamp) -> Option<Weak<dyn Timed>> {
        Some(self.due.lock().first_entry().filter(|first| first.key().0 <= now)?.remove())
    }

    /// The earliest time. An earlier one that is added later wakes `waker`.
    pub(crate) fn next(&self, waker: &Waker) -> Option<Timestamp> {
        self.waker.register(waker);
        self.due.lock().first_key_value().map(|((time, _), _)| *time)
    }
}
