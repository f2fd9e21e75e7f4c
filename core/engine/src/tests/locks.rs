//! Locks that note each time that they are taken, for reading too.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::Location;

use parking_lot::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

/// Each lock by its address, with the file that took it.
pub(super) type Taken = BTreeMap<usize, &'static str>;

thread_local! {
    static TAKEN: RefCell<Option<Taken>> = const { RefCell::new(None) };
}

pub(super) fn taken_by(work: impl FnOnce()) -> Taken {
    TAKEN.set(Some(Taken::new()));
    work();
    TAKEN.take().unwrap()
}

#[track_caller]
fn noted<T>(lock: &T) -> &T {
    let file = Location::caller().file();
    TAKEN.with_borrow_mut(|taken| taken.as_mut().map(|taken| taken.insert(std::ptr::from_ref(lock).addr(), file)));
    lock
}

#[derive(Default)]
pub(crate) struct Mutex<T>(parking_lot::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    #[track_caller]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        noted(&self.0).lock()
    }
}

#[derive(Default)]
pub(crate) struct RwLock<T>(parking_lot::RwLock<T>);

impl<T> RwLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    #[track_caller]
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
        noted(&self.0).read()
    }

    #[track_caller]
    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
        noted(&self.0).write()
    }
}
