//! Exchanges, and the sets of queues that they choose.

mod exchange;
mod headers;
mod targets;
mod trie;

pub(crate) use exchange::{Exchange, Link, LinkEnd, Probe};
pub(crate) use targets::Targets;
