//! A lock on a file, which keeps a second broker out of a store.

use std::fs::{File, TryLockError};

/// It is exclusive, and lasts until it is dropped or the process ends.
pub(crate) struct FileLock(File);

impl FileLock {
    pub(crate) fn try_new(file: File) -> Result<Self, TryLockError> {
        file.try_lock().map(|()| Self(file))
    }
}

impl Drop for FileLock {
    /// Closing would not do: a child that another thread is starting shares the handle until its `exec`.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ends_with_the_drop_though_a_copy_of_its_handle_lives_on() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lock = || FileLock::try_new(file.reopen().unwrap());
        let first = lock().unwrap();
        let _inherited = first.0.try_clone().unwrap();
        assert!(matches!(lock(), Err(TryLockError::WouldBlock)));

        drop(first);

        assert!(lock().is_ok());
    }
}
