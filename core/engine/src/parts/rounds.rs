//! Lets anyone wait for a round of the steward's that has yet to begin.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use atomic_waker::AtomicWaker;
use crossdock_session::Error;

use crate::locks::Mutex;
use crate::mailbox::Promise;
use crate::store::ObjectId;

/// What is left of the parcels, once every engine has answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outboxes {
    Empty,
    Behind,
    /// The first engine's disk has no room for them.
    Stuck,
}

pub(super) struct Waiter {
    /// The queue whose parts that very round is to purge.
    pub(super) purges: Option<ObjectId>,
    pub(super) tell: Box<dyn FnOnce(Result<Outboxes, Error>) + Send>,
}

#[derive(Default)]
pub(super) struct Rounds {
    waiters: Mutex<Vec<Waiter>>,
    steward: AtomicWaker,
}

impl Rounds {
    pub(super) async fn next(&self, purges: Option<ObjectId>) -> Result<Outboxes, Error> {
        let (outcome, keep) = Promise::new(Arc::default());
        self.waiters.lock().push(Waiter { purges, tell: Box::new(keep) });
        self.steward.wake();
        outcome.wait().await
    }

    pub(super) async fn wanted(&self) {
        poll_fn(|cx| {
            self.steward.register(cx.waker());
            if self.waiters.lock().is_empty() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    pub(super) fn begin(&self) -> Vec<Waiter> {
        std::mem::take(&mut self.waiters.lock())
    }
}
