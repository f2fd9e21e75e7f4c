//! Room in a queue that has a length limit: promising it to a message, and what follows when there is none.

use std::sync::Arc;

use crossdock_message::{DeathReason, Message, Timestamp};
use crossdock_session::{Error, ErrorKind};

use super::Queue;
use super::state::State;
use crate::mailbox::Mailbox;
use crate::settings::Overflow;
use crate::work::Work;

impl Queue {
    /// Makes room for a message that is to be enqueued, if this is a queue that refuses when it is full.
    pub(crate) fn reserve(&self, message: &Message) -> Result<(), Error> {
        if self.refuses() { self.reserve_in(&mut self.state.lock(), message) } else { Ok(()) }
    }

    fn reserve_in(&self, state: &mut State, message: &Message) -> Result<(), Error> {
        if !state.has_room_for(message.body().len()) {
            let cause = format!("{} is full; consume from it or raise its length limit or `max-size`", self.subject());
            return Err(Error::new(ErrorKind::QueueFull, cause));
        }
        state.reserved.add(message.body().len());
        Ok(())
    }

    /// For a message that has found no room. Tells whether it should wait, and if so has `mailbox` signalled in time.
    pub(crate) fn block(self: &Arc<Self>, work: &mut Work<'_>, message: &Message, mailbox: &Arc<Mailbox>) -> bool {
        let bytes = message.body().len();
        if !self.state.lock().blocks(bytes) || work.core.is_stopping() {
            return false;
        }
        self.update(work, |state| {
            let (waiters, least) = state.blocked.get_or_insert_with(|| (<_>::default(), bytes));
            waiters.add(mailbox);
            *least = bytes.min(*least);
        });
        true
    }

    /// For a message that was promised its room before a restart, which may have filled the queue.
    pub(crate) fn reserve_regardless(&self, message: &Message) {
        if self.refuses() {
            self.state.lock().reserved.add(message.body().len());
        }
    }

    /// Also if it does not refuse, since it may have when the room was reserved.
    pub(crate) fn unreserve(&self, message: &Message) {
        self.state.lock().reserved.remove(message.body().len());
    }

    /// Deals with a message for which [`Queue::reserve`] found no room.
    pub(crate) fn refuse(&self, work: &mut Work<'_>, message: &Message) {
        let mut state = self.state.lock();
        let settings = Arc::clone(&state.settings);
        let dies = settings.overflow == Overflow::RefuseAndDeadLetter;
        state.totals.dead_lettered += u64::from(dies);
        drop(state);
        if dies {
            self.dead_letter(work, &settings, message.clone(), DeathReason::MaxLength);
        } else {
            self.note_loss(work.now, "refusing messages, because the queue is full");
        }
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
