//! TCP, TLS and any other stream of bytes as a transport for Crossdock's protocols.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

mod stream;
pub mod tls;

pub use stream::Stream;
