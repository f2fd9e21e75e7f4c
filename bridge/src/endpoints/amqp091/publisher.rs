//! Publishes on a channel with confirms, and gives each message its own outcome.
//!
//! A return has no sequence number, and lapin pins it on whichever confirm comes next: often another message's. So
//! returns are matched here by content, and a message counts as taken only when every earlier confirm has been read.

use std::collections::VecDeque;
use std::future::{poll_fn, ready};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

use futures_util::future::BoxFuture;
use lapin::message::BasicReturnMessage;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{BasicProperties, Channel, Confirmation as Answer, PublisherConfirm};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::connection::{Link, blame, broken, outage};
use super::properties::{self, Content};
use super::topology::Route;
use crate::{Confirmation, Failure, Parcel};

/// How many bytes may be unconfirmed. lapin copies each body, and sets no bound of its own.
const WINDOW: usize = 16 << 20;
/// What a message costs beside its body.
const OVERHEAD: usize = 1024;

pub(super) struct Publisher {
    outlet: Arc<Outlet>,
    frame_max: usize,
    room: Arc<Semaphore>,
    flights: mpsc::UnboundedSender<Flight>,
}

struct Outlet {
    channel: Channel,
    route: Route,
    /// What closed the channel. After that, lapin says only that it is closed.
    failure: OnceLock<Failure>,
}

impl Publisher {
    pub(super) async fn open(link: &Link, route: Route) -> Result<Self, Failure> {
        let channel = link.channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await.map_err(outage)?;
        let outlet = Arc::new(Outlet { channel, route, failure: OnceLock::new() });
        let (flights, incoming) = mpsc::unbounded_channel();
        let mut ledger = Ledger { outlet: outlet.clone(), incoming, flights: VecDeque::new(), returns: Vec::new() };
        tokio::spawn(poll_fn(move |cx| ledger.poll(cx)));
        Ok(Self { outlet, frame_max: link.frame_max, room: Arc::new(Semaphore::new(WINDOW)), flights })
    }

    pub(super) async fn send(&self, parcel: &Parcel) -> Confirmation {
        self.start(parcel).await.unwrap_or_else(|failure| Box::pin(ready(Err(failure))))
    }

    async fn start(&self, parcel: &Parcel) -> Result<Confirmation, Failure> {
        let cost = (parcel.body.len() + OVERHEAD).min(WINDOW) as u32;
        let room = self.room.clone().acquire_many_owned(cost).await.map_err(|_| broken())?;
        let content = properties::encode(parcel, self.frame_max)?;
        let (outlet, copy) = (self.outlet.clone(), content.clone());
        let answer = Box::pin(async move { publish(&outlet.channel, &outlet.route, copy).await?.await });
        let (reply, outcome) = oneshot::channel();
        let flight = Flight { content, progress: Progress::Waiting(answer), reply, _room: room };
        self.flights.send(flight).map_err(|_| broken())?;
        Ok(Box::pin(async { outcome.await.unwrap_or_else(|_| Err(broken())) }))
    }

    pub(super) fn health(&self) -> Result<(), Failure> {
        self.outlet.failure.get().cloned().map_or(Ok(()), Err)
    }
}

/// The first poll puts the message in line for the socket, and it resolves once that has been written.
pub(super) async fn publish(channel: &Channel, route: &Route, content: Content) -> lapin::Result<PublisherConfirm> {
    let options = BasicPublishOptions { mandatory: route.mandatory, immediate: false };
    channel.basic_publish(route.exchange.clone(), route.key.clone(), options, &content.body, content.properties).await
}

/// Whether `returned` is a copy of `content`. A broker may have given it a timestamp.
pub(super) fn is_copy(returned: &BasicReturnMessage, content: &Content) -> bool {
    let (ours, theirs) = (&content.properties, &returned.properties);
    let has_header = |(name, value)| {
        let same = |other| other == value || format!("{other:?}") == format!("{value:?}"); // NaN is not equal to itself.
        theirs.headers().as_ref().and_then(|table| table.inner().get(name)).is_some_and(same)
    };
    let strings = [
        BasicProperties::message_id,
        BasicProperties::correlation_id,
        BasicProperties::reply_to,
        BasicProperties::kind,
        BasicProperties::app_id,
        BasicProperties::content_type,
    ];
    let count = |properties: &BasicProperties| properties.headers().as_ref().map_or(0, |table| table.inner().len());
    strings.iter().all(|get| get(ours) == get(theirs))
        && returned.data == content.body
        && count(ours) == count(theirs)
        && ours.headers().iter().flatten().all(has_header)
}

pub(super) fn cause_of(returned: &BasicReturnMessage) -> String {
    format!("the broker returned it: {} {}", returned.reply_code, returned.reply_text)
}

struct Flight {
    content: Content,
    progress: Progress,
    reply: oneshot::Sender<Result<(), Failure>>,
    _room: OwnedSemaphorePermit,
}

enum Progress {
    Waiting(BoxFuture<'static, lapin::Result<Answer>>),
    Acked,
    Nacked,
    Broken(lapin::Error),
}

impl Flight {
    /// Whether the broker has answered. The return that came with the answer may be any message's.
    fn poll(&mut self, cx: &mut Context<'_>, returns: &mut Vec<BasicReturnMessage>) -> bool {
        let Progress::Waiting(answer) = &mut self.progress else { return true };
        let Poll::Ready(answer) = answer.as_mut().poll(cx) else { return false };
        self.progress = match answer {
            Ok(answer) => {
                let progress = if answer.is_ack() { Progress::Acked } else { Progress::Nacked };
                returns.extend(answer.take_message());
                progress
            }
            Err(error) => Progress::Broken(error),
        };
        true
    }
}

/// The task that starts messages in order, and settles them in order.
struct Ledger {
    outlet: Arc<Outlet>,
    incoming: mpsc::UnboundedReceiver<Flight>,
    flights: VecDeque<Flight>,
    /// Those whose messages are not settled yet.
    returns: Vec<BasicReturnMessage>,
}

impl Ledger {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // Only the oldest flight needs to wake this task.
        let mut quiet = Context::from_waker(Waker::noop());
        let mut arrivals = Vec::new();
        let is_dropped = loop {
            match self.incoming.poll_recv_many(cx, &mut arrivals, usize::MAX) {
                Poll::Ready(0) => break true,
                Poll::Ready(_) => {}
                Poll::Pending => break false,
            }
        };
        for mut flight in arrivals {
            flight.poll(&mut quiet, &mut self.returns);
            self.flights.push_back(flight);
        }

        let answered = self.flights.iter_mut().position(|flight| !flight.poll(cx, &mut self.returns));
        let answered = answered.unwrap_or(self.flights.len());
        if answered > 0 {
            // A later message may have been confirmed first, with an earlier one's return.
            if self.outlet.route.mandatory {
                for flight in self.flights.iter_mut().skip(answered + 1) {
                    flight.poll(&mut quiet, &mut self.returns);
                }
                // That includes the oldest that is left, whose answer also needs another turn.
                if self.flights.get_mut(answered).is_some_and(|flight| flight.poll(cx, &mut self.returns)) {
                    cx.waker().wake_by_ref();
                }
            }
            self.settle(answered);
        }
        if is_dropped && self.flights.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn settle(&mut self, count: usize) {
        let is_known = |returned: &&BasicReturnMessage| self.flights.iter().any(|it| is_copy(returned, &it.content));
        if let Some(stray) = self.returns.iter().find(|returned| !is_known(returned)) {
            // The broker changed it on the way back, so it could be any of them.
            self.outlet.failure.get_or_init(|| Failure::Suspected(cause_of(stray)));
        }
        for Flight { content, progress, reply, .. } in self.flights.drain(..count) {
            let outcome = match progress {
                Progress::Broken(error) => Err(self.outlet.failure.get_or_init(|| blame(error)).clone()),
                Progress::Acked => match self.returns.iter().position(|returned| is_copy(returned, &content)) {
                    Some(index) => Err(Failure::Refused(cause_of(&self.returns.remove(index)))),
                    // After a failure, this one's return may have gone unseen.
                    None => self.outlet.failure.get().cloned().map_or(Ok(()), Err),
                },
                _ => Err(Failure::Refused("the broker nacked it, as it does when a queue is full".into())),
            };
            // The bridge may have stopped waiting.
            let _ = reply.send(outcome);
        }
        if self.flights.is_empty() {
            self.returns.clear();
        }
    }
}
