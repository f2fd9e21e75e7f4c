//! Clustered queues, which have a part on each of a cluster's engines.
//!
//! The first engine has the queue itself: its rights, bindings and dead letters, and a place for every consumer.
//! Further engines have only parts. The [`Steward`] goes round them with [`Orders`], and each answers with a
//! [`Report`]. Whatever must move to the first engine comes with that, as parcels.
//!
//! A message is never in two queues: a part puts it in its engine's outbox in one batch, and the first engine stores
//! it in one batch with its parcel's id, by which it knows one that is offered again.

pub(crate) mod consulting;
mod further;
mod rounds;
mod steward;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use crossdock_message::{Message, Name};
use crossdock_session::QueueSpec;
pub(crate) use further::{GATHERED, OUTBOX, Outbox, PART_OF};
use rounds::Rounds;
use serde::{Deserialize, Serialize};
pub use steward::{Round, Steward};

use crate::admin::{Policy, QueueCounts};
use crate::locks::Mutex;
use crate::mailbox::{Mailbox, Waiters};
use crate::queue::Queue;
use crate::settings::Load;
use crate::store::ObjectId;

/// What the first engine tells a further one. Orders may arrive twice, or late.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    parts: Vec<PartOrder>,
    /// All those of the parts' virtual hosts.
    policies: Vec<Policy>,
    /// Queues whose deletion is durable.
    deleted: Vec<PartName>,
    /// Parcels that the first engine has made durable.
    received: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PartOrder {
    host: Name,
    id: u64,
    spec: QueueSpec,
    wish: Wish,
}

/// What a queue wants of its parts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Wish {
    pub(crate) pause: bool,
    pub(crate) purge: bool,
    pub(crate) gather: bool,
    /// What is left of its length limit, if it has one. Gathering more would make it drop or exceed that.
    pub(crate) room: Option<Load>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PartName {
    host: Name,
    queue: Name,
    /// Of the queue in the first engine.
    id: u64,
}

/// A further engine's answer, once it has made the orders' effects durable.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    parts: Vec<PartReport>,
    /// Its outbox has more than these parcels. No part counts those messages.
    is_behind: bool,
    /// The head of its outbox. They are offered until they are received.
    #[serde(skip)]
    pub parcels: Vec<Message>,
}

#[derive(Debug, Serialize, Deserialize)]
struct PartReport {
    name: PartName,
    /// Its totals are those since the last report.
    counts: QueueCounts,
    purged: u64,
}

/// The first engine's share.
#[derive(Default)]
pub(crate) struct Parts {
    further_engines: AtomicU8,
    /// Those that are clustered, or have been and so still have parts.
    queues: Mutex<BTreeMap<ObjectId, Weak<Queue>>>,
    rounds: Rounds,
    /// For each further engine, the last parcels that were taken from it, and the definition that stores them.
    receipts: Mutex<BTreeMap<u8, (ObjectId, Vec<u64>)>>,
    /// Rises whenever a queue stops being clustered.
    version: AtomicU64,
    /// The connections that have been told where one is.
    informed: Mutex<Waiters>,
}

impl Parts {
    pub(crate) fn further_engines(&self) -> u8 {
        self.further_engines.load(Ordering::Relaxed)
    }

    pub(crate) fn enrol(&self, queue: &Arc<Queue>) {
        self.queues.lock().insert(queue.id, Arc::downgrade(queue));
    }

    pub(crate) fn strike_off(&self, queue: &Queue) {
        self.queues.lock().remove(&queue.id);
    }

    pub(crate) fn queues(&self) -> Vec<Arc<Queue>> {
        self.queues.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// Gives the version, and signals `mailbox` once that changes.
    pub(crate) fn watch(&self, mailbox: &Arc<Mailbox>) -> u64 {
        let mut informed = self.informed.lock();
        informed.add(mailbox);
        self.version()
    }

    pub(crate) fn relocate(&self) {
        // Under the lock, or one that has just seen the new version would be struck off the list.
        let mut informed = self.informed.lock();
        self.version.fetch_add(1, Ordering::Release);
        informed.wake();
    }

    pub(crate) fn restore_receipt(&self, id: ObjectId, engine: u8, parcels: &[u64]) {
        self.receipts.lock().insert(engine, (id, parcels.to_vec()));
    }
}
