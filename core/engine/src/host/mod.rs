//! A virtual host: its queues, exchanges and bindings, behind one lock.
//!
//! A change reaches the log before that lock is released, so nothing can refer to an object ahead of its definition.
//! The lock may be held while taking a queue's, never the other way round.

mod bindings;
mod clients;
mod exchanges;
mod lifecycle;
mod policies;
mod queues;
mod quota;
mod route;
mod subscriptions;
#[cfg(test)]
mod tests;
mod views;
mod watch;

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use clients::Clients;
pub(crate) use clients::Owner;
use crossdock_message::Name;
use crossdock_session::Bound;
use foldhash::{HashMap, HashSet};
pub(crate) use quota::QueueCount;
pub(crate) use watch::Watch;

use crate::admin::{HostSpec, Totals};
use crate::engine::Core;
use crate::locks::{Mutex, RwLock, RwLockWriteGuard};
use crate::log::Batch;
use crate::producers::Producers;
use crate::queue::Queue;
use crate::routing::{Exchange, Link, Traffic};
use crate::settings::Policies;
use crate::store::{Definition, ObjectId, Record};
use crate::xa::Branches;

pub(crate) struct VirtualHost {
    pub(crate) name: Name,
    topology: RwLock<Topology>,
    version: AtomicU64,
    pub(crate) producers: Producers,
    pub(crate) branches: Arc<Branches>,
    clients: Mutex<Clients>,
    subscribing: Mutex<()>,
    schedule: OnceLock<Arc<Queue>>,
}

type LinksBySourceAndKey = HashMap<(Name, Name), Vec<Arc<Link>>>;

#[derive(Default)]
struct Topology {
    queues: HashMap<Name, Arc<Queue>>,
    exchanges: HashMap<Name, Exchange>,
    links_to: HashMap<Bound, LinksBySourceAndKey>,
    link_count: usize,
    exclusive_queues: HashMap<Owner, HashSet<Name>>,
    watches: Vec<Weak<Watch>>,
    policies: Policies,
    /// Only a virtual host that an operator has made or described has one.
    record: Option<(ObjectId, HostSpec)>,
    default_traffic: Arc<Traffic>,
    totals_of_deleted: Totals,
    is_deleted: bool,
}

impl VirtualHost {
    pub(crate) fn new(name: Name) -> Self {
        let topology = Topology { exchanges: exchanges::built_in(&name), ..Topology::default() };
        let (version, producers, clients, subscribing, schedule) = <_>::default();
        Self {
            branches: Branches::new(name.clone()),
            name,
            topology: RwLock::new(topology),
            version,
            producers,
            clients,
            subscribing,
            schedule,
        }
    }

    /// Changes whenever a route may have. Read it before routing, to know how long the result holds.
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    fn edit<'a>(&'a self, core: &'a Core) -> Edit<'a> {
        Edit { host: self, core, topology: self.topology.write(), records: Vec::new() }
    }
}

/// One atomic change to the topology.
struct Edit<'a> {
    host: &'a VirtualHost,
    core: &'a Core,
    topology: RwLockWriteGuard<'a, Topology>,
    records: Vec<Record>,
}

impl Edit<'_> {
    fn define(&mut self, id: ObjectId, definition: Definition) {
        self.records.push(Record::Define { id, definition: Arc::new(definition) });
    }
}

impl Deref for Edit<'_> {
    type Target = Topology;

    fn deref(&self) -> &Topology {
        &self.topology
    }
}

impl DerefMut for Edit<'_> {
    fn deref_mut(&mut self) -> &mut Topology {
        &mut self.topology
    }
}

impl Drop for Edit<'_> {
    fn drop(&mut self) {
        self.host.version.fetch_add(1, Ordering::Release);
        self.core.submit(Batch::of(std::mem::take(&mut self.records)));
    }
}
