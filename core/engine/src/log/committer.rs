//! Group commit: whatever is waiting shares one sync, and only then reaches its queues and its senders.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::{Arrival, Batch, Ending, Run, Wait};
use crate::engine::Core;
use crate::store::{MessageId, Record, Store, StoreError, Unavailable, unless_passing};
use crate::work::Work;

const FIRST_REST: Duration = Duration::from_millis(100);
const LATER_RESTS: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// The half of an engine that commits. Give [`Committer::run`] a thread of its own.
pub struct Committer {
    core: Arc<Core>,
    store: Box<dyn Store>,
    next_message: MessageId,
    /// Between steps these are empty, unless the store was unavailable.
    group: Vec<Batch>,
    records: Vec<Record>,
    /// For each of the group's runs.
    first_ids: Vec<Option<MessageId>>,
    /// When the store last committed or rested.
    last_call: Instant,
}

impl Committer {
    pub(crate) fn new(core: Arc<Core>, store: Box<dyn Store>, next_message: MessageId) -> Self {
        let (group, records, first_ids) = <_>::default();
        Self { core, store, next_message, group, records, first_ids, last_call: Instant::now() }
    }

    /// Commits until [`Engine::close`](crate::Engine::close), then closes the store. It waits out an outage.
    ///
    /// After an error nothing more is confirmed, and the broker must stop.
    pub fn run(mut self) -> Result<(), StoreError> {
        let mut patience = FIRST_REST;
        loop {
            // Batches with nothing to store may keep coming, and a store that is never called loses its lease.
            if self.last_call.elapsed() > LATER_RESTS {
                self.rest()?;
            }
            patience = match self.core.log.wait(patience) {
                Wait::Ready => self.step_patiently().map(|()| FIRST_REST)?,
                Wait::Idle => self.rest().map(|()| LATER_RESTS)?,
                Wait::Ended(ending) => {
                    self.core.errands.close();
                    self.core.log.check()?;
                    return if matches!(ending, Ending::Clean) { self.store.close() } else { Ok(()) };
                }
            };
        }
    }

    fn step_patiently(&mut self) -> Result<(), StoreError> {
        loop {
            match self.step() {
                Err(error) if error.is::<Unavailable>() && self.core.log.pause(RETRY_AFTER) => {}
                outcome => return self.core.log.check().and(outcome.map(drop)),
            }
        }
    }

    /// Lets the store tidy up, as an idle [`Committer::run`] does.
    pub fn rest(&mut self) -> Result<(), StoreError> {
        if !self.group.is_empty() {
            return Ok(());
        }
        let outcome = self.core.outage.watch(|| self.store.rest());
        self.last_call = Instant::now();
        self.core.measure_disk();
        unless_passing(outcome)
    }

    /// Commits and applies one group without waiting for it to form, and tells whether there was one.
    ///
    /// After [`Unavailable`], the next call tries the same group again.
    pub fn step(&mut self) -> Result<bool, StoreError> {
        self.core.log.check()?;
        if self.group.is_empty() {
            self.gather();
        }
        if !self.records.is_empty() {
            let outcome = self.core.outage.watch(|| self.store.commit(&self.records));
            self.last_call = Instant::now();
            self.core.measure_disk();
            outcome?;
            self.records.clear();
        }
        let has_group = !self.group.is_empty();
        self.apply();
        Ok(has_group)
    }

    fn gather(&mut self) {
        self.core.log.take_group(&mut self.group);
        let work = Work::new(&self.core);
        for batch in &mut self.group {
            self.records.append(&mut batch.records);
            for (branch, message) in batch.kept.drain(..) {
                self.records.push(Record::Enqueue {
                    id: take_id(&mut self.next_message),
                    message,
                    queues: [branch].into(),
                });
            }
            for run in &mut batch.runs {
                if run.may_be_duplicate {
                    run.targets = run.targets.without_duplicates(&work, &run.messages[0], &mut self.records);
                }
                self.first_ids.push(record(run, &mut self.next_message, &mut self.records));
            }
        }
    }

    fn apply(&mut self) {
        let (mut work, mut first_ids) = (Work::new(&self.core), self.first_ids.drain(..));
        for batch in self.group.drain(..) {
            for (run, first_id) in batch.runs.into_iter().zip(&mut first_ids) {
                match (run.arrival, run.targets.iter().next()) {
                    (Arrival::Gathered(attempts), Some(home)) => {
                        home.take_in(&mut work, run.messages, first_id, attempts)
                    }
                    _ => run.targets.enqueue(&mut work, run.messages.into_iter(), first_id),
                }
            }
            drop(batch.turns);
            self.core.memory.change_in_transit(batch.weight, 0);
            if let Some((mailbox, ticket)) = batch.waiter {
                mailbox.weight_in_transit.fetch_sub(batch.weight, Ordering::Relaxed);
                mailbox.complete(ticket);
            }
            if let Some(sequel) = batch.sequel {
                sequel(&mut work, self.store.as_mut());
            }
        }
    }
}

impl Drop for Committer {
    /// Nothing may touch the store once it has let go of its folder.
    fn drop(&mut self) {
        self.core.errands.close();
    }
}

/// Numbers and records a run if any of its queues stores it, and gives the first id.
fn record(run: &Run, next: &mut MessageId, records: &mut Vec<Record>) -> Option<MessageId> {
    let queues = run.targets.storing(run.persistent)?;
    let first = *next;
    for message in &run.messages {
        records.push(Record::Enqueue { id: take_id(next), message: message.clone(), queues: Arc::clone(&queues) });
    }
    Some(first)
}

fn take_id(next: &mut MessageId) -> MessageId {
    std::mem::replace(next, MessageId(next.0.saturating_add(1)))
}
