//! A producer's credit. Both ends work out a send's cost from the same bytes, so it never travels.

use crossdock_message::{Extras, Message};

use crate::properties;

/// The most [`send_cost`] that a session may have in unanswered sends. One with none may send any one message.
pub const SEND_WINDOW: usize = 4 << 20;

/// Covers the broker's own record of a message.
const MESSAGE_COST: usize = 256;
const COPY_KEY_COST: usize = 32;

/// What sending `message` takes from its session's [`SEND_WINDOW`], until the answer gives it back.
#[inline]
pub fn send_cost(message: &Message) -> usize {
    cost_without_properties(message) + properties::outgoing(message).len()
}

#[inline]
pub(crate) fn cost_without_properties(message: &Message) -> usize {
    let keys_cost = |extras: &Extras| -> usize {
        extras.copy_keys.iter().chain(&extras.blind_copy_keys).map(|key| COPY_KEY_COST + key.len()).sum()
    };
    MESSAGE_COST + message.body().len() + message.annotations().extras.as_deref().map_or(0, keys_cost)
}
