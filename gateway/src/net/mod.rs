//! Sockets: the listeners, and the one driver that runs every protocol over every transport.

mod after_login;
mod backend;
mod connections;
mod driver;
mod in_process;
mod outflow;
mod pacing;
mod protocols;
mod quic;
mod relay;
mod rounds;
mod scratch;
mod server;
mod sniffing;
mod spread;
mod tcp;
mod trunk;

pub(crate) use protocols::NAMES as PROTOCOLS;
pub(crate) use relay::{Locals, Relay};
pub(crate) use rounds::go_round;
pub(crate) use server::Server;
