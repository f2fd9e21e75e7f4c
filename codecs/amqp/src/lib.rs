//! AMQP 0-9-1 for Crossdock, as RabbitMQ 4 speaks it, without I/O.
//!
//! [`Amqp`] turns one connection's bytes into session commands, and events into bytes. It only translates: routing and
//! every rule about queues belong to the engine. A channel is a session, and a delivery's id is its delivery tag.
//!
//! The frames that every message needs are read and written by hand, borrowing from the input. All other methods go
//! through `amq-protocol`.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

mod channel;
mod connection;
mod content;
mod fault;
mod format;
mod frame;
mod handshake;
mod method;
mod peer;
mod properties;
mod reader;
mod table;

pub use connection::Amqp;
pub use format::FORMAT;
