//! Consumers and browsers. A message leaves the session's care only in the poll that gives it to the application.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crossdock_session::ConsumerId;
use futures_util::{Stream, StreamExt};

use crate::channel::Plan;
use crate::{Delivery, Error, Message, Result, Session};

/// A [`Stream`] of deliveries, made by [`Session::consumer`]. It goes on through reconnections.
///
/// It ends when its session closes. If its queue is deleted or its connection is lost for good, it gives an error
/// first. Dropping it does what [`Consumer::close`] does, without waiting.
#[derive(Debug)]
pub struct Consumer {
    session: Session,
    id: ConsumerId,
    has_ended: bool,
}

impl Consumer {
    pub(crate) async fn start(session: Session, plan: Plan) -> Result<Self> {
        let id = session.channel().with(|state| state.add_consumer(plan))?;
        let consumer = Self { session, id, has_ended: false };
        poll_fn(|cx| consumer.session.channel().state.lock().poll_started(cx, id)).await?;
        Ok(consumer)
    }

    /// Waits for the next delivery. It is cancel-safe, so a timeout or a `select!` around it loses nothing.
    #[inline]
    pub async fn receive(&mut self) -> Result<Delivery> {
        poll_fn(|cx| {
            Pin::new(&mut *self).poll_next(cx).map(|next| next.unwrap_or_else(|| Err(Error::closed("consumer"))))
        })
        .await
    }

    /// Stops deliveries, and releases those that were prefetched. Those that the application holds may still be
    /// settled.
    pub async fn close(self) -> Result<()> {
        match self.session.channel().with(|state| state.stop_consumer(self.id)) {
            Some(answer) => answer.done().await,
            None => Ok(()),
        }
    }
}

impl Stream for Consumer {
    type Item = Result<Delivery>;

    #[inline(always)]
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let next = ready!(self.session.channel().with(|state| state.poll_delivery(cx, self.id)));
        self.has_ended = !matches!(next, Some(Ok(_)));
        Poll::Ready(
            next.map(|next| next.map(|(delivery, handle)| Delivery::new(self.session.clone(), delivery, handle))),
        )
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.session.channel().with(|state| state.stop_consumer(self.id));
    }
}

/// A [`Stream`] of copies of the messages that were ready in a queue when [`Session::browser`] started it.
///
/// A break in the connection ends it with an error, since it could not go on from where it was.
#[derive(Debug)]
pub struct Browser(pub(crate) Consumer);

impl Browser {
    /// Waits for the next copy, and gives `None` once it has shown them all. It is cancel-safe.
    pub async fn receive(&mut self) -> Result<Option<Message>> {
        self.next().await.transpose()
    }
}

impl Stream for Browser {
    type Item = Result<Message>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx).map_ok(|copy| copy.message().clone())
    }
}
