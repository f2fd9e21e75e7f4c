//! Puts a message together from its `basic.publish`, its header frame and its body frames.
//!
//! Memory grows only with bytes that have arrived, and those that are not spooled count in
//! [`Peer::unfinished_bytes`] until the message is whole or abandoned.

use bytes::{Buf, BytesMut};
use crossdock_message::{Annotations, BodyBuilder, Message, Name, SHARE_FROM, Spool};

use super::envelope;
use crate::FORMAT;
use crate::content::BASIC_CLASS;
use crate::fault::{Code, Fault};
use crate::frame::{self, Frame};
use crate::peer::Peer;
use crate::reader::Reader;

pub(super) struct Published {
    pub(super) message: Message,
    pub(super) mandatory: bool,
}

#[derive(Debug, Default)]
pub(super) struct Publisher {
    /// Kept from one publish to the next, which then need not check or allocate a name that is the same.
    exchange: Name,
    routing_key: Name,
    mandatory: bool,
    expecting: Expecting,
}

#[derive(Debug, Default)]
enum Expecting {
    #[default]
    Method,
    Header,
    Body(Box<Unfinished>),
}

#[derive(Debug)]
struct Unfinished {
    annotations: Annotations,
    properties: Vec<u8>,
    body: BodyBuilder,
    body_size: usize,
    /// What this message has added to the connection's count.
    counted: usize,
}

impl Publisher {
    #[inline]
    pub(super) fn expect_method(&self) -> Result<(), Fault> {
        if matches!(self.expecting, Expecting::Method) { Ok(()) } else { Err(self.unexpected("a method")) }
    }

    /// Takes the fields of `basic.publish`.
    #[inline]
    pub(super) fn begin(&mut self, mut fields: Reader<'_>) -> Result<(), Fault> {
        let (_ticket, exchange, routing_key, bits) = (fields.u16()?, fields.short()?, fields.short()?, fields.u8()?);
        fields.finish()?;
        if bits & 2 != 0 {
            return Err(Code::NotImplemented.because("immediate=true"));
        }
        if self.exchange.as_bytes() != exchange {
            self.exchange = envelope::name("the exchange's name", exchange)?;
        }
        if self.routing_key.as_bytes() != routing_key {
            self.routing_key = envelope::name("the routing key", routing_key)?;
        }
        self.mandatory = bits & 1 != 0;
        self.expecting = Expecting::Header;
        Ok(())
    }

    /// The usual case: `input` starts with the header frame and one small body frame. Gives the message and the bytes
    /// that it took, or leaves anything else to be taken frame by frame.
    #[inline(always)]
    pub(super) fn take_whole(
        &mut self,
        input: &[u8],
        channel: u16,
        reply_queue: Option<&Name>,
        peer: &Peer,
    ) -> Result<Option<(Published, usize)>, Fault> {
        let next = |input, kind| Frame::peek_expected(input, kind, channel, peer.frame_max);
        let Some(header) = next(input, frame::HEADER) else { return Ok(None) };
        let Some(body) = next(&input[header.len()..], frame::BODY) else { return Ok(None) };
        let (body_size, properties) = split_header(header.payload, peer)?;
        if body_size != body.payload.len() || !(1..SHARE_FROM).contains(&body_size) {
            return Ok(None);
        }
        let (mut annotations, mut rewritten) = (self.annotations(), Vec::new());
        let properties = envelope::admit(properties, reply_queue, &mut annotations, &mut rewritten)?;
        let message = Message::new(annotations, FORMAT, properties, body.payload);
        Ok(Some((self.finish(message), header.len() + body.len())))
    }

    pub(super) fn take_header(
        &mut self,
        payload: &[u8],
        reply_queue: Option<&Name>,
        peer: &mut Peer,
    ) -> Result<Option<Published>, Fault> {
        if !matches!(self.expecting, Expecting::Header) {
            return Err(self.unexpected("a content header"));
        }
        let (body_size, properties) = split_header(payload, peer)?;
        let (mut annotations, mut rewritten) = (self.annotations(), Vec::new());
        let properties = envelope::admit(properties, reply_queue, &mut annotations, &mut rewritten)?;
        if body_size == 0 {
            return Ok(Some(self.finish(Message::new(annotations, FORMAT, properties, &[]))));
        }
        let extras = annotations.extras();
        let counted = properties.len() + size_of::<Name>() * (extras.copy_keys.len() + extras.blind_copy_keys.len());
        count_unfinished(counted, peer)?;
        let (properties, body) = (properties.to_vec(), BodyBuilder::default());
        self.expecting = Expecting::Body(Box::new(Unfinished { annotations, properties, body, body_size, counted }));
        Ok(None)
    }

    /// Takes the body frame at the front of `input`, even if it is at fault. Its payload has `size` bytes.
    pub(super) fn take_body(
        &mut self,
        input: &mut BytesMut,
        size: usize,
        peer: &mut Peer,
        spool: Option<&dyn Spool>,
    ) -> Result<Option<Published>, Fault> {
        let unfinished = match self.make_room(size, peer) {
            Ok(unfinished) => unfinished,
            Err(fault) => {
                input.advance(size + frame::OVERHEAD);
                return Err(fault);
            }
        };
        input.advance(frame::PREFIX_LEN);
        unfinished.body.take_from(input, size);
        unfinished.body.spool_if_large(spool);
        input.advance(1);
        if unfinished.body.len() < unfinished.body_size {
            return Ok(None);
        }
        Ok(self
            .take_unfinished(peer)
            .map(|whole| self.finish(Message::from_builder(whole.annotations, FORMAT, &whole.properties, whole.body))))
    }

    pub(super) fn abandon(&mut self, peer: &mut Peer) {
        self.take_unfinished(peer);
    }

    fn take_unfinished(&mut self, peer: &mut Peer) -> Option<Box<Unfinished>> {
        let Expecting::Body(unfinished) = std::mem::take(&mut self.expecting) else { return None };
        peer.unfinished_bytes -= unfinished.counted;
        Some(unfinished)
    }

    fn make_room(&mut self, size: usize, peer: &mut Peer) -> Result<&mut Unfinished, Fault> {
        let wanted = self.expecting.describe();
        let Expecting::Body(unfinished) = &mut self.expecting else { return Err(unexpected(wanted, "a content body")) };
        if size > unfinished.body_size - unfinished.body.len() {
            let cause = format!("the body is longer than the {} bytes that its header gave", unfinished.body_size);
            return Err(Code::FrameError.because(cause));
        }
        let held = size.min(peer.limits.max_unspooled_size.saturating_sub(unfinished.body.len()));
        count_unfinished(held, peer)?;
        unfinished.counted += held;
        Ok(unfinished)
    }

    #[inline(always)]
    fn annotations(&self) -> Annotations {
        Annotations::new(self.exchange.clone(), self.routing_key.clone())
    }

    #[inline(always)]
    fn finish(&mut self, message: Message) -> Published {
        self.expecting = Expecting::Method;
        Published { message, mandatory: self.mandatory }
    }

    fn unexpected(&self, got: &str) -> Fault {
        unexpected(self.expecting.describe(), got)
    }
}

impl Expecting {
    fn describe(&self) -> &'static str {
        match self {
            Self::Method => "a method",
            Self::Header => "a content header",
            Self::Body(_) => "a content body",
        }
    }
}

fn unexpected(wanted: &str, got: &str) -> Fault {
    Code::UnexpectedFrame.because(format_args!("expected {wanted}, got {got}; are threads sharing this channel?"))
}

/// The size of the body, and the property list.
#[inline]
fn split_header<'a>(payload: &'a [u8], peer: &Peer) -> Result<(usize, &'a [u8]), Fault> {
    let mut fields = Reader::new(payload);
    let (class, _weight, size) = (fields.u16()?, fields.u16()?, fields.u64()?);
    if class != BASIC_CLASS {
        let cause = format!("expected a content header for class {BASIC_CLASS}, got one for class {class}");
        return Err(Code::UnexpectedFrame.because(cause));
    }
    let max = peer.limits.max_message_size;
    if size > max as u64 {
        let cause = format!("message size {size} is larger than configured max size {max}; see `max-message-size`");
        return Err(Code::PreconditionFailed.because(cause));
    }
    Ok((size as usize, fields.rest()))
}

fn count_unfinished(bytes: usize, peer: &mut Peer) -> Result<(), Fault> {
    let max = peer.limits.max_uncommitted_size();
    if bytes > max - peer.unfinished_bytes {
        let cause = format!("this connection's unfinished messages are over {max} bytes; send fewer at once");
        return Err(Code::PreconditionFailed.because(cause));
    }
    peer.unfinished_bytes += bytes;
    Ok(())
}
