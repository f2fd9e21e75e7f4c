//! The way to the engine, on this node or another.
//!
//! From node to node the engine's output travels in runs with a length in front. An empty one says that the engine has
//! closed the connection itself, which a bare hang-up could not tell from its death.

use std::net::SocketAddr;
use std::time::Instant;

use bytes::{Buf, BufMut, BytesMut};
use crossdock_cluster::{Lease, Link};
use crossdock_engine::Peer;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, split};
use tokio_util::sync::CancellationToken;

use super::Local;
use crate::net::connections::Service;

/// In each direction: as much as the driver writes at once.
pub(super) const PIPE_BYTES: usize = 256 * 1024;

pub(super) struct Upstream {
    pub(super) input: Box<dyn AsyncWrite + Unpin + Send>,
    pub(super) output: Output,
}

pub(super) struct Output {
    stream: Box<dyn AsyncRead + Unpin + Send>,
    origin: Origin,
}

enum Origin {
    Local {
        lease: Lease,
        cut_off: CancellationToken,
    },
    /// With what has come of a run's length, and how much of the run is still to come.
    Remote {
        length: BytesMut,
        owed: usize,
    },
}

pub(super) enum Flow {
    More,
    /// The engine has said all that it had to.
    Ended,
    Broken,
}

/// A client, as one node describes it to another.
#[derive(Serialize, Deserialize)]
pub(super) struct Introduction {
    service: Service,
    address: Option<SocketAddr>,
    local_address: Option<SocketAddr>,
    certificate: Option<Vec<u8>>,
    is_encrypted: bool,
    shares_address: bool,
}

impl Introduction {
    pub(super) fn into_parts(self) -> (Service, Peer) {
        let Self { service, address, local_address, certificate, is_encrypted, shares_address } = self;
        (
            service,
            Peer {
                address,
                local_address,
                certificate,
                is_encrypted,
                shares_address,
                is_relayed: true,
                ..Peer::default()
            },
        )
    }
}

impl Upstream {
    pub(super) fn local(Local { connections, lease }: &Local, service: Service, peer: Peer) -> Self {
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let span = tracing::error_span!("relayed", client = peer.address.map(tracing::field::display));
        let _in_span = peer.is_relayed.then(|| span.enter());
        connections.serve(service, theirs, peer, Instant::now());
        Self::over(ours, Origin::Local { lease: lease.clone(), cut_off: connections.cut_off.clone() })
    }

    /// None if the other node runs no engine.
    pub(super) async fn remote(mut link: Link, service: Service, peer: &Peer) -> Option<Self> {
        let Peer { address, local_address, certificate, is_encrypted, shares_address, .. } = peer.clone();
        link.send(&Introduction { service, address, local_address, certificate, is_encrypted, shares_address })
            .await
            .ok()?;
        link.receive::<()>().await.ok()?;
        Some(Self::over(link.into_stream(), Origin::Remote { length: BytesMut::new(), owed: 0 }))
    }

    fn over(stream: impl AsyncRead + AsyncWrite + Send + 'static, origin: Origin) -> Self {
        let (stream, input) = split(stream);
        Self { input: Box::new(input), output: Output { stream: Box::new(stream), origin } }
    }
}

impl Output {
    /// Appends to `into`, which must be left alone unless this gives [`Flow::More`].
    pub(super) async fn read(&mut self, into: &mut BytesMut) -> Flow {
        match &mut self.origin {
            Origin::Local { lease, cut_off } => match self.stream.read_buf(into).await {
                Ok(1..) if lease.holds().await => Flow::More,
                Ok(0) if !cut_off.is_cancelled() => Flow::Ended,
                _ => Flow::Broken,
            },
            Origin::Remote { length, owed } => {
                while *owed == 0 {
                    let missing = size_of::<u32>() - length.len();
                    let Ok(1..) = self.stream.read_buf(&mut (&mut *length).limit(missing)).await else {
                        return Flow::Broken;
                    };
                    match length.try_get_u32_le() {
                        Ok(0) => return Flow::Ended,
                        Ok(run) => *owed = run as usize,
                        Err(_) => {}
                    }
                }
                let Ok(count @ 1..) = self.stream.read_buf(&mut into.limit(*owed)).await else { return Flow::Broken };
                *owed -= count;
                Flow::More
            }
        }
    }
}
