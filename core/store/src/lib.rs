//! Crossdock's journal and memory stores. `docs/storage.md` has their promises and the format on disk.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

mod journal;
mod ledger;
mod memory;
#[cfg(test)]
mod tests;

pub use journal::{Journal, JournalError};
pub use memory::MemoryStore;
