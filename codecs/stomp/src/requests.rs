//! Requests to the engine. Each id says what its answer is for, so nothing is remembered per request.

use crossdock_session::{Answer, Command, ConsumerId, Request, RequestId, SessionId};

/// STOMP has no channels, and any error ends the connection.
pub(crate) const SESSION: SessionId = SessionId(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Only a failure matters.
    Unwatched,
    /// An early request of the frame that asked for this receipt.
    Towards(u32),
    /// The last request of the frame that asked for this receipt.
    Receipt(u32),
    Cancel(ConsumerId),
    LogIn,
    CloseSession,
    CloseConnection,
}

impl Purpose {
    #[inline(always)]
    pub(crate) fn request(self, session: SessionId, command: Command) -> Request {
        let answer =
            if matches!(self, Self::Unwatched | Self::Towards(_)) { Answer::OnFailure } else { Answer::Always };
        Request { session, id: self.into(), answer, command }
    }
}

impl From<Purpose> for RequestId {
    fn from(purpose: Purpose) -> Self {
        let (kind, number): (u64, u32) = match purpose {
            Purpose::Unwatched => (0, 0),
            Purpose::Towards(receipt) => (1, receipt),
            Purpose::Receipt(receipt) => (2, receipt),
            Purpose::Cancel(consumer) => (3, consumer.0),
            Purpose::LogIn => (4, 0),
            Purpose::CloseSession => (5, 0),
            Purpose::CloseConnection => (6, 0),
        };
        Self(kind << 32 | u64::from(number))
    }
}

impl From<RequestId> for Purpose {
    fn from(id: RequestId) -> Self {
        let number = id.0 as u32;
        match id.0 >> 32 {
            1 => Self::Towards(number),
            2 => Self::Receipt(number),
            3 => Self::Cancel(ConsumerId(number)),
            4 => Self::LogIn,
            5 => Self::CloseSession,
            6 => Self::CloseConnection,
            _ => Self::Unwatched,
        }
    }
}

/// The requests that one frame makes.
pub(crate) struct Requests<'a> {
    all: &'a mut Vec<Request>,
    first: usize,
    receipt: Option<u32>,
}

impl<'a> Requests<'a> {
    pub(crate) fn new(all: &'a mut Vec<Request>, receipt: Option<u32>) -> Self {
        Self { first: all.len(), all, receipt }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, command: Command) {
        self.all.push(self.receipt.map_or(Purpose::Unwatched, Purpose::Towards).request(SESSION, command));
    }

    pub(crate) fn cancel(&mut self, consumer: ConsumerId) {
        self.all.push(Purpose::Cancel(consumer).request(SESSION, Command::Cancel { consumer, requeue: true }));
    }

    /// Makes the receipt, if there is one, wait for all that the frame asked.
    pub(crate) fn finish(self) {
        let Some(receipt) = self.receipt.map(Purpose::Receipt) else { return };
        match self.all[self.first..].last_mut() {
            Some(last) if last.answer == Answer::OnFailure => (last.id, last.answer) = (receipt.into(), Answer::Always),
            _ => self.all.push(receipt.request(SESSION, Command::Ping)),
        }
    }

    /// A frame that is at fault has no effect.
    pub(crate) fn abandon(self) {
        self.all.truncate(self.first);
    }
}
