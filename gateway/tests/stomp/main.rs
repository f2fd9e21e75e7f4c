//! STOMP clients against the real binary, over TCP and WebSocket.

#[path = "../support/mod.rs"]
mod support;

mod client;
mod crossing;
mod endings;
mod jms;
mod messaging;
