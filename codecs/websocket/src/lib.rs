//! WebSocket as a transport for Crossdock's protocols, on tungstenite.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

mod client;
mod handshake;
mod nonblocking;
mod transport;

pub use client::connect;
pub use handshake::accept;
pub use transport::{Carried, WebSocket};
