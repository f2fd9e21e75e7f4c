//! The disk of one seed, the faults that are set on it, and which errors those excuse.
//!
//! An error is excused only by a fault that has struck, or by a flipped bit in the very file that it names. Nothing
//! excuses one after a power cut or on a full disk.

use crate::coverage::{Coverage, Seen};
use crate::disk::{BLOCK, Disk};
use crate::simulated::{Fault, Random, SimulatedDisk};
use crate::warnings;

/// Why the client cannot go on with this run of the broker.
pub(crate) enum Stop {
    /// The machine has stopped.
    Crashed,
    /// The broker has given an error that ends it, or that withholds a message.
    Failed(String),
    /// A promise is broken.
    Violation(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activity {
    Recovery,
    Commit,
    Upkeep,
    Spool,
}

struct Flip {
    file: String,
    offset: usize,
    /// How many of the file's tails had been erased before.
    erasures: usize,
}

pub(crate) struct Rig {
    pub(crate) disk: SimulatedDisk,
    pub(crate) random: Random,
    pub(crate) coverage: Coverage,
    /// No more faults are set.
    pub(crate) is_calm: bool,
    is_armed: bool,
    has_struck: bool,
    is_full: bool,
    /// In this run of the broker, which may not have noticed yet that there is room again.
    pub(crate) has_been_full: bool,
    flip: Option<Flip>,
}

impl Rig {
    pub(crate) fn new(seed: u64, disk: SimulatedDisk) -> Self {
        warnings::start();
        disk.defer_work();
        let (coverage, is_calm, is_armed, has_struck, is_full, has_been_full, flip) = <_>::default();
        let random = Random(Random(seed).next());
        Self { disk, random, coverage, is_calm, is_armed, has_struck, is_full, has_been_full, flip }
    }

    pub(crate) fn count(&mut self, seen: Seen) {
        self.coverage.add(seen, 1);
    }

    /// At these odds, sets a fault on one of the disk's next steps, unless one is set.
    pub(crate) fn maybe_arm(&mut self, odds: usize, within_steps: usize) {
        if !self.is_calm && !self.is_armed && self.random.one_in(odds) {
            let fault = self.random.pick(&[Fault::Crash, Fault::Crash, Fault::FailedSync, Fault::Glitch]);
            self.disk.fail_after(self.random.below(within_steps), fault);
            self.is_armed = true;
        }
    }

    /// Does something that may use the disk, and counts what befalls it.
    pub(crate) fn watch<T>(&mut self, activity: Activity, work: impl FnOnce() -> T) -> T {
        let refused = self.disk.refused_writes();
        let outcome = work();
        match activity {
            _ if self.disk.refused_writes() == refused => {}
            Activity::Commit => self.count(Seen::FullInCommit),
            Activity::Upkeep => self.count(Seen::FullInUpkeep),
            Activity::Recovery | Activity::Spool => {}
        }
        if let Some(step) = self.disk.struck_at().filter(|_| !std::mem::replace(&mut self.has_struck, true)) {
            self.count_fault(activity, step);
        }
        outcome
    }

    fn count_fault(&mut self, activity: Activity, step: usize) {
        let (cut, failure) = match activity {
            Activity::Recovery => (Seen::CutInRecovery, Seen::FailureInRecovery),
            Activity::Commit => (Seen::CutInCommit, Seen::FailureInCommit),
            Activity::Spool => (Seen::CutInSpool, Seen::FailureInSpool),
            // The folder's sync belongs to the step before it. Deletions and indexes count as the checkpoint's.
            Activity::Upkeep => match self.disk.steps()[..=step].iter().rfind(|step| *step != "sync folder") {
                Some(step) if step.contains(".segment") && !step.starts_with("remove") => {
                    (Seen::CutInCompaction, Seen::FailureInCompaction)
                }
                _ => (Seen::CutInCheckpoint, Seen::FailureInCheckpoint),
            },
        };
        match self.disk.struck() {
            Some(Fault::FailedSync) => [failure, Seen::FailedSync].into_iter().for_each(|seen| self.count(seen)),
            Some(Fault::Glitch) => [failure, Seen::FailedCall].into_iter().for_each(|seen| self.count(seen)),
            _ => self.count(cut),
        }
    }

    pub(crate) fn check_power(&self) -> Result<(), Stop> {
        if self.has_struck && self.disk.struck() == Some(Fault::Crash) { Err(Stop::Crashed) } else { Ok(()) }
    }

    pub(crate) fn fill_disk(&mut self) {
        let room = self.random.pick(&[1, 8 << 10, 32 << 10, 96 << 10]);
        self.disk.set_capacity(Some(self.disk.bytes_used() + self.random.below(room)));
        (self.is_full, self.has_been_full) = (true, true);
        self.count(Seen::FullDisk);
    }

    /// Tells whether the disk was full.
    pub(crate) fn make_room(&mut self) -> bool {
        self.disk.set_capacity(None);
        std::mem::take(&mut self.is_full)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_full
    }

    /// One at a time, so that it is clear what an error is about.
    pub(crate) fn flip_bit(&mut self) {
        let mut files = self.disk.list().expect("a listing never fails");
        files.retain(|name| !name.ends_with(".new") && self.disk.with_durable(name, |bytes| !bytes.is_empty()));
        if self.flip.is_some() || files.is_empty() {
            return;
        }
        let last_segment = self.last_segment().filter(|name| files.contains(name) && self.random.one_in(3));
        let (is_at_end, random) = (last_segment.is_some(), &mut self.random);
        let file = last_segment.unwrap_or_else(|| files.swap_remove(random.below(files.len())));
        let offset = self.disk.with_durable(&file, |bytes| {
            // In a reused file, stale blocks follow the first that is all zeros.
            let written = bytes.chunks(BLOCK).take_while(|block| **block != [0; BLOCK][..block.len()]).count().max(1);
            let (start, end) = if is_at_end { ((written - 1) * BLOCK, written * BLOCK) } else { (0, bytes.len()) };
            // Most of a segment is padding.
            let tries = random.pick(&[1, 200, 200]);
            let offsets = Vec::from_iter((0..tries).map(|_| start + random.below(end.min(bytes.len()) - start)));
            offsets.iter().copied().find(|offset| bytes[*offset] != 0).unwrap_or(offsets[0])
        });
        self.disk.flip(&file, offset, random.below(8));
        self.flip = Some(Flip { erasures: warnings::erased(&file).len(), file, offset });
        self.count(Seen::Flip);
    }

    /// Whether the error is that of a call which was made to fail.
    pub(crate) fn has_caused(&self, error: &str) -> bool {
        self.has_struck && error.contains(": fault;")
    }

    /// Whether the error tells of the flipped bit.
    pub(crate) fn is_about_flip(&self, error: &str) -> bool {
        let Some(Flip { file, .. }) = &self.flip else { return false };
        let damage = format!("the journal is corrupt: simulated/{file} at");
        error.contains(&damage)
            // A client is told only to look in the log.
            || (error.contains("log has the cause") && warnings::mention(&damage))
            || (file == "format" && error.contains("is in format"))
            // If the last batch is lost, a message that it settled is back, but its body may have been deleted.
            || (self.last_segment().as_ref() == Some(file) && error.contains(".body at offset 0: the file is missing"))
    }

    fn last_segment(&self) -> Option<String> {
        self.disk.list().expect("a listing never fails").into_iter().rfind(|name| name.ends_with("-0.segment"))
    }

    /// Whether the log has warned of erasing the very bytes that have the flipped bit. That uses the excuse up.
    pub(crate) fn take_erased_flip(&mut self) -> bool {
        let is_erased = |flip: &mut Flip| {
            warnings::erased(&flip.file)[flip.erasures..].iter().any(|erased| erased.contains(&flip.offset))
        };
        self.flip.take_if(is_erased).is_some()
    }

    /// Between two runs of the broker. Without a power cut, what was not synced is still in the cache.
    pub(crate) fn reboot(&mut self) {
        self.disk.repair();
        (self.is_armed, self.has_struck, self.has_been_full) = (false, false, self.is_full);
        if self.random.one_in(5) {
            self.count(Seen::RestartWithoutPowerCut);
        } else {
            self.disk.cut_power(&mut self.random);
            self.count(Seen::PowerCut);
        }
    }

    /// Adds what the disk and the log have to tell.
    pub(crate) fn finish(mut self) -> Coverage {
        let steps = self.disk.steps();
        let is_compaction =
            |step: &&String| step.starts_with("sync") && step.ends_with(".segment") && !step.contains("-0.");
        self.coverage.add(Seen::Compaction, steps.iter().filter(is_compaction).count());
        let is_reuse = |step: &&String| step.starts_with("rename") && step.ends_with(".segment");
        self.coverage.add(Seen::SegmentReused, steps.iter().filter(is_reuse).count());
        // The first is that of the empty journal.
        self.coverage
            .add(Seen::Checkpoint, steps.iter().filter(|step| *step == "rename checkpoint.new").skip(1).count());
        self.coverage.add(Seen::TornTailErased, warnings::erased("").len());
        self.coverage
    }
}
