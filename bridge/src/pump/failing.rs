//! What becomes of a message that the target refuses: a wait, another attempt, and in the end a dead letter.
//!
//! It waits in the source's broker if that can schedule it, where it outlasts a restart and takes none of the
//! prefetch. Otherwise it waits here, unacknowledged. One that cannot be dead-lettered is kept, and tried again.

use std::time::Duration;

use tokio::time::Instant;

use super::links::open;
use super::{Item, Pump, stamps};
use crate::{Endpoint, Failure, Parcel, Target};

/// Counts of messages that never came back are dropped when there are this many.
const MAX_COUNTS: usize = 100_000;
const DEAD_LETTER_RETRY: Duration = Duration::from_secs(5);

impl Pump {
    pub(super) fn refuse(&mut self, mut item: Item, cause: String) {
        self.status.refused += 1;
        (self.suspects, self.links.failures) = (0, 0);
        item.attempts = item.attempts.saturating_add(1);
        if self.status.refused.is_power_of_two() || self.status.last_error.as_ref() != Some(&cause) {
            tracing::warn!(
                ?cause,
                attempts = item.attempts,
                total = self.status.refused,
                "the target refused a message"
            );
        }
        let is_spent = self.bridge.max_attempts.is_some_and(|max| item.attempts >= max);
        item.doom = is_spent.then(|| cause.clone());
        self.status.last_error = Some(cause);

        // One that leaves for the source's broker does so at once, and waits there.
        let leaves = is_spent || self.retry_queue().is_some();
        let due = Instant::now() + if leaves { Duration::ZERO } else { self.bridge.redelivery.after(item.attempts) };
        if self.retry_queue().is_none() {
            if self.counts.len() >= MAX_COUNTS {
                self.counts.clear();
            }
            self.counts.insert(
                stamps::fingerprint(&item.parcel, item.stable_id.as_deref()),
                (item.attempts, due, item.doom.clone()),
            );
        }
        self.delay(item, due);
    }

    /// For a message that a source delivers again: restores its attempts, and gives the end of its wait.
    pub(super) fn earlier_refusals(&mut self, item: &mut Item) -> Option<Instant> {
        if self.counts.is_empty() {
            return None;
        }
        let (attempts, due, doom) =
            self.counts.get(&stamps::fingerprint(&item.parcel, item.stable_id.as_deref()))?.clone();
        (item.attempts, item.doom) = (attempts, doom);
        Some(due)
    }

    pub(super) fn delay(&mut self, item: Item, due: Instant) {
        self.delays_made += 1;
        self.delayed.insert((due, self.delays_made), item);
    }

    /// The message is safe elsewhere.
    pub(super) fn finish(&mut self, item: &Item) {
        self.to_acknowledge.extend(item.token);
        if item.attempts > 0 {
            self.counts.remove(&stamps::fingerprint(&item.parcel, item.stable_id.as_deref()));
        }
    }

    pub(super) async fn retry_those_due(&mut self) {
        let (now, retry_queue) = (Instant::now(), self.retry_queue());
        let mut again = 0;
        while self.links.has_source()
            && let Some((&key, item)) = self.delayed.first_key_value().filter(|((due, _), _)| *due <= now)
        {
            let (bridge, id) = (&self.bridge, item.stable_id.as_deref());
            let moved = match (&item.doom, &retry_queue) {
                (Some(cause), _) => {
                    let parcel = stamps::dead_letter(bridge, &item.parcel, item.attempts, id, cause);
                    Some(
                        hand_to(&mut self.links.to_dead_letters, &*bridge.source, &bridge.dead_letter_queue, &parcel)
                            .await,
                    )
                }
                (None, Some(queue)) => {
                    let parcel =
                        stamps::parked(&item.parcel, item.attempts, id, bridge.redelivery.after(item.attempts));
                    Some(hand_to(&mut self.links.to_retries, &*bridge.source, queue, &parcel).await)
                }
                (None, None) => None,
            };
            let Some(item) = self.delayed.remove(&key) else { break };
            match moved {
                None => {
                    self.ready.insert(again, item);
                    again += 1;
                }
                Some(Ok(())) => {
                    if let Some(cause) = &item.doom {
                        self.status.dead_lettered += 1;
                        let (queue, id) = (&self.bridge.dead_letter_queue, &item.stable_id);
                        tracing::warn!(?cause, ?queue, ?id, "dead-lettered a message");
                    }
                    self.finish(&item);
                }
                Some(Err(failure)) => {
                    let error = format!("cannot set a failed message aside on the source's broker: {failure}");
                    tracing::warn!(?error, "keeping it");
                    self.status.last_error = Some(error);
                    self.delay(item, now + DEAD_LETTER_RETRY);
                    break;
                }
            }
        }
    }
}

async fn hand_to(
    link: &mut Option<Box<dyn Target>>,
    endpoint: &dyn Endpoint,
    queue: &str,
    parcel: &Parcel,
) -> Result<(), Failure> {
    let mut target = match link.take().filter(|target| target.health().is_ok()) {
        Some(target) => target,
        None => open(endpoint.open_target(queue.to_owned())).await?,
    };
    open(async { target.send(parcel).await.await }).await?;
    *link = Some(target);
    Ok(())
}
