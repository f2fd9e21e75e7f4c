//! One turn of work on the engine: one reading of the clock, and one batch for the log.
//!
//! Everything that a turn records is submitted together when it ends, which is what makes a commit or a
//! dead-lettering atomic.

use std::sync::Arc;

use crossdock_message::Timestamp;

use crate::engine::Core;
use crate::log::Batch;
use crate::mailbox::{Mailbox, Ticket};

pub(crate) struct Work<'a> {
    pub(crate) core: &'a Core,
    pub(crate) now: Timestamp,
    pub(crate) batch: Batch,
}

impl<'a> Work<'a> {
    pub(crate) fn new(core: &'a Core) -> Self {
        Self { core, now: core.clock.now(), batch: Batch::default() }
    }

    /// A ticket that completes once this turn's batch, and all before it in the log, are durable and applied.
    pub(crate) fn ticket(&mut self, mailbox: &Arc<Mailbox>) -> Ticket {
        self.batch.waiter.get_or_insert_with(|| (Arc::clone(mailbox), mailbox.issue())).1
    }

    /// Hands what has been recorded so far to the log. Nothing that must be atomic may be half done.
    pub(crate) fn submit(&mut self) {
        self.core.submit(std::mem::take(&mut self.batch));
    }
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        self.submit();
    }
}
