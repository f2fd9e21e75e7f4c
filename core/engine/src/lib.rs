//! Crossdock's exchanges, queues, transactions and timers. It knows no protocol, no socket and no file.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

pub mod store;
