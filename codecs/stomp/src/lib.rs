//! STOMP 1.0, 1.1 and 1.2 with RabbitMQ's and ActiveMQ's destinations and headers, as a state machine without I/O.
//!
//! `reader` cuts bytes into frames, and `client` hands each to the module for its command, which turns it into
//! requests to the engine. `deliver` and `receipts` turn the engine's events back into frames. `connection` ties these
//! together, from the login to the last word. No rule about queues lives here.
//!
//! [`client_side`] is the other end, with which the bridge talks to other brokers.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

pub mod client_side;

mod client;
mod connection;
mod deliver;
mod escape;
mod fault;
mod format;
mod frame;
mod header;
mod limits;
mod login;
mod queues;
mod reader;
mod receipts;
mod requests;
mod route;
mod send;
mod settings;
mod settle;
mod subscriptions;
mod transactions;
mod translate;

pub use connection::Stomp;
pub use format::FORMAT;
pub use settings::Settings;
