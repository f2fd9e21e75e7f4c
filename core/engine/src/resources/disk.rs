//! Refuses to store more while the disk is nearly full, so that the reserve is left for settlements and compaction.
//!
//! What is on its way to the disk counts as written, so no burst of sends can get past the check.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, OnceLock};

use crossdock_session::{Error, ErrorKind};

use crate::engine::Core;
use crate::locks::Mutex;
use crate::mailbox::{Mailbox, Waiters};

#[derive(Default)]
pub(crate) struct DiskGauge {
    room: AtomicI64,
    reserve: OnceLock<u64>,
    /// Changed only under the lock of `refused`.
    is_low: AtomicBool,
    refused: Mutex<Waiters>,
}

impl DiskGauge {
    pub(crate) fn room(&self) -> i64 {
        self.room.load(SeqCst)
    }

    pub(crate) fn is_low(&self) -> bool {
        self.is_low.load(SeqCst)
    }

    /// Whether the disk is low. If so, `mailbox` is signalled when it no longer is.
    pub(crate) fn holds_back(&self, mailbox: &Arc<Mailbox>) -> bool {
        let mut refused = self.refused.lock();
        if self.is_low() {
            refused.add(mailbox);
        }
        self.is_low()
    }

    fn set_low(&self, is_low: bool) {
        let mut refused = self.refused.lock();
        match (self.is_low.swap(is_low, SeqCst), is_low) {
            (false, true) => tracing::warn!("the disk is down to `store.min-free-disk`; persistent sends are refused"),
            (true, false) => {
                tracing::info!("the disk has room again; producers resume");
                refused.wake();
            }
            _ => {}
        }
    }
}

impl Core {
    /// Asks the store how much room there is, which may block.
    pub(crate) fn measure_disk(&self) {
        let room = self.archive.room();
        self.disk.room.store(room, SeqCst);
        self.disk.reserve.get_or_init(|| self.archive.reserve());
        // The alarm ends only with some room to spare, so that it does not flap.
        let spare = if self.disk.is_low() { 2 * self.memory.sizes().load } else { 0 };
        let is_low = room < spare as i64;
        if is_low != self.disk.is_low() {
            self.disk.set_low(is_low);
        }
    }

    /// Whether the broker may store this much more of its own accord, as expiry does. That gets a quarter of the
    /// reserve, since it usually frees as much as it writes. It may not: a body that many queues share is copied for each.
    pub(crate) fn may_store_unasked(&self, weight: usize) -> bool {
        let share = self.disk.reserve.get().map_or(0, |reserve| reserve / 4);
        (self.memory.in_transit() + weight) as i64 <= self.disk.room().saturating_add_unsigned(share)
    }

    /// Fails unless messages of this weight may be stored.
    #[inline]
    pub(crate) fn check_disk(&self, weight: usize) -> Result<(), Error> {
        if !self.disk.is_low() && (self.memory.in_transit() + weight) as i64 <= self.disk.room() {
            return Ok(());
        }
        self.disk.set_low(true);
        Err(disk_full())
    }
}

pub(super) fn disk_full() -> Error {
    let cause = "the broker's disk is nearly full, so nothing was stored; send again once consumers have made room";
    Error::new(ErrorKind::DiskFull, cause)
}
