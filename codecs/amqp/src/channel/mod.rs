//! A connection's channels, by number, and the opening and closing of each.
//!
//! A channel's close, or close-ok, is written only once the engine has closed its session. So by the time that a client
//! may reuse the number, no event of the old session is still on its way.

mod confirms;
mod consumers;
mod control;
mod envelope;
mod open;
mod publisher;
mod replies;
mod topology;

use amq_protocol::protocol::AMQPClass;
use amq_protocol::protocol::channel::{AMQPMethod, CloseOk};
use bytes::{Buf, BytesMut};
use crossdock_session::{EventKind, Output, SessionId, Wire};

use self::open::Channel;
use crate::fault::{Code, Ending, Fault};
use crate::frame::{self, Outline, put_method};
use crate::method::{MethodId, Origin};
use crate::peer::Peer;

#[derive(Debug, Default)]
enum Slot {
    #[default]
    Free,
    Open(Box<Channel>),
    /// Frames are discarded, and events still go out, until the engine answers `Close`.
    Draining(Box<Channel>, Box<Ending>),
    AwaitingCloseOk,
}

#[derive(Debug, Default)]
pub(crate) struct Channels {
    slots: Vec<Slot>,
    /// The channels that have gathered confirms in this batch of events.
    confirming: Vec<u16>,
    /// The channel, if any, that must get some answers before more input is parsed.
    backlogged: Option<u16>,
}

impl Channels {
    pub(crate) fn is_backlogged(&self) -> bool {
        self.backlogged.is_some()
    }

    /// Takes at least the whole frame at the front of `input`. An error is one for the connection.
    #[inline]
    pub(crate) fn take_frame(
        &mut self,
        frame: Outline,
        input: &mut BytesMut,
        peer: &mut Peer,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let number = frame.channel;
        let id = match MethodId::split(frame.payload(input)) {
            Ok((id, _)) if frame.kind == frame::METHOD => id,
            _ => MethodId::NONE,
        };
        match self.slots.get_mut(usize::from(number)) {
            Some(Slot::Open(channel)) if id != MethodId::CHANNEL_CLOSE => {
                let taken = channel.take_frame(frame, input, peer, out);
                if channel.is_backlogged() {
                    self.backlogged = Some(number);
                }
                taken.or_else(|fault| self.fail(number, fault, peer, out))
            }
            _ => {
                input.advance(frame.len());
                self.open_or_close(number, id, peer, out)
            }
        }
    }

    /// Takes a frame that opens or closes a channel, or that comes while the channel is not open.
    fn open_or_close(&mut self, number: u16, id: MethodId, peer: &mut Peer, out: &mut Output) -> Result<(), Fault> {
        if self.slots.len() <= number.into() {
            self.slots.resize_with(usize::from(number) + 1, Slot::default);
        }
        // As in RabbitMQ the limit is on how many are open, since some clients pick any number.
        let (limit, in_use) = (usize::from(peer.channel_max), self.slots.iter().filter(|it| !matches!(it, Slot::Free)));
        if id == MethodId::CHANNEL_OPEN && self.slots.len() > limit + 1 && in_use.count() >= limit {
            let cause = format!("number of channels opened has reached the negotiated channel_max ({limit})");
            return Err(Code::NotAllowed.because(cause).during(id));
        }
        let slot = &mut self.slots[usize::from(number)];
        match (&mut *slot, id) {
            (Slot::Free, MethodId::CHANNEL_OPEN) => *slot = Slot::Open(Box::new(Channel::open(number, out))),
            // The last frame of two closes that crossed.
            (Slot::Free, MethodId::CHANNEL_CLOSE_OK) => {}
            (Slot::Free, _) => {
                let cause = format!("expected 'channel.open', since channel {number} is not open");
                return Err(Code::ChannelError.because(cause).during(id));
            }
            (_, MethodId::CHANNEL_OPEN) => {
                let cause = format!("second 'channel.open' seen before channel {number} has finished closing");
                return Err(Code::ChannelError.because(cause).during(id));
            }
            (Slot::Open(_) | Slot::Draining(..), MethodId::CHANNEL_CLOSE) => {
                if let Some(ending) = slot.drain(peer, out) {
                    ending.client_closed = true;
                }
            }
            (Slot::AwaitingCloseOk, MethodId::CHANNEL_CLOSE) => *slot = acknowledge_close(number, &mut out.wire),
            (Slot::AwaitingCloseOk, MethodId::CHANNEL_CLOSE_OK) => *slot = Slot::Free,
            _ => {}
        }
        Ok(())
    }

    /// An error is one for the connection.
    #[inline]
    pub(crate) fn handle_event(
        &mut self,
        session: SessionId,
        event: EventKind,
        peer: &mut Peer,
        out: &mut Output,
    ) -> Result<(), Fault> {
        let Some(slot) = self.slots.get_mut(session.0 as usize) else { return Ok(()) };
        let (Slot::Open(channel) | Slot::Draining(channel, _)) = slot else { return Ok(()) };
        let number = session.0 as u16;
        match event {
            EventKind::Delivery(consumer, delivery) => channel.deliver(consumer, &delivery, peer, &mut out.wire),
            EventKind::Cancelled(consumer) | EventKind::BrowseEnded(consumer) => {
                channel.handle_cancelled(consumer, peer, &mut out.wire);
            }
            EventKind::Reply(id, _) if id == Origin::Method(MethodId::CHANNEL_CLOSE).into() => {
                slot.finish_closing(number, peer, &mut out.wire);
            }
            EventKind::Reply(id, reply) => {
                let had_confirms = channel.confirms.are_gathered();
                let handled = channel.handle_reply(id.into(), reply, peer, &mut out.wire);
                if channel.confirms.are_gathered() && !had_confirms {
                    self.confirming.push(number);
                }
                if self.backlogged == Some(number) && !channel.is_backlogged() {
                    self.backlogged = None;
                }
                return handled.or_else(|fault| self.fail(number, fault, peer, out));
            }
            EventKind::Drained(_) | EventKind::Blocked(_) | EventKind::Unblocked => {}
            EventKind::Starved(_) | EventKind::Relocated => {}
        }
        Ok(())
    }

    pub(crate) fn flush_confirms(&mut self, wire: &mut Wire) {
        for number in self.confirming.drain(..) {
            if let Slot::Open(channel) | Slot::Draining(channel, _) = &mut self.slots[usize::from(number)] {
                channel.confirms.flush(number, wire);
            }
        }
    }

    /// Closes the channel over a soft fault, and hands any other back.
    ///
    /// A fault from the engine replaces one of ours: it concerns an earlier method.
    #[cold]
    fn fail(&mut self, number: u16, fault: Fault, peer: &mut Peer, out: &mut Output) -> Result<(), Fault> {
        if !fault.is_soft() {
            return Err(fault);
        }
        tracing::warn!(channel = number, cause = ?fault.text(), "closing the channel");
        if let Some(ending) = self.slots[usize::from(number)].drain(peer, out) {
            ending.fault = Some(fault);
        }
        Ok(())
    }
}

impl Slot {
    /// Closes the session, unless that has been asked for already.
    fn drain(&mut self, peer: &mut Peer, out: &mut Output) -> Option<&mut Ending> {
        *self = match std::mem::take(self) {
            Self::Open(mut channel) => {
                channel.close(peer, out);
                Self::Draining(channel, Box::default())
            }
            other => other,
        };
        if let Self::Draining(_, ending) = self { Some(ending) } else { None }
    }

    fn finish_closing(&mut self, number: u16, peer: &mut Peer, wire: &mut Wire) {
        let Self::Draining(channel, ending) = self else { return };
        channel.confirms.flush(number, wire);
        peer.consumers -= channel.consumers.len();
        if let Some(fault) = ending.fault.take() {
            put_method(wire, number, fault.into_channel_close());
        }
        *self = if ending.client_closed { acknowledge_close(number, wire) } else { Self::AwaitingCloseOk };
    }
}

fn acknowledge_close(number: u16, wire: &mut Wire) -> Slot {
    put_method(wire, number, AMQPClass::Channel(AMQPMethod::CloseOk(CloseOk {})));
    Slot::Free
}
