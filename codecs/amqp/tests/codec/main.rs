//! The codec between a client that `amq-protocol` plays and an engine that each test scripts.

mod channels;
mod connection;
mod content;
mod fixture;
mod fuzz;
mod jms;
mod large_bodies;
mod publishing;
#[path = "../../../test_splits.rs"]
mod test_splits;
#[path = "../../../test_spool.rs"]
mod test_spool;
