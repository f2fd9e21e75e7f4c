//! What a broker tells a client.

use crossdock_message::{Message, Name};
use serde::{Deserialize, Serialize};

use crate::{ConsumerId, DeliveryId, Error, RequestId, SessionId, Xid};

#[derive(Debug)]
pub struct Event {
    pub session: SessionId,
    pub kind: EventKind,
}

/// What a broker may be short of.
pub const SHORTAGES: [&str; 3] = ["low on disk", "low on memory", "a queue is full"];

#[derive(Debug)]
pub enum EventKind {
    Reply(RequestId, Reply),
    Delivery(ConsumerId, Delivery),
    /// The broker has ended the consumer, because its queue was deleted.
    Cancelled(ConsumerId),
    /// A browser has been shown everything, and has ended.
    BrowseEnded(ConsumerId),
    /// The consumer has no credit left after a drain.
    Drained(ConsumerId),
    /// For the connection: it has sent while the broker is short of something, and its sends wait or are
    /// refused until `Unblocked`.
    Blocked(&'static str),
    Unblocked,
    /// There may be something for a consumer with [`further_parts`](crate::Consume::further_parts), which has no
    /// credit. It is said once after each grant.
    Starved(ConsumerId),
    /// For the connection: what it has been told by `Parts` may no longer hold.
    Relocated,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Queue {
        ready: u64,
        consumers: u32,
        /// How many resends the queue has recognised and left out since the broker started.
        duplicates: u64,
    },
    /// How many ready messages a purge or a deletion removed.
    Removed(u64),
    #[serde(skip)]
    Fetched {
        delivery: Delivery,
        remaining: u64,
    },
    Empty,
    /// Empty at the end of the body.
    Chunk(Vec<u8>),
    /// The producer's requests up to `last` have taken effect, except the `failed`. None after it has.
    Resumed {
        last: RequestId,
        failed: Vec<RequestId>,
    },
    /// A branch that is `read_only` had no work, and is over.
    Prepared {
        read_only: bool,
    },
    /// The branches that are prepared. A virtual host has at most 10,000.
    InDoubt(Vec<Xid>),
    Parts(Box<Parts>),
    /// No queue took a mandatory message.
    #[serde(skip)]
    Returned(Message),
    /// The disk is nearly full. Or a full queue did not take the message, though others may have. The session goes on.
    Refused(Error),
    Failed(Error),
}

/// Where a clustered queue is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parts {
    /// The connection's, by its real name.
    pub virtual_host: Name,
    /// It has a part on the engines from 1 to this.
    pub further: u8,
    /// Further engines check no rights, so nothing may be sent to them without this.
    pub may_send: bool,
}

#[derive(Debug)]
pub struct Delivery {
    pub id: DeliveryId,
    pub message: Message,
    /// A consumer may have seen the message before.
    pub redelivered: bool,
    /// How many earlier deliveries from this queue have counted as attempts.
    pub attempts: u32,
    /// The queue acts on `attempts`, so a protocol that would not otherwise show them should.
    pub attempts_matter: bool,
    /// If not 0, the message comes without its body of this many bytes, which [`Read`](crate::Command::Read) gives.
    pub withheld: u64,
}
