//! Finds the present and future queues whose names fit a wildcard consumer's patterns.

use std::sync::Arc;

use crossdock_message::Name;
use foldhash::HashMap;

use super::{Topology, VirtualHost};
use crate::locks::{Mutex, RwLockWriteGuard};
use crate::mailbox::{Address, Mailbox};
use crate::queue::Queue;
use crate::routing::Trie;

/// Watches for as long as it is kept.
pub(crate) struct Watch {
    patterns: Trie<()>,
    mailbox: Arc<Mailbox>,
    address: Address,
    found: Mutex<HashMap<Name, Arc<Queue>>>,
}

impl Watch {
    /// The queues that have appeared since the last call.
    pub(crate) fn take_found(&self) -> Vec<Arc<Queue>> {
        std::mem::take(&mut *self.found.lock()).into_values().collect()
    }

    /// Tells whether that is the first that awaits collection.
    fn consider(&self, queue: &Arc<Queue>) -> bool {
        let mut fits = false;
        self.patterns.for_each_match(&queue.name, |()| fits = true);
        let mut found = self.found.lock();
        fits && !queue.is_private && found.insert(queue.name.clone(), Arc::clone(queue)).is_none() && found.len() == 1
    }
}

impl VirtualHost {
    /// `address` is announced when there is more for [`Watch::take_found`] than there is from the start.
    pub(crate) fn watch(&self, patterns: &[Name], mailbox: Arc<Mailbox>, address: Address) -> Arc<Watch> {
        let mut watch = Watch { patterns: Trie::default(), mailbox, address, found: Mutex::default() };
        patterns.iter().for_each(|pattern| *watch.patterns.entry(pattern) = ());
        let (watch, mut topology) = (Arc::new(watch), self.topology.write());
        topology.watches.retain(|other| other.strong_count() > 0);
        topology.watches.push(Arc::downgrade(&watch));
        for queue in RwLockWriteGuard::downgrade(topology).queues.values() {
            watch.consider(queue);
        }
        watch
    }
}

impl Topology {
    pub(super) fn tell_watches_of(&self, queue: &Arc<Queue>) {
        for watch in self.watches.iter().filter_map(|watch| watch.upgrade()).filter(|watch| watch.consider(queue)) {
            watch.mailbox.announce(watch.address);
        }
    }

    pub(super) fn withdraw_from_watches(&self, queue: &Queue) {
        for watch in self.watches.iter().filter_map(|watch| watch.upgrade()) {
            watch.found.lock().remove(&queue.name);
        }
    }
}
