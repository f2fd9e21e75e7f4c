//! The numbers by which a codec and the engine refer to the same things.

use crossdock_message::Name;
use serde::{Deserialize, Serialize};

/// Chosen by the codec, and free for reuse once its [`Close`](crate::Command::Close) has been answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId(pub u32);

impl SessionId {
    /// Stands for the connection itself. It is always open, and takes only the commands that say so.
    pub const CONNECTION: Self = Self(0);
}

/// Chosen by the codec, and handed back unread in the answer. It need not be unique.
///
/// Bit 62 is kept for a cluster's node, which has requests of its own among the codec's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId(pub u64);

/// Chosen by the codec, and unique among the session's consumers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConsumerId(pub u32);

/// Chosen by the codec. A transaction begins with the first use of its id, which is free again once it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TransactionId(pub u32);

/// Chosen by the codec, and unique among the session's unfinished uploads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UploadId(pub u32);

/// Counts a session's deliveries from 1 without gaps.
///
/// It means nothing outside its session and is never reused there, so a stale acknowledgement cannot remove another
/// message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeliveryId(pub u64);

/// A random number that a client keeps secret, and gives on each of its connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClientKey(pub u128);

/// A random number that stands for one session of a client's, through all its reconnections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProducerId(pub u128);

/// `prefix` and 32 characters that nobody can guess.
pub fn unique_name(prefix: &str) -> Name {
    format!("{prefix}{}", uuid::Uuid::new_v4().simple()).into()
}
