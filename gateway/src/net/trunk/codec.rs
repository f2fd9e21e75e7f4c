//! The trunk's frames: a length, a kind, and fields. What is frequent is written by hand, and the rest is CBOR.
//!
//! A message is as stores keep it, so it crosses unchanged. A large body is never in a frame whole: towards the leader
//! it goes ahead in chunks, and from the leader it follows its frame bare.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use crossdock_message::{Extent, MAX_UNSPOOLED_BYTES, Message, Name};
use crossdock_session::{
    Answer, Command, ConsumerId, Delivery, DeliveryId, Event, EventKind, Outcome, QueueSpec, Reach, Reply, Request,
    RequestId, SHORTAGES, Send, SessionId, Settle, Target, TransactionId, Wire,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::data::FORMATS;

/// Above the largest message that is in a frame whole, with its properties.
const MAX_FRAME_BYTES: usize = 32 << 20;

// Towards the leader.
const COMMAND: u8 = 1;
const SEND: u8 = 2;
const ACCEPT: u8 = 3;
const CHUNK: u8 = 4;
const FORGET: u8 = 5;
// From the leader.
const DONE: u8 = 16;
const NOTICE: u8 = 17;
const DELIVERY: u8 = 18;
const FETCHED: u8 = 19;
const RETURNED: u8 = 20;

pub(super) enum Upward {
    Request(Request),
    /// The next chunk of the numbered body.
    Chunk(u64, Bytes),
    /// No further send will name that body.
    Forget(u64),
}

pub(super) enum Downward {
    Event(Event),
    Eviction(String),
}

/// What few sends have.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Particulars {
    transaction: Option<TransactionId>,
    claimed_user: Option<Name>,
    /// Replaces the queue that sends may create.
    create: Option<QueueSpec>,
    /// The number and the length of a body that has gone ahead.
    body: Option<(u64, usize)>,
}

#[derive(Serialize, Deserialize)]
enum Notice<R> {
    Reply(RequestId, R),
    Cancelled(ConsumerId),
    BrowseEnded(ConsumerId),
    Drained(ConsumerId),
    Blocked(usize),
    Unblocked,
    Starved(ConsumerId),
    Relocated,
    Eviction(String),
}

/// One end's state.
#[derive(Default)]
pub(super) struct Codec {
    /// The engine spares itself a look-up if sends share this.
    create: Option<Arc<QueueSpec>>,
    fields: Vec<u8>,
}

/// Splits off the frame at the front of `input`, if all of it is there.
pub(in crate::net) fn take_frame(input: &mut BytesMut) -> io::Result<Option<BytesMut>> {
    let Some(len) = input.first_chunk().map(|len| u32::from_le_bytes(*len) as usize) else { return Ok(None) };
    if len > MAX_FRAME_BYTES {
        return Err(invalid(format!("a frame of {len} bytes is too large")));
    }
    Ok((input.len() >= size_of::<u32>() + len).then(|| {
        input.advance(size_of::<u32>());
        input.split_to(len)
    }))
}

impl Codec {
    fn begin(&mut self, kind: u8, session: SessionId, number: u64) -> &mut Vec<u8> {
        self.fields.clear();
        self.fields.put_u8(kind);
        self.fields.put_u32_le(session.0);
        self.fields.put_u64_le(number);
        &mut self.fields
    }

    /// The frame also counts `following` bytes that the caller adds.
    fn end(&mut self, following: usize, wire: &mut Wire) {
        wire.put(&u32::try_from(self.fields.len() + following).unwrap_or(u32::MAX).to_le_bytes());
        wire.put(&self.fields);
        self.fields.shrink_to(1024);
    }

    /// `sent_ahead` gives the number of a body that is not in memory.
    pub(super) fn put_request(&mut self, request: &Request, sent_ahead: impl FnOnce(&Extent) -> u64, wire: &mut Wire) {
        let (Request { session, id, command, .. }, is_awaited) = (request, request.answer == Answer::Always);
        match command {
            Command::Send(send) => return self.put_send(request, send, sent_ahead, wire),
            Command::Settle(Settle {
                target: Target::Delivery(delivery),
                reach: reach @ (Reach::Only | Reach::AndEarlierInSession),
                outcome: Outcome::Accept,
                transaction: None,
                tolerate_late,
            }) => {
                let fields = self.begin(ACCEPT, *session, id.0);
                fields.put_u8(flags([is_awaited, *reach != Reach::Only, *tolerate_late]));
                fields.put_u64_le(delivery.0);
            }
            other => {
                self.begin(COMMAND, *session, id.0).put_u8(flags([is_awaited]));
                put_cbor(&mut self.fields, other);
            }
        }
        self.end(0, wire);
    }

    fn put_send(&mut self, request: &Request, send: &Send, sent_ahead: impl FnOnce(&Extent) -> u64, wire: &mut Wire) {
        let is_new = |create: &&Arc<QueueSpec>| !self.create.as_ref().is_some_and(|known| Arc::ptr_eq(known, create));
        let (message, create) = (&send.message, send.create.as_ref().filter(is_new).cloned());
        let particulars = Particulars {
            transaction: send.transaction,
            claimed_user: message.annotations().extras().claimed_user.clone(),
            create: create.as_deref().cloned(),
            body: message.body().extent().map(|extent| (sent_ahead(extent), extent.len)),
        };
        self.create = create.or(self.create.take());
        let (is_awaited, is_particular) = (request.answer == Answer::Always, particulars != Particulars::default());
        let fields = self.begin(SEND, request.session, request.id.0);
        fields.put_u8(flags([is_awaited, send.mandatory, send.create.is_some(), is_particular]));
        if is_particular {
            put_cbor(fields, &particulars);
        }
        message.encode_head(fields);
        if particulars.body.is_some() {
            return self.end(0, wire);
        }
        self.end(message.body().len(), wire);
        wire.put_body(message.body());
    }

    pub(super) fn put_chunk(&mut self, body: u64, chunk: Bytes, wire: &mut Wire) {
        self.begin(CHUNK, SessionId::CONNECTION, body);
        self.end(chunk.len(), wire);
        wire.share(chunk);
    }

    pub(super) fn put_forget(&mut self, body: u64, wire: &mut Wire) {
        self.begin(FORGET, SessionId::CONNECTION, body);
        self.end(0, wire);
    }

    /// `find_body` is given the number and the length of one that has come ahead.
    pub(super) fn read_upward(
        &mut self,
        mut frame: &[u8],
        find_body: impl FnOnce(u64, usize) -> Option<Extent>,
    ) -> io::Result<Upward> {
        let (kind, session, number) = take_front(&mut frame)?;
        let [is_awaited, first, second, third] = match kind {
            CHUNK => return Ok(Upward::Chunk(number, Bytes::copy_from_slice(frame))),
            FORGET => return Ok(Upward::Forget(number)),
            _ => take_flags(&mut frame)?,
        };
        let command = match kind {
            COMMAND => take_cbor(&mut frame)?,
            ACCEPT => Command::Settle(Settle {
                target: Target::Delivery(DeliveryId(frame.try_get_u64_le()?)),
                reach: if first { Reach::AndEarlierInSession } else { Reach::Only },
                outcome: Outcome::Accept,
                transaction: None,
                tolerate_late: second,
            }),
            SEND => {
                let Particulars { transaction, claimed_user, create, body } =
                    if third { take_cbor(&mut frame)? } else { Particulars::default() };
                self.create = create.map(Arc::new).or(self.create.take());
                let body = body.map(|(number, len)| find_body(number, len).ok_or_else(|| invalid("a body is missing")));
                let mut message = Message::decode_with(&mut frame, &FORMATS, body.transpose()?).map_err(invalid)?;
                if claimed_user.is_some() {
                    message.annotations_mut().extras_mut().claimed_user = claimed_user;
                }
                let create = self.create.clone().filter(|_| second);
                Command::Send(Send { message, mandatory: first, transaction, create, upload: None })
            }
            _ => return Err(invalid(format!("there is no frame of kind {kind}"))),
        };
        let answer = if is_awaited { Answer::Always } else { Answer::OnFailure };
        Ok(Upward::Request(Request { session, id: RequestId(number), answer, command }))
    }

    pub(super) fn put_event(&mut self, Event { session, kind }: &Event, wire: &mut Wire) {
        let notice = match kind {
            EventKind::Reply(id, Reply::Done) => {
                self.begin(DONE, *session, id.0);
                return self.end(0, wire);
            }
            EventKind::Delivery(consumer, delivery) => {
                self.begin(DELIVERY, *session, consumer.0.into());
                return self.put_delivery(delivery, wire);
            }
            EventKind::Reply(id, Reply::Fetched { delivery, remaining }) => {
                self.begin(FETCHED, *session, id.0).put_u64_le(*remaining);
                return self.put_delivery(delivery, wire);
            }
            EventKind::Reply(id, Reply::Returned(message)) => {
                self.begin(RETURNED, *session, id.0);
                return self.put_message(message, wire);
            }
            EventKind::Reply(id, reply) => Notice::Reply(*id, reply),
            EventKind::Cancelled(consumer) => Notice::Cancelled(*consumer),
            EventKind::BrowseEnded(consumer) => Notice::BrowseEnded(*consumer),
            EventKind::Drained(consumer) => Notice::Drained(*consumer),
            EventKind::Blocked(shortage) => {
                Notice::Blocked(SHORTAGES.iter().position(|it| it == shortage).unwrap_or(0))
            }
            EventKind::Unblocked => Notice::Unblocked,
            EventKind::Starved(consumer) => Notice::Starved(*consumer),
            EventKind::Relocated => Notice::Relocated,
        };
        put_cbor(self.begin(NOTICE, *session, 0), &notice);
        self.end(0, wire);
    }

    pub(super) fn put_eviction(&mut self, cause: &str, wire: &mut Wire) {
        put_cbor(self.begin(NOTICE, SessionId::CONNECTION, 0), &Notice::<()>::Eviction(cause.into()));
        self.end(0, wire);
    }

    fn put_delivery(&mut self, delivery: &Delivery, wire: &mut Wire) {
        self.fields.put_u64_le(delivery.id.0);
        self.fields.put_u32_le(delivery.attempts);
        self.fields.put_u8(flags([delivery.redelivered, delivery.attempts_matter]));
        self.fields.put_u64_le(delivery.withheld);
        self.put_message(&delivery.message, wire);
    }

    fn put_message(&mut self, message: &Message, wire: &mut Wire) {
        let len = message.body().len();
        let following = if len > MAX_UNSPOOLED_BYTES { len } else { 0 };
        self.fields.put_u64_le(following as u64);
        message.encode_head(&mut self.fields);
        self.end(len - following, wire);
        wire.put_body(message.body());
    }
}

/// `expect_body` is given the length of one that follows the frame.
pub(super) fn read_downward(mut frame: &[u8], expect_body: impl FnOnce(usize) -> Extent) -> io::Result<Downward> {
    let (kind, session, number) = take_front(&mut frame)?;
    let id = RequestId(number);
    let kind = match kind {
        DONE => EventKind::Reply(id, Reply::Done),
        DELIVERY => EventKind::Delivery(ConsumerId(number as u32), take_delivery(frame, expect_body)?),
        FETCHED => {
            let remaining = frame.try_get_u64_le()?;
            EventKind::Reply(id, Reply::Fetched { delivery: take_delivery(frame, expect_body)?, remaining })
        }
        RETURNED => EventKind::Reply(id, Reply::Returned(take_message(frame, expect_body)?)),
        NOTICE => match take_cbor(&mut frame)? {
            Notice::Reply(id, reply) => EventKind::Reply(id, reply),
            Notice::Cancelled(consumer) => EventKind::Cancelled(consumer),
            Notice::BrowseEnded(consumer) => EventKind::BrowseEnded(consumer),
            Notice::Drained(consumer) => EventKind::Drained(consumer),
            Notice::Blocked(shortage) => EventKind::Blocked(SHORTAGES.get(shortage).unwrap_or(&SHORTAGES[0])),
            Notice::Unblocked => EventKind::Unblocked,
            Notice::Starved(consumer) => EventKind::Starved(consumer),
            Notice::Relocated => EventKind::Relocated,
            Notice::Eviction(cause) => return Ok(Downward::Eviction(cause)),
        },
        _ => return Err(invalid(format!("there is no frame of kind {kind}"))),
    };
    Ok(Downward::Event(Event { session, kind }))
}

fn take_delivery(mut frame: &[u8], expect_body: impl FnOnce(usize) -> Extent) -> io::Result<Delivery> {
    let (id, attempts) = (DeliveryId(frame.try_get_u64_le()?), frame.try_get_u32_le()?);
    let ([redelivered, attempts_matter], withheld) = (take_flags(&mut frame)?, frame.try_get_u64_le()?);
    Ok(Delivery { id, message: take_message(frame, expect_body)?, redelivered, attempts, attempts_matter, withheld })
}

fn take_message(mut frame: &[u8], expect_body: impl FnOnce(usize) -> Extent) -> io::Result<Message> {
    let following = Some(frame.try_get_u64_le()? as usize).filter(|len| *len > 0);
    Message::decode_with(&mut frame, &FORMATS, following.map(expect_body)).map_err(invalid)
}

fn take_front(frame: &mut &[u8]) -> io::Result<(u8, SessionId, u64)> {
    Ok((frame.try_get_u8()?, SessionId(frame.try_get_u32_le()?), frame.try_get_u64_le()?))
}

fn flags<const N: usize>(flags: [bool; N]) -> u8 {
    flags.into_iter().rev().fold(0, |byte, flag| byte << 1 | u8::from(flag))
}

fn take_flags<const N: usize>(frame: &mut &[u8]) -> io::Result<[bool; N]> {
    let byte = frame.try_get_u8()?;
    Ok(std::array::from_fn(|bit| byte >> bit & 1 == 1))
}

pub(in crate::net) fn put_cbor(out: &mut Vec<u8>, value: &impl Serialize) {
    ciborium::into_writer(value, out).expect("a Vec takes every write, and messages are written by hand");
}

pub(in crate::net) fn take_cbor<T: DeserializeOwned>(frame: &mut &[u8]) -> io::Result<T> {
    // ciborium refuses a name that is longer than its scratch space.
    let mut scratch = vec![0; frame.len()];
    ciborium::from_reader_with_buffer(frame, &mut scratch).map_err(invalid)
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
