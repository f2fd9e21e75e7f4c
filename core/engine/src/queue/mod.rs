//! A queue: what never changes about it, and one lock around the rest.
//!
//! Hold one queue's lock at a time. [`Queue::update`] is the way in: it does bounded work under the lock, and routes,
//! records and wakes only after releasing it.

mod backlog;
mod consumers;
mod cursor;
mod dead_letter;
mod delivery;
mod dispatch;
mod duplicates;
mod groups;
mod lane;
mod lifecycle;
mod scheduled;
mod state;
mod tally;

use std::sync::{Arc, Weak};

pub(crate) use consumers::{ConsumerKey, ConsumerOptions, Role};
use crossdock_message::{DeathReason, Message, Name, Timestamp};
use crossdock_session::{Error, ErrorKind, QueueSpec};
pub(crate) use cursor::Filter;
pub(crate) use delivery::{Appetite, Supply};
use duplicates::Window;
pub(crate) use lane::Entry;
pub(crate) use lifecycle::Guard;
use parking_lot::{Mutex, MutexGuard};
use state::State;
use tally::Tally;

use crate::errors::Subject;
use crate::host::{Owner, VirtualHost};
use crate::settings::{Arguments, Overflow, Settings};
use crate::store::{MessageId, ObjectId, Record};
use crate::work::Work;

/// The name by which clients browse a virtual host's scheduled messages, or take them to cancel them.
pub(crate) const SCHEDULE: &str = "amq.scheduled";

pub(crate) struct Queue {
    pub(crate) id: ObjectId,
    pub(crate) name: Name,
    pub(crate) owner: Option<Owner>,
    /// It serves one client or one subscription, so wildcards pass it by.
    pub(crate) is_private: bool,
    pub(crate) settings: Arc<Settings>,
    host: Weak<VirtualHost>,
    host_name: Name,
    durable: bool,
    auto_delete: bool,
    arguments: Arguments,
    /// Messages that it has had to drop or refuse.
    losses: Tally,
    duplicates: Tally,
    window: Mutex<Window>,
    state: Mutex<State>,
}

impl Queue {
    pub(crate) fn new(
        work: &Work<'_>,
        id: ObjectId,
        host: &Arc<VirtualHost>,
        spec: &QueueSpec,
        arguments: Arguments,
        owner: Option<Owner>,
    ) -> Arc<Self> {
        let settings = Settings::new(spec, &arguments, &work.core.queue_rules);
        Arc::new(Self { owner, arguments, ..Self::plain(id, host, spec, settings, work.now) })
    }

    pub(crate) fn for_schedule(id: ObjectId, host: &Arc<VirtualHost>, now: Timestamp) -> Arc<Self> {
        Arc::new(Self::plain(
            id,
            host,
            &QueueSpec { name: SCHEDULE.into(), durable: true, ..QueueSpec::default() },
            Settings::of_schedule(),
            now,
        ))
    }

    fn plain(id: ObjectId, host: &Arc<VirtualHost>, spec: &QueueSpec, settings: Settings, now: Timestamp) -> Self {
        let settings = Arc::new(settings);
        Self {
            id,
            name: spec.name.clone(),
            owner: None,
            is_private: spec.exclusive || spec.generated_name || spec.topic.is_some(),
            host: Arc::downgrade(host),
            host_name: host.name.clone(),
            durable: spec.durable,
            auto_delete: spec.auto_delete,
            arguments: Arguments::default(),
            losses: Tally::default(),
            duplicates: Tally::default(),
            window: Mutex::default(),
            state: Mutex::new(State::new(Arc::clone(&settings), now)),
            settings,
        }
    }

    fn subject(&self) -> Subject<'_> {
        Subject::queue(&self.name, &self.host_name)
    }

    /// An exclusive queue cannot outlive its connection, so it is never stored.
    pub(crate) fn is_stored(&self) -> bool {
        self.durable && self.owner.is_none()
    }

    pub(crate) fn stores(&self, persistent: bool) -> bool {
        self.is_stored() && (persistent || self.settings.stores_everything)
    }

    pub(crate) fn check_access(&self, client: Owner) -> Result<(), Error> {
        match self.owner {
            Some(owner) if owner != client => Err(self.locked("another connection declared it as exclusive")),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_same(&self, spec: &QueueSpec) -> Result<(), Error> {
        if spec.exclusive != self.owner.is_some() {
            return Err(self.locked("the exclusive property does not match that of the original declaration"));
        }
        let subject = self.subject();
        if !spec.exclusive {
            subject.check_same("durable", Some(spec.durable), Some(self.durable))?;
        }
        subject.check_same("auto_delete", Some(spec.auto_delete), Some(self.auto_delete))?;
        self.arguments.check_same(&Arguments::parse(spec, subject)?, subject)
    }

    fn locked(&self, why: &str) -> Error {
        Error::new(ErrorKind::Locked, format!("cannot obtain exclusive access to locked {}: {why}", self.subject()))
    }

    /// Makes room for a message that is to be enqueued, if this is a queue that refuses when it is full.
    pub(crate) fn reserve(&self, message: &Message) -> Result<(), Error> {
        if self.settings.overflow.refuses() {
            let (mut state, bytes) = (self.state.lock(), message.body().len());
            if !state.has_room_for(bytes) {
                let cause =
                    format!("{} is full; consume from it or raise its length limit or `max-size`", self.subject());
                return Err(Error::new(ErrorKind::QueueFull, cause));
            }
            state.reserved.add(bytes);
        }
        Ok(())
    }

    /// For a message that was promised its room before a restart, which may have filled the queue.
    pub(crate) fn reserve_regardless(&self, message: &Message) {
        if self.settings.overflow.refuses() {
            self.state.lock().reserved.add(message.body().len());
        }
    }

    pub(crate) fn unreserve(&self, message: &Message) {
        if self.settings.overflow.refuses() {
            self.state.lock().reserved.remove(message.body().len());
        }
    }

    /// Deals with a message for which [`Queue::reserve`] found no room.
    pub(crate) fn refuse(&self, work: &mut Work<'_>, message: &Message) {
        if self.settings.overflow == Overflow::RefuseAndDeadLetter {
            self.dead_letter(work, message.clone(), DeathReason::MaxLength);
        } else {
            self.note_loss(work.now, "refusing messages, because the queue is full");
        }
    }

    /// `first_id` numbers the messages, if they were stored for this queue or another.
    pub(crate) fn enqueue(
        self: &Arc<Self>,
        work: &mut Work<'_>,
        messages: impl Iterator<Item = Message>,
        first_id: Option<MessageId>,
    ) {
        self.update(work, |state| {
            if state.deleted {
                return;
            }
            for (offset, message) in (0..).zip(messages) {
                let first_id = first_id.filter(|_| self.stores(message.annotations().persistent));
                state.enqueue(message, first_id.map(|first| MessageId(first.0.saturating_add(offset))));
            }
        });
    }

    /// Runs `change` on a queue that holds nothing expired, and then whatever follows from it.
    fn update<R>(self: &Arc<Self>, work: &mut Work<'_>, change: impl FnOnce(&mut State) -> R) -> R {
        loop {
            let mut state = self.state.lock();
            let weight = state.weight;
            (state.now, state.stopping) = (work.now, work.core.is_stopping());
            if state.expire_some() {
                let result = change(&mut state);
                state.dispatch();
                state.expire_some();
                state.drop_overflow();
                self.release(work, state, weight);
                return result;
            }
            self.release(work, state, weight);
        }
    }

    fn release(self: &Arc<Self>, work: &mut Work<'_>, mut state: MutexGuard<'_, State>, weight_before: usize) {
        // A timer that is too early is left alone: it costs one idle call, and moving it would cost a shared lock.
        let deadline = state.next_deadline();
        if deadline < state.timer {
            work.core.timers.reschedule(self.id, self, state.timer, deadline);
            state.timer = deadline;
        }
        work.core.memory.change(weight_before, state.weight);
        let effects = std::mem::take(&mut state.effects);
        drop(state);

        for (mailbox, address) in effects.announcements {
            mailbox.announce(address);
        }
        let (queue, records) = (self.id, &mut work.batch.records);
        records.extend(effects.progress.into_iter().map(|(id, progress)| Record::Progress { queue, id, progress }));
        records.extend(effects.settled.into_iter().map(|id| Record::Settle { queue, id }));
        for (entry, reason) in effects.dead {
            work.batch.records.extend(entry.stored.map(|id| Record::Settle { queue, id }));
            if self.settings.is_schedule {
                self.send_scheduled(work, entry.message);
            } else {
                self.dead_letter(work, entry.message, reason);
            }
        }
    }
}
