//! What an operator can see and do that a session cannot.
//!
//! A change is durable once [`Engine::synced`] has followed it. Lists are sorted by name. An unknown virtual host is
//! `UnknownVirtualHost`, and any other missing thing `NotFound`.

mod hosts;
mod listing;
mod messages;
mod policies;
mod queues;
mod search;
mod transfer;
mod views;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use foldhash::HashMap;
pub use messages::Browsing;
use serde::{Deserialize, Serialize};
pub use views::{
    Acted, Action, BranchView, Choice, ExchangeView, HostSpec, Policy, QueueCounts, QueueView, SubscriptionView,
    Totals, WaitingMessage,
};

use crate::Engine;
use crate::mailbox::{Mailbox, Promise};
use crate::parts::consulting;
use crate::queue::Queue;
use crate::settings::Decree;
use crate::store::{ObjectId, Record, Snapshot, StoreError, Unavailable};
use crate::work::Work;

/// Stores keep these by their serde names, so a variant may be added but never renamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stored {
    Host(HostSpec),
    Policy(Policy),
    /// The queue with this id is paused.
    Pause {
        queue: u64,
    },
}

/// `queues` are those that have been restored so far.
pub(crate) fn restore(work: &mut Work<'_>, queues: &HashMap<ObjectId, Arc<Queue>>, id: ObjectId, stored: &Stored) {
    let core = work.core;
    match stored {
        Stored::Host(spec) => core.add_host(&spec.name).restore_spec(id, spec),
        Stored::Policy(policy) => match Decree::new(policy.clone()) {
            Ok(decree) => core.add_host(&policy.host).restore_policy(work, id, decree),
            Err(error) => tracing::error!(cause = ?error.cause(), "a stored policy cannot be used"),
        },
        Stored::Pause { queue } => match queues.get(&ObjectId(*queue)) {
            Some(queue) => queue.restore_pause(id),
            None => work.batch.records.push(Record::Remove { id }),
        },
    }
}

impl Engine {
    /// Completes once everything that has been done so far is durable, and its messages are in their queues.
    pub async fn synced(&self) {
        let mailbox = Arc::<Mailbox>::default();
        let ticket = Work::new(&self.0).ticket(&mailbox);
        poll_fn(|cx| {
            mailbox.take_signal(cx.waker());
            if mailbox.completed() >= ticket { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// All that is durable, as of one moment after everything that has been confirmed so far.
    pub async fn snapshot(&self) -> Result<Snapshot, StoreError> {
        if self.0.outage.cause().is_some() {
            return Err(Unavailable("the store is unavailable; the broker's log has the cause".into()).into());
        }
        consulting::gather_everything(&self.0).await?;
        let (snapshot, keep) = Promise::new(Arc::default());
        Work::new(&self.0).batch.sequel = Some(Box::new(|_, store| keep(store.snapshot())));
        snapshot.wait().await
    }
}
