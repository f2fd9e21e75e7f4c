//! The WebSocket transport for Crossdock's protocols.
