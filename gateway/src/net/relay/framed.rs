//! The native protocol over QUIC or WebSocket as a plain stream of bytes, which can be relayed.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use bytes::BytesMut;
use crossdock_native::relay::{frame_len, grants};
use crossdock_session::{Transport, Wire};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, split};
use tokio::time::timeout;

use super::upstream::PIPE_BYTES;

const CLOSE_PATIENCE: Duration = Duration::from_secs(10);

/// Gives the stream, and the work that carries its bytes.
pub(super) fn as_stream(
    transport: impl Transport,
    after_login: impl FnOnce(),
) -> (DuplexStream, impl Future<Output = ()>) {
    let (stream, pipe) = tokio::io::duplex(PIPE_BYTES);
    let carrying = async move {
        if let Err(error) = carry(transport, pipe, after_login).await {
            tracing::debug!(%error, "the connection failed");
        }
    };
    (stream, carrying)
}

async fn carry(transport: impl Transport, pipe: DuplexStream, after_login: impl FnOnce()) -> io::Result<()> {
    // Both directions run in this one task, so the lock is never waited for.
    let (transport, (mut from_engine, mut to_engine)) = (Mutex::new(transport), split(pipe));
    let forwarding = async {
        let mut input = BytesMut::new();
        while poll_fn(|cx| transport.lock().poll_read(cx, &mut input)).await.is_ok_and(|count| count > 0)
            && to_engine.write_all_buf(&mut input).await.is_ok()
        {}
        to_engine.shutdown().await?;
        std::future::pending().await
    };
    let answering = async {
        let (mut output, mut wire, mut after_login) = (BytesMut::new(), Wire::framed(), Some(after_login));
        while from_engine.read_buf(&mut output).await? > 0 {
            while let Some(len) = frame_len(&output).filter(|len| *len <= output.len()) {
                let frame = output.split_to(len);
                if let Some(action) = after_login.take_if(|_| grants(&frame)) {
                    action();
                }
                wire.put(&frame);
                wire.end_frame();
            }
            poll_fn(|cx| transport.lock().poll_write(cx, &mut wire)).await?;
        }
        timeout(CLOSE_PATIENCE, poll_fn(|cx| transport.lock().poll_close(cx))).await?
    };
    tokio::select! {
        outcome = forwarding => outcome,
        outcome = answering => outcome,
    }
}
