//! Remembers the logins that have been verified, for a while and without their passwords.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

const CAPACITY: usize = 16 * 1024;

pub(super) type Key = [u8; 32];

/// A secret of this run's, so that a key is of no use outside it.
#[derive(Clone)]
pub(super) struct Pepper(uuid::Uuid);

impl Default for Pepper {
    fn default() -> Self {
        Self(uuid::Uuid::new_v4())
    }
}

impl Pepper {
    pub(super) fn key(&self, parts: &[&[u8]]) -> Key {
        let add = |digest: Sha256, part: &&[u8]| digest.chain_update(part.len().to_le_bytes()).chain_update(part);
        parts.iter().fold(Sha256::new_with_prefix(self.0), add).finalize().into()
    }
}

pub(super) struct Memo<T> {
    pepper: Pepper,
    lifetime: Duration,
    entries: Mutex<HashMap<Key, (Instant, T)>>,
}

impl<T: Clone> Memo<T> {
    pub(super) fn new(lifetime: Duration) -> Self {
        Self { pepper: Pepper::default(), lifetime, entries: Mutex::default() }
    }

    pub(super) fn key(&self, parts: &[&[u8]]) -> Key {
        self.pepper.key(parts)
    }

    pub(super) fn get(&self, key: &Key) -> Option<T> {
        let entries = self.entries.lock();
        entries.get(key).filter(|(since, _)| since.elapsed() < self.lifetime).map(|(_, value)| value.clone())
    }

    pub(super) fn put(&self, key: Key, value: T) {
        let (mut entries, now) = (self.entries.lock(), Instant::now());
        if entries.len() >= CAPACITY {
            // Keys are random, so this makes room by dropping a fair half.
            entries.retain(|kept, (since, _)| now - *since < self.lifetime && (kept[0] ^ key[1]) & 1 == 0);
        }
        entries.insert(key, (now, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_bounded_and_keeps_the_newest() {
        let memo = Memo::new(Duration::from_secs(3600));
        for number in 0..2 * CAPACITY {
            let key = memo.key(&[&number.to_le_bytes()]);
            memo.put(key, number);
            assert_eq!(memo.get(&key), Some(number));
            assert!(memo.entries.lock().len() <= CAPACITY + 1);
        }
    }

    #[test]
    fn a_name_cannot_run_into_its_password() {
        let pepper = Pepper::default();
        assert_ne!(pepper.key(&[b"ana", b"secret"]), pepper.key(&[b"an", b"asecret"]));
    }
}
