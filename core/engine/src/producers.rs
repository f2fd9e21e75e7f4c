//! Remembers how far each producer has got, so that after a reconnection it resends only what did not take effect.
//!
//! A producer's mark is stored in the same batch as its messages. A new session reads the mark only once the old one
//! is fenced off and has nothing left on its way through the log, so the mark that it reads is final and durable.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crossdock_message::{Name, Timestamp};
use crossdock_session::{Error, ErrorKind, Limits, ProducerId, Reply, RequestId};
use foldhash::HashMap;

use crate::locks::Mutex;
use crate::store::{Definition, Mark, ObjectId, Record};
use crate::work::Work;

/// How long, and for how many, a producer whose session was lost is remembered.
const RETENTION: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_ABSENT: usize = 100_000;
/// A mark with this many failed requests takes as much memory as one more producer, and counts as one.
const FAILURES_TO_A_PLACE: usize = 16;

pub(crate) struct Producer {
    id: ProducerId,
    stored_as: ObjectId,
    /// It first came with a later epoch, so the `Identify` and sends of an earlier session may still be on their way.
    may_have_straggler: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    epoch: u64,
    /// How often a session has asked to resume it.
    visits: u64,
    mark: Mark,
    is_stored: bool,
    /// [`Turn`]s that are not over.
    turns: usize,
}

impl State {
    /// How many failed requests the mark has, which is then all that it has room for.
    fn shrunk_failures(&mut self) -> usize {
        self.mark.failed.shrink_to_fit();
        self.mark.failed.len()
    }
}

/// A session's leave to send. Keep it until all that was done under it is in the log.
pub(crate) struct Turn(Arc<Producer>);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.state.lock().turns -= 1;
    }
}

#[derive(Default)]
pub(crate) struct Producers(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    all: HashMap<ProducerId, Arc<Producer>>,
    /// In order of leaving, each with its visits by then. One that has had more has come back.
    absent: VecDeque<(Timestamp, ProducerId, u64)>,
    /// The further places that absent producers take for their failed requests.
    surcharges: HashMap<ProducerId, usize>,
    total_surcharge: usize,
}

impl Registry {
    fn note_absent(&mut self, work: &mut Work<'_>, id: ProducerId, visits: u64) {
        self.add_absence(work.now, id, visits);
        self.forget_overdue(work);
    }

    fn add_absence(&mut self, since: Timestamp, id: ProducerId, visits: u64) {
        let failures = self.all.get(&id).map_or(0, |producer| producer.state.lock().shrunk_failures());
        self.surcharge(id, failures / FAILURES_TO_A_PLACE);
        self.absent.push_back((since, id, visits));
    }

    fn surcharge(&mut self, id: ProducerId, places: usize) {
        let before = if places == 0 { self.surcharges.remove(&id) } else { self.surcharges.insert(id, places) };
        self.total_surcharge = self.total_surcharge + places - before.unwrap_or(0);
    }

    fn forget_overdue(&mut self, work: &mut Work<'_>) {
        while let Some(&(since, id, visits)) = self.absent.front()
            && (since + RETENTION < work.now || self.absent.len() + self.total_surcharge > MAX_ABSENT)
        {
            self.absent.pop_front();
            self.forget(work, id, visits);
        }
    }

    fn forget(&mut self, work: &mut Work<'_>, id: ProducerId, visits: u64) {
        let Some(state) = self.all.get(&id).map(|producer| (producer.stored_as, producer.state.lock())) else { return };
        let (stored_as, is_stored, has_come_back) = (state.0, state.1.is_stored, state.1.visits != visits);
        drop(state);
        if !has_come_back {
            self.all.remove(&id);
            self.surcharge(id, 0);
            work.batch.records.extend(is_stored.then_some(Record::Remove { id: stored_as }));
        }
    }
}

impl Producers {
    /// Fences off the producer's earlier sessions. Gives nothing while one of them still has work under way.
    pub(crate) fn resume(&self, work: &mut Work<'_>, id: ProducerId, epoch: u64) -> Result<Option<Tracker>, Error> {
        let mut registry = self.0.lock();
        let (may_have_straggler, state) = (epoch > 1, Mutex::default());
        let new = || Arc::new(Producer { id, stored_as: work.core.new_object_id(), may_have_straggler, state });
        let producer = Arc::clone(registry.all.entry(id).or_insert_with(new));
        let mut state = producer.state.lock();
        if epoch < state.epoch {
            return Err(superseded());
        }
        (state.epoch, state.visits) = (epoch, state.visits + 1);
        let (mark, visits) = ((state.turns == 0).then(|| state.mark.clone()), state.visits);
        drop(state);
        registry.surcharge(id, 0);
        if mark.is_none() {
            // The session may be gone before it asks again.
            registry.note_absent(work, id, visits);
        }
        Ok(mark.map(|mark| Tracker { producer, epoch, visits, mark, turn: None, must_store: false }))
    }

    /// A session that was closed on purpose has nothing left to resend.
    pub(crate) fn release(&self, work: &mut Work<'_>, tracker: &Tracker, on_purpose: bool) {
        let mut registry = self.0.lock();
        if on_purpose && !tracker.producer.may_have_straggler {
            registry.forget(work, tracker.producer.id, tracker.visits);
            registry.forget_overdue(work);
        } else {
            registry.note_absent(work, tracker.producer.id, tracker.visits);
        }
    }

    /// For a virtual host that is being deleted.
    pub(crate) fn forget_all(&self, work: &mut Work<'_>) {
        let all = std::mem::take(&mut *self.0.lock()).all;
        let stored = all.values().filter(|producer| producer.state.lock().is_stored);
        work.batch.records.extend(stored.map(|producer| Record::Remove { id: producer.stored_as }));
    }

    pub(crate) fn restore(&self, now: Timestamp, stored_as: ObjectId, id: ProducerId, mark: Mark) {
        let state = Mutex::new(State { mark, is_stored: true, ..State::default() });
        let mut registry = self.0.lock();
        registry.all.insert(id, Arc::new(Producer { id, stored_as, may_have_straggler: false, state }));
        registry.add_absence(now, id, 0);
    }
}

/// One session's hold on a producer. It takes the producer's lock for a turn, never for a message.
pub(crate) struct Tracker {
    producer: Arc<Producer>,
    epoch: u64,
    visits: u64,
    mark: Mark,
    turn: Option<Turn>,
    must_store: bool,
}

impl Tracker {
    pub(crate) fn resumed(&self) -> Reply {
        Reply::Resumed {
            last: RequestId(self.mark.last),
            failed: self.mark.failed.iter().copied().map(RequestId).collect(),
        }
    }

    /// Call before each request that will be [noted](Tracker::note).
    pub(crate) fn permit(&mut self) -> Result<(), Error> {
        if self.turn.is_none() {
            let mut state = self.producer.state.lock();
            if state.epoch != self.epoch {
                return Err(superseded());
            }
            state.turns += 1;
            self.turn = Some(Turn(Arc::clone(&self.producer)));
        }
        Ok(())
    }

    pub(crate) fn note(&mut self, request: RequestId, took_effect: bool, is_logged: bool) {
        let Mark { last, failed } = &mut self.mark;
        // An id that was skipped may be that of a request which its codec refused.
        let oldest_unanswered = request.0.saturating_sub(Limits::MAX_UNANSWERED_SENDS - 1);
        failed.extend(last.saturating_add(1).max(oldest_unanswered)..request.0);
        *last = request.0;
        self.must_store |= is_logged;
        if !took_effect {
            failed.push_back(request.0);
        }
        let is_answered = |old: &u64| last.wrapping_sub(*old) >= Limits::MAX_UNANSWERED_SENDS;
        while failed.front().is_some_and(is_answered) || failed.len() as u64 > Limits::MAX_UNANSWERED_SENDS {
            failed.pop_front();
        }
    }

    pub(crate) fn end_turn(&mut self, work: &mut Work<'_>, host: &Name) {
        let Some(turn) = self.turn.take() else { return };
        let must_store = std::mem::take(&mut self.must_store);
        let mut state = self.producer.state.lock();
        state.mark.clone_from(&self.mark);
        state.is_stored |= must_store;
        drop(state);
        if must_store {
            let definition =
                Definition::Producer { host: host.clone(), id: self.producer.id.0, mark: self.mark.clone() };
            work.batch.records.push(Record::Define { id: self.producer.stored_as, definition: Arc::new(definition) });
            work.batch.turns.push(turn);
        }
    }
}

pub(crate) fn superseded() -> Error {
    Error::new(ErrorKind::Conflict, "the producer has reconnected, and this session of it is out of date")
}
