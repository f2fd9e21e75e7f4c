//! A message in the application's hands. It is settled exactly once: by a call, by a transaction, or by being dropped.

use std::fmt;
use std::ops::Deref;

use crossdock_session::{self as broker, Outcome};

use crate::channel::{Answered, Duty, Handle};
use crate::{Error, Message, Result, Session};

/// A received [`Message`], which it dereferences to, and the means to settle it from any task.
///
/// Settling does not wait: the word goes out with the next batch, and if the connection breaks first, the message
/// comes again. After a break it fails as [`StaleDelivery`](crate::ErrorKind::StaleDelivery), for the same reason.
/// In a transaction it takes effect at the commit, which also accepts whatever was not settled otherwise.
///
/// What dropping one does depends on the session's [`Mode`](crate::Mode).
pub struct Delivery {
    message: Message,
    session: Session,
    handle: Handle,
    redelivered: bool,
    attempts: u32,
    /// The length of a body that the broker has kept back, for a download.
    pub(crate) withheld: u64,
}

impl Delivery {
    #[inline]
    pub(crate) fn new(session: Session, delivery: broker::Delivery, handle: Handle) -> Self {
        let broker::Delivery { message, redelivered, attempts, withheld, .. } = delivery;
        Self { message: Message::received(message), session, handle, redelivered, attempts, withheld }
    }

    pub(crate) fn read_from(&self, offset: u64) -> Result<Answered> {
        self.session.channel().with(|state| state.read(self.handle, offset))
    }

    /// The message. A clone shares its body, and can be sent on.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// The session that received it.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Whether a consumer may have seen the message before.
    pub fn is_redelivered(&self) -> bool {
        self.redelivered
    }

    /// JMS's `JMSXDeliveryCount`: 1, and one more for each attempt that has failed.
    pub fn delivery_count(&self) -> u32 {
        self.attempts.saturating_add(1)
    }

    /// Removes the message from its queue. In [`Mode::Auto`](crate::Mode::Auto) that has been done already.
    #[inline]
    pub fn ack(mut self) -> Result<()> {
        if self.handle.duty == Duty::Settled { Ok(()) } else { self.settle(Outcome::Accept) }
    }

    /// Like [`Delivery::ack`], and waits until the removal would survive a crash of the broker. In a transaction
    /// only the commit does that, so it fails.
    pub async fn ack_durably(mut self) -> Result<()> {
        if self.handle.duty == Duty::Enlisted {
            return Err(Error::misplaced("in a transaction, it is the commit that makes an acknowledgement durable"));
        }
        let handle = self.take_handle()?;
        self.session.channel().with(|state| state.accept_durably(handle))?.done().await
    }

    /// Counts a failed attempt. The message comes again after its queue's redelivery delay, or is dead-lettered if it
    /// has run out of attempts.
    pub fn retry(mut self) -> Result<()> {
        self.settle(Outcome::Retry(broker::Retry::Failed))
    }

    /// Puts the message back in its place, without counting an attempt.
    pub fn release(mut self) -> Result<()> {
        self.settle(Outcome::Release)
    }

    /// Dead-letters the message, or discards it if its queue names no place for dead letters.
    pub fn reject(mut self) -> Result<()> {
        self.settle(Outcome::Reject)
    }

    #[inline]
    fn take_handle(&mut self) -> Result<Handle> {
        match std::mem::replace(&mut self.handle.duty, Duty::Settled) {
            Duty::Settled => Err(Error::misplaced("the delivery was acknowledged on receipt; use `Mode::Client`")),
            _ => Ok(self.handle),
        }
    }

    #[inline]
    fn settle(&mut self, outcome: Outcome) -> Result<()> {
        let handle = self.take_handle()?;
        self.session.channel().with(|state| state.settle(handle, outcome))
    }
}

impl Drop for Delivery {
    #[inline]
    fn drop(&mut self) {
        // The only failure is that the broker has taken the message back, or that the session has settled it.
        _ = match self.handle.duty {
            Duty::Settled | Duty::Enlisted => return,
            Duty::Accept if !std::thread::panicking() => self.settle(Outcome::Accept),
            Duty::Accept | Duty::Retry => self.settle(Outcome::Retry(broker::Retry::Failed)),
        };
    }
}

impl Deref for Delivery {
    type Target = Message;

    #[inline]
    fn deref(&self) -> &Message {
        &self.message
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (message, count) = (&self.message, self.delivery_count());
        f.debug_struct("Delivery").field("message", message).field("delivery_count", &count).finish_non_exhaustive()
    }
}
