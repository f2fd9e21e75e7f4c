//! The trunk carries one client's requests and events between the node that speaks its protocol and the leader.
//!
//! The client's node so keeps the state of the protocol, and can take the connection on to the next leader.

mod codec;
mod control;
mod inflow;
mod leader;
mod line;
mod roaming;
mod state;
#[cfg(test)]
mod tests;
mod uploads;

pub(super) use codec::{put_cbor, take_cbor, take_frame};
use crossdock_cluster::Io;
use crossdock_engine::Connection;
use crossdock_session::{Event, EventKind, Reply};
use crossdock_tcp::Stream;
pub(super) use leader::{Metered, Trunk};
pub(super) use roaming::Roaming;

use super::connections::Connections;
use super::driver::drive;

/// How much either end may send that the other has yet to pass on. So both can always read, and hear of a hang-up.
const WINDOW: u64 = 512 << 10;

/// Runs the leader's end. The stream is boxed, so that the driver is not compiled again for each kind.
pub(super) fn serve(all: &Connections, stream: Box<dyn Io>, connection: Connection) {
    all.spawn(drive(Trunk::default(), Stream::new(stream), Metered::new(connection), all.shutdown.child_token()));
}

/// What an event takes of the [`WINDOW`]. Towards the leader, every byte counts.
fn cost(event: &Event) -> u64 {
    let message = match &event.kind {
        EventKind::Delivery(_, delivery) | EventKind::Reply(_, Reply::Fetched { delivery, .. }) => &delivery.message,
        EventKind::Reply(_, Reply::Returned(message)) => message,
        _ => return 0,
    };
    (128 + message.encoded_properties().len() + message.body().len()) as u64
}
