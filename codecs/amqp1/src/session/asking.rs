//! A session's requests to the engine. A plain send's id says all that its answer needs, so none is remembered.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use crossdock_session::{Answer, Command, Output, Request, RequestId, SessionId, TransactionId};

use super::linking::{Attaching, Detaching};
use super::transactions::Discharge;

#[derive(Clone, Copy)]
pub(super) enum Tag {
    /// Its failure ends the connection.
    Unwatched,
    /// With its delivery's id.
    Send(u32),
    /// With its link's handle.
    Presettled(u32),
    Awaited,
}

impl From<Tag> for RequestId {
    fn from(tag: Tag) -> Self {
        let (kind, number): (u64, u32) = match tag {
            Tag::Unwatched => (0, 0),
            Tag::Send(delivery) => (1, delivery),
            Tag::Presettled(handle) => (2, handle),
            Tag::Awaited => (3, 0),
        };
        Self(kind << 32 | u64::from(number))
    }
}

impl From<RequestId> for Tag {
    fn from(RequestId(id): RequestId) -> Self {
        match id >> 32 {
            1 => Self::Send(id as u32),
            2 => Self::Presettled(id as u32),
            3 => Self::Awaited,
            _ => Self::Unwatched,
        }
    }
}

/// What an answer is for.
pub(super) enum Awaited {
    Attach(Box<Attaching>),
    Detach(Box<Detaching>),
    /// A send, with its delivery's id unless that is settled already.
    InTransaction {
        transaction: TransactionId,
        delivery: Option<u32>,
    },
    Discharge(Box<Discharge>),
    /// The client settles only once we have. The state is its own, encoded.
    Settlement {
        range: RangeInclusive<u32>,
        state: Box<[u8]>,
    },
    End,
    /// It may fail.
    Nothing,
}

pub(super) struct Asker {
    pub(super) channel: u16,
    awaited: VecDeque<Awaited>,
    /// The engine has been told to close it, and takes nothing more.
    pub(super) is_closed: bool,
}

impl Asker {
    pub(super) fn new(channel: u16) -> Self {
        Self { channel, awaited: VecDeque::new(), is_closed: false }
    }

    pub(super) fn channel_of(session: SessionId) -> u16 {
        (session.0 - 1) as u16
    }

    #[inline]
    pub(super) fn request(&self, tag: Tag, command: Command, out: &mut Output) {
        let answer = if matches!(tag, Tag::Send(_) | Tag::Awaited) { Answer::Always } else { Answer::OnFailure };
        if !self.is_closed {
            out.requests.push(Request {
                session: SessionId(u32::from(self.channel) + 1),
                id: tag.into(),
                answer,
                command,
            });
        }
    }

    #[inline]
    pub(super) fn tell(&self, command: Command, out: &mut Output) {
        self.request(Tag::Unwatched, command, out);
    }

    pub(super) fn ask(&mut self, command: Command, awaited: Awaited, out: &mut Output) {
        self.request(Tag::Awaited, command, out);
        self.awaited.extend((!self.is_closed).then_some(awaited));
    }

    pub(super) fn next_awaited(&mut self) -> Option<Awaited> {
        self.awaited.pop_front()
    }
}
