//! One run of the real engine on the real journal. What has threads in a broker takes turns here, in a seeded order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

use crossdock_engine::store::{StoreError, Unavailable};
use crossdock_engine::{Clock, Committer, Engine, Options, Pager};
use crossdock_message::Timestamp;
use crossdock_store::{DiskSettings, Journal, Tuning};

use crate::coverage::Seen;
use crate::letter::Opaque;
use crate::rig::{Activity, Rig, Stop};

struct ManualClock(AtomicU64);

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        Timestamp::from_millis(self.0.load(Relaxed))
    }
}

/// What one turn has done.
#[derive(Default)]
pub(crate) struct Turn {
    pub(crate) has_synced_batch: bool,
    pub(crate) has_worked: bool,
    /// A batch waits for room on the disk.
    pub(crate) is_stalled: bool,
}

pub(crate) struct Broker {
    pub(crate) engine: Engine,
    committer: Committer,
    pagers: Vec<Pager>,
    clock: Arc<ManualClock>,
}

fn failed(error: StoreError) -> Stop {
    Stop::Failed(error.to_string())
}

impl Broker {
    /// Each run has settings of its own, all so small that a few dozen commits reach paging and compaction.
    pub(crate) fn start(rig: &mut Rig) -> Result<Self, Stop> {
        let random = &mut rig.random;
        let tuning = Tuning {
            segment_bytes: random.pick(&[12 << 10, 24 << 10, 64 << 10]),
            // Anything in between would depend on the real clock.
            review_interval: random.pick(&[Duration::ZERO, Duration::MAX]),
            checked_at_start: random.pick(&[0, 0, u64::MAX]),
        };
        let settings = DiskSettings { min_free: Some(random.pick(&[0, 0, 16 << 10])), io_uring: false };
        let clock = Arc::new(ManualClock(AtomicU64::new(1_700_000_000_000)));
        let memory_limit = random.pick(&[8 << 10, 32 << 10, 256 << 10]);
        let options = Options { clock: clock.clone(), memory_limit, ..Options::default() };

        let disk = Arc::new(rig.disk.clone());
        let open = || Engine::open(options, Box::new(Journal::open_on(disk, &[&Opaque], settings, Some(tuning))?));
        let (engine, committer) = rig.watch(Activity::Recovery, open).map_err(failed)?;
        Ok(Self { pagers: engine.pagers(), engine, committer, clock })
    }

    /// Gives each pager and the committer a step, and now and then the journal's upkeep its whole run.
    pub(crate) fn turn(&mut self, rig: &mut Rig) -> Result<Turn, Stop> {
        let mut turn = Turn::default();
        if rig.random.one_in(2) {
            turn.has_worked |= upkeep(rig)?;
        }
        for pager in &self.pagers {
            let reads = rig.disk.reads();
            if rig.watch(Activity::Spool, || pager.step()) {
                turn.has_worked = true;
                rig.coverage.add(Seen::PageReadBack, (rig.disk.reads() > reads).into());
                rig.check_power()?;
            }
        }
        let steps = rig.disk.step_count();
        match rig.watch(Activity::Commit, || self.committer.step()) {
            Ok(has_group) => {
                turn.has_worked |= has_group;
                turn.has_synced_batch = rig.disk.step_count() > steps;
                rig.coverage.add(Seen::Batch, turn.has_synced_batch.into());
            }
            Err(error) if error.is::<Unavailable>() => turn.is_stalled = true,
            Err(error) => return Err(failed(error)),
        }
        Ok(turn)
    }

    /// Lets a second pass with no request.
    pub(crate) fn rest(&mut self, rig: &mut Rig) -> Result<(), Stop> {
        self.clock.0.fetch_add(1000, Relaxed);
        self.engine.run_timers(Waker::noop());
        self.pagers[0].tick();
        rig.watch(Activity::Commit, || self.committer.rest()).map_err(failed)?;
        upkeep(rig).map(drop)
    }

    /// Call with no connection left.
    pub(crate) fn stop(self, rig: &mut Rig) -> Result<(), Stop> {
        self.engine.close();
        rig.watch(Activity::Commit, || self.committer.run()).map_err(failed)
    }
}

/// Tells whether there was any.
fn upkeep(rig: &mut Rig) -> Result<bool, Stop> {
    if !rig.disk.has_deferred() {
        return Ok(false);
    }
    rig.maybe_arm(5, 30);
    let disk = rig.disk.clone();
    rig.watch(Activity::Upkeep, || disk.run_deferred());
    rig.check_power().map(|()| true)
}
