//! Batches on their way to the store.
//!
//! They are committed and applied in the order that they were submitted, and one is never split.

mod committer;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use committer::Committer;
use crossdock_message::Message;

use crate::locks::{Condvar, Mutex};
use crate::mailbox::{Mailbox, Ticket};
use crate::producers::Turn;
use crate::routing::Targets;
use crate::store::{ObjectId, Record, Store, StoreError};
use crate::work::Work;

/// How long records that nobody waits for, such as acknowledgements, may wait to share another's sync.
const LINGER: Duration = Duration::from_millis(10);
/// A commit takes no further batch once its messages weigh this much.
const GROUP_WEIGHT: usize = 8 << 20;
/// What each further queue adds to a message's weight, or a wide fan-out would outrun the memory limit.
const WEIGHT_OF_A_COPY: usize = 64;

/// Messages for the same queues, all persistent or all not. They enter those queues after the commit.
pub(crate) struct Run {
    targets: Targets,
    persistent: bool,
    messages: Vec<Message>,
    /// It is one message, with a duplicate id.
    may_be_duplicate: bool,
    arrival: Arrival,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Arrival {
    New,
    /// From a part of the queue, with their attempts there if they have been delivered.
    Gathered(Option<u32>),
}

type Sequel = Box<dyn FnOnce(&mut Work<'_>, &mut dyn Store) + Send>;

#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) records: Vec<Record>,
    pub(crate) waiter: Option<(Arc<Mailbox>, Ticket)>,
    /// Messages to store for a prepared branch, which enter no queue yet. They come with its definition.
    pub(crate) kept: Vec<(ObjectId, Message)>,
    /// They come with their producers' marks, and end when the batch is applied.
    pub(crate) turns: Vec<Turn>,
    /// What the commit thread does once the batch is applied.
    pub(crate) sequel: Option<Sequel>,
    runs: Vec<Run>,
    weight: usize,
}

impl Batch {
    pub(crate) fn of(records: Vec<Record>) -> Self {
        Self { records, ..Self::default() }
    }

    pub(crate) fn enqueue(&mut self, targets: &Targets, message: Message) {
        self.add(targets, message, Arrival::New);
    }

    /// `home` is one queue.
    pub(crate) fn enqueue_gathered(&mut self, home: &Targets, message: Message, attempts: Option<u32>) {
        self.add(home, message, Arrival::Gathered(attempts));
    }

    #[inline]
    fn add(&mut self, targets: &Targets, message: Message, arrival: Arrival) {
        let persistent = message.annotations().persistent;
        let may_be_duplicate = message.annotations().extras().duplicate_id.is_some();
        self.weight += message.weight() + targets.len().saturating_sub(1) * WEIGHT_OF_A_COPY;
        match self.runs.last_mut() {
            Some(run)
                if !(may_be_duplicate || run.may_be_duplicate)
                    && (run.persistent, run.arrival) == (persistent, arrival)
                    && run.targets.is(targets) =>
            {
                run.messages.push(message)
            }
            _ => self.runs.push(Run {
                targets: targets.clone(),
                persistent,
                messages: vec![message],
                may_be_duplicate,
                arrival,
            }),
        }
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty() && self.runs.is_empty() && self.waiter.is_none() && self.sequel.is_none()
    }

    fn is_urgent(&self) -> bool {
        self.waiter.is_some()
            || self.sequel.is_some()
            || !self.runs.is_empty()
            || self.records.iter().any(|record| !matches!(record, Record::Settle { .. }))
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pending: Mutex<Pending>,
    changed: Condvar,
}

#[derive(Default)]
struct Pending {
    batches: VecDeque<Batch>,
    urgent: bool,
    ending: Option<Ending>,
    failure: Option<StoreError>,
}

#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Clean,
    Abandoned,
}

enum Wait {
    Ready,
    Idle,
    Ended(Ending),
}

impl Log {
    pub(crate) fn submit(&self, batch: Batch) {
        let urgent = batch.is_urgent();
        let mut pending = self.pending.lock();
        let is_news = pending.batches.is_empty() || (urgent && !pending.urgent);
        pending.urgent |= urgent;
        pending.batches.push_back(batch);
        drop(pending);
        if is_news {
            self.changed.notify_one();
        }
    }

    pub(crate) fn close(&self, ending: Ending) {
        self.pending.lock().ending.get_or_insert(ending);
        self.changed.notify_one();
    }

    /// Stops the committer with an error that another thread has met.
    pub(crate) fn fail(&self, error: StoreError) {
        self.pending.lock().failure.get_or_insert(error);
        self.close(Ending::Abandoned);
    }

    fn check(&self) -> Result<(), StoreError> {
        self.pending.lock().failure.take().map_or(Ok(()), Err)
    }

    /// Tells whether the log is still open.
    fn pause(&self, time: Duration) -> bool {
        let mut pending = self.pending.lock();
        self.changed.wait_while_for(&mut pending, |pending| pending.ending.is_none(), time);
        pending.ending.is_none()
    }

    fn wait(&self, patience: Duration) -> Wait {
        let mut pending = self.pending.lock();
        self.changed.wait_while_for(
            &mut pending,
            |pending| pending.batches.is_empty() && pending.ending.is_none(),
            patience,
        );
        if pending.batches.is_empty() {
            return pending.ending.map_or(Wait::Idle, Wait::Ended);
        }
        self.changed.wait_while_for(&mut pending, |pending| !pending.urgent && pending.ending.is_none(), LINGER);
        Wait::Ready
    }

    fn take_group(&self, group: &mut Vec<Batch>) {
        let mut pending = self.pending.lock();
        let mut weight = 0;
        while let Some(batch) = pending.batches.pop_front_if(|_| weight < GROUP_WEIGHT) {
            weight += batch.weight;
            group.push(batch);
        }
        pending.urgent = !pending.batches.is_empty();
    }
}
