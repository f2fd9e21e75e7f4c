//! Relieves memory by paging whichever queues hold the most. A busy queue pages itself; this is for the others.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::engine::Core;
use crate::errands::Desk;

#[derive(Default)]
pub(crate) struct Squeezer {
    /// Stays set after a squeeze that was in vain, which leaves the next to the pagers' tick.
    is_asked: AtomicBool,
}

impl Core {
    #[inline]
    pub(crate) fn squeeze_soon_if_pressed(&self) {
        if self.can_page && self.memory.is_pressed() && !self.squeezer.is_asked.swap(true, Ordering::Relaxed) {
            self.errands.send(Desk::Writing, Core::squeeze);
        }
    }

    pub(crate) fn squeeze(&self) {
        if self.can_page && self.memory.is_pressed() {
            let hosts = self.all_hosts();
            let mut queues: Vec<_> = hosts.iter().flat_map(|host| host.queues_and_schedule()).collect();
            // Ties go by id rather than by hash, so that a simulation can be repeated.
            queues.sort_by_cached_key(|queue| (Reverse(queue.waiting_weight()), queue.id));
            queues.iter().take_while(|_| !self.memory.is_relieved()).for_each(|queue| queue.squeeze(self));
        }
        self.squeezer.is_asked.store(self.memory.is_pressed(), Ordering::Relaxed);
    }
}
