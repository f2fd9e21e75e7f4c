//! What operators are shown. Every count is current, apart from those of a clustered queue's other parts, and
//! totals run from the broker's start.

use std::ops::{Add, Sub};
use std::time::Duration;

use crossdock_message::{Message, Name, Table, Timestamp};
use crossdock_session::{ExchangeSpec, QueueSpec, Xid};
use serde::{Deserialize, Serialize};

/// Stores keep this by its serde names, so a field may be added but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostSpec {
    pub name: Name,
    pub description: String,
    pub tags: Vec<Name>,
}

/// Stores keep this by its serde names, so a field may be added but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    pub host: Name,
    pub name: Name,
    /// A regular expression on names.
    pub pattern: String,
    /// `all`, `queues`, `classic_queues`, `quorum_queues` or `exchanges`.
    pub apply_to: Name,
    pub priority: i64,
    /// Arguments, without their `x-`.
    pub definition: Table,
}

#[derive(Clone, Debug)]
pub struct QueueView {
    pub host: Name,
    pub spec: QueueSpec,
    pub policy: Option<Name>,
    pub counts: QueueCounts,
}

/// Cheap to take for every queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueCounts {
    /// Tells the queue from an earlier one of its name.
    pub id: u64,
    pub ready: u64,
    pub ready_bytes: u64,
    /// Ready, and not in memory.
    pub paged: u64,
    /// Waiting to be redelivered.
    pub delayed: u64,
    /// With consumers, or on the way to them.
    pub unacknowledged: u64,
    pub consumers: u64,
    pub memory: u64,
    pub is_paused: bool,
    /// Of the oldest message that waits.
    pub oldest_age: Option<Duration>,
    pub totals: Totals,
}

impl QueueCounts {
    pub(crate) fn total(&self) -> u64 {
        self.ready + self.delayed + self.unacknowledged
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub published: u64,
    pub delivered: u64,
    /// Also by a consumer that needs no acknowledgements.
    pub acknowledged: u64,
    pub redelivered: u64,
    /// Rejected, expired, over a length limit or out of attempts, whether or not another queue took them.
    pub dead_lettered: u64,
    pub expired: u64,
    pub duplicates: u64,
}

impl Totals {
    fn join(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            published: by(self.published, other.published),
            delivered: by(self.delivered, other.delivered),
            acknowledged: by(self.acknowledged, other.acknowledged),
            redelivered: by(self.redelivered, other.redelivered),
            dead_lettered: by(self.dead_lettered, other.dead_lettered),
            expired: by(self.expired, other.expired),
            duplicates: by(self.duplicates, other.duplicates),
        }
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.join(other, u64::saturating_add)
    }
}

impl Sub for Totals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.join(other, u64::saturating_sub)
    }
}

#[derive(Clone, Debug)]
pub struct SubscriptionView {
    /// Its JMS name, or else that of its queue.
    pub name: Name,
    pub client_id: Option<Name>,
    /// The first, if it has several.
    pub topic: Name,
    pub selector: Option<String>,
    pub queue: Name,
    pub counts: QueueCounts,
}

#[derive(Clone, Debug)]
pub struct ExchangeView {
    pub host: Name,
    pub spec: ExchangeSpec,
    pub policy: Option<Name>,
    /// Messages that clients have sent to it, and how many of those no queue took.
    pub published: u64,
    pub unroutable: u64,
}

/// Which of a queue's waiting messages. The default is all.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub selector: Option<String>,
    /// Messages' identities, as text.
    pub ids: Option<Vec<String>>,
    pub limit: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct WaitingMessage {
    pub message: Message,
    pub attempts: u32,
    pub redelivered: bool,
    /// When it is due, if it is scheduled or waits to be redelivered.
    pub not_before: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Delete,
    /// To a queue that exists.
    Move(Name),
    /// Each to the queue in which it last died, with fresh attempts.
    Replay,
}

#[derive(Clone, Debug, Default)]
pub struct Acted {
    pub done: u64,
    /// Chosen, but left where they were.
    pub skipped: u64,
    /// Why the first of those was.
    pub cause: Option<String>,
}

#[derive(Clone, Debug)]
pub struct BranchView {
    pub xid: Xid,
    pub user: Name,
    pub sends: u64,
    pub settlements: u64,
}
