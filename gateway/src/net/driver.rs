//! Runs one connection: transport to protocol to engine, and back.
//!
//! Each turn moves whatever is ready, in one read and one write, and never waits for more. Every buffer is bounded
//! by not filling it: deliveries wait for room on the wire, and reading waits for the engine and for the wire.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use crossdock_session::{Answer, Command, Protocol, Request, RequestId, SessionId, Transport, Wire};
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::backend::{Backend, Dismissal};
use super::outflow::Outflow;
use super::scratch::Buffers;

/// Deliveries are taken from their queues while the wire holds less than this.
const DELIVERY_BUDGET: usize = 256 * 1024;
/// Reading stops when a peer has left this much of its answers unread.
const MAX_UNREAD_ANSWERS: usize = 4 << 20;
/// A read or a delivery this large is a sign of more to come, so other connections get a turn first.
const LARGE_BATCH: usize = 32 * 1024;
/// Likewise after this many turns without a pause, since what it waits for may be a task on the same thread.
const MAX_TURNS: usize = 256;
/// How long a closing connection may go without taking any of its last words.
const FLUSH_PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait for the peer to hang up too.
const LINGER: Duration = Duration::from_secs(1);

pub(super) fn drive<P: Protocol, T: Transport, B: Backend>(
    protocol: P,
    transport: T,
    connection: B,
    shutdown: CancellationToken,
) -> impl Future<Output = ()> {
    drive_from(BytesMut::new(), protocol, transport, connection, shutdown)
}

/// `front` has been read from the transport already.
pub(super) async fn drive_from<P: Protocol, T: Transport, B: Backend>(
    front: BytesMut,
    protocol: P,
    transport: T,
    connection: B,
    shutdown: CancellationToken,
) {
    let mut driver = Driver::new(protocol, transport, connection);
    (driver.input_deferred, driver.buffers.input) = (!front.is_empty(), front);
    let (mut timer, mut shutdown) = (pin!(sleep(Duration::ZERO)), pin!(shutdown.cancelled()));
    let mut stopping = false;
    poll_fn(|cx| {
        driver.buffers.borrow();
        if !stopping && shutdown.as_mut().poll(cx).is_ready() {
            stopping = true;
            driver.tell(|protocol, buffers| protocol.handle_shutdown(Instant::now(), &mut buffers.out));
        }
        let done = driver.poll(cx, timer.as_mut());
        driver.buffers.give_back();
        done
    })
    .await;

    let Driver { transport, outflow, buffers: Buffers { out, .. }, broken, .. } = driver;
    if !broken && let Err(error) = Box::pin(hang_up(transport, outflow, out.wire, out.peer_hangs_up)).await {
        tracing::debug!(%error, "the connection did not close in good order");
    }
}

struct Driver<P, T, B> {
    protocol: P,
    transport: T,
    outflow: Outflow,
    connection: B,
    buffers: Buffers,
    /// The protocol has left input that it was not ready for.
    input_deferred: bool,
    /// How much of the wire may be deliveries, which do not hold reading back: the peer may need to acknowledge.
    delivered_bytes: usize,
    /// Nothing more is read, and the engine has been told to close.
    closing: bool,
    /// Nothing more can be written.
    broken: bool,
}

impl<P: Protocol, T: Transport, B: Backend> Driver<P, T, B> {
    fn new(protocol: P, transport: T, connection: B) -> Self {
        let mut buffers = Buffers::default();
        if T::FRAMED {
            buffers.out.wire = Wire::framed();
        }
        buffers.out.spool = connection.spool();
        let (outflow, input_deferred, closing, broken) = Default::default();
        Self { protocol, transport, outflow, connection, buffers, input_deferred, delivered_bytes: 0, closing, broken }
    }

    /// Ready once the engine has done all that the connection asked of it, and has closed it.
    fn poll(&mut self, cx: &mut Context<'_>, mut timer: Pin<&mut Sleep>) -> Poll<()> {
        for _ in 0..MAX_TURNS {
            let now = Instant::now();
            let could_read = self.can_read();
            let read = if could_read { self.read(cx, now) } else { None };
            let timed_out = read.is_none() && self.run_timer(cx, now, timer.as_mut());
            self.exchange(cx, now);
            let written = self.write(cx);
            if self.closing && self.connection.is_closed() {
                return Poll::Ready(());
            }

            let can_deliver = self.delivery_budget() > 0 && self.connection.has_deliveries();
            let can_read = self.can_read() && (read.is_some() || !could_read);
            if !(can_deliver || can_read || timed_out || self.must_close() || !self.buffers.out.requests.is_empty()) {
                if self.run_timer(cx, now, timer.as_mut()) {
                    continue;
                }
                return Poll::Pending;
            }
            if read.unwrap_or(0).max(written) >= LARGE_BATCH {
                // A peer that never pauses must not starve its own heart-beats.
                self.run_timer(cx, now, timer.as_mut());
                break;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Calls the protocol, unless it has finished.
    fn tell(&mut self, call: impl FnOnce(&mut P, &mut Buffers)) {
        if !self.buffers.out.finished {
            call(&mut self.protocol, &mut self.buffers);
        }
    }

    fn must_close(&self) -> bool {
        !self.closing && (self.buffers.out.finished || self.broken)
    }

    fn begin_closing(&mut self) {
        self.closing = true;
        let (session, id) = (SessionId::CONNECTION, RequestId::default());
        self.buffers.out.requests.push(Request { session, id, answer: Answer::OnFailure, command: Command::Close });
    }

    fn can_read(&self) -> bool {
        !self.closing
            && !self.must_close()
            && self.protocol.wants_input()
            && self.connection.wants_requests()
            && self.buffers.out.wire.weight() < self.delivered_bytes + MAX_UNREAD_ANSWERS
    }

    /// Gives the number of new bytes, unless there was nothing to do.
    fn read(&mut self, cx: &mut Context<'_>, now: Instant) -> Option<usize> {
        let mut count = 0;
        if !self.input_deferred {
            let Poll::Ready(result) = self.transport.poll_read(cx, &mut self.buffers.input) else { return None };
            count = result.inspect_err(|error| tracing::debug!(%error, "the connection failed")).unwrap_or(0);
            if count == 0 {
                self.begin_closing();
                return Some(0);
            }
        }
        self.protocol.handle_input(now, &mut self.buffers.input, &mut self.buffers.out);
        self.input_deferred = !self.protocol.wants_input() && !self.buffers.input.is_empty();
        Some(count)
    }

    fn delivery_budget(&self) -> usize {
        let wire = &self.buffers.out.wire;
        if self.closing || self.must_close() || wire.has_deferred() {
            return 0;
        }
        DELIVERY_BUDGET.saturating_sub(wire.len())
    }

    fn exchange(&mut self, cx: &mut Context<'_>, now: Instant) {
        if self.must_close() {
            self.begin_closing();
        }
        let budget = self.delivery_budget();
        let Buffers { out, events, .. } = &mut self.buffers;
        if !out.requests.is_empty() {
            self.connection.execute(out.requests.drain(..), events);
        }
        self.connection.poll(cx, budget, events);
        if !events.is_empty() {
            self.tell(|protocol, Buffers { out, events, .. }| protocol.handle_events(now, events.drain(..), out));
            self.buffers.events.clear();
            if budget > 0 {
                self.delivered_bytes = self.buffers.out.wire.weight();
            }
        }
        match self.connection.take_dismissal() {
            None => {}
            Some(Dismissal::Evicted(cause)) => {
                tracing::info!(?cause, "ending the connection");
                self.tell(|protocol, buffers| protocol.handle_eviction(now, &cause, &mut buffers.out));
            }
            Some(Dismissal::Lost(cause)) => {
                tracing::info!(cause, "ending the connection");
                self.tell(|protocol, buffers| protocol.handle_loss(now, cause, &mut buffers.out));
            }
        }
    }

    /// Gives the number of bytes that left the wire.
    fn write(&mut self, cx: &mut Context<'_>) -> usize {
        let wire = &mut self.buffers.out.wire;
        let before = self.outflow.written;
        if !self.broken
            && let Poll::Ready(Err(error)) = self.outflow.poll_write(cx, &mut self.transport, wire)
        {
            tracing::debug!(%error, "the connection failed");
            self.broken = true;
        }
        if self.broken {
            // A body that is still arriving from the leader would wait to be read.
            *wire = Wire::default();
        }
        let written = self.outflow.written.wrapping_sub(before);
        self.delivered_bytes = self.delivered_bytes.saturating_sub(written);
        written
    }

    /// Tells whether the protocol's timeout was due. The timer is only ever moved forward, which is rare: one that
    /// rings early is simply set again.
    fn run_timer(&mut self, cx: &mut Context<'_>, now: Instant, mut timer: Pin<&mut Sleep>) -> bool {
        let live = !self.closing && !self.must_close();
        let Some(deadline) = live.then(|| self.protocol.poll_timeout()).flatten() else { return false };
        if deadline > now {
            if timer.is_elapsed() || deadline < timer.deadline().into_std() {
                timer.as_mut().reset(deadline.into());
            }
            if timer.poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
            return false;
        }
        if !self.connection.wants_requests() && self.protocol.wants_input() {
            // It is we who have stopped listening, so the peer's silence is not its fault.
            self.protocol.handle_input(now, &mut self.buffers.input, &mut self.buffers.out);
        }
        self.tell(|protocol, buffers| protocol.handle_timeout(now, &mut buffers.out));
        true
    }
}

/// Closing a socket that has unread input resets it, and the peer may then lose the error that says why. So this
/// closes our half only, and discards input until the peer closes too.
async fn hang_up<T: Transport>(
    mut transport: T,
    mut outflow: Outflow,
    mut wire: Wire,
    peer_first: bool,
) -> io::Result<()> {
    let mut discarded = BytesMut::new();
    let mut discard_input = |transport: &mut T, cx: &mut Context<'_>| {
        while ready!(transport.poll_read(cx, &mut discarded))? > 0 {
            discarded.clear();
        }
        Poll::Ready(io::Result::Ok(()))
    };
    loop {
        let before = outflow.written;
        let flush = poll_fn(|cx| {
            // A peer that is stuck writing will not read until we do.
            let written = outflow.poll_write(cx, &mut transport, &mut wire);
            if written.is_pending() {
                let _ = discard_input(&mut transport, cx);
            }
            written
        });
        match timeout(FLUSH_PATIENCE, flush).await {
            Err(_) if outflow.written != before => {}
            flushed => break flushed??,
        }
    }
    if peer_first {
        let _ = timeout(LINGER, poll_fn(|cx| discard_input(&mut transport, cx))).await;
    }
    // Over QUIC this is when the last words are delivered: no kernel goes on sending them afterwards.
    timeout(FLUSH_PATIENCE, poll_fn(|cx| transport.poll_close(cx))).await??;
    timeout(LINGER, poll_fn(|cx| discard_input(&mut transport, cx))).await?
}
