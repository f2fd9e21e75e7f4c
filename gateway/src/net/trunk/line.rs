//! The client's end of a trunk to one leader.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use crossdock_session::{Answer, Command, Event, Request, Wire};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::io::AsyncWrite;
use tokio_util::io::poll_write_buf;

use super::codec::{Codec, Downward, read_downward, take_frame};
use super::control::{Prompt, Report};
use super::inflow::Inflow;
use super::uploads::Uploads;
use super::{WINDOW, cost};

/// The leader is not read while this much waits for the client. Credit normally stops it long before.
const MAX_UNPASSED_BYTES: u64 = 8 * WINDOW;

pub(super) struct Line {
    to_leader: Box<dyn AsyncWrite + Unpin + Send>,
    from_leader: BoxStream<'static, BytesMut>,
    codec: Codec,
    wire: Wire,
    input: BytesMut,
    inflow: Option<Inflow>,
    /// The cost of what has arrived since credit was last returned.
    unpassed: u64,
    requests: u64,
    /// How many requests there were after the last whose outcome matters, and how many the leader has vouched for.
    weighty: u64,
    vouched_for: u64,
    bytes_written: u64,
    bytes_taken: u64,
    is_hanging_up: bool,
    /// All the bytes that have come, as a sign of progress.
    pub(super) bytes_read: usize,
    /// The client may have a delivery that it has yet to settle.
    pub(super) may_hold_deliveries: bool,
    /// No delivery has been lost on the way.
    pub(super) has_ended_in_order: bool,
    pub(super) eviction: Option<String>,
}

impl Line {
    pub(super) fn new(
        to_leader: Box<dyn AsyncWrite + Unpin + Send>,
        from_leader: BoxStream<'static, BytesMut>,
    ) -> Self {
        Self {
            to_leader,
            from_leader,
            codec: Codec::default(),
            wire: Wire::default(),
            input: BytesMut::new(),
            inflow: None,
            unpassed: 0,
            requests: 0,
            weighty: 0,
            vouched_for: 0,
            bytes_written: 0,
            bytes_taken: 0,
            is_hanging_up: false,
            bytes_read: 0,
            may_hold_deliveries: false,
            has_ended_in_order: false,
            eviction: None,
        }
    }

    pub(super) fn put(&mut self, request: &Request, uploads: &Uploads) {
        if matches!(&request.command, Command::Send(send) if send.message.body().extent().is_some()) {
            uploads.flush(&mut self.codec, &mut self.wire);
        }
        self.codec.put_request(request, Uploads::number_of, &mut self.wire);
        self.requests += 1;
        // An acknowledgement that is lost means only a redelivery, and credit goes with its engine anyway.
        if request.answer == Answer::Always || !matches!(request.command, Command::Settle(_) | Command::Grant { .. }) {
            self.weighty = self.requests;
        }
    }

    /// The leader then closes the connection, and ends the line.
    pub(super) fn hang_up(&mut self) {
        self.is_hanging_up = true;
    }

    /// Whether the client knows what has become of all that it has asked.
    pub(super) fn is_at_rest(&self) -> bool {
        self.vouched_for >= self.weighty && self.inflow.is_none() && self.eviction.is_none()
    }

    pub(super) fn wants_requests(&self) -> bool {
        (self.bytes_written + self.wire.len() as u64).saturating_sub(self.bytes_taken) < WINDOW
    }

    /// Whether what the leader says next has to wait for the client to read.
    pub(super) fn is_held_up(&self) -> bool {
        self.inflow.is_some() || self.unpassed >= MAX_UNPASSED_BYTES
    }

    pub(super) fn owes_credit(&self) -> bool {
        self.unpassed >= WINDOW / 4
    }

    /// Ready once the line has ended. Credit goes back only while the client `has_room`.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        has_room: bool,
        uploads: &Uploads,
        take: &mut impl FnMut(Event),
    ) -> Poll<()> {
        if self.owes_credit() && has_room {
            let credit = Prompt::Passed(std::mem::take(&mut self.unpassed)).into_request();
            self.codec.put_request(&credit, Uploads::number_of, &mut self.wire);
        }
        uploads.flush(&mut self.codec, &mut self.wire);
        // Reading will fail too, once it has given what has arrived.
        if let Poll::Ready(Err(_)) = self.poll_write(cx) {
            self.wire = Wire::default();
        }
        if let Err(error) = ready!(self.poll_read(cx, take)) {
            tracing::warn!(%error, "cannot understand the leader; do all nodes run the same release?");
            self.weighty = u64::MAX;
        }
        Poll::Ready(())
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut to_leader = Pin::new(&mut self.to_leader);
        if !self.wire.is_empty() {
            while !self.wire.is_empty() {
                match ready!(poll_write_buf(to_leader.as_mut(), cx, &mut self.wire))? {
                    0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                    count => self.bytes_written += count as u64,
                }
            }
            // An idle connection holds no buffer.
            self.wire = Wire::default();
        }
        if self.is_hanging_up { to_leader.poll_shutdown(cx) } else { to_leader.poll_flush(cx) }
    }

    /// One read at a time, so that what it brings is passed on before the next.
    fn poll_read(&mut self, cx: &mut Context<'_>, take: &mut impl FnMut(Event)) -> Poll<io::Result<()>> {
        ready!(self.poll_frames(cx, take))?;
        if self.inflow.is_none() && self.unpassed >= MAX_UNPASSED_BYTES && !self.is_hanging_up {
            return Poll::Pending;
        }
        let Some(arrived) = ready!(self.from_leader.poll_next_unpin(cx)) else { return Poll::Ready(Ok(())) };
        self.bytes_read = self.bytes_read.wrapping_add(arrived.len());
        self.input.unsplit(arrived);
        cx.waker().wake_by_ref();
        ready!(self.poll_frames(cx, take))?;
        Poll::Pending
    }

    /// Ready once it needs more input.
    fn poll_frames(&mut self, cx: &mut Context<'_>, take: &mut impl FnMut(Event)) -> Poll<io::Result<()>> {
        loop {
            if let Some(inflow) = &mut self.inflow {
                if !ready!(inflow.poll_feed(cx, &mut self.input)) {
                    return Poll::Ready(Ok(()));
                }
                self.inflow = None;
            }
            let Some(frame) = take_frame(&mut self.input)? else {
                if self.input.is_empty() {
                    self.input = BytesMut::new();
                }
                return Poll::Ready(Ok(()));
            };
            let expect_body = |len| {
                let (inflow, body) = Inflow::of(len);
                self.inflow = Some(inflow);
                body
            };
            match read_downward(&frame, expect_body)? {
                Downward::Eviction(cause) => self.eviction = Some(cause),
                Downward::Event(event) => match Report::of(&event) {
                    Some(Report::AtRest { requests, holds_deliveries }) => {
                        (self.vouched_for, self.may_hold_deliveries) = (requests, holds_deliveries);
                    }
                    Some(Report::Taken(bytes)) => self.bytes_taken = bytes,
                    Some(Report::Left) => self.has_ended_in_order = true,
                    None => {
                        self.unpassed += cost(&event);
                        self.may_hold_deliveries |= cost(&event) > 0;
                        take(event);
                    }
                },
            }
        }
    }
}
