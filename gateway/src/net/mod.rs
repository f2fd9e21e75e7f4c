//! Sockets: the listeners, and the one driver that runs every protocol over every transport.

mod after_login;
mod backend;
mod connections;
mod descriptors;
mod driver;
mod in_process;
#[cfg(not(feature = "cluster"))]
mod left_out;
mod lobby;
mod outflow;
mod pacing;
mod protocols;
mod quic;
#[cfg(feature = "cluster")]
mod relay;
#[cfg(feature = "cluster")]
mod rounds;
mod scratch;
mod server;
mod sniffing;
#[cfg(feature = "cluster")]
mod spread;
mod tcp;
#[cfg(feature = "cluster")]
mod trunk;

#[cfg(not(feature = "cluster"))]
use left_out::{relay, rounds, spread, trunk};
pub(crate) use lobby::Arrival;
pub(crate) use protocols::NAMES as PROTOCOLS;
#[cfg(feature = "cluster")]
pub(crate) use relay::Locals;
pub(crate) use relay::Relay;
pub(crate) use rounds::go_round;
pub(crate) use server::Server;
