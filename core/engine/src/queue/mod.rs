//! A queue: what never changes about it, and one lock around the rest.
//!
//! Hold one queue's lock at a time. [`Queue::update`] is the way in: it does bounded work under the lock, and routes,
//! records and wakes only after releasing it.

mod backlog;
mod consumers;
mod control;
mod cursor;
mod dead_letter;
mod delivery;
mod dispatch;
mod duplicates;
mod groups;
mod inspection;
mod lane;
mod lifecycle;
mod paging;
mod parts;
mod room;
mod scan;
mod scheduled;
mod state;
mod tally;
mod waiting;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

pub(crate) use consumers::{ConsumerKey, ConsumerOptions, Role};
use crossdock_message::{Message, Name, Timestamp};
use crossdock_session::{Error, ErrorKind, QueueSpec};
pub(crate) use cursor::Filter;
pub(crate) use delivery::{Appetite, Supply};
use duplicates::Window;
pub(crate) use lane::{Entry, Place};
pub(crate) use lifecycle::Guard;
use paging::Home;
pub(crate) use scan::{Scan, Sighting};
use state::State;
use tally::Tally;

use crate::errors::Subject;
use crate::host::{Owner, VirtualHost};
use crate::locks::{Mutex, MutexGuard};
use crate::parts::{Outbox, PART_OF};
use crate::settings::{Arguments, Policies, Settings};
use crate::store::{MessageId, ObjectId, Record};
use crate::work::Work;

/// The name by which clients browse a virtual host's scheduled messages, or take them to cancel them.
pub const SCHEDULE: &str = "amq.scheduled";

pub(crate) struct Queue {
    pub(crate) id: ObjectId,
    pub(crate) name: Name,
    pub(crate) owner: Option<Owner>,
    /// It serves one client or one subscription, so wildcards pass it by.
    pub(crate) is_private: bool,
    pub(crate) is_schedule: bool,
    /// In a further engine: the id of its queue in the first.
    pub(crate) part_of: Option<u64>,
    /// As it was first declared.
    pub(crate) spec: QueueSpec,
    host: Weak<VirtualHost>,
    host_name: Name,
    arguments: Arguments,
    /// These three repeat settings, for whoever needs them without the lock.
    stores_everything: bool,
    refuses: AtomicBool,
    attempts_matter: AtomicBool,
    /// In a further engine: the first waits for its messages.
    is_awaited: AtomicBool,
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
        policies: &Policies,
        owner: Option<Owner>,
    ) -> Arc<Self> {
        let plain = Self::plain(id, host, spec, Settings::within(work.core, spec, &arguments, policies), work.now);
        let is_further = work.core.outbox.is_some();
        let part_of =
            spec.arguments.get(PART_OF).filter(|_| is_further).and_then(|id| id.as_integer()?.try_into().ok());
        // A further engine changes its leader for the sake of balance alone, which must lose nothing.
        let stores_everything = plain.stores_everything || is_further;
        let queue = Arc::new(Self { owner, arguments, part_of, stores_everything, ..plain });
        queue.review_parts(work.core, false);
        queue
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
        Self {
            id,
            name: spec.name.clone(),
            owner: None,
            part_of: None,
            is_private: spec.exclusive || spec.generated_name || spec.topic.is_some(),
            host: Arc::downgrade(host),
            host_name: host.name.clone(),
            is_schedule: settings.is_schedule,
            spec: spec.clone(),
            stores_everything: settings.stores_everything,
            refuses: AtomicBool::new(settings.overflow.refuses()),
            attempts_matter: AtomicBool::new(settings.attempts_matter()),
            arguments: Arguments::default(),
            is_awaited: AtomicBool::new(false),
            losses: Tally::default(),
            duplicates: Tally::default(),
            window: Mutex::new(Window::new(settings.duplicate_window)),
            state: Mutex::new(State::new(Arc::new(settings), now)),
        }
    }

    fn subject(&self) -> Subject<'_> {
        Subject::queue(&self.name, &self.host_name)
    }

    /// An exclusive queue cannot outlive its connection, so it is never stored.
    pub(crate) fn is_stored(&self) -> bool {
        self.spec.durable && self.owner.is_none()
    }

    pub(crate) fn stores(&self, persistent: bool) -> bool {
        self.is_stored() && (persistent || self.stores_everything)
    }

    /// Whether it refuses messages when it is full, rather than drop its head.
    pub(crate) fn refuses(&self) -> bool {
        self.refuses.load(Ordering::Relaxed)
    }

    pub(crate) fn attempts_matter(&self) -> bool {
        self.attempts_matter.load(Ordering::Relaxed)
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
            subject.check_same("durable", Some(spec.durable), Some(self.spec.durable))?;
        }
        subject.check_same("auto_delete", Some(spec.auto_delete), Some(self.spec.auto_delete))?;
        self.arguments.check_same(&Arguments::parse(spec, subject)?, subject)
    }

    fn locked(&self, why: &str) -> Error {
        Error::new(ErrorKind::Locked, format!("cannot obtain exclusive access to locked {}: {why}", self.subject()))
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
        if self.is_awaited.load(Ordering::Relaxed) {
            work.core.outbox.iter().for_each(Outbox::ring);
        }
    }

    /// Runs `change` on a queue that holds nothing expired, and then whatever follows from it.
    fn update<R>(self: &Arc<Self>, work: &mut Work<'_>, change: impl FnOnce(&mut State) -> R) -> R {
        loop {
            let mut state = self.state.lock();
            let weight = state.weight;
            (state.now, state.stopping) = (work.now, work.core.is_stopping());
            if state.expire_some(work) {
                let result = change(&mut state);
                state.dispatch();
                state.expire_some(work);
                state.drop_overflow();
                self.release(work, state, weight);
                return result;
            }
            self.release(work, state, weight);
        }
    }

    fn release(self: &Arc<Self>, work: &mut Work<'_>, mut state: MutexGuard<'_, State>, weight_before: usize) {
        let reading = state.attend_to_paging(Home { core: work.core, queue: self.id });
        state.review_blocked();
        // A timer that is too early is left alone: it costs one idle call, and moving it would cost a shared lock.
        let deadline = state.next_deadline();
        if deadline < state.timer {
            work.core.timers.reschedule(self.id, self, state.timer, deadline);
            state.timer = deadline;
        }
        work.core.memory.change(weight_before, state.weight);
        let effects = std::mem::take(&mut state.effects);
        let settings = (!effects.dead.is_empty()).then(|| Arc::clone(&state.settings));
        drop(state);

        if let Some(reading) = reading {
            self.start_load(work.core, reading);
        }
        work.core.squeeze_soon_if_pressed();
        for (mailbox, address) in effects.announcements {
            mailbox.announce(address);
        }
        let (queue, records) = (self.id, &mut work.batch.records);
        records.extend(effects.progress.into_iter().map(|(id, progress)| Record::Progress { queue, id, progress }));
        records.extend(effects.settled.into_iter().map(|id| Record::Settle { queue, id }));
        records.extend(effects.records);
        let Some(settings) = settings else { return };
        for (entry, reason) in effects.dead {
            work.batch.records.extend(entry.stored.map(|id| Record::Settle { queue, id }));
            if self.is_schedule {
                self.send_scheduled(work, entry.message);
            } else {
                self.dead_letter(work, &settings, entry.message, reason);
            }
        }
    }
}
