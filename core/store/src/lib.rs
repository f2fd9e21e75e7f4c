//! Crossdock's stores, and the tools that work on any of them. `docs/storage.md` has their promises and formats.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

// Some of what the stores share has no other user.
#![cfg_attr(not(feature = "sql"), allow(dead_code, unused_imports))]

mod bodies;
mod file_lock;
mod journal;
mod ledger;
mod memory;
mod pieces;
mod record;
#[cfg(feature = "sql")]
mod sql;
#[cfg(test)]
mod tests;
pub mod tools;

pub use journal::{DiskSettings, EntryLog, EntryReader, Journal, JournalError, Notes};
#[doc(hidden)]
pub use journal::{Tuning, disk};
pub use memory::MemoryStore;
pub use pieces::{Packer, Piece, Unpacker};
#[cfg(feature = "sql")]
pub use sql::{NodeName, SqlError, SqlStore, SqlUrl};

/// Every format that a stored message may be in.
pub type Formats = &'static [&'static dyn crossdock_message::Format];
