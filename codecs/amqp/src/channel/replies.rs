//! Turns a session's events into a channel's frames.
//!
//! Every answer to a method takes the front of [`Channel::awaited`]. Even a reply that needs nothing of the engine
//! goes through it, as a `Ping`, so that replies keep the order of their methods.

use amq_protocol::protocol::{AMQPClass, basic, queue};
use amq_protocol::types::ShortString;
use crossdock_message::Name;
use crossdock_session::{ConsumerId, Delivery, Reply, Wire};

use super::open::Channel;
use crate::content::ContentWriter;
use crate::fault::Fault;
use crate::frame::put_method;
use crate::method::{MethodId, Origin};
use crate::peer::Peer;

/// What to do when the engine answers.
#[derive(Debug)]
pub(super) enum Awaited {
    /// Write a reply that is known already.
    Method(Box<AMQPClass>),
    QueueDeclareOk(Name),
    QueuePurgeOk,
    QueueDeleteOk,
    Get,
    /// Release the consumer's id, and write the reply if there is one.
    Cancel(ConsumerId, Option<Box<AMQPClass>>),
}

impl Awaited {
    pub(super) fn method(reply: AMQPClass) -> Self {
        Self::Method(Box::new(reply))
    }

    pub(super) fn unless(self, no_wait: bool) -> Option<Self> {
        (!no_wait).then_some(self)
    }
}

impl Channel {
    #[inline]
    pub(super) fn deliver(&self, consumer: ConsumerId, delivery: &Delivery, peer: &Peer, wire: &mut Wire) {
        self.content(peer, wire).deliver(self.consumers.tag(consumer), delivery);
    }

    pub(super) fn handle_cancelled(&mut self, consumer: ConsumerId, peer: &mut Peer, wire: &mut Wire) {
        if let Some(tag) = self.consumers.end(consumer, peer)
            && peer.capabilities.consumer_cancel_notify
        {
            let cancel = basic::Cancel { consumer_tag: ShortString::truncated(tag), nowait: true };
            put_method(wire, self.number, AMQPClass::Basic(basic::AMQPMethod::Cancel(cancel)));
        }
    }

    #[inline]
    pub(super) fn handle_reply(
        &mut self,
        origin: Origin,
        reply: Reply,
        peer: &mut Peer,
        wire: &mut Wire,
    ) -> Result<(), Fault> {
        let (error, method) = match (origin, reply) {
            (Origin::Method(method), Reply::Failed(error) | Reply::Refused(error)) => (error, method),
            (Origin::Method(_), reply) => {
                self.answer_method(reply, peer, wire);
                return Ok(());
            }
            (Origin::Publish(_), Reply::Failed(error)) => (error, MethodId::BASIC_PUBLISH),
            // A commit has no way to say which of its messages was refused.
            (Origin::Publish(_), Reply::Refused(error)) if self.transaction.is_some() => (error, MethodId::TX_COMMIT),
            (Origin::Publish(number), reply) => {
                self.answer_publish(number, reply, peer, wire);
                return Ok(());
            }
        };
        self.awaited.clear();
        Err(Fault::from(error).during(method))
    }

    #[inline]
    fn answer_publish(&mut self, number: u64, reply: Reply, peer: &mut Peer, wire: &mut Wire) {
        match reply {
            Reply::Refused(error) if number == 0 => {
                if !std::mem::replace(&mut peer.warned_of_refusals, true) {
                    tracing::warn!(cause = ?error.cause(), "refusing messages of a client that asks for no confirms");
                }
            }
            Reply::Refused(_) => self.confirms.nack(number, self.number, wire),
            Reply::Returned(message) => {
                self.content(peer, wire).return_unroutable(&message);
                self.confirms.ack(number);
            }
            _ => self.confirms.ack(number),
        }
    }

    fn answer_method(&mut self, reply: Reply, peer: &mut Peer, wire: &mut Wire) {
        let Some(awaited) = self.awaited.pop_front() else { return };
        self.confirms.flush(self.number, wire);
        let (messages, consumer_count) = match reply {
            Reply::Queue { ready, consumers, .. } => (ready, consumers),
            Reply::Removed(count) | Reply::Fetched { remaining: count, .. } => (count, 0),
            _ => (0, 0),
        };
        let message_count = u32::try_from(messages).unwrap_or(u32::MAX);
        let method = match (awaited, reply) {
            (Awaited::Method(method), _) => *method,
            (Awaited::QueueDeclareOk(name), _) => {
                let declare_ok =
                    queue::DeclareOk { queue: ShortString::truncated(name), message_count, consumer_count };
                AMQPClass::Queue(queue::AMQPMethod::DeclareOk(declare_ok))
            }
            (Awaited::QueuePurgeOk, _) => {
                AMQPClass::Queue(queue::AMQPMethod::PurgeOk(queue::PurgeOk { message_count }))
            }
            (Awaited::QueueDeleteOk, _) => {
                AMQPClass::Queue(queue::AMQPMethod::DeleteOk(queue::DeleteOk { message_count }))
            }
            (Awaited::Get, Reply::Fetched { delivery, .. }) => {
                return self.content(peer, wire).get_ok(&delivery, message_count);
            }
            (Awaited::Get, _) => AMQPClass::Basic(basic::AMQPMethod::GetEmpty(basic::GetEmpty {})),
            (Awaited::Cancel(consumer, cancel_ok), _) => {
                self.consumers.release(consumer, peer);
                let Some(cancel_ok) = cancel_ok else { return };
                *cancel_ok
            }
        };
        put_method(wire, self.number, method);
    }

    fn content<'a>(&self, peer: &Peer, wire: &'a mut Wire) -> ContentWriter<'a> {
        ContentWriter { wire, channel: self.number, frame_max: peer.frame_max }
    }
}
