//! The label on a message that is on its way from a part of a clustered queue to the first engine.
//!
//! Stores keep it by its serde names, so a field may be added but never renamed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{DeathReason, Name, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    /// Random. The first engine knows by it what it has already taken.
    pub id: u64,
    pub host: Name,
    pub queue: Name,
    /// In the first engine. It tells the queue from a later one of its name.
    pub queue_id: u64,
    /// Why the part has given the message up. With none, the message is only being gathered.
    pub death: Option<DeathReason>,
    /// If a consumer may have seen it.
    pub attempts: Option<u32>,
    /// The message's own, which must not end it on the way.
    pub time_to_live: Option<Duration>,
    pub expires_at: Option<Timestamp>,
}
