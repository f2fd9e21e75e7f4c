//! The task that starts a worker's handlers, settles their messages, and drains them at the end.
//!
//! Every delivery that it has taken is in `running` or in `held` until it is settled. A single active worker keeps its
//! consumer until it holds nothing, or a standby would overtake the message in hand.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::{self, JoinError, JoinSet};
use tokio::time::{Instant, sleep_until, timeout};

use super::attachment::Attachment;
use super::{Job, JobError};
use crate::{Delivery, Error, ErrorKind, Result, Session};

/// How long a shutdown waits for cancelled handlers to stop, and then for the broker to close the session.
const GRACE: Duration = Duration::from_secs(5);

/// Keeps a pause from overflowing the clock.
const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub(super) concurrency: usize,
    pub(super) single_active: bool,
    pub(super) beside_leader: bool,
    pub(super) first_pause: Duration,
    pub(super) longest_pause: Duration,
    pub(super) drain_timeout: Duration,
}

impl Policy {
    fn pause_after(&self, attempt: u32) -> Duration {
        let factor = 2_u32.saturating_pow(attempt.saturating_sub(1));
        self.first_pause.saturating_mul(factor).min(self.longest_pause).min(YEAR)
    }
}

pub(super) struct Supervisor {
    policy: Policy,
    session: Session,
    handlers: JoinSet<Result<(), JobError>>,
    running: HashMap<task::Id, Delivery>,
    /// Failed messages, by when they are to be handed back and then in order of failure.
    held: BTreeMap<(Instant, u64), Delivery>,
    failures: u64,
}

impl Supervisor {
    pub(super) fn new(policy: Policy, session: Session) -> Self {
        Self { policy, session, handlers: JoinSet::new(), running: HashMap::new(), held: BTreeMap::new(), failures: 0 }
    }

    pub(super) async fn run<H, F>(
        mut self,
        mut attachment: Attachment,
        handler: Arc<H>,
        mut stop: oneshot::Receiver<()>,
    ) -> Result<()>
    where
        H: Fn(Job) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), JobError>> + Send + 'static,
    {
        let worked = loop {
            let due = self.held.first_key_value().map(|((due, _), _)| *due);
            tokio::select! {
                biased;
                _ = &mut stop => break Ok(()),
                () = until(due) => self.held.pop_first().into_iter().for_each(|(_, it)| note_stale(it.retry())),
                Some(ended) = self.handlers.join_next_with_id() => self.settle(ended),
                next = attachment.receive(self.running.len() < self.policy.concurrency) => match next {
                    Ok(delivery) => {
                        let (handler, job) = (Arc::clone(&handler), Job::of(&delivery));
                        // The call is made inside the task, which so catches a panic before the first await too.
                        let task = self.handlers.spawn(async move { handler(job).await });
                        self.running.insert(task.id(), delivery);
                    }
                    Err(error) => {
                        tracing::warn!(%error, "a worker cannot go on");
                        break Err(error);
                    }
                },
            }
        };
        // Any other worker lets its prefetched messages go now, to those that have time for them.
        let _place_in_line = self.policy.single_active.then_some(attachment);
        let drained = self.drain().await;
        worked.and(drained).and(self.close().await)
    }

    fn settle(&mut self, ended: Result<(task::Id, Result<(), JobError>), JoinError>) {
        let id = ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let delivery = self.running.remove(&id).expect("each handler has a delivery");
        let error: JobError = match ended {
            Ok((_, Ok(()))) => return note_stale(delivery.ack()),
            Err(ended) if ended.is_cancelled() => return note_stale(delivery.release()),
            Ok((_, Err(error))) => error,
            Err(panic) => panic.into(),
        };
        let attempt = delivery.delivery_count();
        let pause = self.policy.pause_after(attempt);
        tracing::warn!(%error, attempt, ?pause, message_id = delivery.id(), "a worker's handler failed");
        self.failures += 1;
        self.held.insert((Instant::now() + pause, self.failures), delivery);
    }

    async fn drain(&mut self) -> Result<()> {
        let limit = self.policy.drain_timeout;
        if timeout(limit, self.finish_running()).await.is_ok() {
            return Ok(());
        }
        let count = self.running.len();
        self.handlers.abort_all();
        // A handler stops at its next await, which one that blocks its thread may never reach.
        if timeout(GRACE, self.finish_running()).await.is_err() {
            take(&mut self.running).into_values().for_each(|delivery| note_stale(delivery.release()));
        }
        let cause =
            format!("cancelled {count} handlers after the `drain_timeout` of {limit:?}; their messages go back");
        tracing::warn!("{cause}");
        Err(Error::new(ErrorKind::TimedOut, cause))
    }

    /// Failed messages go back without their pause, since this worker will not see them again.
    async fn finish_running(&mut self) {
        loop {
            take(&mut self.held).into_values().for_each(|delivery| note_stale(delivery.retry()));
            let Some(ended) = self.handlers.join_next_with_id().await else { return };
            self.settle(ended);
        }
    }

    async fn close(&self) -> Result<()> {
        timeout(GRACE, self.session.close()).await.unwrap_or_else(|_| {
            let cause = format_args!("the broker did not answer in {GRACE:?}; the last messages may come again");
            Err(Error::new(ErrorKind::TimedOut, cause))
        })
    }
}

async fn until(due: Option<Instant>) {
    match due {
        Some(due) if due <= Instant::now() => {}
        Some(due) => sleep_until(due).await,
        None => std::future::pending().await,
    }
}

/// Settling fails only where the broker has taken the message back.
fn note_stale(settled: Result<()>) {
    if let Err(error) = settled {
        tracing::info!(%error, "a worker could not settle a message");
    }
}
