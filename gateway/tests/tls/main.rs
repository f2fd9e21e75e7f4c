//! TLS and QUIC on the real binary: every listener, client certificates, reloading, and mistakes in the settings.

mod authority;
mod clients;
mod listeners;
mod mistakes;
mod native;
mod quic;
mod reloading;
#[path = "../support/mod.rs"]
mod support;
mod web_transport;
