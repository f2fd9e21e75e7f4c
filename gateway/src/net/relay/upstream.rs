//! A stream to the engine, on this node or another. Nothing comes out of an engine without its leader's lease.

use std::net::SocketAddr;
use std::time::Instant;

use bytes::BytesMut;
use crossdock_cluster::{Lease, Link};
use crossdock_engine::{Peer, Via};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, split};

use super::Local;
use super::buffer::Buffer;
use crate::net::connections::Service;
use crate::net::lobby::Arrival;
use crate::net::protocols::NAMES;

/// In each direction: as much as the driver writes at once.
pub(super) const PIPE_BYTES: usize = 256 * 1024;

pub(in crate::net) struct Upstream {
    pub(in crate::net) input: Box<dyn AsyncWrite + Unpin + Send>,
    pub(in crate::net) output: Output,
}

pub(in crate::net) struct Output {
    stream: Box<dyn AsyncRead + Unpin + Send>,
    /// If the engine is on this node.
    lease: Option<Lease>,
    buffer: Buffer,
}

/// A client, as one node describes it to another.
#[derive(Serialize, Deserialize)]
pub(super) struct Introduction {
    service: Service,
    protocol: String,
    address: Option<SocketAddr>,
    local_address: Option<SocketAddr>,
    certificate: Option<Vec<u8>>,
    is_encrypted: bool,
    shares_address: bool,
    via: Via,
}

impl Introduction {
    pub(super) fn of(service: Service, peer: Peer, via: Via) -> Self {
        let Peer { protocol, address, local_address, certificate, is_encrypted, shares_address, .. } = peer;
        Self {
            service,
            protocol: protocol.into(),
            address,
            local_address,
            certificate,
            is_encrypted,
            shares_address,
            via,
        }
    }

    pub(super) fn into_parts(self) -> (Service, Peer) {
        let Self { service, protocol, address, local_address, certificate, is_encrypted, shares_address, via } = self;
        let (protocol, via) =
            (NAMES.into_iter().find(|name| *name == protocol).unwrap_or_default(), Some(Box::new(via)));
        (
            service,
            Peer { protocol, address, local_address, certificate, is_encrypted, shares_address, is_broker: false, via },
        )
    }
}

impl Upstream {
    pub(super) async fn local(Local { connections, lease }: &Local, service: Service, peer: Peer) -> Self {
        let is_trusted = peer.is_broker || matches!(service, Service::Trunk | Service::Steward);
        if !is_trusted {
            connections.lobby.wait_for_room().await;
        }
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let client = peer.address.map(tracing::field::display);
        let _in_span = peer.via.as_ref().map(|via| tracing::error_span!("relayed", node = %via.node, client).entered());
        let arrival = if is_trusted { Arrival::exempt() } else { connections.lobby.enter(Instant::now()) };
        connections.serve(service, theirs, peer, arrival);
        Self::over(ours, Some(lease.clone()))
    }

    /// None if the other node runs no engine.
    pub(super) async fn remote(mut link: Link, introduction: Introduction) -> Option<Self> {
        link.send(&introduction).await.ok()?;
        link.receive::<()>().await.ok()?;
        Some(Self::over(link.into_stream(), None))
    }

    fn over(stream: impl AsyncRead + AsyncWrite + Send + 'static, lease: Option<Lease>) -> Self {
        let (stream, input) = split(stream);
        Self { input: Box::new(input), output: Output { stream: Box::new(stream), lease, buffer: Buffer::default() } }
    }
}

impl Output {
    /// What has already come is given first, since it may hold confirms.
    pub(in crate::net) fn until(
        self,
        interruption: impl Future<Output = ()> + Send + 'static,
    ) -> BoxStream<'static, BytesMut> {
        let reads = stream::unfold((self, interruption.boxed()), async |(mut this, mut interruption)| {
            let bytes = tokio::select! {
                biased;
                bytes = this.read() => bytes?,
                () = &mut interruption => return None,
            };
            Some((bytes, (this, interruption)))
        });
        reads.boxed()
    }

    async fn read(&mut self) -> Option<BytesMut> {
        self.stream.read_buf(self.buffer.room()).await.ok().filter(|count| *count > 0)?;
        match &self.lease {
            Some(lease) if !lease.holds().await => None,
            _ => Some(self.buffer.take()),
        }
    }
}
