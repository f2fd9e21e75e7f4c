//! Tells the two protocols on the AMQP port apart, by the header that a client begins with.

use std::io;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Enough to have the protocol's id and its major version. Each codec checks the rest.
const TELLING_BYTES: usize = 6;

/// Gives what it has read, and whether that is AMQP 1.0. Anything else is for the other codec to take or refuse.
pub(super) async fn read_front(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<(BytesMut, bool)> {
    let mut front = BytesMut::with_capacity(64);
    loop {
        let told = &front[..front.len().min(TELLING_BYTES)];
        let may_be_amqp1 = crossdock_amqp1::HEADERS.iter().any(|header| header.starts_with(told));
        if !may_be_amqp1 || told.len() == TELLING_BYTES || stream.read_buf(&mut front).await? == 0 {
            return Ok((front, may_be_amqp1));
        }
    }
}
