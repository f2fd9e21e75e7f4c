//! Fills an empty store with records, in commits of bounded size.
//!
//! From the first commit to the last the store holds a mark, with which no broker starts.

use std::sync::Arc;

use crossdock_engine::store::{Definition, MessageId, ObjectId, Record, Store, StoreError};

const COMMIT_BYTES: usize = 2 << 20;
/// What a record counts for, beside its message.
const RECORD_BYTES: usize = 256;

pub(super) struct Loader<'a> {
    store: &'a mut dyn Store,
    mark: ObjectId,
    /// Those below are there from an earlier try.
    next_message: MessageId,
    records: Vec<Record>,
    bytes: usize,
}

impl<'a> Loader<'a> {
    /// `export` tells a second try from other data. `unused` is above the id of every record's object.
    pub(super) fn begin(store: &'a mut dyn Store, export: u128, unused: ObjectId) -> Result<Self, StoreError> {
        let (holdings, definition) = (store.recover()?, Arc::new(Definition::Import { export }));
        let is_begun = holdings.objects.get(&unused).is_some_and(|mark| mark.definition == definition);
        if !is_begun && (!holdings.objects.is_empty() || holdings.next_message.get() > 1) {
            if holdings.closed_cleanly {
                store.close()?;
            }
            return Err("the store to be filled has been used; choose a new data folder or a new `store.node`".into());
        }
        let records = vec![Record::Define { id: unused, definition }];
        Ok(Self { store, mark: unused, next_message: holdings.next_message, records, bytes: 0 })
    }

    pub(super) fn add(&mut self, record: Record) -> Result<(), StoreError> {
        self.bytes += RECORD_BYTES;
        if let Record::Enqueue { id, message, .. } = &record {
            if *id < self.next_message {
                return Ok(());
            }
            self.next_message = MessageId::of(id.get().saturating_add(1));
            self.bytes += message.size();
        }
        self.records.push(record);
        if self.bytes >= COMMIT_BYTES { self.commit() } else { Ok(()) }
    }

    fn commit(&mut self) -> Result<(), StoreError> {
        self.store.commit(&std::mem::take(&mut self.records))?;
        self.bytes = 0;
        self.store.archive().tidy()
    }

    /// Unless its source was `closed_cleanly`, the store is left as after a crash: its messages may have been seen.
    pub(super) fn finish(mut self, closed_cleanly: bool) -> Result<(), StoreError> {
        self.records.push(Record::Remove { id: self.mark });
        self.commit()?;
        if closed_cleanly { self.store.close() } else { self.store.rest() }
    }
}
