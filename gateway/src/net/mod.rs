//! Sockets: the listeners, and the one driver that runs every protocol over every transport.

mod driver;
mod scratch;
mod server;
mod tcp;

pub(crate) use server::Server;
