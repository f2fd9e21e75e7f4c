//! Exchanges, and the sets of queues that they choose.

mod exchange;
mod headers;
mod link;
mod targets;
mod trie;

pub(crate) use exchange::Exchange;
pub(crate) use link::{Link, LinkEnd, Query};
pub(crate) use targets::Targets;
pub(crate) use trie::Trie;
