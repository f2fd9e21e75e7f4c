//! What becomes of a message that the target refuses: a wait, another attempt, and in the end a dead letter.
//!
//! It waits in the source's broker if that can schedule it, where it outlasts a restart and takes none of the
//! prefetch. Otherwise it waits here, unacknowledged. One that cannot be dead-lettered is kept, and tried again.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::links::open;
use super::{Item, Pump, stamps};
use crate::{Endpoint, Failure, Parcel, Target, TargetOptions};

/// Counts of messages that never came back are dropped when there are this many.
const MAX_COUNTS: usize = 100_000;
const SET_ASIDE_RETRY: Duration = Duration::from_secs(5);

/// The refusals of messages that a broken source has taken back, for when it delivers them again. Messages without an
/// id may look alike, so a fingerprint can have several.
#[derive(Default)]
pub(super) struct Counts(HashMap<[u8; 32], VecDeque<Count>>);

struct Count {
    attempts: u32,
    due: Instant,
    doom: Option<String>,
}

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
        let leaves = is_spent || (self.retry_queue().is_some() && !item.waits_here);
        let due = Instant::now() + if leaves { Duration::ZERO } else { self.bridge.redelivery.after(item.attempts) };
        self.delay(item, due);
    }

    /// Called as the source takes back what the pump holds.
    pub(super) fn remember_refusals(&mut self) {
        let mut counts = std::mem::take(&mut self.counts);
        if counts.0.len() >= MAX_COUNTS {
            counts.0.clear();
        }
        let dues = self.delayed.keys().map(|(due, _)| *due);
        // `held` ends with those that are delayed.
        let dues = std::iter::repeat_n(Instant::now(), self.held_count() - self.delayed.len()).chain(dues);
        for (item, due) in self.held().zip(dues).filter(|(item, _)| item.attempts > 0 && item.token.is_some()) {
            let count = Count { attempts: item.attempts, due, doom: item.doom.clone() };
            counts.0.entry(stamps::fingerprint(&item.parcel, item.stable_id.as_deref())).or_default().push_back(count);
        }
        self.counts = counts;
    }

    /// For a message that a source delivers again: restores its attempts, and gives the end of its wait.
    pub(super) fn earlier_refusals(&mut self, item: &mut Item) -> Option<Instant> {
        if self.counts.0.is_empty() {
            return None;
        }
        let fingerprint = stamps::fingerprint(&item.parcel, item.stable_id.as_deref());
        let mut alike = self.counts.0.remove(&fingerprint)?;
        let Count { attempts, due, doom } = alike.pop_front()?;
        if !alike.is_empty() {
            self.counts.0.insert(fingerprint, alike);
        }
        (item.attempts, item.doom) = (attempts, item.doom.take().or(doom));
        Some(due)
    }

    pub(super) fn delay(&mut self, item: Item, due: Instant) {
        self.delays_made += 1;
        self.delayed.insert((due, self.delays_made), item);
    }

    pub(super) async fn retry_those_due(&mut self) {
        let (now, retry_queue) = (Instant::now(), self.retry_queue());
        let mut again = 0;
        while self.links.has_source()
            && let Some((&key, item)) = self.delayed.first_key_value().filter(|((due, _), _)| *due <= now)
        {
            let (bridge, id) = (&self.bridge, item.stable_id.as_deref());
            let aside = match (&item.doom, retry_queue.as_ref().filter(|_| !item.waits_here)) {
                (Some(cause), _) => {
                    let parcel = stamps::dead_letter(bridge, &item.parcel, item.attempts, id, cause);
                    Some((&mut self.links.to_dead_letters, &bridge.dead_letter_queue, parcel))
                }
                (None, Some(queue)) => {
                    let delay = bridge.redelivery.after(item.attempts);
                    Some((&mut self.links.to_retries, queue, stamps::parked(&item.parcel, item.attempts, id, delay)))
                }
                (None, None) => None,
            };
            let Some((link, queue, parcel)) = aside else {
                self.delayed.remove(&key).into_iter().for_each(|item| self.ready.insert(again, item));
                again += 1;
                continue;
            };
            if let Some(later) = link.not_before.filter(|time| *time > now) {
                self.delayed.remove(&key).into_iter().for_each(|item| self.delay(item, later));
                continue;
            }
            let outcome = link.send(&*bridge.source, queue, &parcel).await;
            let Some(item) = self.delayed.remove(&key) else { break };
            match outcome {
                Ok(()) => self.note_set_aside(&item),
                Err(failure) => return self.keep(item, &failure),
            }
        }
    }

    fn note_set_aside(&mut self, item: &Item) {
        if let Some(cause) = &item.doom {
            self.status.dead_lettered += 1;
            let (queue, id) = (&self.bridge.dead_letter_queue, &item.stable_id);
            tracing::warn!(?cause, ?queue, ?id, "dead-lettered a message");
        }
        self.to_acknowledge.extend(item.token);
    }

    fn keep(&mut self, mut item: Item, failure: &Failure) {
        item.waits_here |= matches!(failure, Failure::Refused(_));
        let error = format!("cannot set a failed message aside on the source's broker: {failure}");
        if self.status.last_error.as_ref() != Some(&error) {
            tracing::warn!(?error, "keeping it");
        }
        self.status.last_error = Some(error);
        // Behind those that wait for the link, in case it is this message that breaks it.
        self.delay(item, Instant::now() + SET_ASIDE_RETRY + Duration::from_millis(1));
    }
}

/// A link to a queue on the source's broker, opened when first needed.
#[derive(Default)]
pub(super) struct Siding {
    target: Option<Box<dyn Target>>,
    /// It has broken, and is left alone until then.
    not_before: Option<Instant>,
}

impl Siding {
    async fn send(&mut self, endpoint: &dyn Endpoint, queue: &str, parcel: &Parcel) -> Result<(), Failure> {
        let target = self.target.take().filter(|target| target.health().is_ok());
        let sending = async {
            let mut target = match target {
                Some(target) => target,
                None => endpoint.open_target(TargetOptions::new(queue)).await?,
            };
            let outcome = target.send(parcel).await.await;
            if matches!(outcome, Ok(()) | Err(Failure::Refused(_))) && target.health().is_ok() {
                self.target = Some(target);
            }
            outcome
        };
        let outcome = open(sending).await;
        self.not_before = (outcome.is_err() && self.target.is_none()).then(|| Instant::now() + SET_ASIDE_RETRY);
        outcome
    }
}
