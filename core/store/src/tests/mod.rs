//! The stores' tests. They live inside the crate so that they can shrink segments and swap the disk.

mod conformance;
mod crash;
mod fixtures;
mod folder;
mod golden;
mod recovery;
mod simulated;
mod upkeep;
