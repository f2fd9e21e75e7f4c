//! A broker's answers and deliveries. A client skips the kinds that it does not know.

use crossdock_session::{ConsumerId, Delivery, Event, EventKind, Reply, RequestId, SessionId, Wire};

use super::Recent;
use super::message::{self, Author, Outgoing};
use crate::error::{ProtocolError, Result};
use crate::field::{Put, Take};
use crate::reader::{Payload, Record};
use crate::writer::Writer;

pub(crate) const DONE: u8 = 2;
const FAILED: u8 = 3;
const REFUSED: u8 = 4;
const RETURNED: u8 = 5;
const QUEUE: u8 = 6;
const REMOVED: u8 = 7;
const FETCHED: u8 = 8;
const EMPTY: u8 = 9;
const RESUMED: u8 = 10;
const PREPARED: u8 = 11;
const IN_DOUBT: u8 = 12;
pub(crate) const DELIVERY: u8 = 13;
const CANCELLED: u8 = 14;
const BROWSE_ENDED: u8 = 15;
const DRAINED: u8 = 16;
const BLOCKED: u8 = 17;
const UNBLOCKED: u8 = 18;
const CHUNK: u8 = 19;

/// An event holds only static text, so a client knows a shortage by one of these, or else by the last.
const SHORTAGES: [&str; 4] = ["low on memory", "low on disk", "a queue is full", "short of resources"];

/// `Done` for `count` requests of one session, whose ids rise by one from `first`.
#[derive(Clone, Copy)]
pub(crate) struct DoneRun {
    pub(crate) session: SessionId,
    pub(crate) first: RequestId,
    pub(crate) count: u64,
}

impl DoneRun {
    /// False if the answer is not the next of this run.
    #[inline]
    pub(crate) fn extend(&mut self, session: SessionId, id: RequestId) -> bool {
        let follows = session == self.session && self.first.0.checked_add(self.count) == Some(id.0);
        self.count += u64::from(follows);
        follows
    }

    pub(crate) fn write(self, writer: &mut Writer, wire: &mut Wire) {
        writer.record(self.session, wire, |out| {
            out.field(&self.first).field(&self.count);
            DONE
        });
    }

    pub(crate) fn decode(session: SessionId, mut input: &[u8]) -> Result<Self> {
        let (first, count): (RequestId, u64) = (input.field()?, input.field()?);
        match count.checked_sub(1).and_then(|more| first.0.checked_add(more)) {
            Some(_) => Ok(Self { session, first, count }),
            None => Err(ProtocolError::Invalid("run of answers")),
        }
    }

    #[inline]
    pub(crate) fn events(self) -> impl Iterator<Item = Event> {
        let done = move |index| EventKind::Reply(RequestId(self.first.0 + index), Reply::Done);
        (0..self.count).map(move |index| Event { session: self.session, kind: done(index) })
    }
}

#[inline]
pub(crate) fn write(Event { session, kind }: &Event, writer: &mut Writer, wire: &mut Wire) {
    let message = match kind {
        EventKind::Delivery(_, delivery) | EventKind::Reply(_, Reply::Fetched { delivery, .. }) => &delivery.message,
        EventKind::Reply(_, Reply::Returned(message)) => message,
        _ => return writer.record(*session, wire, |out| encode_before_message(kind, out)),
    };
    let message = Outgoing::new(message);
    writer.record_with_body(*session, wire, message.size(), message.body(), |out, recent| {
        let kind = encode_before_message(kind, out);
        message.encode(Author::Broker, recent, out);
        kind
    });
}

#[inline(always)]
fn encode_before_message(event: &EventKind, out: &mut Vec<u8>) -> u8 {
    let (kind, _) = match event {
        EventKind::Delivery(consumer, delivery) => (DELIVERY, encode_delivery(delivery, out.field(consumer))),
        EventKind::Reply(id, reply) => return encode_reply(reply, out.field(id)),
        EventKind::Cancelled(consumer) => (CANCELLED, out.field(consumer)),
        EventKind::BrowseEnded(consumer) => (BROWSE_ENDED, out.field(consumer)),
        EventKind::Drained(consumer) => (DRAINED, out.field(consumer)),
        EventKind::Blocked(shortage) => (BLOCKED, out.sized(shortage.as_bytes())),
        EventKind::Unblocked => (UNBLOCKED, out),
        EventKind::Starved(_) | EventKind::Relocated => unreachable!("no record can ask for these"),
    };
    kind
}

fn encode_reply(reply: &Reply, out: &mut Vec<u8>) -> u8 {
    let (kind, _) = match reply {
        Reply::Done => (DONE, out.field(&1_u64)),
        Reply::Failed(error) => (FAILED, out.field(error)),
        Reply::Refused(error) => (REFUSED, out.field(error)),
        Reply::Returned(_) => (RETURNED, out),
        Reply::Queue { ready, consumers, duplicates } => (QUEUE, out.field(ready).field(consumers).field(duplicates)),
        Reply::Removed(count) => (REMOVED, out.field(count)),
        Reply::Fetched { delivery, remaining } => (FETCHED, encode_delivery(delivery, out.field(remaining))),
        Reply::Empty => (EMPTY, out),
        Reply::Chunk(bytes) => (CHUNK, out.sized(bytes)),
        Reply::Resumed { last, failed } => (RESUMED, out.field(last).list(failed)),
        Reply::Prepared { read_only } => (PREPARED, out.flags([*read_only])),
        Reply::InDoubt(xids) => (IN_DOUBT, out.list(xids)),
        Reply::Parts(_) => unreachable!("no record can ask for it"),
    };
    kind
}

#[inline(always)]
fn encode_delivery<'a>(delivery: &Delivery, out: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
    let withheld = Some(&delivery.withheld).filter(|len| **len > 0);
    out.field(&delivery.id).flags([delivery.redelivered, delivery.attempts_matter, withheld.is_some()]);
    out.field(&delivery.attempts).optional(withheld)
}

#[inline(always)]
fn decode_delivery(input: &mut &[u8], body: Payload<'_>, recent: &mut Recent) -> Result<Delivery> {
    let (id, [redelivered, attempts_matter, is_withheld], attempts) = (input.field()?, input.flags()?, input.field()?);
    let withheld = input.optional(is_withheld)?.unwrap_or(0);
    let message = message::decode(Author::Broker, input, body, recent)?;
    Ok(Delivery { id, message, redelivered, attempts, attempts_matter, withheld })
}

#[inline(always)]
pub(crate) fn decode_for_consumer(
    Record { mut fields, body, recent, .. }: Record<'_>,
) -> Result<(ConsumerId, Delivery)> {
    Ok((fields.field()?, decode_delivery(&mut fields, body, recent)?))
}

/// Any event but a [`DoneRun`] or a consumer's delivery. `None` for a kind from a later release.
pub(crate) fn decode(Record { head, mut fields, body, recent, .. }: Record<'_>) -> Result<Option<EventKind>> {
    let input = &mut fields;
    Ok(Some(match head.kind {
        FAILED => EventKind::Reply(input.field()?, Reply::Failed(input.field()?)),
        REFUSED => EventKind::Reply(input.field()?, Reply::Refused(input.field()?)),
        RETURNED => {
            EventKind::Reply(input.field()?, Reply::Returned(message::decode(Author::Broker, input, body, recent)?))
        }
        QUEUE => EventKind::Reply(
            input.field()?,
            Reply::Queue { ready: input.field()?, consumers: input.field()?, duplicates: input.field()? },
        ),
        REMOVED => EventKind::Reply(input.field()?, Reply::Removed(input.field()?)),
        FETCHED => EventKind::Reply(
            input.field()?,
            Reply::Fetched { remaining: input.field()?, delivery: decode_delivery(input, body, recent)? },
        ),
        EMPTY => EventKind::Reply(input.field()?, Reply::Empty),
        CHUNK => EventKind::Reply(input.field()?, Reply::Chunk(input.sized()?.into())),
        RESUMED => EventKind::Reply(input.field()?, Reply::Resumed { last: input.field()?, failed: input.list()? }),
        PREPARED => EventKind::Reply(input.field()?, Reply::Prepared { read_only: input.flags::<1>()?[0] }),
        IN_DOUBT => EventKind::Reply(input.field()?, Reply::InDoubt(input.list()?)),
        CANCELLED => EventKind::Cancelled(input.field()?),
        BROWSE_ENDED => EventKind::BrowseEnded(input.field()?),
        DRAINED => EventKind::Drained(input.field()?),
        BLOCKED => {
            let (shortage, [.., other]) = (input.text()?, SHORTAGES);
            EventKind::Blocked(SHORTAGES.into_iter().find(|known| *known == shortage).unwrap_or(other))
        }
        UNBLOCKED => EventKind::Unblocked,
        _ => return Ok(None),
    }))
}
