//! One seed: runs of the broker that end badly, each checked by the next, and then calm ones that take everything.

use std::ops::Range;

use crate::broker::Broker;
use crate::client::Client;
use crate::coverage::{Coverage, Seen};
use crate::model::{Finding, Model};
use crate::rig::{Rig, Stop};
use crate::simulated::SimulatedDisk;
use crate::workload::{Memory, Workload};

const ROUNDS: Range<usize> = 10..66;
const MAX_ROUNDS_IN_A_RUN: usize = 40;

struct Seed {
    rig: Rig,
    model: Model,
    memory: Memory,
    rounds_left: usize,
    may_flip: bool,
    has_reported_flip: bool,
}

/// Gives what it has been through, or the promise that was broken.
pub(crate) fn run(seed: u64, disk: SimulatedDisk) -> Result<Coverage, String> {
    let (mut rig, mut memory) = (Rig::new(seed, disk), Memory::default());
    // One costs as much as all the rest of a seed.
    memory.large_bodies_left = if rig.random.one_in(16) { 2 } else { 0 };
    let (may_flip, rounds_left) = (rig.random.one_in(3), ROUNDS.start + rig.random.below(ROUNDS.len()));
    let mut seed = Seed { rig, model: Model::new(), memory, rounds_left, may_flip, has_reported_flip: false };
    seed.play()?;
    Ok(seed.rig.finish())
}

impl Seed {
    fn play(&mut self) -> Result<(), String> {
        let (mut is_drained, mut was_closed) = (false, false);
        loop {
            self.rig.is_calm = self.rounds_left == 0;
            let outcome = self.run_broker(is_drained, was_closed);
            was_closed = outcome.is_ok();
            match outcome {
                Ok(()) if is_drained => return Ok(()),
                Ok(()) => is_drained = self.rig.is_calm,
                Err(Stop::Crashed) => {}
                Err(Stop::Failed(error)) if self.rig.has_caused(&error) => {}
                // One more start shows that damage which has been reported is not then passed over.
                Err(Stop::Failed(error)) if self.rig.is_about_flip(&error) => {
                    if std::mem::replace(&mut self.has_reported_flip, true) {
                        return Ok(());
                    }
                    self.rig.count(Seen::FlipReported);
                }
                Err(Stop::Failed(error)) => return Err(format!("no fault excuses the error: {error}")),
                Err(Stop::Violation(violation)) => return Err(violation),
            }
            self.rig.reboot();
            if self.may_flip && !self.rig.is_calm && self.rig.random.one_in(8) {
                self.rig.flip_bit();
            }
        }
    }

    /// It ends well only with a clean stop, or with the check that follows the drain.
    fn run_broker(&mut self, is_drained: bool, was_closed: bool) -> Result<(), Stop> {
        let Self { rig, model, memory, rounds_left, may_flip, .. } = self;
        if rig.is_calm {
            rig.make_room();
        }
        rig.coverage.add(Seen::StartOnFullDisk, rig.is_full().into());
        rig.maybe_arm(4, 10);
        let mut client = Client::connect(Broker::start(rig)?, rig, model);
        check_restart(&mut client, memory, was_closed)?;
        if is_drained {
            return Ok(());
        }
        let mut workload = Workload::new(client, memory);
        if workload.client.rig.is_calm {
            workload.drain()?;
            return workload.client.stop_broker();
        }
        for _ in 0..(1 + workload.client.rig.random.below(MAX_ROUNDS_IN_A_RUN)).min(*rounds_left) {
            *rounds_left -= 1;
            set_faults(workload.client.rig, *may_flip);
            workload.round()?;
        }
        if workload.client.rig.random.one_in(2) {
            return Err(Stop::Crashed);
        }
        workload.client.rig.maybe_arm(4, 4);
        workload.client.stop_broker()
    }
}

fn set_faults(rig: &mut Rig, may_flip: bool) {
    rig.maybe_arm(20, 8);
    match rig.random.below(60) {
        0..2 if !rig.is_full() => rig.fill_disk(),
        2..8 => _ = rig.make_room(),
        8 if may_flip => rig.flip_bit(),
        _ => {}
    }
}

/// If the journal `was_closed`, its marker vouches for the last batch, and not even a flip excuses losing that.
fn check_restart(client: &mut Client<'_>, memory: &mut Memory, was_closed: bool) -> Result<(), Stop> {
    let found = client.survey()?;
    let (finding, rig) = (client.model.reconcile(&found).map_err(Stop::Violation)?, &mut *client.rig);
    let is_flip_erased = rig.take_erased_flip();
    // That may have taken a binding, which no survey shows.
    memory.is_set_up &= !is_flip_erased;
    match finding {
        Finding::Kept { has_unconfirmed } => rig.coverage.add(Seen::UnconfirmedWorkKept, has_unconfirmed.into()),
        Finding::LastBatchLost if is_flip_erased && !was_closed => rig.count(Seen::FlipTakenForTornTail),
        Finding::LastBatchLost => return Err(Stop::Violation("a restart has undone the last confirmed batch".into())),
    }
    rig.coverage.add(Seen::BranchInDoubtAtRestart, found.in_doubt.len());
    rig.count(Seen::RestartChecked);
    Ok(())
}
