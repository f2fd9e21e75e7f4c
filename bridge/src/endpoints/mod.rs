//! The protocols that a bridge speaks by itself.

pub(crate) mod amqp091;
pub(crate) mod amqp10;
pub(crate) mod crossdock;
pub(crate) mod stomp;

/// The most that a source takes in for one message.
const MAX_BODY_BYTES: usize = 512 << 20;

/// For a broker that turns out not to be what its settings claim, and would double messages without a word.
fn detects_no_duplicates(broker: impl std::fmt::Display) -> crate::Failure {
    crate::Failure::Unusable(format!("{broker} detects no duplicates; remove `detects-duplicates`"))
}
