//! A channel's consumers. An id is an index, so a delivery finds its tag without hashing.
//!
//! A tag is free again as soon as the client cancels it. Its id is not, until the engine has answered: deliveries may
//! still be on their way.

use std::collections::HashMap;

use crossdock_message::Name;
use crossdock_session::ConsumerId;

use crate::fault::{Code, Fault};
use crate::peer::Peer;

/// The pseudo-queue of RabbitMQ's direct reply-to.
pub(super) const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";
/// How the queues that stand behind it are named.
pub(super) const REPLY_QUEUE_PREFIX: &str = crossdock_session::Destination::DIRECT_REPLY_PREFIX;

const MAX_PER_CONNECTION: usize = 100_000;

#[derive(Debug, Default)]
pub(super) struct Consumers {
    tags: Vec<Name>,
    free: Vec<ConsumerId>,
    /// Those that have not been cancelled.
    active: HashMap<Name, ConsumerId>,
    /// The consumer of direct replies, and its queue.
    replies: Option<(ConsumerId, Name)>,
}

impl Consumers {
    /// How many ids are in use.
    pub(super) fn len(&self) -> usize {
        self.tags.len() - self.free.len()
    }

    pub(super) fn tag(&self, id: ConsumerId) -> &str {
        self.tags.get(id.0 as usize).map_or("", Name::as_str)
    }

    pub(super) fn reply_queue(&self) -> Option<&Name> {
        self.replies.as_ref().map(|(_, queue)| queue)
    }

    pub(super) fn set_reply_queue(&mut self, id: ConsumerId, queue: Name) {
        self.replies = Some((id, queue));
    }

    pub(super) fn add(&mut self, tag: Name, peer: &mut Peer) -> Result<ConsumerId, Fault> {
        if self.active.contains_key(&tag) {
            return Err(Code::NotAllowed.because(format_args!("attempt to reuse consumer tag '{tag}'")));
        }
        if peer.consumers >= MAX_PER_CONNECTION {
            let cause = format!("a connection may have {MAX_PER_CONNECTION} consumers; cancel some, or open another");
            return Err(Code::NotAllowed.because(cause));
        }
        peer.consumers += 1;
        let id = self.free.pop().unwrap_or_else(|| {
            self.tags.push(Name::default());
            ConsumerId(self.tags.len() as u32 - 1)
        });
        self.tags[id.0 as usize] = tag.clone();
        self.active.insert(tag, id);
        Ok(id)
    }

    /// Frees the tag. The id stays in use until it is released.
    pub(super) fn cancel(&mut self, tag: &str) -> Option<ConsumerId> {
        let id = self.active.remove(tag)?;
        self.replies.take_if(|(consumer, _)| *consumer == id);
        Some(id)
    }

    pub(super) fn release(&mut self, id: ConsumerId, peer: &mut Peer) {
        self.free.push(id);
        peer.consumers -= 1;
    }

    /// Forgets a consumer that the broker has ended, and gives its tag, unless the client is cancelling it too.
    pub(super) fn end(&mut self, id: ConsumerId, peer: &mut Peer) -> Option<Name> {
        let tag = self.tags.get(id.0 as usize).filter(|tag| self.active.get(*tag) == Some(&id))?.clone();
        self.cancel(&tag);
        self.release(id, peer);
        Some(tag)
    }
}
