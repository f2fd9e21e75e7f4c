//! Bridges between Crossdocks, inside the real binary and alone.

#[allow(dead_code, reason = "only its broker is needed here")]
#[path = "../tls/authority.rs"]
mod authority;
mod command;
mod crossing;
mod failures;
mod fixture;
mod loops;
mod mistakes;
#[path = "../support/mod.rs"]
mod support;
