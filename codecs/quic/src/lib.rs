//! QUIC as a transport for Crossdock's protocols, on quinn.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

mod endpoint;
mod frame;
mod lane;
mod sessions;
mod woken;

pub use endpoint::{ALPN_NATIVE, ALPN_STOMP, Rebinder, connect, listen, server_config};
pub use sessions::Sessions;
