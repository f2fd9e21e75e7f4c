//! A client's receiving links, and their credit (section 2.6.7).
//!
//! The engine is granted a link's credit a part at a time. It has no way to take any back, so what it delivers after a
//! client has lowered its credit is released.

use crossdock_session::{Command, ConsumerId, Output};

use super::Session;
use super::linking::Role;

/// The most that the engine has at a time, outside a drain.
const MAX_GRANTED: u32 = 2048;

#[derive(Default)]
pub(super) struct Consumer {
    pub(super) is_presettled: bool,
    /// The client's limit on messages, in bytes.
    pub(super) max_size: Option<usize>,
    pub(super) browses: bool,
    /// How many deliveries have begun, and the number at which its credit ends.
    count: u32,
    limit: u32,
    /// What the engine may still deliver.
    granted: u32,
    /// Deliveries that wait for the session's window.
    pub(super) waiting: u32,
    wants_drain: bool,
    drain: Drain,
    owes_flow: bool,
    /// A browser has been shown everything.
    has_ended: bool,
}

/// Each with the limit that it was for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Drain {
    #[default]
    None,
    Asked(u32),
    Done(u32),
}

impl Consumer {
    pub(super) fn new(is_presettled: bool, browses: bool, max_size: Option<usize>) -> Self {
        Self { is_presettled, browses, max_size, ..Self::default() }
    }

    /// Counts are serial numbers, so a limit that has been passed leaves none.
    fn credit(&self) -> u32 {
        (self.limit.wrapping_sub(self.count) as i32).max(0) as u32
    }

    pub(super) fn take_flow(&mut self, count: Option<u32>, credit: Option<u32>, drain: bool, echo: bool) {
        if let Some(credit) = credit {
            self.limit = count.unwrap_or(0).wrapping_add(credit.min(i32::MAX as u32));
        }
        self.wants_drain = drain;
        self.owes_flow |= echo;
    }

    pub(super) fn note_delivery(&mut self) {
        self.granted = self.granted.saturating_sub(1);
        self.waiting += 1;
    }

    /// For a delivery that has been waiting. Tells whether there is credit for it.
    pub(super) fn spend_credit(&mut self) -> bool {
        let has_credit = self.credit() > 0;
        self.count = self.count.wrapping_add(has_credit.into());
        has_credit
    }

    /// The credit to grant, and whether the engine is to drain.
    fn next_grant(&mut self) -> Option<(u32, bool)> {
        let wanted = self.credit().saturating_sub(self.waiting);
        if self.has_ended || matches!(self.drain, Drain::Asked(_)) || self.drain == Drain::Done(self.limit) {
            return None;
        }
        let drains = self.wants_drain && wanted > 0;
        let credit = if drains { wanted } else { wanted.min(MAX_GRANTED) }.saturating_sub(self.granted);
        // A grant for each delivery would double the requests.
        if !drains && (credit == 0 || (wanted > MAX_GRANTED && credit < MAX_GRANTED / 2)) {
            return None;
        }
        self.granted += credit;
        self.drain = if drains { Drain::Asked(self.limit) } else { Drain::None };
        Some((credit, drains))
    }

    /// Whether a `flow` is due: a drain is over, once all that it has brought has gone out, or an echo was asked for.
    fn take_flow_due(&mut self) -> bool {
        let is_over = self.has_ended || self.drain == Drain::Done(self.limit) || self.credit() == 0;
        if self.waiting > 0 {
            return false;
        } else if self.wants_drain && is_over {
            self.count = self.count.wrapping_add(self.credit());
            (self.wants_drain, self.owes_flow) = (false, true);
        }
        if self.drain == Drain::Done(self.limit) {
            self.drain = Drain::None;
        }
        std::mem::take(&mut self.owes_flow)
    }
}

impl Session {
    pub(super) fn consumer(&mut self, handle: u32) -> Option<&mut Consumer> {
        match &mut self.links.get_mut(&handle)?.role {
            Role::Consumer(consumer) => Some(consumer),
            _ => None,
        }
    }

    /// It also comes unasked, when a cluster's connection has moved to a new leader.
    pub(super) fn handle_drained(&mut self, handle: u32, has_ended: bool) {
        if let Some(consumer) = self.consumer(handle) {
            consumer.drain = if let Drain::Asked(limit) = consumer.drain { Drain::Done(limit) } else { Drain::None };
            (consumer.granted, consumer.has_ended) = (0, consumer.has_ended || has_ended);
            self.restless.insert(handle);
        }
    }

    pub(super) fn attend_to_consumers(&mut self, out: &mut Output) {
        while let Some(handle) = self.restless.pop_first() {
            let Some(consumer) = self.consumer(handle) else { continue };
            let was_draining = consumer.wants_drain;
            let flow = consumer.take_flow_due().then(|| (consumer.count, consumer.credit()));
            if let Some((credit, drain)) = consumer.next_grant() {
                self.asker.tell(Command::Grant { consumer: ConsumerId(handle), credit, drain }, out);
            }
            if let Some((count, credit)) = flow {
                self.put_flow(&mut out.wire, |put| {
                    _ = put.uint(handle).uint(count).uint(credit).null().flag(was_draining)
                });
            }
        }
    }
}
