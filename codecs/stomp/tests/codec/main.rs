//! The codec between a scripted client and a scripted engine.

mod client_side;
mod fixture;
mod framing;
mod jms;
mod large_bodies;
mod lifecycle;
mod messages;
mod subscriptions;
#[path = "../../../test_splits.rs"]
mod test_splits;
#[path = "../../../test_spool.rs"]
mod test_spool;
