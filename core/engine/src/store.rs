//! Durable state as a log of records, and what a store must do with it.
//!
//! Records name ids that are never reused, so replaying them never routes. A store understands just enough to forget
//! what is dead; it never reads a [`Definition`] or a message.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::sync::Arc;

use crossdock_message::{Message, Name, Timestamp};
use crossdock_session::{Binding, ExchangeSpec, Outcome, QueueSpec, Xid};
use serde::{Deserialize, Serialize};

/// Names a [`Definition`]. Ids are not defined in order, but whatever a definition depends on has a lower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId(pub u64);

/// Numbers stored messages consecutively in log order, which is also their order in each queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MessageId(pub NonZeroU64);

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recovery {
    /// The store is new, or the last thing done to it was [`Store::close`]. If not, deliveries may have gone out that
    /// no record tells of, so this is false until the next `close`, even if nothing is committed in between.
    pub closed_cleanly: bool,
    /// Above every id that was ever committed, even if its object is long gone.
    pub next_object: ObjectId,
    pub next_message: MessageId,
}

/// Any error from a store stops the broker, which can no longer tell what is durable.
pub type StoreError = Box<dyn std::error::Error + Send + Sync>;

/// Called from one thread, which may block.
pub trait Store: Send {
    /// Called once, first. Replays the shortest log that leads to the present state: each live `Define` by id, then
    /// each live `Progress`, then by id each live `Enqueue`, naming only the queues that still refer to it.
    fn recover(&mut self, apply: &mut dyn FnMut(Record)) -> Result<Recovery, StoreError>;

    /// Returns once the records are durable. After a crash either all of them are there, or none.
    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError>;

    /// Called when nothing has been committed for a moment, and about every second for as long as that lasts.
    fn rest(&mut self) -> Result<(), StoreError>;

    /// Called once, last, at a clean shutdown.
    fn close(&mut self) -> Result<(), StoreError>;
}
