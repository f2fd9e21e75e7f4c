//! The native protocol's QUIC streams as one stream of bytes, which can be relayed.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use bytes::BytesMut;
use crossdock_native::relay::{frame_len, grants};
use crossdock_quic::Sessions;
use crossdock_session::{Transport, Wire};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, split};
use tokio::time::timeout;

use super::upstream::PIPE_BYTES;

const CLOSE_PATIENCE: Duration = Duration::from_secs(10);

/// Gives the stream, and the work that carries its bytes.
pub(in crate::net) fn quic_as_stream(quic: quinn::Connection) -> (DuplexStream, impl Future<Output = ()>) {
    let (stream, pipe) = tokio::io::duplex(PIPE_BYTES);
    let carrying = async move {
        if let Err(error) = carry(quic, pipe).await {
            tracing::debug!(%error, "the connection failed");
        }
    };
    (stream, carrying)
}

async fn carry(quic: quinn::Connection, pipe: DuplexStream) -> io::Result<()> {
    // Both directions run in this one task, so the lock is never waited for.
    let (sessions, (mut from_engine, mut to_engine)) = (Mutex::new(Sessions::accept(quic.clone())), split(pipe));
    let forwarding = async {
        let mut input = BytesMut::new();
        while poll_fn(|cx| sessions.lock().poll_read(cx, &mut input)).await.is_ok_and(|count| count > 0)
            && to_engine.write_all_buf(&mut input).await.is_ok()
        {}
        to_engine.shutdown().await?;
        std::future::pending().await
    };
    let answering = async {
        let (mut output, mut wire, mut is_stranger) = (BytesMut::new(), Wire::framed(), true);
        while from_engine.read_buf(&mut output).await? > 0 {
            while let Some(len) = frame_len(&output).filter(|len| *len <= output.len()) {
                let frame = output.split_to(len);
                // Until then a stranger can fill the buffers of one stream only.
                if is_stranger && grants(&frame) {
                    is_stranger = false;
                    Sessions::allow_all(&quic);
                }
                wire.put(&frame);
                wire.end_frame();
            }
            poll_fn(|cx| sessions.lock().poll_write(cx, &mut wire)).await?;
        }
        timeout(CLOSE_PATIENCE, poll_fn(|cx| sessions.lock().poll_close(cx))).await?
    };
    tokio::select! {
        outcome = forwarding => outcome,
        outcome = answering => outcome,
    }
}
