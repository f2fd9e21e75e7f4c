//! A stream between a client and a broker that fails at the moment a test chooses.

use std::net::SocketAddr;
use std::time::Duration;

use crossdock_client::{Client, ClientBuilder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, duplex, split};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::sleep;

/// How the connections that are open now behave. New ones start out sound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    None,
    /// Nothing reaches the client.
    Deaf,
    /// Nothing passes either way.
    Silent,
    Cut,
    /// The client sees the cut at once, and the broker only after this long.
    HalfOpen(Duration),
}

pub(crate) struct Relay(watch::Sender<Fault>);

impl Relay {
    pub(crate) fn to(broker: SocketAddr) -> (Self, ClientBuilder) {
        let faults = watch::Sender::new(Fault::None);
        let relay = Self(faults.clone());
        let builder = Client::builder().credentials("guest", "guest").dial_with(move || {
            faults.send_if_modified(|fault| {
                *fault = Fault::None;
                false
            });
            let faults = faults.subscribe();
            async move {
                let ((near, far), socket) = (duplex(64 * 1024), TcpStream::connect(broker).await?);
                socket.set_nodelay(true)?;
                tokio::spawn(carry(far, socket, faults));
                Ok(near)
            }
        });
        (relay, builder)
    }

    pub(crate) fn set(&self, fault: Fault) {
        self.0.send_replace(fault);
    }
}

async fn carry(client: DuplexStream, mut broker: TcpStream, mut faults: watch::Receiver<Fault>) {
    let ((from_client, to_client), (from_broker, to_broker), now) = (split(client), broker.split(), faults.clone());
    let ends = |fault: &Fault| matches!(fault, Fault::Cut | Fault::HalfOpen(_));
    let ending = tokio::select! {
        biased;
        fault = async { faults.wait_for(ends).await.map_or(Fault::Cut, |fault| *fault) } => fault,
        () = pump(from_client, to_broker, || *now.borrow() != Fault::Silent) => Fault::Cut,
        () = pump(from_broker, to_client, || *now.borrow() == Fault::None) => Fault::Cut,
    };
    if let Fault::HalfOpen(time) = ending {
        sleep(time).await;
    }
}

async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, passes: impl Fn() -> bool) {
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(count @ 1..) = from.read(&mut buffer).await {
        if passes() && to.write_all(&buffer[..count]).await.is_err() {
            return;
        }
    }
}
