//! The trunk carries one client's requests and events between the node that speaks its protocol and the leader.
//!
//! The client's node so keeps the state of the protocol, and can take the connection on to the next leader.

mod codec;
mod inflow;
mod leader;
mod line;
mod roaming;
mod state;
#[cfg(test)]
mod tests;
mod uploads;

use crossdock_session::{Event, EventKind, Reply, SessionId};
pub(super) use leader::{Metered, Trunk};
pub(super) use roaming::Roaming;

/// For the two ends' own words, which are numbers in the place of a request's id. A request returns so much credit, and
/// a reply says that the first so many requests are answered and durable.
const CONTROL: SessionId = SessionId(u32::MAX);

/// How much the leader may deliver that the client's node has yet to pass on.
const WINDOW: u64 = 512 << 10;

/// What an event takes of the [`WINDOW`].
fn cost(event: &Event) -> u64 {
    let message = match &event.kind {
        EventKind::Delivery(_, delivery) | EventKind::Reply(_, Reply::Fetched { delivery, .. }) => &delivery.message,
        EventKind::Reply(_, Reply::Returned(message)) => message,
        _ => return 0,
    };
    (128 + message.encoded_properties().len() + message.body().len()) as u64
}
