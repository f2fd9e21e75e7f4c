//! The client's end: requests to bytes, and bytes to events. Credit and timers are the caller's.

use std::time::Duration;

use bytes::BytesMut;
use crossdock_session::{Answer, Event, EventKind, Request, RequestId, SessionId, Wire};

use crate::error::{ProtocolError, Result};
use crate::frame::{HEADER_BYTES, Header, MAX_FRAME_BYTES};
use crate::reader::{Bounds, Payload, Reader, Record};
use crate::record::event::{self, DELIVERY, DONE, DoneRun};
use crate::record::greeting::{CLUSTER, Cluster, GOODBYE, GREETING, Goodbye, Hello, MAX_EARLY_FRAME_BYTES, Welcome};
use crate::record::request::{self, LentSend};
use crate::writer::Writer;

/// Not the broker's own limit on messages, which may have been higher when one was stored.
const BOUNDS: Bounds = Bounds { fields: 4 << 20, body: 2 << 30, unspooled: usize::MAX, unfinished: u32::MAX as usize };

/// What a broker says.
#[derive(Debug)]
pub enum Incoming {
    /// The first thing, unless the broker refuses the greeting.
    Welcome {
        /// Each end speaks at least this often, and may give up after three times as long. Zero is for no heart-beats.
        heartbeat: Duration,
        /// The largest body that the broker takes, in bytes.
        max_message_size: usize,
    },
    Event(Event),
    /// Comes before the answer to `Attach`, unless the broker is in no cluster.
    Cluster(Box<Cluster>),
    /// The last thing.
    Goodbye {
        shutting_down: bool,
        cause: String,
    },
}

/// One connection's codec.
pub struct ClientCodec {
    writer: Writer,
    reader: Reader,
    expected: Expected,
}

#[derive(Default)]
struct Expected {
    welcomed: bool,
    /// How many more requests could be answered by `Done`. Without it, a few bytes could claim a run of billions.
    done: u64,
}

impl ClientCodec {
    /// Writes the greeting, which proposes the interval of heart-beats. Requests may follow it at once.
    pub fn new(heartbeat: Duration, wire: &mut Wire) -> Self {
        let mut writer = Writer::default();
        writer.record(SessionId::CONNECTION, wire, |out| Hello { heartbeat }.encode(out));
        writer.flush(wire);
        Self { writer, reader: Reader::default(), expected: Expected::default() }
    }

    /// Adds `request` to the open frame, or opens one. Nothing else may touch `wire` until [`ClientCodec::flush`].
    #[inline]
    pub fn encode(&mut self, request: &Request, wire: &mut Wire) {
        let is_answered = request.answer == Answer::Always || request::is_always_answered(&request.command);
        self.expected.done += u64::from(is_answered);
        request::write(request, &mut self.writer, wire);
    }

    /// Like [`ClientCodec::encode`], for a send that the caller keeps.
    #[inline]
    pub fn encode_send(&mut self, session: SessionId, id: RequestId, send: LentSend<'_>, wire: &mut Wire) {
        self.expected.done += 1;
        request::write_send(session, id, send, &mut self.writer, wire);
    }

    /// Ends the open frame. Call it before writing `wire`.
    pub fn flush(&mut self, wire: &mut Wire) {
        self.writer.flush(wire);
    }

    /// Ends the open frame, and writes a heart-beat.
    pub fn beat(&mut self, wire: &mut Wire) {
        self.writer.beat(wire);
    }

    /// Consumes whole frames, and leaves the start of one in `input`. After an error, `out` has what came before it.
    pub fn decode(&mut self, input: &mut BytesMut, out: &mut Vec<Incoming>) -> Result<()> {
        self.decode_with(input, |incoming| out.push(incoming))
    }

    /// Like [`ClientCodec::decode`], for a caller that would only move each item on to somewhere else.
    #[inline]
    pub fn decode_with(&mut self, input: &mut BytesMut, mut out: impl FnMut(Incoming)) -> Result<()> {
        loop {
            let header = match self.expected.welcomed {
                true => Header::peek(input, MAX_FRAME_BYTES)?,
                false => Header::peek(input, MAX_EARLY_FRAME_BYTES).map_err(|_| ProtocolError::Foreign)?,
            };
            let Some(header) = header.filter(|header| HEADER_BYTES + header.len <= input.len()) else { return Ok(()) };
            self.reader.read_frame(header, input, BOUNDS, None, |record| self.expected.accept(record, &mut out))?;
        }
    }
}

impl Expected {
    #[inline(always)]
    fn accept(&mut self, record: Record<'_>, out: &mut impl FnMut(Incoming)) -> Result<()> {
        let session = record.session;
        match record.head.kind {
            _ if matches!(record.body, Payload::Dropped) => return Err(ProtocolError::RecordTooLarge),
            GOODBYE => {
                let Goodbye { shutting_down, cause } = Goodbye::decode(record.fields)?;
                out(Incoming::Goodbye { shutting_down, cause: cause.into() });
            }
            GREETING if !self.welcomed => {
                let Welcome { heartbeat, max_message_size } = Welcome::decode(record.fields)?;
                self.welcomed = true;
                out(Incoming::Welcome { heartbeat, max_message_size });
            }
            _ if !self.welcomed => return Err(ProtocolError::Foreign),
            CLUSTER => out(Incoming::Cluster(Box::new(Cluster::decode(record.fields)?))),
            DELIVERY => {
                let (consumer, delivery) = event::decode_for_consumer(record)?;
                out(Incoming::Event(Event { session, kind: EventKind::Delivery(consumer, delivery) }));
            }
            DONE => {
                let run = DoneRun::decode(session, record.fields)?;
                let too_many = ProtocolError::OutOfOrder("the broker has answered more requests than were made");
                self.done = self.done.checked_sub(run.count).ok_or(too_many)?;
                run.events().map(Incoming::Event).for_each(out);
            }
            _ => event::decode(record)?.into_iter().for_each(|kind| out(Incoming::Event(Event { session, kind }))),
        }
        Ok(())
    }
}
