//! Frames over a socket, with heartbeats and the idle time-out.
//!
//! Reading and writing go on together, so neither side's full buffer can stall the other. Every wait can be cancelled
//! without losing a byte.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde_amqp::serde::Serialize;
use serde_amqp::serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::outage;
use super::reader::Reader;
use crate::Failure;
use crate::address::Socket;

pub(super) const MAX_FRAME_BYTES: usize = 128 * 1024;
/// Transfers wait for room well below this.
const MAX_UNWRITTEN_BYTES: usize = 16 << 20;
pub(super) const FRAME_HEADER_BYTES: usize = 8;
/// What the broker is asked to keep to. Azure Service Bus allows no less.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_SILENCE: Duration = Duration::from_secs(75);
const LONGEST_TICK: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 32 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layer {
    Amqp = 0,
    Sasl = 1,
}

pub(super) struct Frame {
    pub(super) channel: u16,
    body: Bytes,
}

impl Frame {
    /// The performative, and the payload after it.
    pub(super) fn decode<T: DeserializeOwned>(&self) -> Result<(T, Bytes), Failure> {
        let invalid = |error: &dyn std::fmt::Display| outage(format!("the broker sent an invalid frame: {error}"));
        let mut rest = Reader(&self.body);
        rest.value().map_err(|error| invalid(&error))?;
        let size = self.body.len() - rest.0.len();
        Ok((serde_amqp::from_slice(&self.body[..size]).map_err(|error| invalid(&error))?, self.body.slice(size..)))
    }
}

pub(super) struct Wire {
    socket: Box<dyn Socket>,
    input: BytesMut,
    output: BytesMut,
    /// The protocol header that must come before the next frame.
    expected: Option<[u8; 8]>,
    is_flushed: bool,
    ticks: Interval,
    beats: bool,
    has_written: bool,
    has_read: bool,
    heard_at: Instant,
}

impl Wire {
    pub(super) fn new(socket: Box<dyn Socket>) -> Self {
        Self {
            socket,
            input: BytesMut::new(),
            output: BytesMut::new(),
            expected: None,
            is_flushed: true,
            ticks: ticks(LONGEST_TICK),
            beats: false,
            has_written: false,
            has_read: false,
            heard_at: Instant::now(),
        }
    }

    pub(super) fn start(&mut self, layer: Layer) {
        let header = if layer == Layer::Sasl { *b"AMQP\x03\x01\0\0" } else { *b"AMQP\0\x01\0\0" };
        self.output.extend_from_slice(&header);
        self.expected = Some(header);
    }

    /// A beat follows a whole tick without a write, so at most half of the broker's time-out passes in silence.
    pub(super) fn beat_within(&mut self, timeout: Duration) {
        self.ticks = ticks((timeout / 4).clamp(Duration::from_millis(10), LONGEST_TICK));
        self.beats = true;
    }

    /// Queues a frame, which is written during [`Self::turn`].
    pub(super) fn put(&mut self, layer: Layer, channel: u16, performative: &impl Serialize, payload: &[u8]) {
        let performative = encode(performative);
        self.output.put_u32((FRAME_HEADER_BYTES + performative.len() + payload.len()) as u32);
        self.output.put_slice(&[2, layer as u8]);
        self.output.put_u16(channel);
        self.output.put_slice(&performative);
        self.output.put_slice(payload);
    }

    pub(super) fn unwritten(&self) -> usize {
        self.output.len()
    }

    /// The next frame, or `None` when the last of the output has just been written.
    pub(super) async fn turn(&mut self) -> Result<Option<Frame>, Failure> {
        poll_fn(|cx| self.poll_turn(cx)).await
    }

    pub(super) async fn frame(&mut self) -> Result<Frame, Failure> {
        loop {
            if let Some(frame) = self.turn().await? {
                return Ok(frame);
            }
        }
    }

    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame>, Failure>> {
        if self.output.len() > MAX_UNWRITTEN_BYTES {
            return Poll::Ready(Err(outage("the broker asks for answers that it does not read")));
        }
        loop {
            if let Some(frame) = self.buffered_frame()? {
                return Poll::Ready(Ok(Some(frame)));
            }
            let written = if self.output.is_empty() && self.is_flushed { Poll::Pending } else { self.poll_write(cx) };
            if let Poll::Ready(Ok(())) = written {
                return Poll::Ready(Ok(None));
            }
            // Even after a failed write, because the broker may have said why it hung up.
            self.input.reserve(READ_BYTES);
            let read = pin!(self.socket.read_buf(&mut self.input)).poll(cx);
            match (read, written) {
                (Poll::Ready(Ok(0)), _) => return Poll::Ready(Err(outage("the broker closed the connection"))),
                (Poll::Ready(Ok(_)), _) => self.has_read = true,
                (Poll::Ready(Err(error)), _) | (_, Poll::Ready(Err(error))) => return Poll::Ready(Err(outage(error))),
                (Poll::Pending, _) => {
                    ready!(self.ticks.poll_tick(cx));
                    self.tick()?;
                }
            }
        }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.output.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.output))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.output.advance(written),
            }
            (self.has_written, self.is_flushed) = (true, false);
        }
        ready!(Pin::new(&mut self.socket).poll_flush(cx))?;
        self.is_flushed = true;
        Poll::Ready(Ok(()))
    }

    fn tick(&mut self) -> Result<(), Failure> {
        if std::mem::take(&mut self.has_read) {
            self.heard_at = Instant::now();
        } else if self.heard_at.elapsed() >= MAX_SILENCE {
            return Err(outage(format!("the broker has been silent for {MAX_SILENCE:?}")));
        }
        if !std::mem::take(&mut self.has_written) && self.beats && self.output.is_empty() {
            self.output.put_slice(&[0, 0, 0, 8, 2, 0, 0, 0]);
        }
        Ok(())
    }

    /// Passes over heartbeats.
    fn buffered_frame(&mut self) -> Result<Option<Frame>, Failure> {
        while let Some(header) = self.input.first_chunk::<FRAME_HEADER_BYTES>().copied() {
            if let Some(expected) = self.expected.take() {
                if header != expected {
                    let answer = header.escape_ascii();
                    return Err(outage(format!("the broker does not speak AMQP 1.0 with SASL: it said \"{answer}\"")));
                }
                self.input.advance(header.len());
                continue;
            }
            let (size, offset) = ((&header[..]).get_u32() as usize, usize::from(header[4]) * 4);
            if size > MAX_FRAME_BYTES || !(FRAME_HEADER_BYTES..=size).contains(&offset) {
                return Err(outage(format!("the broker sent an invalid frame of {size} bytes")));
            }
            if self.input.len() < size {
                break;
            }
            let body = self.input.split_to(size).freeze().slice(offset..);
            if !body.is_empty() {
                return Ok(Some(Frame { channel: (&header[6..]).get_u16(), body }));
            }
        }
        Ok(None)
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_amqp::to_vec(value).expect("AMQP's own types can be encoded")
}

fn ticks(period: Duration) -> Interval {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}
