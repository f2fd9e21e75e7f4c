//! One transport with its codec, buffers and heart-beats.

use std::io;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use crossdock_native::{ClientCodec, Cluster, Incoming, LentSend};
use crossdock_quic::Rebinder;
use crossdock_session::{Event, Heartbeat, Pulse, Request, RequestId, SessionId, Transport, Wire};

use crate::{Error, ErrorKind, Result};

/// Requests are encoded while the wire holds less than this. The rest wait with their sessions, which take turns.
const WRITE_BUDGET: usize = 256 * 1024;
/// How many heart-beats either end may miss.
const MISSED_BEATS: u32 = 3;

/// A [`Transport`] of any type.
trait Carrier: Send {
    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut BytesMut) -> Poll<io::Result<usize>>;
    fn poll_write(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<()>>;
    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>>;
}

impl<T: Transport + Send> Carrier for T {
    fn poll_read(&mut self, cx: &mut Context<'_>, input: &mut BytesMut) -> Poll<io::Result<usize>> {
        Transport::poll_read(self, cx, input)
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, wire: &mut Wire) -> Poll<io::Result<()>> {
        Transport::poll_write(self, cx, wire)
    }

    fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Transport::poll_close(self, cx)
    }
}

pub(crate) struct Socket {
    transport: Box<dyn Carrier>,
    codec: ClientCodec,
    wire: Wire,
    input: BytesMut,
    pulse: Heartbeat,
    heartbeat: Duration,
    /// Reported after the events that came before it.
    fault: Option<Error>,
    pub(super) max_message_size: usize,
    pub(super) is_secure: bool,
    /// What the broker has said of its cluster.
    pub(super) cluster: Option<Box<Cluster>>,
    /// Its endpoint's place in the [`Routes`](super::Routes).
    pub(super) route: usize,
    pub(super) rebinder: Option<Rebinder>,
}

impl Socket {
    pub(super) fn new<T: Transport + Send + 'static>(transport: T, heartbeat: Duration) -> Self {
        let mut wire = if T::FRAMED { Wire::framed() } else { Wire::default() };
        Self {
            transport: Box::new(transport),
            codec: ClientCodec::new(heartbeat, &mut wire),
            wire,
            input: BytesMut::new(),
            pulse: Heartbeat::new(Instant::now(), None, None),
            heartbeat,
            fault: None,
            max_message_size: 0,
            is_secure: false,
            cluster: None,
            route: 0,
            rebinder: None,
        }
    }

    #[inline]
    pub(crate) fn put(&mut self, request: &Request) {
        self.codec.encode(request, &mut self.wire);
    }

    #[inline]
    pub(crate) fn put_send(&mut self, session: SessionId, id: RequestId, send: LentSend<'_>) {
        self.codec.encode_send(session, id, send, &mut self.wire);
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.wire.len() >= WRITE_BUDGET
    }

    /// How long the broker may go on believing in a connection that has broken, with room to spare.
    pub(super) fn ghost_lifetime(&self) -> Duration {
        self.heartbeat.saturating_mul(MISSED_BEATS + 1).max(Duration::from_secs(30))
    }

    /// Gives the number of bytes that were read.
    pub(super) fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        events: &mut Vec<Event>,
    ) -> Poll<Result<usize>> {
        if let Some(fault) = &self.fault {
            return Poll::Ready(Err(fault.clone()));
        }
        let count = match ready!(self.transport.poll_read(cx, &mut self.input)) {
            Ok(0) => return Poll::Ready(Err(lost("the broker closed the connection"))),
            read => read.map_err(|error| self.explain(&error))?,
        };
        self.pulse.heard(now);
        let mut greetings = Vec::new();
        let decoded = self.codec.decode_with(
            &mut self.input,
            #[inline(always)]
            |incoming| match incoming {
                Incoming::Event(event) => events.push(event),
                greeting => greetings.push(greeting),
            },
        );
        self.fault = decoded.err().map(|error| Error::new(ErrorKind::Protocol, error));
        for greeting in greetings {
            match greeting {
                Incoming::Event(_) => unreachable!("events have been passed on"),
                Incoming::Cluster(cluster) => self.cluster = Some(cluster),
                Incoming::Welcome { heartbeat, max_message_size } => {
                    let interval = Some(heartbeat).filter(|interval| !interval.is_zero());
                    self.pulse = Heartbeat::new(now, interval, interval.map(|it| it.saturating_mul(MISSED_BEATS)));
                    (self.heartbeat, self.max_message_size) = (heartbeat, max_message_size);
                }
                Incoming::Goodbye { shutting_down: true, cause } => self.fault = Some(lost(cause)),
                Incoming::Goodbye { cause, .. } => {
                    self.fault = Some(Error::new(ErrorKind::Protocol, format_args!("the broker hung up: {cause}")));
                }
            }
        }
        Poll::Ready(Ok(count))
    }

    /// Writes as much as the peer will take, and gives the number of bytes.
    pub(super) fn write(&mut self, cx: &mut Context<'_>, now: Instant) -> Result<usize> {
        self.codec.flush(&mut self.wire);
        let before = self.wire.len();
        if let Poll::Ready(Err(error)) = self.transport.poll_write(cx, &mut self.wire) {
            return Err(self.fault.clone().unwrap_or_else(|| self.explain(&error)));
        }
        if self.wire.len() < before {
            self.pulse.spoke(now);
        }
        Ok(before - self.wire.len())
    }

    /// In TLS 1.3, a broker refuses a client's certificate only after the client has finished its handshake.
    fn explain(&self, error: &io::Error) -> Error {
        let is_of_tls = self.is_secure && error.kind() == io::ErrorKind::InvalidData;
        if is_of_tls { Error::new(ErrorKind::Tls, error) } else { lost(error) }
    }

    /// Call after reading, so that a pause of our own is not held against the broker.
    pub(super) fn check_pulse(&mut self, now: Instant) -> Result<()> {
        match self.pulse.check(now) {
            Pulse::Fine => {}
            Pulse::Beat => self.codec.beat(&mut self.wire),
            Pulse::PeerSilent(silence) => {
                return Err(lost(format_args!("the broker has been silent for {silence:.1?}")));
            }
        }
        Ok(())
    }

    pub(super) fn pulse_due(&self) -> Option<Instant> {
        self.pulse.deadline()
    }

    pub(super) fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.transport.poll_close(cx).map(drop)
    }
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::ConnectionLost, cause)
}
