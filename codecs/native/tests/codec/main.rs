//! The native protocol's two ends, joined by bytes, with the test in the engine's place.

mod bytes_on_the_wire;
mod credit;
mod fixture;
mod garbage;
mod large_bodies;
mod lifecycle;
mod messages;
mod round_trips;
#[path = "../../../test_splits.rs"]
mod test_splits;
#[path = "../../../test_spool.rs"]
mod test_spool;
