//! Request and reply. A session's requests share one reply queue, and each finds its own by its correlation id.

use std::time::Duration;

use crossdock_message::{Name, Table};
use crossdock_session::{Destination as Part, QueueSpec, unique_name};
use tokio::sync::oneshot;

use crate::channel::{Channel, Declaration, Plan, Purpose, State};
use crate::{Confirmation, Destination, Error, ErrorKind, IntoDestination, Message, Producer, Result, Session};

/// Replies are handed on as they arrive, so this bounds only those on their way.
const REPLY_CREDIT: u32 = 1024;

impl Session {
    /// Sends a request, and waits for the first reply to it. Any number may be under way at once.
    ///
    /// It sets the reply-to and the correlation id, and makes the request expire after `timeout` unless it has a
    /// time to live. It is sent at once even in a transaction, which the reply is no part of.
    ///
    /// ```no_run
    /// # async fn run(session: crossdock_client::Session) -> crossdock_client::Result<()> {
    /// let quote = session.request("/queue/quotes", "AAPL", std::time::Duration::from_secs(5)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn request(
        &self,
        destination: impl IntoDestination,
        message: impl Into<Message>,
        timeout: Duration,
    ) -> Result<Message> {
        let producer = Producer::new(self.clone(), destination.into_destination()?)?;
        let (id, (reply, replied)) = (unique_name("").to_string(), oneshot::channel());
        let queue = self.channel().with(|state| {
            let queue = reply_queue(state)?;
            state.requests.insert(id.clone(), reply);
            Ok(queue)
        })?;
        let _awaited = Awaited { channel: self.channel(), id: &id };
        let message = message.into().with_correlation_id(&id).with_reply_to(&Destination::of(Part::ReplyQueue(queue)));
        let exchange = async {
            producer.submit(message.expiring_by(timeout), false).await?.await?;
            replied.await.map_err(|_| Error::closed("session"))?
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::TimedOut,
                format_args!("no reply from {} in {timeout:?}", producer.destination()),
            ))
        })
    }

    /// Sends `reply` to where `request` asks, with its correlation id, or else its id.
    pub async fn reply(&self, request: &Message, reply: impl Into<Message>) -> Result<Confirmation> {
        let destination = request.reply_to().ok_or_else(|| Error::invalid("the request has no valid reply-to"))?;
        self.send(destination, reply.into().answering(request)).await
    }
}

/// Starts its consumer if need be. The queue is declared before anything that is sent afterwards.
fn reply_queue(state: &mut State) -> Result<Name> {
    state.check_open()?;
    if let Some(queue) = state.reply_consumer.and_then(|consumer| state.consumer_queue(consumer)) {
        return Ok(queue);
    }
    let spec = QueueSpec { auto_delete: true, ..QueueSpec::temporary() };
    let queue = spec.name.clone();
    state.reply_consumer = Some(state.add_consumer(Plan {
        declarations: vec![Declaration::Queue(spec)],
        queue: queue.clone(),
        sole: false,
        private_queue: Some(queue.clone()),
        arguments: Table::new(),
        prefetch: REPLY_CREDIT,
        purpose: Purpose::Replies,
    })?);
    Ok(queue)
}

/// Forgets a request however its future ends.
struct Awaited<'a> {
    channel: &'a Channel,
    id: &'a str,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.channel.state.lock().requests.remove(self.id);
    }
}
