//! The pump's connections: making them, and what the loss of each means.
//!
//! While the target is away, the source is kept or its messages are released, so that no broker counts a failed
//! delivery. When the source breaks, its broker takes everything back, so the pump forgets it.

use std::time::Duration;

use crossdock_session::Destination;
use tokio::time::{Instant, timeout};

use super::failing::Siding;
use super::{Item, Pump};
use crate::{Failure, Quality, Source, SourceOptions, Target, TargetOptions, Token};

const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
/// An endpoint that neither connects nor fails must not hang its bridge.
const OPEN_PATIENCE: Duration = Duration::from_secs(30);

pub(super) enum Break {
    Source(Failure),
    Target(Failure),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Feed {
    Main,
    /// The queue in which refused messages wait, on a broker that can schedule them.
    Retries,
}

#[derive(Default)]
pub(super) struct Links {
    pub(super) main: Option<Box<dyn Source>>,
    retries: Option<Box<dyn Source>>,
    pub(super) target: Option<Box<dyn Target>>,
    pub(super) to_retries: Siding,
    pub(super) to_dead_letters: Siding,
    /// In a row.
    pub(super) failures: u32,
    not_before: Option<Instant>,
    connected_at: Option<Instant>,
    /// The target has objected to a message, so its hanging up is no outage.
    pub(super) target_has_objected: bool,
}

impl Links {
    pub(super) fn has_source(&self) -> bool {
        self.main.is_some()
    }

    /// Retries come first, since they are older.
    pub(super) fn sources(&mut self) -> impl Iterator<Item = (Feed, &mut Box<dyn Source>)> {
        let retries = self.retries.iter_mut().map(|source| (Feed::Retries, source));
        retries.chain(self.main.iter_mut().map(|source| (Feed::Main, source)))
    }

    pub(super) fn next_try(&self) -> Instant {
        self.not_before.unwrap_or_else(Instant::now)
    }
}

pub(super) async fn open<T>(opening: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let silent = || Err(Failure::Outage(format!("no answer within {OPEN_PATIENCE:?}")));
    timeout(OPEN_PATIENCE, opening).await.unwrap_or_else(|_| silent())
}

impl Pump {
    pub(super) fn retry_queue(&self) -> Option<String> {
        let is_used = self.bridge.source.abilities().schedules && !self.bridge.strict_order;
        is_used.then(|| format!("{}bridge.{}.retry", Destination::QUEUE, self.bridge.name))
    }

    pub(super) fn is_connected(&self) -> bool {
        self.links.has_source() && (self.links.target.is_some() || self.bridge.is_transacted())
    }

    /// A queue is consumed only once there is a target, and a topic at once, since it keeps nothing meanwhile.
    pub(super) async fn connect(&mut self) -> Result<(), Break> {
        if self.is_connected() || self.links.not_before.is_some_and(|time| time > Instant::now()) {
            return Ok(());
        }
        if !self.bridge.source_is_queue() {
            self.open_sources().await.map_err(Break::Source)?;
        }
        if self.links.target.is_none() && !self.bridge.is_transacted() {
            let opened = open(self.bridge.target.open_target(TargetOptions::new(&self.bridge.to))).await;
            self.links.target = Some(opened.map_err(Break::Target)?);
        }
        self.open_sources().await.map_err(Break::Source)?;
        self.links.connected_at = Some(Instant::now());
        Ok(())
    }

    async fn open_sources(&mut self) -> Result<(), Failure> {
        if self.links.has_source() {
            return Ok(());
        }
        let bridge = &self.bridge;
        let prefetch = bridge.prefetch().try_into().unwrap_or(u16::MAX);
        let flushed = bridge.quality == Quality::AtMostOnce;
        let all_from = |destination: &str| SourceOptions { flushed, ..SourceOptions::new(destination, prefetch) };
        let mut options = all_from(&bridge.from);
        (options.subscription, options.client_id) = (bridge.subscription.clone(), bridge.client_id.clone());
        (options.selector, options.transacted) = (bridge.selector.clone(), bridge.is_transacted());
        // Only of Crossdock is it sure that it has selectors, and that they are cheap.
        let abilities = bridge.source.abilities();
        if bridge.prevents_loops && bridge.source_is_queue() && abilities.schedules && abilities.selects {
            options.selector = Some(self.stamps.without_loops(bridge.selector.as_deref()));
        }
        if let Some(queue) = self.retry_queue() {
            self.links.retries = Some(open(bridge.source.open_source(all_from(&queue))).await?);
        }
        self.links.main = Some(open(bridge.source.open_source(options)).await?);
        Ok(())
    }

    pub(super) async fn acknowledge(&mut self) -> Result<(), Break> {
        let all = std::mem::take(&mut self.to_acknowledge);
        for (feed, source) in self.links.sources() {
            let tokens: Vec<Token> = all.iter().filter(|(its, _)| *its == feed).map(|(_, token)| *token).collect();
            if !tokens.is_empty() {
                source.acknowledge(&tokens).await.map_err(Break::Source)?;
            }
        }
        Ok(())
    }

    /// Fails once the target has, and has given its verdict on everything that was on its way.
    pub(super) fn check_target(&mut self) -> Result<(), Break> {
        if !self.in_flight.is_empty() {
            return Ok(());
        }
        let health = self.links.target.as_ref().map_or(Ok(()), |target| target.health());
        self.target_failure.take().map_or(health, Err).map_err(Break::Target)
    }

    /// Tells whether to go on.
    pub(super) async fn recover(&mut self, broken: Break) -> bool {
        let (end, endpoint, failure) = match broken {
            Break::Source(failure) => {
                self.close_sources().await;
                ("source", self.bridge.source.describe(), failure)
            }
            Break::Target(failure) => {
                self.links.target = None;
                std::mem::take(&mut self.unconfirmed).into_iter().rev().for_each(|item| self.ready.push_front(item));
                ("target", self.bridge.target.describe(), failure)
            }
        };
        let is_unusable = matches!(failure, Failure::Unusable(_));
        if std::mem::take(&mut self.links.target_has_objected) && !is_unusable {
            return true;
        }
        let was_steady = |since: Instant| since.elapsed() > self.bridge.reconnection.longest;
        let earlier = if self.links.connected_at.take().is_some_and(was_steady) { 0 } else { self.links.failures };
        self.links.failures = earlier.saturating_add(1);
        self.status.outages += 1;
        let error = format!("the {end} {endpoint}: {failure}");
        if earlier == 0 || self.status.last_error.as_ref() != Some(&error) {
            tracing::warn!(?error, "not connected");
        }
        self.status.last_error = Some(error);

        if is_unusable || self.bridge.max_reconnections.is_some_and(|limit| self.links.failures > limit) {
            tracing::error!(attempts = self.links.failures, "giving up");
            return false;
        }
        self.links.not_before = Some(Instant::now() + self.bridge.reconnection.after(self.links.failures));
        if self.links.target.is_none() {
            self.give_back_to_source().await;
        }
        true
    }

    /// Lets other consumers have what the pump cannot send now, where that costs the messages nothing.
    pub(super) async fn give_back_to_source(&mut self) {
        // A message that waits here would lose its place in a strict order, or its delay.
        if self.bridge.source_is_queue() && self.bridge.source.abilities().releases && self.delayed.is_empty() {
            self.close_sources().await;
        }
    }

    async fn close_sources(&mut self) {
        // If this fails, those messages come again.
        let _ = timeout(CLOSE_PATIENCE, self.acknowledge()).await;
        let sources = [self.links.main.take(), self.links.retries.take()].into_iter().flatten();
        let _ = timeout(CLOSE_PATIENCE, futures_util::future::join_all(sources.map(Source::close))).await;
        (self.links.to_retries, self.links.to_dead_letters) = Default::default();

        self.remember_refusals();
        let is_ours = |item: &Item| item.token.is_none();
        if !self.in_flight.is_empty() && !self.in_flight.iter().any(|(item, _)| is_ours(item)) {
            // Or a target that is stuck would queue another copy of the batch at each break of the source.
            self.links.target = None;
        }
        self.ready.retain(is_ours);
        self.unconfirmed.retain(is_ours);
        self.in_flight.retain(|(item, _)| is_ours(item));
        self.delayed.retain(|_, item| is_ours(item));
    }

    pub(super) async fn disconnect(&mut self) {
        self.close_sources().await;
        self.note_possibly_lost(self.held_count());
        (self.ready, self.unconfirmed, self.in_flight, self.delayed) = Default::default();
        (self.links, self.target_failure) = Default::default();
    }
}
