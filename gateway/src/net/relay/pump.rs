//! Moves bytes to the engine and the engine's back, each way on its own.

use std::future::pending;
use std::io;
use std::pin::pin;
use std::time::Duration;

use crossdock_cluster::Io;
use futures_util::future::FusedFuture;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};
use tokio::time::{sleep, timeout};

use super::buffer::Buffer;
use super::upstream::Upstream;

/// How long to wait for the peer to hang up too. Closing with its input unread could cost it our last words.
const LINGER: Duration = Duration::from_secs(1);
/// How long what has already come may still be passed on, once the connection is to end.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub(super) async fn refuse(client: Box<dyn Io>, last_words: &[u8]) {
    let (mut input, mut output) = split(client);
    let parting = async {
        output.write_all(last_words).await?;
        output.shutdown().await?;
        tokio::io::copy(&mut input, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, parting).await;
}

/// `peer` is a client, or the node of one.
pub(super) async fn pump(peer: impl Io, upstream: Upstream, interruption: impl Future<Output = ()> + Send + 'static) {
    let ((input, mut output), interruption) = (split(peer), interruption.shared());
    let (mut forwarding, mut answers) =
        (pin!(forward(input, upstream.input).fuse()), upstream.output.until(interruption.clone()));
    let answering = async move {
        while let Some(bytes) = answers.next().await {
            send(&mut output, &bytes).await?;
        }
        timeout(LINGER, output.shutdown()).await?
    };
    let answered = tokio::select! {
        answered = answering => answered,
        () = interruption.then(|()| sleep(LAST_WORDS)) => Ok(()),
        never = (&mut forwarding).then(|()| pending()) => never,
    };
    if let Err(error) = answered {
        tracing::debug!(%error, "the connection failed");
    }
    if !forwarding.is_terminated() {
        let _ = timeout(LINGER, forwarding).await;
    }
}

/// Ends when the sender does. If the engine has gone first, the rest is discarded.
async fn forward(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let (mut buffer, mut is_taken) = (Buffer::default(), true);
    while let Ok(1..) = from.read_buf(buffer.room()).await {
        let bytes = buffer.take();
        is_taken = is_taken && send(&mut to, &bytes).await.is_ok();
    }
    let _ = to.shutdown().await;
}

async fn send(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}
