//! The native protocol over a pipe in memory, for clients in the broker's own process.

use std::io;
use std::sync::{Arc, Weak};

use crossdock_client::{Client, ClientBuilder};
use crossdock_engine::Peer;
use tokio::io::DuplexStream;
use tokio::runtime::Handle;

use super::connections::{Connections, Service};
use super::lobby::Arrival;

/// In each direction: as much as the driver writes at once.
const PIPE_BYTES: usize = 256 * 1024;

/// Does not keep the broker alive.
#[derive(Clone)]
pub(crate) struct InProcess {
    connections: Weak<Connections>,
    /// The broker's, whichever the client runs on.
    runtime: Handle,
}

impl InProcess {
    pub(super) fn new(connections: &Arc<Connections>) -> Self {
        Self { connections: Arc::downgrade(connections), runtime: Handle::current() }
    }

    /// `is_broker` is for the broker's own bridges, which need no login.
    pub(crate) fn client(&self, is_broker: bool) -> ClientBuilder {
        let this = self.clone();
        Client::builder().dial_with(move || std::future::ready(this.connect(is_broker)))
    }

    fn connect(&self, is_broker: bool) -> io::Result<DuplexStream> {
        let stopped = || io::Error::new(io::ErrorKind::ConnectionRefused, "the embedded broker has stopped");
        let connections = self.connections.upgrade().filter(|it| !it.shutdown.is_cancelled()).ok_or_else(stopped)?;
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let _on_runtime = self.runtime.enter();
        let _in_span = tracing::error_span!(parent: None, "connection", protocol = "in-process").entered();
        connections.serve(Service::Native, ours, Peer { is_broker, ..Peer::default() }, Arrival::exempt());
        Ok(theirs)
    }
}
