//! Exchanges, and the sets of queues that they choose.

mod exchange;
mod headers;
mod link;
mod targets;
mod traffic;
mod trie;

pub(crate) use exchange::{ALTERNATE, Exchange};
pub(crate) use link::{Link, LinkEnd, Query};
pub(crate) use targets::Targets;
pub(crate) use traffic::{Meter, Traffic};
pub(crate) use trie::Trie;

/// Of one message.
pub(crate) const MAX_ROUTING_KEYS: usize = 1024;
