//! Takes messages in, sends them on, and acts on the target's verdicts.

use tokio::time::Instant;

use super::links::{Break, Feed};
use super::{Item, Pump, stamps};
use crate::{Failure, Parcel, Quality, Received};

impl Pump {
    pub(super) fn admit(&mut self, feed: Feed, Received { token, mut parcel, stable_id }: Received) {
        let (attempts, stable_id) = if feed == Feed::Retries { stamps::unpark(&mut parcel) } else { (0, stable_id) };
        let mut item = Item {
            token: Some((feed, token)),
            parcel,
            stable_id,
            attempts,
            arrived: Instant::now(),
            doom: None,
            waits_here: false,
        };
        let needs_id = self.bridge.quality == Quality::ExactlyOnce && !self.bridge.is_transacted();
        if self.bridge.prevents_loops && self.stamps.would_loop(&item.parcel) {
            if !self.bridge.source_is_queue() {
                self.status.looped += 1;
                return self.to_acknowledge.extend(item.token);
            }
            item.doom = Some("it has already been at the target, so forwarding it would make a loop".into());
        } else if needs_id && item.stable_id.is_none() {
            item.doom = Some("it has no message id, which exactly-once needs from this source".into());
        }
        match self.earlier_refusals(&mut item) {
            Some(due) => self.delay(item, due),
            None if item.doom.is_some() => self.delay(item, Instant::now()),
            None => self.ready.push_back(item),
        }
    }

    /// How many more messages may be on their way now.
    fn window(&self) -> usize {
        let is_held_up = self.bridge.strict_order && !self.delayed.is_empty();
        if is_held_up || self.target_failure.is_some() || !self.is_connected() {
            return 0;
        }
        let most = if self.bridge.strict_order || self.suspects > 0 { 1 } else { self.bridge.batch_size };
        most.saturating_sub(self.in_flight.len())
    }

    /// When there is next something to send, as things stand.
    pub(super) fn next_send(&self) -> Option<Instant> {
        let first = self.ready.front().filter(|_| self.window() > 0)?;
        Some(if self.ready.len() >= self.bridge.batch_size {
            first.arrived
        } else {
            first.arrived + self.bridge.batch_time
        })
    }

    pub(super) async fn send_ready(&mut self) -> Result<(), Break> {
        if self.next_send().is_none_or(|time| time > Instant::now()) {
            return Ok(());
        }
        let count = self.window().min(self.ready.len());
        if self.bridge.is_transacted() {
            return self.forward(count).await;
        }
        self.check_target()?;
        if self.bridge.quality == Quality::AtMostOnce {
            self.acknowledge_ahead(count).await?;
        }
        for _ in 0..count {
            let (Some(item), Some(target)) = (self.ready.front(), &mut self.links.target) else { break };
            let outgoing = self.stamps.for_target(&self.bridge, &item.parcel, item.stable_id.as_deref());
            let confirmation = target.send(&outgoing).await;
            self.in_flight.extend(self.ready.pop_front().map(|item| (item, confirmation)));
        }
        Ok(())
    }

    async fn acknowledge_ahead(&mut self, count: usize) -> Result<(), Break> {
        self.to_acknowledge.extend(self.ready.iter().take(count).filter_map(|item| item.token));
        let asked = self.to_acknowledge.len();
        let mut outcome = self.acknowledge().await;
        for (_, source) in self.links.sources() {
            if outcome.is_ok() {
                outcome = source.flush().await.map_err(Break::Source);
            }
        }
        match outcome {
            Ok(()) => self.ready.iter_mut().take(count).for_each(|item| item.token = None),
            // They may come again, so sending them could double them.
            Err(_) => self.note_possibly_lost(asked),
        }
        outcome
    }

    async fn forward(&mut self, count: usize) -> Result<(), Break> {
        let outgoing = |item: &Item| {
            Some((item.token?.1, self.stamps.for_target(&self.bridge, &item.parcel, item.stable_id.as_deref())))
        };
        let batch: Vec<(_, Parcel)> = self.ready.iter().take(count).filter_map(outgoing).collect();
        let Some(source) = &mut self.links.main else { return Ok(()) };
        match source.forward(&batch, &self.bridge.to).await {
            Ok(()) => {
                for item in self.ready.drain(..count).collect::<Vec<_>>() {
                    self.judge(Item { token: None, ..item }, Ok(()));
                }
            }
            Err(Failure::Refused(cause) | Failure::Suspected(cause)) => {
                self.links.target_has_objected = true;
                match self.ready.pop_front_if(|_| count == 1) {
                    Some(item) => self.refuse(item, cause),
                    None => self.suspects = count,
                }
            }
            Err(failure) => return Err(Break::Source(failure)),
        }
        Ok(())
    }

    pub(super) fn judge(&mut self, item: Item, verdict: Result<(), Failure>) {
        let was_alone = self.bridge.strict_order || self.suspects > 0;
        match verdict {
            Ok(()) => {
                self.status.forwarded += 1;
                self.suspects = self.suspects.saturating_sub(1);
                self.links.failures = 0;
                self.to_acknowledge.extend(item.token);
            }
            Err(Failure::Refused(cause)) => {
                self.links.target_has_objected = self.links.target.as_ref().is_some_and(|it| it.health().is_err());
                self.refuse(item, cause);
            }
            Err(Failure::Suspected(cause)) if was_alone && self.target_failure.is_none() => {
                self.links.target_has_objected = true;
                self.target_failure = Some(Failure::Suspected(cause.clone()));
                self.refuse(item, cause);
                // Under at-most-once, trying a whole batch again could lose it.
                self.suspects = usize::from(self.bridge.quality == Quality::AtMostOnce);
            }
            Err(failure) => {
                let is_suspect = matches!(failure, Failure::Suspected(_));
                self.links.target_has_objected |= is_suspect;
                let failure = self.target_failure.get_or_insert(failure);
                if self.bridge.quality == Quality::AtMostOnce {
                    self.status.last_error = Some(failure.to_string());
                    self.suspects = is_suspect.into();
                    return self.note_possibly_lost(1);
                }
                self.unconfirmed.push(item);
                if is_suspect {
                    self.suspects = self.unconfirmed.len();
                }
            }
        }
    }

    pub(super) fn note_possibly_lost(&mut self, count: usize) {
        let before = self.status.possibly_lost;
        self.status.possibly_lost += count as u64;
        // At each doubling, since a break takes many at once.
        if self.status.possibly_lost.checked_ilog2() != before.checked_ilog2() {
            tracing::warn!(total = self.status.possibly_lost, "messages may have been lost, as at-most-once allows");
        }
    }
}
