//! Durable state as a log of records.
//!
//! Records name ids that are never reused, so replaying them never routes. A store understands just enough to forget
//! what is dead; it never reads a [`Definition`] or a message.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::sync::Arc;

use crossdock_message::{Message, Name, Timestamp};
use crossdock_session::{Binding, ExchangeSpec, Outcome, QueueSpec, Xid};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// Names a [`Definition`]. Ids are not defined in order, but whatever a definition depends on has a lower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId(pub u64);

/// Numbers stored messages consecutively in log order, which is also their order in each queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MessageId(pub NonZeroU64);

impl MessageId {
    /// For a number that was a message's id.
    pub fn of(number: u64) -> Self {
        Self(NonZeroU64::new(number).expect("messages are numbered from 1"))
    }

    pub fn get(self) -> u64 {
        self.0.get()
    }
}

/// Stores keep these by their serde names, so a variant or a field may be added but never renamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Definition {
    Exchange {
        host: Name,
        spec: ExchangeSpec,
    },
    Queue {
        host: Name,
        spec: QueueSpec,
    },
    Binding {
        host: Name,
        binding: Binding,
    },
    /// The queue in which a virtual host's scheduled messages wait.
    Schedule {
        host: Name,
    },
    /// One id in a queue's window of duplicate ids.
    DuplicateId {
        queue: u64,
        digest: u128,
    },
    /// Defined again in each batch that has messages of the producer's.
    Producer {
        host: Name,
        id: u128,
        mark: Mark,
    },
    /// A prepared XA branch. It holds its messages as a queue does, and `sends` lists the queues that each is for.
    Branch {
        host: Name,
        xid: Xid,
        /// Who started it. With none, only an administrator can decide it.
        #[serde(default, skip_serializing_if = "str::is_empty")]
        user: Name,
        sends: Vec<Vec<u64>>,
        settled: Vec<Settlement>,
    },
    Access(crate::access::Stored),
    Admin(crate::admin::Stored),
    Page(PageSummary),
    /// The messages below this id have been through a crash, so any of them may have been delivered.
    Crash {
        next_message: u64,
    },
    /// The store holds only a part of the export with this id.
    Import {
        export: u128,
    },
    /// How far a cluster's node has applied its log, in the cluster's own encoding.
    Replica {
        position: Vec<u8>,
    },
    /// The last parcels that the first engine has taken from a further one.
    Receipt {
        engine: u8,
        parcels: Vec<u64>,
    },
}

/// All that a queue must know of some of its messages to start without reading them.
///
/// It is only a hint. It may lag behind the queue, and counts only while the queue still refers to every one of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageSummary {
    pub queue: u64,
    pub lane: u8,
    /// The queue's highest and default priorities, which decided the lane.
    pub priorities: [u8; 2],
    pub messages: RoaringTreemap,
    pub tally: PageTally,
}

/// The times may be too early, and never too late.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageTally {
    /// Of the bodies.
    pub bytes: u64,
    /// About the memory that the messages would take.
    pub weight: u64,
    pub first_arrival: Timestamp,
    /// By the messages' own lifetimes.
    pub first_expiry: Timestamp,
}

/// A producer's requests up to `last` have taken effect, except the `failed`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub last: u64,
    pub failed: VecDeque<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settlement {
    pub queue: u64,
    pub message: NonZeroU64,
    pub outcome: Outcome,
}

/// What has happened to a message in one queue, once it has been delivered and has come back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub attempts: u32,
    /// When it may be delivered again. The default is at once.
    pub not_before: Timestamp,
}

/// A record that names a queue or a message that is not there is no error: it lost a race with a removal, and
/// changes nothing.
#[derive(Clone, Debug)]
pub enum Record {
    /// Replaces any definition with that id.
    Define { id: ObjectId, definition: Arc<Definition> },
    /// Removes a definition, and with a queue its references to messages.
    Remove { id: ObjectId },
    /// One copy of the message, and a reference to it in each queue that is defined.
    Enqueue { id: MessageId, message: Message, queues: Arc<[ObjectId]> },
    /// Replaces a reference's progress, unless that already has more attempts.
    Progress { queue: ObjectId, id: MessageId, progress: Progress },
    /// Removes a reference. A message is dead when it has none left.
    Settle { queue: ObjectId, id: MessageId },
    /// Settles many.
    Purge { queue: ObjectId, ids: Arc<RoaringTreemap> },
    /// Every id below these counts as used.
    Reserve { next_object: ObjectId, next_message: MessageId },
}
