//! Workers and the blocking client, against a real broker.

mod blocking;
mod fixture;
mod handling;
mod ordering;
mod stopping;
#[path = "../support/mod.rs"]
mod support;
