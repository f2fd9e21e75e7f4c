//! Bounds how far a connection gets ahead of the log with records that carry no message, and that it does not wait for.
//!
//! While the store is away, a consumer that requeues in a loop would otherwise fill memory with them.

use std::sync::Arc;

use crate::mailbox::{Mailbox, Ticket};
use crate::store::Record;
use crate::work::Work;

/// A connection waits once it is two such stretches of records ahead.
const STRETCH: usize = 32 << 10;
/// What a declaration, a binding or a deletion counts for. Its arguments may be large.
const CHANGE: usize = 128;

#[derive(Default)]
pub(super) struct Headway {
    /// Of the stretch that is under way.
    records: usize,
    /// The ends of the two before it.
    last: Ticket,
    last_but_one: Ticket,
}

impl Headway {
    /// For a command whose records do not go through the turn's batch.
    pub(super) fn note_change(&mut self) {
        self.records += CHANGE;
    }

    pub(super) fn end_turn(&mut self, work: &mut Work<'_>, mailbox: &Arc<Mailbox>) {
        // A message is settled only once, so those records are bounded already.
        self.records += work.batch.records.iter().filter(|record| !matches!(record, Record::Settle { .. })).count();
        if self.records >= STRETCH {
            let last = work.ticket(mailbox);
            // One turn may be all of two stretches.
            let last_but_one = if self.records >= 2 * STRETCH { last } else { self.last };
            *self = Self { records: 0, last, last_but_one };
        }
    }

    /// If so, `mailbox` is signalled when the log has caught up.
    pub(super) fn is_too_great(&self, mailbox: &Mailbox) -> bool {
        self.last_but_one > mailbox.completed()
    }
}
