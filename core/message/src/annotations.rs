//! What the broker knows about a message without decoding it.
//!
//! Stores keep [`Extras`] by its serde names, so a field may be added but never renamed.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{History, MAX_NAME_BYTES, Name, Parcel, Schedule, Table, Timestamp};

/// A codec fills these in from what the producer sent, except where a field says that the engine does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotations {
    /// Empty for the default exchange, where the routing key names a queue.
    pub exchange: Name,
    pub routing_key: Name,
    pub persistent: bool,
    pub priority: Option<u8>,
    /// Set by the engine.
    pub identity: Identity,
    /// When the message was sent or last dead-lettered. Set by the engine.
    pub received_at: Timestamp,
    /// Boxed, because most messages have none.
    pub extras: Option<Box<Extras>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    /// Counted from `received_at`. Dead-lettering clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_to_live: Option<Duration>,
    /// Dead-lettering clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// More routing keys, which consumers see in the `CC` header.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copy_keys: Vec<Name>,
    /// More routing keys, which consumers never see.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blind_copy_keys: Vec<Name>,
    /// Who the producer says that it is. The engine refuses the message if that is not who logged in.
    #[serde(skip)]
    pub claimed_user: Option<Name>,
    /// Set by the engine once it has dead-lettered the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    /// The engine removes it when the message is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Box<Schedule>>,
    /// Set by the engine once a scheduled message is due: its `x-delay` in milliseconds, or 0 if it had none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_delay: Option<i64>,
    /// A queue delivers the messages of one group in order, to one consumer at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Name>,
    /// The group's next message may go to another consumer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ends_group: bool,
    /// A digest of the id by which queues recognise a resend. Dead-lettering clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate_id: Option<u128>,
    /// Set by interceptors. They replace any of the same names.
    #[serde(skip_serializing_if = "Table::is_empty")]
    pub added_headers: Table,
    /// Set by the engine while the message goes from one engine to another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parcel: Option<Box<Parcel>>,
}

static NO_EXTRAS: Extras = Extras {
    time_to_live: None,
    expires_at: None,
    copy_keys: Vec::new(),
    blind_copy_keys: Vec::new(),
    claimed_user: None,
    history: None,
    schedule: None,
    served_delay: None,
    group: None,
    ends_group: false,
    duplicate_id: None,
    added_headers: Table::new(),
    parcel: None,
};

impl Extras {
    /// Takes every key to be as long as it may be, which is quicker than adding them up.
    pub(crate) fn weight(&self) -> usize {
        let deaths = self.history.iter().flat_map(History::deaths).map(|death| 1 + death.routing_keys.len());
        let keys = self.copy_keys.len() + self.blind_copy_keys.len() + deaths.sum::<usize>() + self.added_headers.len();
        let schedule = self.schedule.as_deref().map_or(0, size_of_val);
        size_of::<Self>() + schedule + keys * (size_of::<Name>() + MAX_NAME_BYTES)
    }
}

impl Annotations {
    pub fn new(exchange: impl Into<Name>, routing_key: impl Into<Name>) -> Self {
        Self { exchange: exchange.into(), routing_key: routing_key.into(), ..Self::default() }
    }

    pub fn extras(&self) -> &Extras {
        self.extras.as_deref().unwrap_or(&NO_EXTRAS)
    }

    pub fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn routing_keys(&self) -> impl Iterator<Item = &Name> {
        let extras = self.extras();
        std::iter::once(&self.routing_key).chain(&extras.copy_keys).chain(&extras.blind_copy_keys)
    }

    /// The earlier of the message's two kinds of expiry.
    pub fn expiry(&self) -> Option<Timestamp> {
        let extras = self.extras.as_deref()?;
        extras.time_to_live.map(|lifetime| self.received_at + lifetime).into_iter().chain(extras.expires_at).min()
    }
}

/// The broker's own id for a message, which stays the same through redeliveries and restarts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// A random number that stands for the producer's connection.
    pub origin: u64,
    pub sequence: u64,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.origin, self.sequence)
    }
}

impl FromStr for Identity {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (origin, sequence) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self { origin: u64::from_str_radix(origin, 16)?, sequence: sequence.parse()? })
    }
}
