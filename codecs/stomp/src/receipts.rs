//! Holds receipts until the engine has answered their frames.
//!
//! Answers come in the order of their requests, so only the oldest receipt can ever be due.

use bytes::{Buf, BytesMut};
use crossdock_session::Wire;
use memchr::memchr;

use crate::limits::{IDLE_BUFFER_BYTES, MAX_PENDING_RECEIPT_BYTES};

#[derive(Debug, Default)]
pub(crate) struct Receipts {
    /// One a line, as the client wrote them.
    pending: BytesMut,
    oldest: u32,
    next: u32,
}

impl Receipts {
    pub(crate) fn is_full(&self) -> bool {
        self.pending.len() >= MAX_PENDING_RECEIPT_BYTES
    }

    /// Gives the receipt's number.
    pub(crate) fn hold(&mut self, receipt: &str) -> u32 {
        self.pending.extend_from_slice(receipt.as_bytes());
        self.pending.extend_from_slice(b"\n");
        let number = self.next;
        self.next = number.wrapping_add(1);
        number
    }

    /// None if it has been sent, as when a commit reports on a message that was receipted on arrival.
    pub(crate) fn get(&self, number: u32) -> Option<&[u8]> {
        memchr(b'\n', &self.pending).filter(|_| number == self.oldest).map(|len| &self.pending[..len])
    }

    pub(crate) fn release(&mut self, number: u32, wire: &mut Wire) {
        let Some(receipt) = self.get(number) else { return };
        write_receipt(receipt, wire);
        self.pending.advance(receipt.len() + 1);
        self.oldest = number.wrapping_add(1);
        if self.pending.is_empty() && self.pending.try_reclaim(IDLE_BUFFER_BYTES + 1) {
            self.pending = BytesMut::new();
        }
    }
}

pub(crate) fn write_receipt(receipt: &[u8], wire: &mut Wire) {
    wire.put(b"RECEIPT\nreceipt-id:");
    wire.put(receipt);
    wire.put(b"\n\n\0");
    wire.end_frame();
}
