//! Every lock in the engine is one of these, so that a test can tell which of them a piece of work takes.

pub(crate) use parking_lot::{Condvar, MutexGuard, RwLockWriteGuard};
#[cfg(not(test))]
pub(crate) use parking_lot::{Mutex, RwLock};

#[cfg(test)]
pub(crate) use crate::tests::locks::{Mutex, RwLock};
