//! Work that blocks and is no commit: reading pages back, writing to the spool, and keeping large bodies.
//!
//! Each kind has a desk of its own, so that a database that is away, or a sync of gigabytes, holds up no other kind.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::engine::{Core, Engine};
use crate::locks::{Condvar, Mutex};
use crate::store::{StoreError, unless_passing};

/// How often what has failed is tried again, and the chores are done.
const TICK: Duration = Duration::from_millis(500);

type Errand = Box<dyn FnOnce(&Core) + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Desk {
    Reading,
    /// All that needs only the spool, reading too.
    Writing,
    Keeping,
}

#[derive(Default)]
pub(crate) struct Errands {
    state: Mutex<State>,
    /// By desk.
    arrived: [Condvar; 3],
    finished: Condvar,
}

#[derive(Default)]
struct State {
    waiting: [VecDeque<Errand>; 3],
    postponed: Vec<(Desk, Errand)>,
    running: usize,
    is_closed: bool,
}

impl Errands {
    pub(crate) fn send(&self, desk: Desk, errand: impl FnOnce(&Core) + Send + 'static) {
        self.state.lock().waiting[desk as usize].push_back(Box::new(errand));
        self.arrived[desk as usize].notify_one();
    }

    /// For the next tick.
    pub(crate) fn send_later(&self, desk: Desk, errand: impl FnOnce(&Core) + Send + 'static) {
        self.state.lock().postponed.push((desk, Box::new(errand)));
    }

    /// Waits for the errands that are running, and starts no more.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.arrived.iter().for_each(|arrived| _ = arrived.notify_all());
        self.finished.wait_while(&mut state, |state| state.running > 0);
    }

    /// Runs one errand, and tells whether there was one.
    pub(crate) fn step(&self, core: &Core, desk: Desk) -> bool {
        let mut state = self.state.lock();
        let is_open = !state.is_closed;
        let Some(errand) = state.waiting[desk as usize].pop_front_if(|_| is_open) else { return false };
        state.running += 1;
        drop(state);
        let _running = Running(core);
        errand(core);
        true
    }

    /// Tells whether the desk is still open.
    fn wait(&self, desk: Desk, until: Option<Instant>) -> bool {
        let (mut state, arrived) = (self.state.lock(), &self.arrived[desk as usize]);
        let is_idle = |state: &mut State| state.waiting[desk as usize].is_empty() && !state.is_closed;
        match until {
            Some(until) => _ = arrived.wait_while_until(&mut state, is_idle, until),
            None => arrived.wait_while(&mut state, is_idle),
        }
        !state.is_closed
    }
}

/// Ends an errand, even one that panics: a queue would wait for that for ever.
struct Running<'a>(&'a Core);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.log.fail("a paging thread has panicked".into());
        }
        self.0.errands.state.lock().running -= 1;
        self.0.errands.finished.notify_all();
    }
}

/// Blocks on behalf of queues and connections. Give each one's [`Pager::run`] a thread of its own.
pub struct Pager {
    core: Arc<Core>,
    desk: Desk,
}

impl Engine {
    pub fn pagers(&self) -> Vec<Pager> {
        let all = [Desk::Writing, Desk::Reading, Desk::Reading, Desk::Keeping];
        let desks = all.into_iter().filter(|_| self.0.can_page);
        desks.map(|desk| Pager { core: Arc::clone(&self.0), desk }).collect()
    }
}

impl Core {
    fn stop_if_fatal(&self, outcome: Result<(), StoreError>) {
        unless_passing(outcome).unwrap_or_else(|error| self.log.fail(error));
    }
}

impl Pager {
    /// Returns once the [`Committer`](crate::Committer) has stopped.
    pub fn run(self) {
        let mut next_tick = (self.desk == Desk::Writing).then(Instant::now);
        while self.core.errands.wait(self.desk, next_tick) {
            if next_tick.is_some_and(|time| time <= Instant::now()) {
                self.tick();
                next_tick = Some(Instant::now() + TICK);
            }
            self.step();
        }
    }

    /// Runs one errand without waiting for it to come, and tells whether there was one.
    pub fn step(&self) -> bool {
        self.core.errands.step(&self.core, self.desk)
    }

    /// Sends out the chores, and again whatever has been postponed.
    pub fn tick(&self) {
        let errands = &self.core.errands;
        errands.send(Desk::Writing, |core| {
            core.outage.tick();
            core.stop_if_fatal(core.archive.tidy_spool());
            core.measure_disk();
            core.uploads.fail_all_if_short(core);
            core.squeeze();
        });
        if errands.state.lock().waiting[Desk::Keeping as usize].is_empty() {
            errands.send(Desk::Keeping, |core| core.stop_if_fatal(core.archive.tidy()));
        }
        let postponed = std::mem::take(&mut errands.state.lock().postponed);
        postponed.into_iter().for_each(|(desk, errand)| errands.send(desk, errand));
    }
}
