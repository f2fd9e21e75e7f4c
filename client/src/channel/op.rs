//! What a session has been asked to do. Each op is one request, and the broker answers them in order.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use crossdock_message::Message;
use crossdock_session::{Command, ConsumerId, DeliveryId, QueueSpec, Reply, Settle, TransactionId, UploadId, Xid};
use tokio::sync::oneshot;

use crate::confirmation::Ticket;
use crate::{Error, Result};

pub(super) type Answer = oneshot::Sender<Result<Reply>>;

pub(super) enum Op {
    Send(Sending),
    /// Unanswered, like a note. The last one is extended while the application goes on acknowledging.
    Settle(ConsumerId, Settle),
    Note(Box<Command>),
    Call(Box<Call>),
    Conclude(Box<Conclusion>),
    /// Pauses deliveries. Once that is answered, everything that the session holds has arrived.
    Fence(Box<(Fence, Option<Answer>)>),
    /// One of the commands that start a consumer.
    Start(ConsumerId, usize),
    Open,
    Identify,
    Close,
    /// It was written to a session that the broker then refused, so its answer is only counted.
    Abandoned,
}

/// A message, and what to do if it has nowhere to go.
#[derive(Clone)]
pub(crate) struct Outgoing {
    pub(crate) message: Message,
    pub(crate) mandatory: bool,
    pub(crate) create: Option<Arc<QueueSpec>>,
    /// Its body, which the broker holds already, and loses in a break.
    pub(crate) upload: Option<UploadId>,
}

pub(super) struct Sending {
    pub(super) outgoing: Outgoing,
    pub(super) transaction: Option<TransactionId>,
    /// Of a send to several destinations, only one op has the ticket.
    pub(super) ticket: Option<Ticket>,
    pub(super) cost: usize,
    /// The number by which the broker remembers it, or 0 if it is unwritten or in a transaction.
    pub(super) sequence: u64,
}

pub(super) struct Call {
    pub(super) command: Box<dyn Fn() -> Command + Send>,
    pub(super) repeat: Repeat,
    pub(super) answer: Answer,
}

/// What becomes of a call when the connection breaks before its answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeat {
    /// It is made again, since twice does the same as once.
    Freely,
    /// It fails if it had been written.
    Never,
    /// It fails: it names a delivery or an upload of the old connection.
    Stale,
    /// It succeeds: the break has done the same.
    Moot,
    /// It begins this transaction's XA branch.
    Branching(TransactionId),
}

/// Ends a transaction. It is written only once all before it has been answered, so that it is never committed with
/// one of its sends missing.
pub(super) struct Conclusion {
    pub(super) transaction: TransactionId,
    pub(super) ending: Ending,
    /// As for a send.
    pub(super) sequence: u64,
    /// Why the transaction is being rolled back instead.
    pub(super) spoiled: Option<Error>,
}

pub(super) enum Ending {
    /// Of the private transaction that makes a send to several destinations atomic. It keeps the parts to resend.
    Composite(Ticket, Vec<Outgoing>),
    Commit(Received, Answer),
    Branch {
        xid: Xid,
        failed: bool,
        received: Received,
        answer: Answer,
    },
}

/// For each consumer, the last delivery that the application has seen and that the session still holds.
pub(super) type Received = Vec<DeliveryId>;

pub(super) enum Fence {
    /// What the application has seen loses an attempt, and what was only prefetched is released.
    GiveBack(Received),
    /// Releases what the consumer has prefetched before it goes, so that its successor gets the messages in order.
    Stop(ConsumerId),
}

/// The answer to a call, which goes ahead whether or not this is awaited.
pub(crate) struct Answered(oneshot::Receiver<Result<Reply>>);

impl Answered {
    pub(super) fn pair() -> (Answer, Self) {
        let (answer, answered) = oneshot::channel();
        (answer, Self(answered))
    }

    pub(crate) async fn done(self) -> Result<()> {
        self.await.map(drop)
    }
}

impl Future for Answered {
    type Output = Result<Reply>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map(|answer| answer.unwrap_or_else(|_| Err(Error::closed("session"))))
    }
}
