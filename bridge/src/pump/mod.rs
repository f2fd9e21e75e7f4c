//! Moves one bridge's messages, on one task.
//!
//! Except under at-most-once, a message is acknowledged to its source only once another place has confirmed it: the
//! target, the queue for retries or the dead-letter queue. So whatever the pump holds can be forgotten at any moment.

mod failing;
mod links;
mod sending;
mod stamps;

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use failing::Counts;
use links::{Break, Feed, Links};
use stamps::Stamps;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::handle::Order;
use crate::{Bridge, Confirmation, Failure, Parcel, Received, State, Status, Token};

/// The pump takes no more from its source while it holds this many bytes of bodies.
const MAX_HELD_BYTES: usize = 64 << 20;
/// How long a stop waits for what is on its way.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// How often an idle target is checked.
const HEALTH_INTERVAL: Duration = Duration::from_secs(1);

struct Item {
    /// None once it has been acknowledged ahead of sending.
    token: Option<(Feed, Token)>,
    parcel: Parcel,
    stable_id: Option<String>,
    attempts: u32,
    arrived: Instant,
    /// It is for the dead-letter queue, with this cause.
    doom: Option<String>,
    /// The retry queue has refused it, so it waits in the bridge instead.
    waits_here: bool,
}

/// What has come in during one wait.
#[derive(Default)]
struct News {
    verdicts: Vec<(Item, Result<(), Failure>)>,
    received: Vec<(Feed, Received)>,
    source_failure: Option<Failure>,
}

pub(crate) struct Pump {
    bridge: Bridge,
    stamps: Stamps,
    links: Links,
    orders: watch::Receiver<Order>,
    reported: watch::Sender<Status>,
    status: Status,

    ready: VecDeque<Item>,
    in_flight: VecDeque<(Item, Confirmation)>,
    /// Cut off by the target's failure, in order. They are ready again once nothing else is in flight.
    unconfirmed: Vec<Item>,
    target_failure: Option<Failure>,
    /// Refused, and waiting here because the source's broker cannot keep them.
    delayed: BTreeMap<(Instant, u64), Item>,
    delays_made: u64,
    counts: Counts,
    /// How many of the next messages go one at a time, to find the one that the target objects to.
    suspects: usize,
    to_acknowledge: Vec<(Feed, Token)>,
}

impl Pump {
    pub(crate) fn new(bridge: Bridge, orders: watch::Receiver<Order>, reported: watch::Sender<Status>) -> Self {
        Self {
            stamps: Stamps::new(&bridge),
            bridge,
            links: Links::default(),
            orders,
            reported,
            status: Status::default(),
            ready: VecDeque::new(),
            in_flight: VecDeque::new(),
            unconfirmed: Vec::new(),
            target_failure: None,
            delayed: BTreeMap::new(),
            delays_made: 0,
            counts: Counts::default(),
            suspects: 0,
            to_acknowledge: Vec::new(),
        }
    }

    pub(crate) async fn run(mut self) {
        let mut orders = self.orders.clone();
        let patience = async {
            let _ = orders.wait_for(|order| *order == Order::Stop).await;
            sleep(STOP_GRACE).await;
        };
        tokio::select! {
            () = self.work() => {}
            () = patience => tracing::warn!("stopping with messages unconfirmed"),
        }
        self.disconnect().await;
        self.report(State::Stopped);
    }

    async fn work(&mut self) {
        loop {
            let order = self.order();
            if order == Order::Stop && self.in_flight.is_empty() {
                return;
            }
            let Err(broken) = self.turn(order).await else { continue };
            if !self.recover(broken).await {
                self.disconnect().await;
                self.report(State::Failed);
                let _ = self.orders.changed().await;
            }
        }
    }

    fn order(&mut self) -> Order {
        if self.orders.has_changed().is_err() { Order::Stop } else { *self.orders.borrow_and_update() }
    }

    async fn turn(&mut self, order: Order) -> Result<(), Break> {
        let running = order == Order::Run;
        if running {
            self.connect().await?;
            self.retry_those_due().await;
            self.send_ready().await?;
        } else if self.in_flight.is_empty() {
            self.give_back_to_source().await;
        }
        self.acknowledge().await?;
        self.report(match (running, self.is_connected()) {
            (false, _) => State::Paused,
            (true, false) => State::Connecting,
            (true, true) => State::Running,
        });

        let news = self.wait(running).await;
        // Nothing here may be lost to an early return, or it would stay unacknowledged and unsent for ever.
        news.received.into_iter().for_each(|(feed, received)| self.admit(feed, received));
        news.verdicts.into_iter().for_each(|(item, verdict)| self.judge(item, verdict));
        news.source_failure.map_or(Ok(()), |failure| Err(Break::Source(failure)))?;
        self.acknowledge().await?;
        self.check_target()
    }

    async fn wait(&mut self, running: bool) -> News {
        let alarm = running.then(|| self.next_alarm()).flatten();
        let alarm = alarm.into_iter().fold(Instant::now() + HEALTH_INTERVAL, Instant::min);
        let mut orders = self.orders.clone();
        // Once every handle is gone there are no more orders to wait for.
        let can_change = orders.has_changed().is_ok();
        tokio::select! {
            biased;
            news = poll_fn(|cx| self.poll_news(cx, running)) => news,
            _ = orders.changed(), if can_change => News::default(),
            () = sleep_until(alarm) => News::default(),
        }
    }

    fn next_alarm(&self) -> Option<Instant> {
        let retry = self.delayed.keys().next().map(|(due, _)| *due).filter(|_| self.links.has_source());
        let reconnection = (!self.is_connected()).then(|| self.links.next_try());
        [retry, reconnection, self.next_send()].into_iter().flatten().min()
    }

    fn poll_news(&mut self, cx: &mut Context<'_>, running: bool) -> Poll<News> {
        let mut news = News::default();
        while let Some((_, confirmation)) = self.in_flight.front_mut()
            && let Poll::Ready(verdict) = confirmation.as_mut().poll(cx)
        {
            news.verdicts.extend(self.in_flight.pop_front().map(|(item, _)| (item, verdict)));
        }
        // Those that failed have left `in_flight`, but will be held again.
        let failed = news.verdicts.iter().filter(|(_, verdict)| verdict.is_err()).count();
        let mut room = if running { self.room().saturating_sub(failed) } else { 0 };
        let mut bytes = if room > 0 { self.held().map(|item| item.parcel.body.len()).sum() } else { 0 };
        for (feed, source) in self.links.sources() {
            while room > 0
                && bytes < MAX_HELD_BYTES
                && let Poll::Ready(result) = source.poll_receive(cx)
            {
                match result {
                    Ok(received) => {
                        (room, bytes) = (room - 1, bytes + received.parcel.body.len());
                        news.received.push((feed, received));
                    }
                    Err(failure) => (room, news.source_failure) = (0, Some(failure)),
                }
            }
        }
        let is_empty = news.verdicts.is_empty() && news.received.is_empty() && news.source_failure.is_none();
        if is_empty { Poll::Pending } else { Poll::Ready(news) }
    }

    /// The prefetch alone would not do, since under at-most-once the source counts nothing as held.
    fn room(&self) -> usize {
        let waiting = self.ready.len() + self.unconfirmed.len();
        self.bridge.batch_size.saturating_sub(waiting).min(self.bridge.prefetch().saturating_sub(self.held_count()))
    }

    fn held_count(&self) -> usize {
        self.ready.len() + self.in_flight.len() + self.unconfirmed.len() + self.delayed.len()
    }

    fn held(&self) -> impl Iterator<Item = &Item> {
        let in_flight = self.in_flight.iter().map(|(item, _)| item);
        self.ready.iter().chain(in_flight).chain(&self.unconfirmed).chain(self.delayed.values())
    }

    fn report(&mut self, state: State) {
        self.status.held = self.held_count() as u64;
        if std::mem::replace(&mut self.status.state, state) != state {
            tracing::info!("{}", self.status);
        }
        self.reported.send_if_modified(|reported| {
            let has_changed = *reported != self.status;
            reported.clone_from(&self.status);
            has_changed
        });
    }
}
