//! The real engine and journal on a faulty disk, against a model of what one client has been promised.
//!
//! A seed sends, fans out, acknowledges, rejects, purges, deletes and runs local and XA transactions, with so little
//! memory and such small segments that queues page and the journal compacts. The disk loses power (tearing and
//! reordering what was not synced), fails syncs and other calls, fills up and flips bits: in commits, checkpoints,
//! compactions and recoveries. Each restart must hold, byte for byte and in order, all that was confirmed and whole
//! requests of what was not. Only a flipped bit excuses a refusal to start, and the error must name its file.
//!
//! One loss is known, and counted as `FlipTakenForTornTail`: a flip in the last batch before a crash, which nothing
//! vouches for yet. The log must then warn of erasing those very bytes, and no earlier batch may be lost.
//!
//! A seed runs on one thread, so it can be repeated. Upkeep runs between commits, never in the middle of one.
//!
//! ```sh
//! SIMULATION_SEEDS=100000 cargo test --release --workspace --test simulation -- --nocapture no_fault
//! SIMULATION_FIRST_SEED=4711 SIMULATION_SEEDS=1 cargo test --workspace --test simulation no_fault
//! ```

mod broker;
mod client;
mod coverage;
mod letter;
mod model;
mod rig;
mod seed;
#[path = "../../src/tests/simulated.rs"]
mod simulated;
mod warnings;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use crossdock_store::disk;
use parking_lot::Mutex;

use crate::coverage::Coverage;
use crate::simulated::SimulatedDisk;

const DEFAULT_SEEDS: u64 = 300;
const MAX_FAILURES: usize = 10;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn no_fault_silently_loses_confirmed_work_brings_settled_messages_back_or_splits_a_transaction() {
    let (first, count) = (setting("SIMULATION_FIRST_SEED", 0), setting("SIMULATION_SEEDS", DEFAULT_SEEDS));
    let (next, started) = (AtomicU64::new(first), Instant::now());
    let (coverage, failures) = (Mutex::new(Coverage::default()), Mutex::new(Vec::new()));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for seed in seeds.take_while(|seed| seed - first < count && failures.lock().len() < MAX_FAILURES) {
            let outcome = catch_unwind(AssertUnwindSafe(|| seed::run(seed, SimulatedDisk::default())));
            match outcome.unwrap_or_else(|_| Err("it panicked".into())) {
                Ok(seen) => coverage.lock().merge(seen),
                Err(violation) => failures.lock().push(format!("seed {seed}: {violation}")),
            }
        }
    };
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    let (coverage, failures) = (coverage.into_inner(), failures.into_inner());
    println!("{count} seeds from {first} on {threads} threads in {:.1?}\n{coverage}", started.elapsed());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(count < DEFAULT_SEEDS || coverage.missing().is_empty(), "never reached: {:?}", coverage.missing());
}

#[test]
fn a_removed_sync_is_caught() {
    type IsIgnored = fn(&str) -> bool;
    let kinds: [(&str, IsIgnored); 6] = [
        ("the log", |name| name.ends_with("-0.segment")),
        ("a compacted segment", |name| name.ends_with(".segment") && !name.ends_with("-0.segment")),
        ("a segment's header", |name| name.ends_with(".segment.new")),
        ("the checkpoint", |name| name == "checkpoint.new"),
        ("the folder", |name| name == "folder"),
        ("a large body", |name| name.ends_with(".body")),
    ];
    for (kind, is_ignored) in kinds {
        let caught = (0..DEFAULT_SEEDS).find_map(|seed| {
            let disk = SimulatedDisk::default();
            disk.ignore_syncs(is_ignored);
            seed::run(seed, disk).err().map(|violation| (seed, violation))
        });
        let (seed, violation) = caught.unwrap_or_else(|| panic!("no seed misses the sync of {kind}"));
        assert!(seed::run(seed, SimulatedDisk::default()).is_ok(), "seed {seed} fails with every sync in place");
        println!("without the sync of {kind}, seed {seed}: {violation}");
    }
}

/// Recovery itself refuses most of what a missing sync leaves, which would hide a model that accepts anything.
#[test]
fn the_model_catches_a_loss_that_recovery_cannot_see() {
    let is_caught_by_the_model = |seed| {
        let disk = SimulatedDisk::default();
        disk.ignore_syncs(|name| name.ends_with("-0.segment"));
        seed::run(seed, disk).is_err_and(|violation| violation.starts_with("a restart"))
    };
    assert!((0..DEFAULT_SEEDS).any(is_caught_by_the_model));
}

#[test]
fn a_seed_does_the_same_each_time() {
    let trace = |seed| {
        let disk = SimulatedDisk::default();
        (seed::run(seed, disk.clone()), disk.steps())
    };
    (0..8).for_each(|seed| assert!(trace(seed) == trace(seed), "seed {seed} differs"));
}
