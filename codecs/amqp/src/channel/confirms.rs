//! Numbers a channel's publishes, and gathers their confirms.
//!
//! The engine answers in order, so one `basic.ack` covers all that has been answered since the last. A `basic.return`
//! is written at once, and so always comes before the ack that covers it.

use crossdock_session::Wire;

use crate::frame::{END, METHOD, pack, prefix};
use crate::method::MethodId;

#[derive(Debug, Default)]
pub(super) struct Confirms {
    selected: bool,
    published: u64,
    answered: u64,
    written: u64,
}

impl Confirms {
    pub(super) fn select(&mut self) {
        self.selected = true;
    }

    pub(super) fn are_selected(&self) -> bool {
        self.selected
    }

    /// Counts a publish, in confirm mode.
    pub(super) fn next_number(&mut self) -> Option<u64> {
        self.published += u64::from(self.selected);
        self.selected.then_some(self.published)
    }

    /// Number 0, a publish from before confirm mode, confirms nothing.
    pub(super) fn ack(&mut self, number: u64) {
        self.answered = self.answered.max(number);
    }

    pub(super) fn nack(&mut self, number: u64, channel: u16, wire: &mut Wire) {
        self.flush(channel, wire);
        put(wire, channel, MethodId::BASIC_NACK, number, false);
        (self.answered, self.written) = (number, number);
    }

    pub(super) fn are_gathered(&self) -> bool {
        self.answered > self.written
    }

    pub(super) fn flush(&mut self, channel: u16, wire: &mut Wire) {
        if self.are_gathered() {
            put(wire, channel, MethodId::BASIC_ACK, self.answered, self.answered - self.written > 1);
            self.written = self.answered;
        }
    }
}

fn put(wire: &mut Wire, channel: u16, id: MethodId, number: u64, multiple: bool) {
    let start = prefix(METHOD, channel, 13);
    wire.put(&pack::<21>(&[&start, &id.to_bytes(), &number.to_be_bytes(), &[multiple.into(), END]]));
}
