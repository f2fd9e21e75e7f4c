//! A client's requests. Every kind, even one not yet defined, starts with its id, so any can be answered.

use std::sync::Arc;

use bytes::Bytes;
use crossdock_message::Message;
use crossdock_session::{
    Answer, Command, Credentials, IfExists, IfUnknown, OnFailure, QueueSpec, Request, RequestId, Secret, Send,
    SessionId, Subscription, TransactionId, UploadId, Wire,
};

use super::Recent;
use super::message::{self, Author, Outgoing};
use crate::error::{ProtocolError, Result};
use crate::field::{Put, Take};
use crate::reader::Payload;
use crate::writer::Writer;

/// Added to a kind, for [`Answer::OnFailure`].
pub(crate) const QUIET: u8 = 0x80;

const LOG_IN: u8 = 2;
const JOIN_CLIENT: u8 = 3;
const ATTACH: u8 = 4;
const UPDATE_SECRET: u8 = 5;
const OPEN: u8 = 6;
const CLOSE: u8 = 7;
const PING: u8 = 8;
const IDENTIFY: u8 = 9;
pub(crate) const SEND: u8 = 10;
const CONSUME: u8 = 11;
const CANCEL: u8 = 12;
const FETCH: u8 = 13;
const SETTLE: u8 = 14;
const GRANT: u8 = 15;
const SET_WINDOW: u8 = 16;
const SET_PAUSED: u8 = 17;
const COMMIT: u8 = 18;
const ROLLBACK: u8 = 19;
const XA: u8 = 20;
const DECLARE_EXCHANGE: u8 = 21;
const INSPECT_EXCHANGE: u8 = 22;
const DELETE_EXCHANGE: u8 = 23;
const DECLARE_QUEUE: u8 = 24;
const INSPECT_QUEUE: u8 = 25;
const DELETE_QUEUE: u8 = 26;
const PURGE_QUEUE: u8 = 27;
const DECLARE_SUBSCRIPTION: u8 = 28;
const BIND: u8 = 29;
const UNBIND: u8 = 30;
const APPEND: u8 = 31;
const DISCARD: u8 = 32;
const READ: u8 = 33;

/// A [`Send`] whose parts stay with a client that may have to send them again.
#[derive(Clone, Copy)]
pub struct LentSend<'a> {
    pub message: &'a Message,
    pub mandatory: bool,
    pub transaction: Option<TransactionId>,
    pub create: Option<&'a Arc<QueueSpec>>,
    pub upload: Option<UploadId>,
}

/// These are answered even if they ask to be quiet: credit, a session's id or the login depends on the answer.
#[inline]
pub(crate) fn is_always_answered(command: &Command) -> bool {
    matches!(command, Command::Send(_) | Command::Close | Command::LogIn(_) | Command::Attach { .. })
}

#[inline]
pub(crate) fn write(request: &Request, writer: &mut Writer, wire: &mut Wire) {
    let Request { session, id, answer, command } = request;
    if let Command::Send(Send { ref message, mandatory, transaction, ref create, upload }) = *command {
        let send = LentSend { message, mandatory, transaction, create: create.as_ref(), upload };
        return write_send(*session, *id, send, writer, wire);
    }
    let quiet = if *answer == Answer::OnFailure { QUIET } else { 0 };
    writer.record(*session, wire, |out| encode_command(command, out.field(id)) | quiet);
}

#[inline(always)]
pub(crate) fn write_send(session: SessionId, id: RequestId, send: LentSend<'_>, writer: &mut Writer, wire: &mut Wire) {
    let message = Outgoing::new(send.message);
    // Arguments may be of any size, so a queue that has some is only ever described at the start of a frame.
    let is_unbounded = send.create.is_some_and(|queue| !queue.arguments.is_empty());
    if is_unbounded && !writer.recent().repeats_queue(send) {
        writer.flush(wire);
    }
    writer.record_with_body(session, wire, message.size(), message.body(), |out, recent| {
        encode_send(send, &message, recent, out.field(&id));
        SEND
    });
}

impl Recent {
    #[inline]
    fn repeats_queue(&self, send: LentSend<'_>) -> bool {
        let is_same = |(last, queue)| Arc::ptr_eq(last, queue) || last == queue;
        self.queue_is_in_frame && self.queue.as_ref().zip(send.create).is_some_and(is_same)
    }

    /// An invalid description leaves no queue to repeat.
    fn note_queue(&mut self, mut described: &[u8]) {
        let last = self.queue.take();
        let share = |queue: QueueSpec| last.filter(|last| **last == queue).unwrap_or_else(|| Arc::new(queue));
        (self.queue, self.queue_is_in_frame) = (described.field().ok().map(share), true);
    }
}

#[inline(always)]
fn encode_send(send: LentSend<'_>, message: &Outgoing<'_>, recent: &mut Recent, out: &mut Vec<u8>) {
    let repeats_queue = recent.repeats_queue(send);
    let queue = send.create.filter(|_| !repeats_queue);
    out.flags([send.mandatory, send.transaction.is_some(), queue.is_some(), repeats_queue, send.upload.is_some()]);
    out.optional(send.transaction.as_ref()).optional(send.upload.as_ref());
    if let Some(queue) = queue {
        let mut described = Vec::new();
        out.sized(described.field(&**queue));
        (recent.queue, recent.queue_is_in_frame) = (Some(Arc::clone(queue)), true);
    }
    message.encode(Author::Client, recent, out);
}

/// `input` is what follows the request's id.
#[inline(always)]
pub(crate) fn decode_send(input: &mut &[u8], body: Payload<'_>, recent: &mut Recent) -> Result<Send> {
    let [mandatory, has_transaction, has_queue, repeats_queue, has_upload] = input.flags()?;
    let (transaction, upload) = (input.optional(has_transaction)?, input.optional(has_upload)?);
    if has_queue {
        recent.note_queue(input.sized()?);
    }
    // The route is noted before the queue is judged, so that later records never repeat an older one by mistake.
    let message = message::decode(Author::Client, input, body, recent)?;
    let create = if has_queue || repeats_queue {
        let queue = recent.queue.as_ref().filter(|_| recent.queue_is_in_frame);
        Some(Arc::clone(queue.ok_or(ProtocolError::Invalid("queue to create"))?))
    } else {
        None
    };
    Ok(Send { message, mandatory, transaction, create, upload })
}

fn encode_command(command: &Command, out: &mut Vec<u8>) -> u8 {
    let (kind, _) = match command {
        Command::LogIn(credentials) => match &**credentials {
            Credentials::Anonymous => (LOG_IN, out.field(&0_u8)),
            Credentials::Password { user, password } => (LOG_IN, out.field(&1_u8).field(user).sized(&password.0)),
        },
        Command::JoinClient(key) => (JOIN_CLIENT, out.field(key)),
        Command::Attach { virtual_host, if_unknown, client_id, client_properties: _ } => {
            let or_only_host = *if_unknown != IfUnknown::Refuse;
            (ATTACH, out.flags([or_only_host, client_id.is_some()]).field(virtual_host).optional(client_id.as_ref()))
        }
        Command::UpdateSecret(secret) => (UPDATE_SECRET, out.sized(&secret.0)),
        Command::Open(on_failure) => (OPEN, out.flags([*on_failure == OnFailure::Halt])),
        Command::Close => (CLOSE, out),
        Command::Locate { .. } => unreachable!("only a cluster's nodes ask it"),
        Command::Ping => (PING, out),
        Command::Identify { producer, epoch } => (IDENTIFY, out.field(producer).field(epoch)),
        Command::Send(_) => unreachable!("a send has a path of its own"),
        Command::Append { upload, offset, bytes } => (APPEND, out.field(upload).field(offset).sized(bytes)),
        Command::Discard(upload) => (DISCARD, out.field(upload)),
        Command::Read { delivery, offset } => (READ, out.field(delivery).field(offset)),
        Command::Consume(consume) => (CONSUME, out.field(&**consume)),
        Command::Cancel { consumer, requeue } => (CANCEL, out.flags([*requeue]).field(consumer)),
        Command::Fetch { queue, auto_accept } => (FETCH, out.flags([*auto_accept]).field(queue)),
        Command::Settle(settle) => (SETTLE, out.field(settle)),
        Command::Grant { consumer, credit, drain } => (GRANT, out.flags([*drain]).field(consumer).field(credit)),
        Command::SetWindow(window) => (SET_WINDOW, out.flags([window.is_some()]).optional(window.as_ref())),
        Command::SetPaused(paused) => (SET_PAUSED, out.flags([*paused])),
        Command::Commit(transaction) => (COMMIT, out.field(transaction)),
        Command::Rollback(transaction) => (ROLLBACK, out.field(transaction)),
        Command::Xa(xa) => (XA, out.field(&**xa)),
        Command::DeclareExchange(spec) => (DECLARE_EXCHANGE, out.field(&**spec)),
        Command::InspectExchange(name) => (INSPECT_EXCHANGE, out.field(name)),
        Command::DeleteExchange { name, if_unused } => (DELETE_EXCHANGE, out.flags([*if_unused]).field(name)),
        Command::DeclareQueue(spec, if_exists) => {
            (DECLARE_QUEUE, out.flags([*if_exists == IfExists::UseAsItIs]).field(&**spec))
        }
        Command::InspectQueue { name, any_owner } => (INSPECT_QUEUE, out.flags([*any_owner]).field(name)),
        Command::DeleteQueue { name, if_unused, if_empty } => {
            (DELETE_QUEUE, out.flags([*if_unused, *if_empty]).field(name))
        }
        Command::PurgeQueue(name) => (PURGE_QUEUE, out.field(name)),
        Command::DeclareSubscription(subscription) => {
            (DECLARE_SUBSCRIPTION, out.field(&subscription.queue).list(&subscription.bindings))
        }
        Command::Bind(binding) => (BIND, out.field(&**binding)),
        Command::Unbind(binding) => (UNBIND, out.field(&**binding)),
    };
    kind
}

/// Any command but a send. `input` is what follows the request's id.
pub(crate) fn decode_command(kind: u8, input: &mut &[u8]) -> Result<Command> {
    let flag = |input: &mut &[u8]| input.flags().map(|[flag]| flag);
    Ok(match kind {
        LOG_IN => Command::LogIn(Box::new(match input.field()? {
            0 => Credentials::Anonymous,
            1 => Credentials::Password { user: input.field()?, password: Secret(input.sized()?.into()) },
            number => return Err(ProtocolError::Unknown { what: "way to log in", number }),
        })),
        JOIN_CLIENT => Command::JoinClient(input.field()?),
        ATTACH => {
            let [or_only_host, has_client_id] = input.flags()?;
            Command::Attach {
                if_unknown: if or_only_host { IfUnknown::TakeOnly } else { IfUnknown::Refuse },
                virtual_host: input.field()?,
                client_id: input.optional(has_client_id)?,
                client_properties: <_>::default(),
            }
        }
        UPDATE_SECRET => Command::UpdateSecret(Secret(input.sized()?.into())),
        OPEN => Command::Open(if flag(input)? { OnFailure::Halt } else { OnFailure::Continue }),
        CLOSE => Command::Close,
        PING => Command::Ping,
        IDENTIFY => Command::Identify { producer: input.field()?, epoch: input.field()? },
        APPEND => Command::Append {
            upload: input.field()?,
            offset: input.field()?,
            bytes: Box::new(Bytes::copy_from_slice(input.sized()?)),
        },
        DISCARD => Command::Discard(input.field()?),
        READ => Command::Read { delivery: input.field()?, offset: input.field()? },
        CONSUME => Command::Consume(Box::new(input.field()?)),
        CANCEL => Command::Cancel { requeue: flag(input)?, consumer: input.field()? },
        FETCH => Command::Fetch { auto_accept: flag(input)?, queue: input.field()? },
        SETTLE => Command::Settle(input.field()?),
        GRANT => Command::Grant { drain: flag(input)?, consumer: input.field()?, credit: input.field()? },
        SET_WINDOW => {
            let has_window = flag(input)?;
            Command::SetWindow(input.optional(has_window)?)
        }
        SET_PAUSED => Command::SetPaused(flag(input)?),
        COMMIT => Command::Commit(input.field()?),
        ROLLBACK => Command::Rollback(input.field()?),
        XA => Command::Xa(Box::new(input.field()?)),
        DECLARE_EXCHANGE => Command::DeclareExchange(Box::new(input.field()?)),
        INSPECT_EXCHANGE => Command::InspectExchange(input.field()?),
        DELETE_EXCHANGE => Command::DeleteExchange { if_unused: flag(input)?, name: input.field()? },
        DECLARE_QUEUE => {
            let if_exists = if flag(input)? { IfExists::UseAsItIs } else { IfExists::MustMatch };
            Command::DeclareQueue(Box::new(input.field()?), if_exists)
        }
        INSPECT_QUEUE => Command::InspectQueue { any_owner: flag(input)?, name: input.field()? },
        DELETE_QUEUE => {
            let [if_unused, if_empty] = input.flags()?;
            Command::DeleteQueue { name: input.field()?, if_unused, if_empty }
        }
        PURGE_QUEUE => Command::PurgeQueue(input.field()?),
        DECLARE_SUBSCRIPTION => {
            Command::DeclareSubscription(Box::new(Subscription { queue: input.field()?, bindings: input.list()? }))
        }
        BIND => Command::Bind(Box::new(input.field()?)),
        UNBIND => Command::Unbind(Box::new(input.field()?)),
        number => return Err(ProtocolError::Unknown { what: "kind of request", number }),
    })
}
