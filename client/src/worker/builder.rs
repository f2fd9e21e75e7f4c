//! A worker's settings. They are all checked by `start`, before anything is asked of the broker.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::attachment::Attachment;
use super::supervisor::{Policy, Supervisor};
use super::{Job, JobError, Worker};
use crate::{Client, ConsumerBuilder, Destination, Error, Mode, Result};

/// Describes a [`Worker`]. It comes from [`Client::worker`].
#[must_use = "the worker runs once `start` is called"]
pub struct WorkerBuilder {
    client: Client,
    source: Result<Destination>,
    policy: Policy,
    shape: Box<dyn FnOnce(ConsumerBuilder) -> ConsumerBuilder + Send>,
}

impl WorkerBuilder {
    pub(super) fn new(client: Client, source: Result<Destination>) -> Self {
        let policy = Policy {
            concurrency: 1,
            single_active: false,
            beside_leader: false,
            first_pause: Duration::from_millis(100),
            longest_pause: Duration::from_secs(10),
            drain_timeout: Duration::from_secs(30),
        };
        Self { client, source, policy, shape: Box::new(|consumer| consumer) }
    }

    /// The most handlers that run at once, each as a task of its own: 1 by default.
    pub fn concurrency(mut self, limit: usize) -> Self {
        self.policy.concurrency = limit;
        self
    }

    /// Of all the workers on a queue that say this, in any process, one is active and the others stand by. It takes
    /// one message at a time, so messages are handled in the queue's order.
    ///
    /// A message that fails is not overtaken: it is tried until it succeeds or runs out of attempts. The exception is
    /// a queue with a redelivery delay of its own, which goes on while the message waits, except within its
    /// [group](crate::Message::with_group).
    ///
    /// If the active worker's connection breaks, a standby starts on the same message, perhaps while the first
    /// handler is still running.
    pub fn single_active(mut self) -> Self {
        self.policy.single_active = true;
        self
    }

    /// Works only while the node that its client is connected to leads its cluster, so that no message crosses the
    /// network. Run one on each node, and the work follows the leader. A lone broker always counts as leading.
    ///
    /// The client must stay on that node: an embedded one does, and so does one with a single URL and
    /// [`learn_members(false)`](crate::ClientBuilder::learn_members).
    pub fn beside_leader(mut self) -> Self {
        self.policy.beside_leader = true;
        self
    }

    /// How long to hold a failed message before handing it back. The pause doubles with each attempt from `first` to
    /// `longest`: by default from 100 milliseconds to 10 seconds.
    ///
    /// The queue's redelivery delay follows it, so where the queue has one, both may be zero. A held message counts
    /// against the prefetch, and not against the concurrency.
    pub fn retry_back_off(mut self, first: Duration, longest: Duration) -> Self {
        (self.policy.first_pause, self.policy.longest_pause) = (first, longest);
        self
    }

    /// How long a shutdown waits for running handlers before it cancels them: 30 seconds by default.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.policy.drain_timeout = timeout;
        self
    }

    /// Shapes the worker's consumer: its selector, subscription, queue arguments or prefetch.
    ///
    /// The prefetch is twice the concurrency by default, and always 1 for a single active worker.
    pub fn consumer(mut self, shape: impl FnOnce(ConsumerBuilder) -> ConsumerBuilder + Send + 'static) -> Self {
        let earlier = self.shape;
        self.shape = Box::new(|consumer| shape(earlier(consumer)));
        self
    }

    /// Starts the worker, and returns once the broker has accepted its consumer, or at once if it waits for the leader.
    pub async fn start<H, F>(self, handler: H) -> Result<Worker>
    where
        H: Fn(Job) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), JobError>> + Send + 'static,
    {
        let Self { client, source, policy, shape } = self;
        let source = check(&policy).and(source)?;
        let routes = &client.pool.profile.routes;
        if policy.beside_leader && routes.may_roam() {
            return Err(Error::invalid(
                "a `beside_leader` worker needs a client with one URL and `learn_members(false)`",
            ));
        }
        let session = client.session(Mode::Client).await?;
        // One message waits for each handler, so that none idles for a round trip.
        let prefetch = u32::try_from(policy.concurrency.saturating_mul(2)).unwrap_or(u32::MAX);
        let consumer = shape(session.consumer(source).prefetch(prefetch));
        let consumer = if policy.single_active { consumer.exclusive().prefetch(1) } else { consumer };
        let is_beside_leader = policy.beside_leader.then(|| routes.is_beside_leader.subscribe());
        let attachment = Attachment::start(session.clone(), consumer, is_beside_leader).await?;

        let (stop, stopped) = oneshot::channel();
        let supervisor = Supervisor::new(policy, session).run(attachment, Arc::new(handler), stopped);
        Ok(Worker { stop, supervisor: tokio::spawn(supervisor) })
    }
}

fn check(policy: &Policy) -> Result<()> {
    Err(Error::invalid(if policy.concurrency == 0 {
        "a worker's `concurrency` must be at least 1"
    } else if policy.single_active && policy.concurrency > 1 {
        "a `single_active` worker handles one message at a time; leave out `concurrency`"
    } else if policy.first_pause > policy.longest_pause {
        "`retry_back_off` must not start above its longest pause"
    } else {
        return Ok(());
    }))
}

impl fmt::Debug for WorkerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (source, policy) = (&self.source, &self.policy);
        f.debug_struct("WorkerBuilder").field("source", source).field("policy", policy).finish_non_exhaustive()
    }
}
