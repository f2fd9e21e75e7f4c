//! A store that poses as a disk, can be away for a while, and tells how many spool files are left.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use crossdock_engine::store::{
    Archive, Holdings, MessageId, Record, Shelf, Snapshot, SpoolFile, Store, StoreError, Unavailable,
};
use crossdock_message::{Extent, Message};
use crossdock_store::MemoryStore;

#[derive(Clone, Default)]
pub(crate) struct Disk {
    store: MemoryStore,
    is_away: Arc<AtomicBool>,
    lacks_handles: Arc<AtomicBool>,
    files: Arc<Mutex<Vec<Weak<dyn SpoolFile>>>>,
}

impl Disk {
    /// The default one cannot be paged to.
    pub(crate) fn for_paging() -> Self {
        Self { store: MemoryStore::posing_as_disk(), ..Self::default() }
    }

    pub(crate) fn set_room(&self, bytes: i64) {
        self.store.set_room(bytes);
    }

    pub(crate) fn set_away(&self, is_away: bool) {
        self.is_away.store(is_away, Relaxed);
    }

    /// No spool file can be made.
    pub(crate) fn set_lacks_handles(&self, lacks_handles: bool) {
        self.lacks_handles.store(lacks_handles, Relaxed);
    }

    pub(crate) fn spool_files(&self) -> usize {
        self.files.lock().unwrap().iter().filter(|file| file.strong_count() > 0).count()
    }

    fn check(&self) -> Result<(), StoreError> {
        if self.is_away.load(Relaxed) { Err(Unavailable("it is away".into()).into()) } else { Ok(()) }
    }
}

impl Store for Disk {
    fn recover(&mut self) -> Result<Holdings, StoreError> {
        self.store.recover()
    }

    fn archive(&self) -> Arc<dyn Archive> {
        Arc::new(self.clone())
    }

    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError> {
        self.check().and_then(|()| self.store.commit(records))
    }

    fn rest(&mut self) -> Result<(), StoreError> {
        self.check()
    }

    fn snapshot(&mut self) -> Result<Snapshot, StoreError> {
        self.store.snapshot()
    }

    fn close(&mut self) -> Result<(), StoreError> {
        self.store.close()
    }
}

impl Shelf for Disk {
    fn read(&self, ids: &[MessageId], visit: &mut dyn FnMut(MessageId, Message)) -> Result<(), StoreError> {
        assert!(ids.is_sorted(), "ids must rise: {ids:?}");
        self.check().and_then(|()| self.store.read(ids, visit))
    }
}

impl Archive for Disk {
    fn can_spool(&self) -> bool {
        self.store.can_spool()
    }

    fn create(&self) -> Result<Arc<dyn SpoolFile>, StoreError> {
        if self.lacks_handles.load(Relaxed) {
            return Err(Unavailable("too many open files".into()).into());
        }
        self.store.create().inspect(|file| self.files.lock().unwrap().push(Arc::downgrade(file)))
    }

    fn keep(&self, body: &Extent) -> Result<Extent, StoreError> {
        self.check().and_then(|()| self.store.keep(body))
    }

    fn room(&self) -> i64 {
        self.store.room()
    }

    fn tidy(&self) -> Result<(), StoreError> {
        self.check()
    }
}
