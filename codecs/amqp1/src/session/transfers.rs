//! Cuts deliveries into frames, as far as the session's window reaches (section 2.5.6).
//!
//! What does not fit waits here, and the engine's session is paused meanwhile, so that is at most one batch.

use std::collections::VecDeque;

use bytes::{Buf, Bytes, BytesMut};
use crossdock_message::Extent;
use crossdock_session::{Command, Delivery, DeliveryId, Outcome, Output, Wire};

use super::{Session, Shared};
use crate::encoding::descriptor::TRANSFER;
use crate::fault::Condition;
use crate::frame;
use crate::message::Payload;

/// The most that a frame takes apart from its payload.
const FRONT_BYTES: usize = 48;
/// Whatever the client allows. A client holds a frame whole.
const MAX_FRAME_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Backlog {
    /// Each with its link's handle.
    deliveries: VecDeque<(u32, Delivery)>,
    begun: Option<Box<Begun>>,
    is_paused: bool,
    /// For the part of a message that is not shared.
    scratch: BytesMut,
}

/// A delivery of several frames.
struct Begun {
    cutter: Cutter,
    pieces: VecDeque<Piece>,
    /// The engine's, if it is to be accepted once it is out.
    presettled: Option<DeliveryId>,
}

enum Piece {
    Bytes(Bytes),
    Extent(Extent),
}

/// Puts a frame's front before each so many bytes of a payload.
#[derive(Clone, Copy)]
struct Cutter {
    channel: u16,
    handle: u32,
    id: u32,
    is_settled: bool,
    per_frame: usize,
    len: usize,
    written: usize,
}

impl Cutter {
    fn put_front(&self, out: &mut BytesMut) {
        let left = self.len - self.written;
        frame::put_front(out, self.channel, TRANSFER, left.min(self.per_frame), |put| {
            put.uint(self.handle).uint(self.id).binary(&self.id.to_be_bytes()).raw(&[0x43]);
            put.flag(self.is_settled).flag(left > self.per_frame);
        });
    }

    fn write(&mut self, mut bytes: Bytes, wire: &mut Wire) {
        while !bytes.is_empty() {
            if self.written.is_multiple_of(self.per_frame) {
                self.put_front(wire.buffer());
            }
            let len = bytes.len().min(self.per_frame - self.written % self.per_frame);
            wire.share(bytes.split_to(len));
            // Over WebSocket the messages' bounds mean nothing, but none may stay open.
            wire.end_frame();
            self.written += len;
        }
    }

    fn frames(&self) -> usize {
        self.written.div_ceil(self.per_frame)
    }
}

impl Begun {
    /// Writes at most so many whole frames, and tells how many.
    fn write(&mut self, room: usize, wire: &mut Wire) -> usize {
        let (before, mut allowed) = (self.cutter.frames(), room.saturating_mul(self.cutter.per_frame));
        while let Some(piece) = self.pieces.front_mut().filter(|_| allowed > 0) {
            let (len, left) = match piece {
                Piece::Bytes(bytes) => {
                    let len = bytes.len().min(allowed);
                    self.cutter.write(bytes.split_to(len), wire);
                    (len, bytes.len())
                }
                Piece::Extent(extent) => {
                    let (len, mut cutter) = (extent.len.min(allowed), self.cutter);
                    wire.defer(Extent { len, ..extent.clone() }, move |bytes, wire| cutter.write(bytes, wire));
                    (extent.start, extent.len, self.cutter.written) =
                        (extent.start + len, extent.len - len, cutter.written + len);
                    (len, extent.len)
                }
            };
            allowed -= len;
            self.pieces.pop_front_if(|_| left == 0);
        }
        self.cutter.frames() - before
    }
}

impl Backlog {
    /// Of one link, or of all. Gives the deliveries that only the backlog knew of.
    pub(super) fn remove(&mut self, handle: Option<u32>) -> Vec<DeliveryId> {
        let is_meant = |other: u32| handle.is_none_or(|handle| handle == other);
        let mut removed =
            Vec::from_iter(self.begun.take_if(|it| is_meant(it.cutter.handle)).and_then(|it| it.presettled));
        self.deliveries.retain(|(other, delivery)| {
            removed.extend(is_meant(*other).then_some(delivery.id));
            !is_meant(*other)
        });
        removed
    }
}

impl Session {
    #[inline]
    pub(super) fn handle_delivery(&mut self, handle: u32, delivery: Delivery, shared: &mut Shared, out: &mut Output) {
        let Some(consumer) = self.consumer(handle) else { return self.settle(delivery.id, Outcome::Release, out) };
        let len = delivery.message.body().len();
        let most = consumer.max_size.unwrap_or(usize::MAX).min(u32::MAX as usize);
        if len > most {
            self.settle(delivery.id, Outcome::Release, out);
            let cause = format!("the next message has {len} bytes, and the link takes {most}");
            return self.end_link(handle, &Condition::MESSAGE_SIZE_EXCEEDED.because(cause), shared, out);
        }
        consumer.note_delivery();
        if self.backlog.begun.is_none() && self.backlog.deliveries.is_empty() && self.room() > 0 {
            self.begin_transfer(handle, &delivery, shared, out);
        } else {
            self.backlog.deliveries.push_back((handle, delivery));
        }
    }

    pub(super) fn work_off_backlog(&mut self, shared: &Shared, out: &mut Output) {
        self.go_on_with_begun(out);
        while self.backlog.begun.is_none()
            && self.room() > 0
            && let Some((handle, delivery)) = self.backlog.deliveries.pop_front()
        {
            self.begin_transfer(handle, &delivery, shared, out);
        }
        let is_behind = self.backlog.begun.is_some() || !self.backlog.deliveries.is_empty();
        if std::mem::replace(&mut self.backlog.is_paused, is_behind) != is_behind {
            self.asker.tell(Command::SetPaused(is_behind), out);
        }
        // An idle connection holds no buffer.
        self.backlog.scratch = BytesMut::new();
    }

    /// There is room for a frame.
    fn begin_transfer(&mut self, handle: u32, delivery: &Delivery, shared: &Shared, out: &mut Output) {
        let Some(consumer) = self.consumer(handle) else { return };
        let (has_credit, is_settled) = (consumer.spend_credit(), consumer.is_presettled);
        // A browser's copy needs no outcome.
        let presettled = (is_settled || consumer.browses).then_some(delivery.id);
        if !has_credit {
            self.settle(delivery.id, Outcome::Release, out);
            return self.end_transfer(handle, None, out);
        }
        let id = self.unsettled.add(handle, presettled.is_none().then_some(delivery.id));
        let scratch = &mut self.backlog.scratch;
        scratch.clear();
        let Payload { body, footer } = Payload::begin(delivery, shared.clock, scratch);
        let len = scratch.len() + body.map_or(0, |body| body.len()) + footer.len();
        let per_frame = shared.terms.max_frame.min(MAX_FRAME_BYTES) - FRONT_BYTES;
        let cutter = Cutter { channel: self.asker.channel, handle, id, is_settled, per_frame, len, written: 0 };
        let inline = body.map_or(Some(&[][..]), |body| body.as_inline());
        if let Some(inline) = inline.filter(|_| len <= per_frame) {
            cutter.put_front(out.wire.buffer());
            [scratch, inline, footer].into_iter().for_each(|bytes| out.wire.put(bytes));
            out.wire.end_frame();
            self.next_outgoing = self.next_outgoing.wrapping_add(1);
            return self.end_transfer(handle, presettled, out);
        }
        scratch.extend_from_slice(inline.unwrap_or_default());
        let mut pieces = VecDeque::from([Piece::Bytes(scratch.copy_to_bytes(scratch.len()))]);
        pieces.extend(body.iter().flat_map(|body| body.chunks()).cloned().map(Piece::Bytes));
        pieces.extend(body.and_then(|body| body.extent()).cloned().map(Piece::Extent));
        pieces.extend((!footer.is_empty()).then(|| Piece::Bytes(Bytes::copy_from_slice(footer))));
        self.backlog.begun = Some(Box::new(Begun { cutter, pieces, presettled }));
        self.go_on_with_begun(out);
    }

    fn go_on_with_begun(&mut self, out: &mut Output) {
        let room = self.room();
        let Some(begun) = &mut self.backlog.begun else { return };
        self.next_outgoing = self.next_outgoing.wrapping_add(begun.write(room, &mut out.wire) as u32);
        if let Some(begun) = self.backlog.begun.take_if(|begun| begun.pieces.is_empty()) {
            self.end_transfer(begun.cutter.handle, begun.presettled, out);
        }
    }

    fn end_transfer(&mut self, handle: u32, presettled: Option<DeliveryId>, out: &mut Output) {
        presettled.inspect(|delivery| self.settle(*delivery, Outcome::Accept, out));
        self.consumer(handle).into_iter().for_each(|consumer| consumer.waiting -= 1);
        self.restless.insert(handle);
    }
}
