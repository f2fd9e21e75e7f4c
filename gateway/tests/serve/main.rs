//! The command itself: its flags, its configuration, its health checks and how it stops.

mod config;
mod process;
#[path = "../support/mod.rs"]
mod support;
