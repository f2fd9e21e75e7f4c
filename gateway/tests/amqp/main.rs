//! AMQP 0-9-1 against the real binary: through lapin as applications use it, and frame by frame.

#[path = "../support/mod.rs"]
mod support;

mod client;
mod features;
mod frames;
mod raw;
mod restarts;
