//! When a message is to be routed, if not at once.
//!
//! Stores keep this by its serde names, so a field may be added but never renamed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Name, Timestamp};

/// A round starts at `not_before` or now, or with `cron` at each of its times. Its first delivery is `delay` later,
/// and `repeats` more follow at intervals of `period`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    pub not_before: Timestamp,
    pub cron: Option<Name>,
    pub delay: Duration,
    pub period: Duration,
    /// -1 is for ever.
    pub repeats: i64,
    /// The delay came in `x-delay`, which consumers get back negated.
    pub by_x_delay: bool,

    /// The next delivery. Set by the engine, as are the fields below.
    pub due: Timestamp,
    /// How many deliveries of this round have been made.
    pub delivered: i64,
    /// It is back in the schedule rather than newly sent, so it is no duplicate of itself.
    pub is_admitted: bool,
    /// Who sent the message, for bindings that leave out a client's own messages.
    pub sender: Name,
}
