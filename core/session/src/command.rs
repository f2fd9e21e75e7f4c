//! What a client can ask. Rare, large commands are boxed so that sends and settlements stay small.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use crossdock_message::{Identity, Message, Name, Table};
use serde::{Deserialize, Serialize};

use crate::{
    Binding, ClientKey, ConsumerId, DeliveryId, Error, ErrorKind, ExchangeSpec, IfExists, ProducerId, QueueSpec,
    RequestId, SessionId, Subscription, TransactionId, UploadId, Xa,
};

#[derive(Debug)]
pub struct Request {
    pub session: SessionId,
    pub id: RequestId,
    pub answer: Answer,
    pub command: Command,
}

impl Request {
    /// Whether it is a connection's last, made because its client has gone.
    pub fn is_hang_up(&self) -> bool {
        (self.session, self.answer) == (SessionId::CONNECTION, Answer::OnFailure)
            && matches!(self.command, Command::Close)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Exactly one [`Reply`](crate::Reply), unless the session has halted.
    Always,
    /// Only `Returned`, `Refused` and `Failed` are reported, and nothing waits for a sync on this request's behalf.
    OnFailure,
}

/// Success is [`Reply::Done`](crate::Reply::Done) unless a command names another reply.
///
/// Nodes pass commands and replies by their serde names, so none is ever renamed.
#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// For the connection, first. After a failure here or in `Attach`, every later command is ignored.
    LogIn(Box<Credentials>),
    /// For the connection, between `LogIn` and `Attach`, if at all. Connections with the same key are one client: they
    /// share its client id and its exclusive queues, which last until the last of them closes.
    JoinClient(ClientKey),
    /// For the connection, second: chooses its virtual host.
    Attach {
        virtual_host: Name,
        if_unknown: IfUnknown,
        /// Fails as `Locked` if another connection to the virtual host has it.
        client_id: Option<Name>,
        /// What the client says of itself, for operators to see.
        client_properties: Table,
    },
    /// For the connection: replaces the secret that it logged in with.
    UpdateSecret(Secret),

    Open(OnFailure),
    /// Rolls back the session's transactions, cancels its consumers and requeues what it holds. It is always answered,
    /// even by a halted session, after every earlier answer and once the session's settlements are durable.
    ///
    /// For the connection, it closes every session first, without answers of their own, and deletes exclusive queues.
    Close,
    /// Does nothing. Its answer lets a codec put a reply of its own in order.
    Ping,

    DeclareExchange(Box<ExchangeSpec>),
    /// Fails unless the exchange exists.
    InspectExchange(Name),
    /// Succeeds if there is no such exchange.
    DeleteExchange {
        name: Name,
        if_unused: bool,
    },
    /// Answered by `Queue`.
    DeclareQueue(Box<QueueSpec>, IfExists),
    /// Answered by `Queue`; fails unless the queue exists.
    InspectQueue {
        name: Name,
        /// Answer even if the queue is exclusive to another connection.
        any_owner: bool,
    },
    /// Answered by `Removed`, with 0 if there is no such queue.
    DeleteQueue {
        name: Name,
        if_unused: bool,
        if_empty: bool,
    },
    /// Answered by `Removed`.
    PurgeQueue(Name),
    /// Makes sure of a queue with just these bindings. One that exists with others is deleted first, with its messages,
    /// as JMS asks when a subscription's topic or selector changes; that fails if it has a consumer.
    DeclareSubscription(Box<Subscription>),
    Bind(Box<Binding>),
    /// Succeeds if there is no such binding.
    Unbind(Box<Binding>),

    /// Answered by `Parts` if the queue is clustered and every engine has its part, and otherwise by `Empty`. It never
    /// fails. Only a cluster's nodes ask it.
    Locate {
        queue: Name,
        /// As in a [`Send`].
        create: Option<Box<QueueSpec>>,
    },

    /// Makes resending safe. Answered by `Resumed`, once all that the producer's earlier sessions did is durable; those
    /// can send and commit no more. Fails as `Conflict` if the producer has already been here with a later epoch,
    /// and then so do the session's sends and commits.
    ///
    /// From then on, the ids of `Commit`s, and of `Send`s outside transactions, must rise, also from one session of
    /// the producer to the next; one that is skipped counts as failed. The broker remembers which took effect, as
    /// durably as their messages, until the session's own `Close` or for a day after losing it. A commit fails rather
    /// than return a message.
    Identify {
        producer: ProducerId,
        epoch: u64,
    },
    /// Answered by `Done`, `Returned` or `Refused`.
    #[serde(skip)]
    Send(Send),
    /// Adds to a body that a later `Send` names. An `offset` of 0 begins it, and any other must be its length so far.
    /// After a failure the upload is gone.
    #[serde(skip)]
    Append {
        upload: UploadId,
        offset: u64,
        bytes: Box<Bytes>,
    },
    /// Succeeds if there is no such upload.
    Discard(UploadId),
    Consume(Box<Consume>),
    /// Succeeds if there is no such consumer.
    Cancel {
        consumer: ConsumerId,
        /// Requeue what the consumer holds. Otherwise the session may still settle it. One that accepts automatically
        /// holds nothing, and is delivered what its queues have set aside for it instead, if its peer is reading.
        requeue: bool,
    },
    /// Answered by `Fetched` or `Empty`.
    Fetch {
        queue: Name,
        auto_accept: bool,
    },
    /// Answered by `Chunk`: up to [`CHUNK_BYTES`](crossdock_message::CHUNK_BYTES) of an unsettled delivery's body.
    Read {
        delivery: DeliveryId,
        offset: u64,
    },
    Settle(Settle),
    /// Adds to the credit of a consumer that has [`Credit::Granted`].
    Grant {
        consumer: ConsumerId,
        credit: u32,
        /// Deliver what is ready now, then withdraw the rest of the credit and report `Drained`.
        drain: bool,
    },
    /// Bounds the unsettled deliveries of all the session's consumers together.
    SetWindow(Option<u32>),
    /// Stops or resumes deliveries to all the session's consumers.
    SetPaused(bool),

    /// All of the transaction takes effect, or none. `Returned` replies to its sends come first.
    Commit(TransactionId),
    /// The deliveries that the transaction settled are unsettled again, and stay with the session.
    Rollback(TransactionId),
    Xa(Box<Xa>),
}

/// What becomes of a connection that names no virtual host that there is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IfUnknown {
    Refuse,
    /// It gets `/`, if there is no other.
    TakeOnly,
    /// It gets `/`.
    TakeDefault,
}

/// What a session does once a command has `Failed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnFailure {
    Continue,
    /// Deliver nothing more and ignore every command but `Close`, for protocols in which an error ends the session.
    Halt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Credentials {
    /// The client gave no login.
    Anonymous,
    Password {
        user: Name,
        password: Secret,
    },
}

impl Credentials {
    /// The user and the password in SASL's PLAIN (RFC 4616). Like RabbitMQ, this skips the authorization identity: a
    /// client is always who it logged in as.
    pub fn split_plain(response: &[u8]) -> Option<(&[u8], &[u8])> {
        let mut parts = response.splitn(3, |byte| *byte == 0).skip(1);
        parts.next().zip(parts.next())
    }
}

/// Kept out of logs.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub Vec<u8>);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// The message's annotations say where it goes.
#[derive(Debug)]
pub struct Send {
    pub message: Message,
    /// If no queue takes the message, it is `Returned` rather than discarded.
    pub mandatory: bool,
    /// In a transaction, `Done` means only that the message is held for the commit. If it is to be `Returned`, that
    /// is reported at the commit, under this request's id.
    pub transaction: Option<TransactionId>,
    /// A queue to make first if it is missing. Reusing one `Arc` spares the engine the look-up.
    pub create: Option<Arc<QueueSpec>>,
    /// It replaces the message's body, and is then gone.
    pub upload: Option<UploadId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Consume {
    pub consumer: ConsumerId,
    /// The client's own name for it, for operators to see.
    pub label: Option<Name>,
    pub queue: Name,
    /// Each message is accepted as it is delivered. Windows do not apply.
    pub auto_accept: bool,
    pub credit: Credit,
    /// Fail if the queue has another consumer, and keep others out.
    pub exclusive: bool,
    /// See [`OF_CONSUMERS`](crate::argument::OF_CONSUMERS). Unknown ones are logged and otherwise ignored.
    pub arguments: Table,
    /// Its node also attaches it to the queue's parts on so many further engines, and wants to hear when it is
    /// [`Starved`](crate::EventKind::Starved). Codecs leave it at 0.
    pub further_parts: u8,
}

impl Consume {
    /// What it starts with in one engine. A window that spans parts is its node's to lend.
    pub fn credit_here(&self) -> Credit {
        match self.credit {
            Credit::Window(_) if self.auto_accept => Credit::Unlimited,
            Credit::Window(_) if self.further_parts > 0 => Credit::Granted(0),
            credit => credit,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Credit {
    Unlimited,
    /// At most this many unsettled deliveries.
    Window(u32),
    /// This many deliveries, and then as many as [`Command::Grant`] adds.
    Granted(u32),
}

/// With [`Answer::Always`], and outside a transaction, `Done` means that the settlement is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settle {
    pub target: Target,
    pub reach: Reach,
    pub outcome: Outcome,
    pub transaction: Option<TransactionId>,
    /// Succeed if the target may have been delivered once, and is no longer held.
    pub tolerate_late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    Delivery(DeliveryId),
    /// The oldest unsettled delivery of this message, to the given consumer or to any. Found by a scan.
    Message(Identity, Option<ConsumerId>),
    /// Everything unsettled, which may be nothing.
    All,
}

impl Target {
    /// For when it names nothing that is unsettled.
    pub fn not_held(self) -> Error {
        let cause = match self {
            Self::Delivery(DeliveryId(id)) => format!("unknown delivery tag {id}"),
            Self::Message(identity, _) => format!("message {identity} is not awaiting an answer"),
            Self::All => "nothing is awaiting an answer".into(),
        };
        Error::new(ErrorKind::UnknownDelivery, cause)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    Only,
    AndEarlierInSession,
    AndEarlierOfItsConsumer,
}

/// Stores keep this by its serde names, so a variant is never renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Accept,
    /// Dead-letter the message, or discard it if its queue names no place.
    Reject,
    /// Requeue it, without counting an attempt.
    Release,
    /// Requeue it, and count an attempt.
    Retry(Retry),
}

/// RabbitMQ tells two ways of giving a message back apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Retry {
    /// AMQP's `basic.nack`, and STOMP's NACK.
    Returned,
    /// AMQP's `basic.reject`, and a lost consumer.
    Failed,
}
