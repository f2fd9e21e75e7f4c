//! AMQP 1.0 with its JMS mapping, as a state machine without I/O.
//!
//! `connection` opens, splits frames and closes. Each AMQP session is a session of the engine's, whose links are its
//! producers and consumers. `message` keeps what a producer sent and converts it for other protocols. No rule about
//! queues lives here. Comments cite the sections of the OASIS standard.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

pub mod encoding;
pub mod mapping;

mod address;
mod connection;
mod fault;
mod frame;
mod greeting;
mod message;
mod session;
mod terminus;

pub use connection::Amqp1;
pub use greeting::HEADERS;
pub use message::FORMAT;
