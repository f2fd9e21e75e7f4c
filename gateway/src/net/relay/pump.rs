//! Moves a client's bytes to the engine and the engine's back, each way on its own.

use std::future::pending;
use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use crossdock_cluster::Io;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};
use tokio::time::{sleep, timeout};

use super::farewell::{Cause, Frames};
use super::upstream::{Flow, Output, PIPE_BYTES, Upstream};
use crate::net::connections::Service;

/// How long to wait for the peer to hang up too. Closing with its input unread could cost it our last words.
const LINGER: Duration = Duration::from_secs(1);
/// How long what has already come may still be passed on, once the connection is to end.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// Over QUIC, closing is when the last words are delivered.
const CLOSE_PATIENCE: Duration = Duration::from_secs(10);
/// What an idle connection holds in each direction.
const SMALL_BUFFER: usize = 2048;

/// Grows while reads fill it, and shrinks again when they do not.
struct Buffer {
    bytes: BytesMut,
    room: usize,
}

impl Buffer {
    fn new() -> Self {
        Self { bytes: BytesMut::new(), room: SMALL_BUFFER }
    }

    fn make_room(&mut self, last_read: usize) -> &mut BytesMut {
        let room = (4 * last_read).clamp(SMALL_BUFFER, PIPE_BYTES);
        if self.bytes.is_empty() && 4 * room < self.room {
            (self.bytes, self.room) = (BytesMut::new(), room);
        }
        self.room = self.room.max(room);
        self.bytes.reserve(self.room);
        &mut self.bytes
    }
}

pub(super) async fn refuse(service: Service, client: Box<dyn Io>, cause: Cause) {
    tracing::debug!(cause = cause.text(), "refused a client");
    let (mut input, mut output) = split(client);
    let parting = async {
        take_leave(service, &mut output, cause, false).await?;
        output.shutdown().await?;
        tokio::io::copy(&mut input, &mut tokio::io::sink()).await
    };
    let _ = timeout(LINGER, parting).await;
}

pub(super) async fn to_client(
    service: Service,
    client: Box<dyn Io>,
    upstream: Upstream,
    interruption: impl Future<Output = Cause>,
) {
    let ((input, mut client), interruption) = (split(client), interruption.shared());
    let answering = async {
        let answering = async {
            answer(service, upstream.output, &mut client, interruption.clone()).await?;
            timeout(CLOSE_PATIENCE, client.shutdown()).await?
        };
        tokio::select! {
            answered = answering => answered,
            () = interruption.clone().then(|_| sleep(LAST_WORDS)) => Ok(()),
        }
    };
    both_ways(forward(input, upstream.input), answering).await;
}

pub(super) async fn to_node(link: impl Io, Upstream { input: engine, mut output }: Upstream) {
    let (input, mut link) = split(link);
    let answering = async {
        let (mut buffer, mut count) = (Buffer::new(), 0);
        loop {
            let flow = output.read(buffer.make_room(count)).await;
            if let Flow::Broken = flow {
                return link.shutdown().await;
            }
            count = buffer.bytes.len();
            link.write_u32_le(count as u32).await?;
            send(&mut link, &buffer.bytes).await?;
            buffer.bytes.clear();
            if let Flow::Ended = flow {
                return link.shutdown().await;
            }
        }
    };
    both_ways(forward(input, engine), answering).await;
}

async fn both_ways(forwarding: impl Future<Output = ()>, answering: impl Future<Output = io::Result<()>>) {
    let mut forwarding = pin!(forwarding.fuse());
    let answered = tokio::select! {
        answered = answering => answered,
        never = (&mut forwarding).then(|()| pending()) => never,
    };
    if let Err(error) = answered {
        tracing::debug!(%error, "the connection failed");
    }
    if !futures_util::future::FusedFuture::is_terminated(&*forwarding) {
        let _ = timeout(LINGER, forwarding).await;
    }
}

/// Ends when the sender does. If the engine has gone first, the rest is discarded.
async fn forward(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
    let (mut buffer, mut last_read, mut is_taken) = (Buffer::new(), 0, true);
    while let Ok(count @ 1..) = from.read_buf(buffer.make_room(last_read)).await {
        is_taken = is_taken && send(&mut to, &buffer.bytes).await.is_ok();
        buffer.bytes.clear();
        last_read = count;
    }
    let _ = to.shutdown().await;
}

async fn answer(
    service: Service,
    mut engine: Output,
    client: &mut (impl AsyncWrite + Unpin),
    interruption: impl Future<Output = Cause>,
) -> io::Result<()> {
    let (mut buffer, mut frames, mut count, mut has_begun) = (Buffer::new(), Frames::new(service), 0, false);
    let mut interruption = pin!(interruption);
    let cause = loop {
        let held = buffer.bytes.len();
        // Confirms that have come are still worth passing on.
        let flow = tokio::select! {
            biased;
            flow = engine.read(buffer.make_room(count)) => flow,
            cause = &mut interruption => break cause,
        };
        match flow {
            Flow::More => count = buffer.bytes.len() - held,
            Flow::Ended => return send(client, &buffer.bytes).await,
            Flow::Broken => break Cause::LeaderLost,
        }
        let passed = frames.pass(&buffer.bytes);
        send(client, &buffer.bytes[..passed]).await?;
        buffer.bytes.advance(passed);
        has_begun |= passed > 0;
    };
    drop(engine);
    tracing::debug!(cause = cause.text(), "ending the connection");
    if frames.is_between_frames() { take_leave(service, client, cause, has_begun).await } else { Ok(()) }
}

async fn take_leave(
    service: Service,
    client: &mut (impl AsyncWrite + Unpin),
    cause: Cause,
    has_begun: bool,
) -> io::Result<()> {
    send(client, &cause.farewell(service, has_begun)).await?;
    if let Service::Amqp = service {
        // Some clients report the end of the stream instead of the cause, if that comes right behind it.
        sleep(LINGER / 4).await;
    }
    Ok(())
}

async fn send(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}
