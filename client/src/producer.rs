//! Sends to one destination. A message is queued whole or not at all, in the poll that finds credit for it.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, ready};

use crossdock_message::{self as wire, Name};
use crossdock_session::{Command, Destination as Part, QueueSpec};
use tokio::io::AsyncRead;

use crate::channel::{CreditWait, Outgoing, Repeat, State};
use crate::destination::route_of;
use crate::upload::Uploading;
use crate::{Confirmation, Destination, Error, ErrorKind, Message, Result, Session};

/// Sends messages to one [`Destination`]. To one with several parts, each message goes to all or to none.
///
/// ```no_run
/// # async fn run(session: crossdock_client::Session) -> crossdock_client::Result<()> {
/// let producer = session.producer("/queue/orders").await?;
/// producer.send("urgent").await?.await?; // one round trip
/// for order in 0..100_000 {
///     producer.send(format!("order {order}")).await?; // thousands on their way at once
/// }
/// session.flush().await
/// # }
/// ```
#[derive(Clone)]
pub struct Producer {
    session: Session,
    destination: Destination,
    routes: Vec<Route>,
}

#[derive(Clone)]
struct Route {
    exchange: Name,
    key: Name,
    mandatory: bool,
    create: Option<Arc<QueueSpec>>,
}

impl Route {
    fn of(part: &Part) -> Result<Self> {
        let (exchange, key) = route_of(part)?;
        // Not so a reply queue: a caller that has gone is no fault of the replier's.
        let mandatory = matches!(part, Part::Queue(_) | Part::ExistingQueue(_));
        let create = matches!(part, Part::Queue(_)).then(|| Arc::new(QueueSpec::on_demand(key.clone())));
        Ok(Self { exchange, key, mandatory, create })
    }

    #[inline]
    fn carrying(&self, message: wire::Message) -> Outgoing {
        Outgoing { message, mandatory: self.mandatory, create: self.create.clone(), upload: None }
    }
}

impl Producer {
    pub(crate) fn new(session: Session, destination: Destination) -> Result<Self> {
        let routes = destination.parts.iter().map(Route::of).collect::<Result<_>>()?;
        Ok(Self { session, destination, routes })
    }

    pub(crate) async fn check_destination(&self) -> Result<()> {
        let channel = self.session.channel();
        channel.state.lock().check_open()?;
        for part in self.destination.parts.iter().cloned() {
            match part {
                Part::ExistingQueue(name) => {
                    channel
                        .call(Repeat::Freely, move || Command::InspectQueue { name: name.clone(), any_owner: true })
                        .await?;
                }
                Part::Exchange { name, .. } if !name.is_empty() => {
                    channel.call(Repeat::Freely, move || Command::InspectExchange(name.clone())).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Makes a send fail as [`NotFound`](ErrorKind::NotFound) if no queue takes the message. Without this, only a send
    /// to a queue does, since a topic or an exchange may well have nobody listening.
    #[must_use]
    pub fn mandatory(mut self) -> Self {
        self.routes.iter_mut().for_each(|route| route.mandatory = true);
        self
    }

    /// Where it sends.
    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// Waits until the session has credit, and queues the message. The [`Confirmation`] tells when the broker has it.
    ///
    /// If this future is dropped before it is ready, the message is not sent. From then on, it is resent after a
    /// break if need be, and stored once.
    #[inline]
    pub fn send(&self, message: impl Into<Message>) -> impl Future<Output = Result<Confirmation>> + Send {
        self.submit(message.into(), true)
    }

    /// Sends `message`, which must be empty, with all that `body` gives for its body. However large that is, about a
    /// mebibyte of it is in memory at once.
    ///
    /// If this future is dropped or fails, the broker keeps nothing. A break cannot be mended by resending, since the
    /// reader has moved on, so it is an error that says [`NotDone`](crate::Retry::NotDone).
    ///
    /// ```no_run
    /// # use crossdock_client::{Message, Producer};
    /// # async fn run(producer: Producer, scan: impl tokio::io::AsyncRead) -> crossdock_client::Result<()> {
    /// producer.send_from(Message::bytes("").with_property("name", "scan.tiff"), scan).await?.await
    /// # }
    /// ```
    pub async fn send_from(&self, message: Message, body: impl AsyncRead) -> Result<Confirmation> {
        let [route] = &self.routes[..] else {
            return Err(Error::invalid("a body from a reader goes to one destination; use a topic or an exchange"));
        };
        if !message.as_bytes().is_empty() {
            return Err(Error::invalid("the reader gives the body, so the message must have none of its own"));
        }
        let outgoing = route.carrying(self.encode(message)?);
        let uploading = Uploading::from_reader(self.session.channel(), std::pin::pin!(body)).await?;
        self.with_credit([outgoing], |state, [outgoing]| {
            state.send(Outgoing { upload: Some(uploading.id(state)?), ..outgoing }, true)
        })
        .await
    }

    /// Unless it is `transacted`, the send is outside the session's transaction.
    ///
    /// The message is encoded at once, so that the future, which is moved about for every send, stays small.
    #[inline]
    pub(crate) fn submit(&self, message: Message, transacted: bool) -> impl Future<Output = Result<Confirmation>> {
        let encoded = self.encode(message);
        async move {
            if self.routes.len() > 1 {
                return Box::pin(self.submit_to_each(encoded?, transacted)).await;
            }
            let parts = [self.routes[0].carrying(encoded?)];
            self.with_credit(parts, move |state, [outgoing]| state.send(outgoing, transacted)).await
        }
    }

    /// Has `queue` take the parts of a message, under the same lock that finds credit for them.
    #[inline(always)]
    fn with_credit<P: AsRef<[Outgoing]>>(
        &self,
        parts: P,
        queue: impl Fn(&mut State, P) -> Result<Confirmation>,
    ) -> impl Future<Output = Result<Confirmation>> {
        let (mut parts, mut wait) = (Some(parts), CreditWait::on(self.session.channel()));
        poll_fn(move |cx| {
            self.session.channel().with(|state| {
                ready!(state.poll_credit(cx, &mut wait, parts.as_ref().map_or(&[], P::as_ref)))?;
                Poll::Ready(queue(state, parts.take().expect("it is polled no more once ready")))
            })
        })
    }

    #[inline(always)]
    fn encode(&self, message: Message) -> Result<wire::Message> {
        let (size, limit) = (message.as_bytes().len(), self.session.channel().link.max_message_size());
        if size > limit {
            let cause = format_args!("the body has {size} bytes, and the broker's `max-message-size` is {limit}");
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        message.encode(&self.routes[0].exchange, &self.routes[0].key)
    }

    async fn submit_to_each(&self, message: wire::Message, transacted: bool) -> Result<Confirmation> {
        let copy_for = |route: &Route| {
            let mut copy = message.clone();
            let annotations = copy.annotations_mut();
            (annotations.exchange, annotations.routing_key) = (route.exchange.clone(), route.key.clone());
            route.carrying(copy)
        };
        let parts: Vec<_> = self.routes.iter().map(copy_for).collect();
        self.with_credit(parts, |state, parts| state.send_to_each(parts, transacted)).await
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("destination", &self.destination.to_string()).finish_non_exhaustive()
    }
}
