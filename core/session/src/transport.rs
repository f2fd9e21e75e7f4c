//! What carries a protocol's bytes: a socket, or something layered on one.

use std::io;
use std::task::{Context, Poll};

use bytes::BytesMut;

use crate::Wire;

pub trait Transport {
    /// Whether each frame travels as a message of its own, so that the wire must be [`Wire::framed`].
    const FRAMED: bool;

    /// Appends a batch of what has arrived to `input`, and gives its length: 0 once the peer has hung up.
    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut BytesMut) -> Poll<io::Result<usize>>;

    /// Takes from `wire` as much as the peer will. Ready once all of it has been handed to the system.
    fn poll_write(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<()>>;

    /// Tells the peer that nothing more will be written.
    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>>;
}
