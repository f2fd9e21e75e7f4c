//! QUIC as a transport for Crossdock's protocols, on quinn.
//!
//! This crate is internal to Crossdock, and promises no stable interface.

mod endpoint;
mod frame;
mod lane;
mod sessions;
mod web_transport;
mod woken;

pub use endpoint::{
    ALPN_NATIVE, ALPN_STOMP, ALPN_WEB_TRANSPORT, Rebinder, chooses_web_transport, connect, listen, server_config,
    widen_window,
};
pub use sessions::Sessions;
pub use web_transport::accept_web_transport;
