//! Random work on a journal whose disk fails at a random step, with the memory store as the model.
//!
//! After each restart the journal must hold exactly the confirmed commits, with or without the whole of the one that
//! was under way. `CROSSDOCK_SEEDS=10000` runs more.

use std::collections::BTreeSet;

use crossdock_engine::store::{Record, Store, StoreError};

use super::fixtures::*;
use super::simulated::{Fault, Random, SimulatedDisk};
use crate::MemoryStore;

const LIVES_PER_SEED: usize = 12;

#[test]
fn no_fault_loses_a_confirmed_commit_or_splits_one() {
    let seeds = std::env::var("CROSSDOCK_SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    let struck: BTreeSet<_> = (0..seeds).flat_map(|seed| Simulation::new(seed).run()).collect();
    let kinds = ["sync folder", "write marker", "sync marker", "rename format.new", "write checkpoint.new"]
        .into_iter()
        .chain(["sync checkpoint.new", "rename checkpoint.new", "rename log.new", "write log", "sync log"])
        .chain(["truncate log", "remove log", "write compacted", "sync compacted", "remove compacted"]);
    for kind in kinds {
        assert!(struck.contains(kind), "no fault struck at `{kind}`, only at {struck:?}");
    }
}

/// Puts `log` or `compacted` in the place of a segment's name.
fn kind_of(step: &str) -> String {
    let Some((front, suffix)) = step.split_once(".segment") else { return step.into() };
    let (action, _) = front.split_once(' ').unwrap();
    format!("{action} {}{suffix}", if front.ends_with("-0") { "log" } else { "compacted" })
}

struct Simulation {
    seed: u64,
    random: Random,
    disk: SimulatedDisk,
    model: MemoryStore,
    /// The commit that failed, until a recovery shows what became of it.
    in_doubt: Vec<Record>,
    /// `None` where a fault leaves either answer right.
    closed_cleanly: Option<bool>,
    next_object: u64,
    next_message: u64,
    /// Candidates for settling, some of which are gone already.
    references: Vec<(u64, u64)>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let disk = SimulatedDisk::default();
        if seed % 4 == 3 {
            disk.use_threads();
        }
        Self {
            seed,
            random: Random(seed),
            disk,
            model: MemoryStore::default(),
            in_doubt: Vec::new(),
            closed_cleanly: Some(true),
            next_object: 1,
            next_message: 1,
            references: Vec::new(),
        }
    }

    /// Returns the kinds of step that faults struck.
    fn run(mut self) -> Vec<String> {
        let mut struck = Vec::new();
        for _ in 0..LIVES_PER_SEED {
            let fault = if self.random.one_in(4) { Fault::Glitch } else { Fault::Crash };
            let horizon = if self.random.one_in(4) { 30 } else { 150 };
            self.disk.fail_after(self.random.below(horizon), fault);
            let outcome = self.live();
            let step = self.disk.repair();
            assert_eq!(outcome.is_err(), step.is_some(), "seed {}: {outcome:?} with a fault at {step:?}", self.seed);
            struck.extend(step.as_deref().map(kind_of));
            // Otherwise only the process dies, and what it left unsynced is at risk in the next life.
            if !self.random.one_in(3) {
                self.disk.cut_power(&mut self.random);
            }
        }
        self.live().unwrap_or_else(|error| panic!("seed {}: {error}", self.seed));
        struck
    }

    fn live(&mut self) -> Result<(), StoreError> {
        let mut journal = open(&self.disk)?;
        self.check_recovery(&mut journal)?;
        for _ in 0..self.random.below(40) {
            if self.random.one_in(8) {
                (0..=self.random.below(3)).try_for_each(|_| journal.rest())?;
            }
            self.in_doubt = (0..=self.random.below(6)).map(|_| self.invent_record()).collect();
            journal.commit(&self.in_doubt).inspect_err(|_| assert!(journal.commit(&[]).is_err(), "it carried on"))?;
            self.model.commit(&std::mem::take(&mut self.in_doubt))?;
        }
        self.closed_cleanly = None;
        journal.close()?;
        self.closed_cleanly = Some(true);
        Ok(())
    }

    fn check_recovery(&mut self, journal: &mut dyn Store) -> Result<(), StoreError> {
        let closed_cleanly = self.closed_cleanly;
        self.closed_cleanly = closed_cleanly.filter(|clean| !clean);
        let (records, recovery) = replay(journal)?;
        assert!(closed_cleanly.is_none_or(|clean| clean == recovery.closed_cleanly), "seed {}", self.seed);
        self.closed_cleanly = Some(false);

        let found = (records, recovery.next_object, recovery.next_message);
        let expected = |model: &mut MemoryStore| {
            let (records, recovery) = replay(model).unwrap();
            (records, recovery.next_object, recovery.next_message)
        };
        let in_doubt = std::mem::take(&mut self.in_doubt);
        if found != expected(&mut self.model) {
            self.model.commit(&in_doubt)?;
            assert_eq!(found, expected(&mut self.model), "seed {}", self.seed);
        }
        (self.next_object, self.next_message) = (recovery.next_object.0, recovery.next_message.0.get());
        Ok(())
    }

    fn invent_record(&mut self) -> Record {
        let roll = self.random.below(100);
        if roll < 3 || self.next_object == 1 {
            self.next_object += 1;
            define(self.next_object - 1)
        } else if roll < 5 {
            remove(self.recent_queue())
        } else if roll < 40 || self.references.is_empty() {
            let id = self.next_message;
            self.next_message += 1;
            let queues: Vec<_> = (0..=self.random.below(2)).map(|_| self.recent_queue()).collect();
            self.references.extend(queues.iter().map(|&queue| (queue, id)));
            let limit = if self.random.one_in(20) { 50_000 } else { 1_500 };
            enqueue_sized(id, &queues, self.random.below(limit))
        } else {
            let at = self.random.below(self.references.len());
            let (queue, id) = self.references[at];
            if roll < 50 {
                return progress(queue, id, self.random.below(4) as u32, self.random.next());
            }
            self.references.swap_remove(at);
            settle(queue, id)
        }
    }

    fn recent_queue(&mut self) -> u64 {
        self.next_object.saturating_sub(1 + self.random.below(4) as u64).max(1)
    }
}
