//! What an operator changes about a running queue: its settings, and whether it delivers.
//!
//! New settings may expire or drop any number of waiting messages. That is only noted here, and done a part at a time
//! before anyone next uses the queue, or by its timer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossdock_session::{Error, ErrorKind};

use super::dispatch::LOOKS_PER_TURN;
use super::state::State;
use super::waiting::Bookmark;
use super::{Queue, SCHEDULE};
use crate::admin::Stored;
use crate::log::Batch;
use crate::settings::{Governed, Policies, Settings};
use crate::store::{Definition, ObjectId, Record};
use crate::work::Work;

#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub(super) stored_as: Option<ObjectId>,
}

/// What new settings have yet to do to the waiting messages.
#[derive(Default)]
pub(super) struct Arrears {
    /// From here on, entries expire by an earlier lifetime.
    stale_from: Option<Bookmark>,
    is_over_limit: bool,
}

impl Arrears {
    pub(super) fn any(&self) -> bool {
        self.stale_from.is_some() || self.is_over_limit
    }
}

impl Queue {
    pub(crate) fn kind(&self) -> Governed {
        self.arguments.kind()
    }

    /// Works the settings out again. It runs under the topology's lock, so it must not dead-letter.
    pub(crate) fn reconfigure(self: &Arc<Self>, work: &mut Work<'_>, policies: &Policies) {
        let mut settings = Settings::within(work.core, &self.spec, &self.arguments, policies);
        let mut state = self.state.lock();
        if settings.keep_fixed(&state.settings) {
            tracing::warn!(queue = ?self.name, "priorities and `single-active-consumer` change at the next start");
        }
        self.refuses.store(settings.overflow.refuses(), Relaxed);
        self.attempts_matter.store(settings.attempts_matter(), Relaxed);
        self.window.lock().size = settings.duplicate_window;
        state.now = work.now;
        let (was_clustered, weight) = (state.settings.is_clustered, state.weight);
        state.adopt(settings);
        self.release(work, state, weight);
        self.review_parts(work.core, was_clustered);
    }

    pub(crate) fn set_paused(self: &Arc<Self>, work: &mut Work<'_>, paused: bool) -> Result<(), Error> {
        if self.is_schedule {
            let cause = format!("queue '{SCHEDULE}' cannot be paused; pause the queues that its messages are for");
            return Err(Error::new(ErrorKind::InvalidArgument, cause));
        }
        let core = work.core;
        self.update(work, |state| {
            let record = match (paused, state.pause) {
                _ if state.deleted => return Err(self.subject().not_found()),
                (true, None) => {
                    let stored_as = self.is_stored().then(|| core.new_object_id());
                    state.pause = Some(Pause { stored_as });
                    state.recall_assignments();
                    let definition = Arc::new(Definition::Admin(Stored::Pause { queue: self.id.0 }));
                    stored_as.map(|id| Record::Define { id, definition })
                }
                (false, Some(Pause { stored_as })) => {
                    state.pause = None;
                    stored_as.map(|id| Record::Remove { id })
                }
                _ => None,
            };
            // Under the lock, or a pause could reach the log behind its own end.
            core.submit(Batch::of(record.into_iter().collect()));
            Ok(())
        })
    }

    pub(crate) fn restore_pause(&self, id: ObjectId) {
        self.state.lock().pause = Some(Pause { stored_as: Some(id) });
    }
}

impl State {
    fn adopt(&mut self, settings: Settings) {
        if settings.message_lifetime != self.settings.message_lifetime && self.backlog.waiting().len() > 0 {
            self.backlog.all_pages_mut().for_each(|(_, pages)| pages.review_dues(&settings));
            self.arrears.stale_from = Some(Bookmark::HEAD);
        }
        // As in RabbitMQ, the time runs from now: a queue is not deleted by the very act of limiting it.
        if settings.idle_lifetime != self.settings.idle_lifetime {
            self.last_used = self.now;
        }
        self.backlog.groups.one_at_a_time = settings.redelivery_delay.is_some();
        self.settings = Arc::new(settings);
        self.arrears.is_over_limit = self.must_drop_head();
    }

    /// Does a bounded part of the arrears, and tells whether that was all.
    pub(super) fn catch_up(&mut self) -> bool {
        if let Some(from) = self.arrears.stale_from {
            let mut walk = self.backlog.waiting().walk(from);
            let part = walk.by_ref().take(LOOKS_PER_TURN);
            let expiries: Vec<_> = part.map(|(_, entry)| (entry.place(), self.expiry_of(&entry.message))).collect();
            let next = walk.next().map(|(next, _)| next);
            drop(walk);
            self.arrears.stale_from = next;
            expiries.into_iter().for_each(|(place, time)| self.backlog.set_expiry(place, time));
        } else {
            self.arrears.is_over_limit = (0..LOOKS_PER_TURN).all(|_| self.drop_head());
        }
        !self.arrears.any()
    }

    /// Nobody has seen what is in the outboxes, so it goes back unmarked.
    fn recall_assignments(&mut self) {
        let rooms: Vec<_> = self.consumers.iter_mut().map(|consumer| (consumer.key, consumer.options.room)).collect();
        for (key, room) in rooms {
            self.set_room(key, 0);
            self.set_room(key, room);
        }
    }
}
