//! A store that keeps everything in memory, and so outlives an engine but not the process.
//!
//! A message is held exactly as long as the ledger has a reference to it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use crossdock_engine::store::{MessageId, Record, Recovery, Store, StoreError};
use crossdock_message::Message;
use parking_lot::Mutex;

use crate::ledger::{Ledger, message_id};

/// Clones share their state, so a new engine can recover what an earlier one committed.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    ledger: Ledger,
    messages: BTreeMap<MessageId, Held>,
    in_use: bool,
}

#[derive(Debug)]
struct Held {
    message: Message,
    references: usize,
}

impl State {
    fn apply(&mut self, record: &Record) {
        match record {
            Record::Define { id, definition } => self.ledger.define(*id, definition.clone()),
            Record::Remove { id } => self.ledger.remove(*id).into_iter().for_each(|id| self.release(message_id(id))),
            Record::Enqueue { id, message, queues } => {
                let references = self.ledger.enqueue(*id, queues.iter().copied());
                if references > 0 {
                    self.messages.insert(*id, Held { message: message.clone(), references });
                }
            }
            Record::Progress { queue, id, progress } => self.ledger.progress(*queue, *id, *progress),
            Record::Settle { queue, id } => {
                if self.ledger.settle(*queue, *id) {
                    self.release(*id);
                }
            }
        }
    }

    fn release(&mut self, id: MessageId) {
        if let Entry::Occupied(mut held) = self.messages.entry(id) {
            held.get_mut().references -= 1;
            if held.get().references == 0 {
                held.remove();
            }
        }
    }
}

impl Store for MemoryStore {
    fn recover(&mut self, apply: &mut dyn FnMut(Record)) -> Result<Recovery, StoreError> {
        let state = &mut *self.0.lock();
        state.ledger.replay_objects(apply);
        for (id, queues) in state.ledger.holders() {
            apply(Record::Enqueue { id, message: state.messages[&id].message.clone(), queues });
        }
        let was_in_use = std::mem::replace(&mut state.in_use, true);
        Ok(state.ledger.recovery(!was_in_use))
    }

    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let mut state = self.0.lock();
        state.in_use = true;
        records.iter().for_each(|record| state.apply(record));
        Ok(())
    }

    fn rest(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    fn close(&mut self) -> Result<(), StoreError> {
        self.0.lock().in_use = false;
        Ok(())
    }
}
