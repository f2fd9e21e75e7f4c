//! What a worker's handler is given: the message, without the means to settle it.

use std::ops::Deref;

use crate::{Delivery, Message, Result, Session};

/// Why a handler failed. `?` makes one of any error, and `into` of any text.
pub type JobError = Box<dyn std::error::Error + Send + Sync>;

/// One attempt at a [`Message`], which it dereferences to.
#[derive(Debug)]
pub struct Job {
    message: Message,
    session: Session,
    redelivered: bool,
    delivery_count: u32,
}

impl Job {
    pub(super) fn of(delivery: &Delivery) -> Self {
        Self {
            message: delivery.message().clone(),
            session: delivery.session().clone(),
            redelivered: delivery.is_redelivered(),
            delivery_count: delivery.delivery_count(),
        }
    }

    /// The message. A clone shares its body, and can be sent on.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Whether a handler may have seen the message before.
    pub fn is_redelivered(&self) -> bool {
        self.redelivered
    }

    /// 1, and one more for each attempt that has failed.
    pub fn delivery_count(&self) -> u32 {
        self.delivery_count
    }

    /// Answers a [request](Session::request), and waits until the broker has the answer.
    pub async fn reply(&self, reply: impl Into<Message>) -> Result<()> {
        self.session.reply(&self.message, reply).await?.await
    }
}

impl Deref for Job {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}
