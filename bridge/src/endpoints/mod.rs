//! The protocols that a bridge speaks by itself.

pub(crate) mod amqp091;
pub(crate) mod amqp10;
pub(crate) mod crossdock;
pub(crate) mod stomp;

use crossdock_session::Destination;

use crate::Failure;

/// The most that a source takes in for one message.
const MAX_BODY_BYTES: usize = 512 << 20;

/// For a broker that turns out not to be what its settings claim, and would double messages without a word.
fn detects_no_duplicates(broker: impl std::fmt::Display) -> Failure {
    Failure::Unusable(format!("{broker} detects no duplicates; remove `detects-duplicates`"))
}

fn parse_destination(text: &str) -> Result<Destination, Failure> {
    text.parse().map_err(|error| Failure::Unusable(format!("invalid destination {text:?}: {error}")))
}
