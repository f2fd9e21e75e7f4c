//! A store that keeps everything in memory, and so outlives an engine but not the process.
//!
//! A message is held exactly as long as the ledger has a reference to it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use crossdock_engine::store::{Archive, Holdings, MessageId, Record, Shelf, Snapshot, SpoolFile, Store, StoreError};
use crossdock_message::{Blob, Extent, Message};
use parking_lot::Mutex;

use crate::ledger::Ledger;

/// Clones share their state, so a new engine can recover what an earlier one committed.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    state: Arc<Mutex<State>>,
    /// What it claims to have, if it stands in for a disk.
    room: Option<Arc<Mutex<i64>>>,
}

#[derive(Clone, Debug, Default)]
struct State {
    ledger: Ledger,
    messages: BTreeMap<MessageId, Held>,
    in_use: bool,
}

#[derive(Clone, Debug)]
struct Held {
    message: Message,
    references: usize,
}

impl MemoryStore {
    /// One that an engine pages to as if it were a disk. That frees nothing, so it serves only to test paging.
    pub fn posing_as_disk() -> Self {
        Self { room: Some(Arc::new(Mutex::new(i64::MAX))), ..Self::default() }
    }

    /// Sets the room that it claims to have, if it poses as a disk.
    pub fn set_room(&self, bytes: i64) {
        self.room.iter().for_each(|room| *room.lock() = bytes);
    }
}

impl State {
    fn apply(&mut self, record: &Record) {
        if let Record::Enqueue { id, message, queues } = record {
            let references = self.ledger.enqueue(*id, queues.iter().copied());
            return self
                .messages
                .extend((references > 0).then(|| (*id, Held { message: message.clone(), references })));
        }
        self.ledger.apply(record, |id| {
            if let Entry::Occupied(mut held) = self.messages.entry(MessageId::of(id)) {
                held.get_mut().references -= 1;
                if held.get().references == 0 {
                    held.remove();
                }
            }
        });
    }
}

impl Store for MemoryStore {
    fn recover(&mut self) -> Result<Holdings, StoreError> {
        let mut state = self.state.lock();
        let was_in_use = std::mem::replace(&mut state.in_use, true);
        Ok(state.ledger.holdings(!was_in_use))
    }

    fn archive(&self) -> Arc<dyn Archive> {
        Arc::new(self.clone())
    }

    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let mut state = self.state.lock();
        state.in_use = true;
        records.iter().for_each(|record| state.apply(record));
        Ok(())
    }

    fn rest(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    fn snapshot(&mut self) -> Result<Snapshot, StoreError> {
        let state = self.state.lock().clone();
        let holdings = state.ledger.holdings(!state.in_use);
        Ok(Snapshot { holdings, shelf: Arc::new(Self { state: Arc::new(Mutex::new(state)), room: None }) })
    }

    fn close(&mut self) -> Result<(), StoreError> {
        self.state.lock().in_use = false;
        Ok(())
    }
}

impl Shelf for MemoryStore {
    fn read(&self, ids: &[MessageId], visit: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError> {
        let find = |id: &MessageId| Some((*id, self.state.lock().messages.get(id)?.message.clone()));
        ids.iter().filter_map(find).for_each(|(id, message)| visit(id, message));
        Ok(())
    }
}

impl Archive for MemoryStore {
    fn can_spool(&self) -> bool {
        self.room.is_some()
    }

    fn create(&self) -> Result<Arc<dyn SpoolFile>, StoreError> {
        Ok(Arc::new(Chunks::default()))
    }

    fn keep(&self, body: &Extent) -> Result<Extent, StoreError> {
        Ok(body.clone())
    }

    fn room(&self) -> i64 {
        self.room.as_ref().map_or(i64::MAX, |room| *room.lock())
    }

    fn tidy(&self) -> Result<(), StoreError> {
        Ok(())
    }
}

#[derive(Debug, Default)]
struct Chunks(Mutex<BTreeMap<u64, Bytes>>);

impl Blob for Chunks {
    fn read_chunk(&self, index: u64) -> io::Result<Bytes> {
        self.0.lock().get(&index).cloned().ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}

impl SpoolFile for Chunks {
    fn write_chunk(&self, index: u64, chunk: &[u8]) -> Result<(), StoreError> {
        self.0.lock().insert(index, Bytes::copy_from_slice(chunk));
        Ok(())
    }
}
