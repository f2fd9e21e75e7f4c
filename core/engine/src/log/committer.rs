//! Group commit: whatever is waiting shares one sync, and only then reaches its queues and its senders.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Batch, Ending, Run, Wait};
use crate::engine::Core;
use crate::store::{MessageId, Record, Store, StoreError};
use crate::work::Work;

const FIRST_REST: Duration = Duration::from_millis(100);
const LATER_RESTS: Duration = Duration::from_secs(1);

/// The half of an engine that blocks. Give [`Committer::run`] a thread of its own.
pub struct Committer {
    core: Arc<Core>,
    store: Box<dyn Store>,
    next_message: MessageId,
    group: Vec<Batch>,
    records: Vec<Record>,
}

impl Committer {
    pub(crate) fn new(core: Arc<Core>, store: Box<dyn Store>, next_message: MessageId) -> Self {
        Self { core, store, next_message, group: Vec::new(), records: Vec::new() }
    }

    /// Commits until [`Engine::close`](crate::Engine::close), then closes the store.
    ///
    /// After an error nothing more is confirmed, and the broker must stop.
    pub fn run(mut self) -> Result<(), StoreError> {
        let mut patience = FIRST_REST;
        loop {
            patience = match self.core.log.wait(patience) {
                Wait::Ready => self.step().map(|_| FIRST_REST)?,
                Wait::Idle => self.store.rest().map(|()| LATER_RESTS)?,
                Wait::Ended(Ending::Clean) => return self.store.close(),
                Wait::Ended(Ending::Abandoned) => return Ok(()),
            };
        }
    }

    /// Commits and applies one group without waiting for it to form, and tells whether there was one.
    pub fn step(&mut self) -> Result<bool, StoreError> {
        self.core.log.take_group(&mut self.group);
        if self.group.is_empty() {
            return Ok(false);
        }
        let (work, mut first_ids) = (Work::new(&self.core), Vec::new());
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
                first_ids.push(record(run, &mut self.next_message, &mut self.records));
            }
        }
        if !self.records.is_empty() {
            self.store.commit(&self.records)?;
            self.records.clear();
        }

        let (mut work, mut first_ids) = (Work::new(&self.core), first_ids.into_iter());
        for batch in self.group.drain(..) {
            for (run, first_id) in batch.runs.into_iter().zip(&mut first_ids) {
                run.targets.enqueue(&mut work, run.messages.into_iter(), first_id);
            }
            drop(batch.turns);
            self.core.memory.change(batch.weight, 0);
            if let Some((mailbox, ticket)) = batch.waiter {
                mailbox.weight_in_log.fetch_sub(batch.weight, Ordering::Relaxed);
                mailbox.complete(ticket);
            }
        }
        Ok(true)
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
