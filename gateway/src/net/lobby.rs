//! Bounds the strangers: connections that have yet to log in.
//!
//! When the lobby is full, the one that has waited longest makes way. So those who never log in can neither take all the
//! memory and descriptors, nor keep others out until their time is up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::descriptors;

const MAX_STRANGERS: usize = 2048;
/// Newcomers wait rather than cut off a stranger younger than this, so that a rush of real clients gets through.
const GRACE: Duration = Duration::from_secs(2);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Lobby(Mutex<Strangers>);

#[derive(Default)]
struct Strangers {
    last_number: u64,
    by_number: BTreeMap<u64, Stranger>,
}

struct Stranger {
    since: Instant,
    tasks: Vec<AbortHandle>,
}

/// When a connection came, and its place in the lobby. That is free again once every clone is gone.
#[derive(Clone)]
pub(crate) struct Arrival {
    pub(super) at: Instant,
    /// It has taken a descriptor that no client may keep.
    pub(super) must_be_node: bool,
    place: Option<Arc<Place>>,
}

struct Place {
    lobby: Arc<Lobby>,
    number: u64,
    is_admitted: Arc<AtomicBool>,
}

fn capacity() -> usize {
    (descriptors::limit() / 4).clamp(1, MAX_STRANGERS)
}

impl Lobby {
    /// Returns once there is a place, or a stranger that has had its chance.
    pub(super) async fn wait_for_room(&self) {
        while !self.has_room() {
            sleep(LOOK_AGAIN_AFTER).await;
        }
    }

    fn has_room(&self) -> bool {
        let (capacity, strangers) = (capacity(), &self.0.lock().by_number);
        strangers.len() < capacity || strangers.values().next().is_some_and(|first| first.since.elapsed() >= GRACE)
    }

    pub(super) fn enter(self: &Arc<Self>, at: Instant) -> Arrival {
        let (capacity, mut strangers) = (capacity(), self.0.lock());
        let displaced = if strangers.by_number.len() >= capacity { strangers.by_number.pop_first() } else { None };
        strangers.last_number += 1;
        let number = strangers.last_number;
        strangers.by_number.insert(number, Stranger { since: at, tasks: Vec::new() });
        drop(strangers);
        if let Some((_, stranger)) = displaced {
            tracing::info!(capacity, "too many connections have yet to log in, so the oldest is cut off");
            stranger.tasks.iter().for_each(AbortHandle::abort);
        }
        let place = Some(Arc::new(Place { lobby: Arc::clone(self), number, is_admitted: Arc::default() }));
        Arrival { at, must_be_node: false, place }
    }
}

impl Arrival {
    /// For a connection that is trusted, or that something else bounds.
    pub(super) fn exempt() -> Self {
        Self { at: Instant::now(), must_be_node: false, place: None }
    }

    /// For one more stream of the same connection, which has its own time to log in.
    pub(super) fn renewed(&self) -> Self {
        Self { at: Instant::now(), ..self.clone() }
    }

    /// Ends `task` if the connection has to make way, or already has had to.
    pub(super) fn watch(&self, task: AbortHandle) {
        let Some(place) = &self.place else { return };
        let mut strangers = place.lobby.0.lock();
        if let Some(stranger) = strangers.by_number.get_mut(&place.number) {
            stranger.tasks.retain(|task| !task.is_finished());
            return stranger.tasks.push(task);
        }
        drop(strangers);
        if !place.is_admitted.load(Relaxed) {
            task.abort();
        }
    }

    /// Is set once the connection is no stranger.
    pub(super) fn admission(&self) -> Arc<AtomicBool> {
        self.place.as_ref().map_or_else(|| Arc::new(true.into()), |place| Arc::clone(&place.is_admitted))
    }

    /// The connection is no stranger any more.
    pub(crate) fn admit(&self) {
        if let Some(place) = self.place.as_ref().filter(|place| !place.is_admitted.swap(true, Relaxed)) {
            place.vacate();
        }
    }
}

impl Place {
    fn vacate(&self) {
        let stranger = self.lobby.0.lock().by_number.remove(&self.number);
        // Not under the lock: this may be the last hold on a task, and so on another place.
        drop(stranger);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if !self.is_admitted.load(Relaxed) {
            self.vacate();
        }
    }
}
