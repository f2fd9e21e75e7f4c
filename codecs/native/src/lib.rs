//! Crossdock's native protocol: a connection's requests and events on a wire, at both of its ends. No I/O.
//!
//! `docs/native-protocol.md` is the specification. [`Native`] is the broker's end and [`ClientCodec`] the client's.
//! Both cut *frames* into *records*, and records into *fields*.
//!
//! This crate is internal to Crossdock, and promises no stable interface. The protocol does.

pub mod relay;

mod broker;
mod client;
mod credit;
mod error;
mod field;
mod frame;
mod properties;
mod reader;
mod record;
mod value;
mod writer;

pub use broker::Native;
pub use broker::admit::admit;
pub use client::{ClientCodec, Incoming};
pub use credit::{SEND_WINDOW, send_cost};
pub use error::ProtocolError;
pub use frame::{HEADER_BYTES, Header, MAX_FRAME_BYTES, MAX_SESSIONS};
pub use properties::{FORMAT, MAX_PROPERTIES_BYTES, encode_properties};
pub use record::greeting::Cluster;
pub use record::request::LentSend;
pub use value::{decode_value, encode_value};

/// The usual port, on TCP and for QUIC.
pub const PORT: u16 = 4747;
pub const TLS_PORT: u16 = 4748;
