//! An input is what a WebSocket client sends, what a WebSocket server answers, and what a QUIC stream carries.
//!
//! Each must be read alike whether it arrives whole or in its parts.

#[path = "../../../codecs/quic/src/frame.rs"]
#[allow(dead_code, reason = "the rest is for sending")]
mod quic;

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::{Bytes, BytesMut};
use crossdock_session::{Limits, Transport, Wire};
use crossdock_websocket::{Carried, accept, connect};
use tokio::io::{AsyncRead, ReadBuf};
use web_transport_proto::ConnectRequest;

use crate::parts;

pub fn transports(input: &[u8]) {
    let parts: Vec<_> = parts(input).filter(|part| !part.is_empty()).collect();
    let whole = parts.concat();
    assert_eq!(serve_websocket(&parts), serve_websocket(&[&whole]));
    assert_eq!(read_quic_stream(&parts), read_quic_stream(&[&whole]));
    assert_eq!(read_web_transport_request(&parts), read_web_transport_request(&[&whole]));

    let stream = tokio::io::join(Arrivals::of(&parts), tokio::io::sink());
    assert!(at_once(connect(stream, "host", "/ws")).is_err(), "no input can know the key");
}

/// Gives the protocol, all that was carried, and whether the end was in good order.
fn serve_websocket(parts: &[&[u8]]) -> Option<(Carried, BytesMut, bool)> {
    let stream = tokio::io::join(Arrivals::of(parts), tokio::io::sink());
    let mut socket = at_once(accept(stream, Limits::default(), |origin| origin.len() % 2 == 0)).ok()?;
    let (mut carried, cx) = (BytesMut::new(), &mut Context::from_waker(Waker::noop()));
    loop {
        match socket.poll_read(cx, &mut carried) {
            Poll::Ready(ending @ (Ok(0) | Err(_))) => {
                let _ = socket.poll_close(cx);
                return Some((socket.carried(), carried, ending.is_ok()));
            }
            _ => {
                let mut wire = Wire::framed();
                wire.put(&carried);
                wire.end_frame();
                let _ = socket.poll_write(cx, &mut wire);
            }
        }
    }
}

/// Gives the whole frames, and whether they were all that there was.
fn read_quic_stream(parts: &[&[u8]]) -> Option<(BytesMut, bool)> {
    let (mut gatherer, mut frames) = (quic::Gatherer::new(None), BytesMut::new());
    parts.iter().try_for_each(|part| gatherer.add(&[part], &mut frames)).ok()?;
    Some((frames, gatherer.finish().is_ok()))
}

/// The parser is not ours, but any stranger reaches it.
fn read_web_transport_request(parts: &[&[u8]]) -> Option<String> {
    at_once(ConnectRequest::read(&mut Arrivals::of(parts))).ok().map(|request| request.url.into())
}

pub fn at_once<T>(work: impl Future<Output = T>) -> T {
    let Poll::Ready(outcome) = pin!(work).poll(&mut Context::from_waker(Waker::noop())) else {
        panic!("it waits, though its stream never does")
    };
    outcome
}

/// Gives no more than one part to a read.
pub struct Arrivals(Vec<Bytes>);

impl Arrivals {
    pub fn of(parts: &[&[u8]]) -> Self {
        Self(parts.iter().copied().map(Bytes::copy_from_slice).collect())
    }
}

impl AsyncRead for Arrivals {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if let Some(part) = self.0.iter_mut().find(|part| !part.is_empty()) {
            into.put_slice(&part.split_to(part.len().min(into.remaining())));
        }
        Poll::Ready(Ok(()))
    }
}
