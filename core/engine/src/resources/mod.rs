//! Memory and disk: how much is left, and what gives way when that is little.

mod disk;
mod memory;
mod outage;
mod spool;
mod squeeze;

pub(crate) use disk::DiskGauge;
pub(crate) use memory::MemoryGauge;
pub(crate) use outage::Outage;
pub(crate) use spool::{OpenUploads, Spooled, Uploads, shed};
pub(crate) use squeeze::Squeezer;

use crate::Engine;

/// Something that keeps the broker from taking messages, until it passes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alarm {
    /// What cannot be paged has reached the limit.
    Memory,
    Disk,
    /// Commits wait, for this cause.
    Store(String),
}

impl Engine {
    /// Roughly how many bytes messages take.
    pub fn memory_used(&self) -> usize {
        self.0.memory.used()
    }

    pub fn memory_limit(&self) -> usize {
        self.0.memory.limit()
    }

    /// The bytes that may yet be written before sends are refused. None if there is no disk.
    pub fn disk_room(&self) -> Option<i64> {
        self.0.can_page.then(|| self.0.disk.room())
    }

    pub fn alarms(&self) -> Vec<Alarm> {
        let memory = self.0.memory.is_alarmed().then_some(Alarm::Memory);
        let disk = self.0.disk.is_low().then_some(Alarm::Disk);
        [memory, disk, self.0.outage.cause().map(Alarm::Store)].into_iter().flatten().collect()
    }
}
