//! Counts what the seeds have been through, so that a simulation that has stopped reaching something fails.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Seen {
    Batch,
    Checkpoint,
    Compaction,
    SegmentReused,
    PageReadBack,
    MessageChecked,
    LargeBodyChecked,
    DeadLetter,
    Transaction,
    Purge,
    Deletion,
    RestartChecked,
    UnconfirmedWorkKept,
    BranchInDoubtAtRestart,
    TornTailErased,
    CleanStop,
    RestartWithoutPowerCut,
    PowerCut,
    CutInCommit,
    CutInCheckpoint,
    CutInCompaction,
    CutInRecovery,
    CutInSpool,
    FailedSync,
    FailedCall,
    FailureInCommit,
    FailureInCheckpoint,
    FailureInCompaction,
    FailureInRecovery,
    FailureInSpool,
    FullDisk,
    FullInCommit,
    FullInUpkeep,
    StartOnFullDisk,
    RefusedForFullDisk,
    Flip,
    FlipReported,
    /// The known limit: confirmed work is lost, with only a warning.
    FlipTakenForTornTail,
}

/// Any few hundred seeds reach each of these.
const REQUIRED: &[Seen] = {
    use Seen::*;
    &[
        Checkpoint,
        Compaction,
        SegmentReused,
        PageReadBack,
        LargeBodyChecked,
        DeadLetter,
        Transaction,
        Purge,
        Deletion,
        UnconfirmedWorkKept,
        BranchInDoubtAtRestart,
        TornTailErased,
        CleanStop,
        RestartWithoutPowerCut,
        CutInCommit,
        CutInCheckpoint,
        CutInCompaction,
        CutInRecovery,
        CutInSpool,
        FailedSync,
        FailedCall,
        FailureInCommit,
        FailureInCheckpoint,
        FailureInCompaction,
        FailureInRecovery,
        FailureInSpool,
        FullInCommit,
        FullInUpkeep,
        StartOnFullDisk,
        RefusedForFullDisk,
        FlipReported,
        FlipTakenForTornTail,
    ]
};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Coverage(BTreeMap<Seen, usize>);

impl Coverage {
    pub(crate) fn add(&mut self, seen: Seen, count: usize) {
        *self.0.entry(seen).or_default() += count;
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(seen, count)| self.add(seen, count));
    }

    pub(crate) fn missing(&self) -> Vec<Seen> {
        REQUIRED.iter().copied().filter(|seen| self.0.get(seen).is_none_or(|count| *count == 0)).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(seen, count)| writeln!(f, "{count:>12}  {seen:?}"))
    }
}
