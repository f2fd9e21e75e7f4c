//! Crossdock's exchanges, queues, transactions and timers. It knows no protocol, no socket and no file.
//!
//! Locks are taken in this order: one of a virtual host's registries (branches, clients, subscribing), its topology,
//! one queue, and then any of the small ones that lead nowhere else (the log, the timers, a blob, a gauge, a mailbox).
//!
//! This crate is internal to Crossdock, and promises no stable interface.

pub mod access;
pub mod admin;
mod clock;
mod connection;
mod deliveries;
mod engine;
mod errands;
mod errors;
mod filters;
mod hooks;
mod host;
mod locks;
mod log;
mod mailbox;
mod name_pattern;
pub mod parts;
mod producers;
mod queue;
mod recovery;
mod resources;
pub mod roster;
mod routing;
mod settings;
mod sparse_deque;
pub mod store;
#[cfg(test)]
mod tests;
mod timers;
mod timetable;
pub mod trace;
mod wildcard;
mod work;
mod xa;

pub use clock::{Clock, SystemClock};
pub use connection::Connection;
pub use deliveries::{Delivered, Deliveries};
pub use engine::{Engine, Options};
pub use errands::Pager;
pub use hooks::{Authenticator, Caller, GUEST, Interceptor, Peer, Verdict, Via};
pub use log::Committer;
pub use name_pattern::{NamePattern, split_look_ahead};
pub use queue::SCHEDULE;
pub use resources::Alarm;
pub use settings::{InvalidArgument, QueueRule};
