//! Writes the methods that carry a message to a client, each with its header frame and body frames.
//!
//! A small body is copied next to its frames; a large one is shared with the message.

use bytes::Bytes;
use crossdock_message::{Body, MAX_NAME_BYTES, Message};
use crossdock_session::{Delivery, Wire};

use crate::format;
use crate::frame::{self, BODY, END, HEADER, METHOD, pack, prefix};
use crate::method::MethodId;

/// The only class that has content.
pub(crate) const BASIC_CLASS: u16 = 60;

/// The reply code 312 and its text.
const NO_ROUTE: &[u8] = b"\x01\x38\x08NO_ROUTE";

pub(crate) struct ContentWriter<'a> {
    pub(crate) wire: &'a mut Wire,
    pub(crate) channel: u16,
    pub(crate) frame_max: usize,
}

impl ContentWriter<'_> {
    pub(crate) fn deliver(mut self, consumer_tag: &str, delivery: &Delivery) {
        let (tag, route) = (short(consumer_tag), Route::of(&delivery.message));
        let start = prefix(METHOD, self.channel, 4 + 1 + tag.len() + 9 + route.len());
        self.wire.put(&pack::<12>(&[&start, &MethodId::BASIC_DELIVER.to_bytes(), &[tag.len() as u8]]));
        self.wire.put(tag);
        self.wire.put(&tag_and_redelivered(delivery));
        route.put(self.wire);
        self.finish(&delivery.message, delivery_count(delivery));
    }

    pub(crate) fn get_ok(mut self, delivery: &Delivery, remaining: u32) {
        let route = Route::of(&delivery.message);
        let start = prefix(METHOD, self.channel, 4 + 9 + route.len() + 4);
        self.wire.put(&pack::<20>(&[&start, &MethodId::BASIC_GET_OK.to_bytes(), &tag_and_redelivered(delivery)]));
        route.put(self.wire);
        self.wire.put(&remaining.to_be_bytes());
        self.finish(&delivery.message, delivery_count(delivery));
    }

    pub(crate) fn return_unroutable(mut self, message: &Message) {
        let route = Route::of(message);
        let start = prefix(METHOD, self.channel, 4 + NO_ROUTE.len() + route.len());
        self.wire.put(&pack::<22>(&[&start, &MethodId::BASIC_RETURN.to_bytes(), NO_ROUTE]));
        route.put(self.wire);
        self.finish(message, None);
    }

    /// Ends the method frame, and writes the content.
    ///
    /// A header frame cannot be split. One over `frame_max` goes out whole, as from RabbitMQ: most clients take it.
    #[inline(always)]
    fn finish(&mut self, message: &Message, delivery_count: Option<u32>) {
        let mut made = Vec::new();
        let (properties, body) = (format::outgoing(message, delivery_count, &mut made), message.body());
        let start = prefix(HEADER, self.channel, 12 + properties.len());
        let (weight, body_size) = ([0, 0], (body.len() as u64).to_be_bytes());
        self.wire.put(&pack::<20>(&[&[END], &start, &BASIC_CLASS.to_be_bytes(), &weight, &body_size]));
        self.wire.put(properties);
        self.put_body(body);
        self.wire.put(&[END]);
    }

    #[inline(always)]
    fn put_body(&mut self, body: Body<'_>) {
        let payload_max = self.frame_max - frame::OVERHEAD;
        if let Some(mut rest) = body.as_inline() {
            while let Some(piece) = rest.split_off(..rest.len().min(payload_max)).filter(|piece| !piece.is_empty()) {
                next_body_frame(self.channel, piece.len(), self.wire);
                self.wire.put(piece);
            }
            return;
        }
        let mut cutter = Cutter { channel: self.channel, payload_max, unframed: body.len(), room: 0 };
        match body.extent() {
            Some(extent) => self.wire.defer(extent.clone(), move |piece, wire| cutter.write(piece, wire)),
            None => body.chunks().iter().for_each(|chunk| cutter.write(chunk.clone(), self.wire)),
        }
    }
}

/// Ends the frame before, too.
fn next_body_frame(channel: u16, size: usize, wire: &mut Wire) {
    wire.put(&pack::<8>(&[&[END], &prefix(BODY, channel, size)]));
}

/// Spreads a body over full frames, wherever its pieces are cut.
struct Cutter {
    channel: u16,
    payload_max: usize,
    unframed: usize,
    /// What the current frame still lacks.
    room: usize,
}

impl Cutter {
    fn write(&mut self, mut rest: Bytes, wire: &mut Wire) {
        while !rest.is_empty() {
            if self.room == 0 {
                self.room = self.unframed.min(self.payload_max);
                self.unframed -= self.room;
                next_body_frame(self.channel, self.room, wire);
            }
            let piece = rest.split_to(self.room.min(rest.len()));
            self.room -= piece.len();
            wire.share(piece);
        }
    }
}

struct Route<'a> {
    exchange: &'a [u8],
    key: &'a [u8],
}

impl<'a> Route<'a> {
    fn of(message: &'a Message) -> Self {
        let annotations = message.annotations();
        Self { exchange: short(&annotations.exchange), key: short(&annotations.routing_key) }
    }

    fn len(&self) -> usize {
        2 + self.exchange.len() + self.key.len()
    }

    #[inline(always)]
    fn put(&self, wire: &mut Wire) {
        for name in [self.exchange, self.key] {
            wire.put(&[name.len() as u8]);
            wire.put(name);
        }
    }
}

/// Names are bounded on entry. The cut only keeps a slip there from garbling this connection's frames.
fn short(name: &str) -> &[u8] {
    &name.as_bytes()[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

fn tag_and_redelivered(delivery: &Delivery) -> [u8; 9] {
    pack(&[&delivery.id.0.to_be_bytes(), &[delivery.redelivered.into()]])
}

fn delivery_count(delivery: &Delivery) -> Option<u32> {
    (delivery.attempts_matter && delivery.attempts > 0).then_some(delivery.attempts)
}
