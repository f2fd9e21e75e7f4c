//! Checks that what arrives is what was sent, in memory that does not grow with the run.
//!
//! Each side adds up a hash of every message's id. With equal counts, a loss that a repeat makes up for still shows
//! in the sums.

use std::time::Duration;

/// The start of every body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) producer: u16,
    pub(super) sequence: u64,
    /// Since the start of the run, for a message whose latency is sampled.
    pub(super) sent_at: Option<Duration>,
}

impl Stamp {
    pub(super) const BYTES: usize = 16;

    #[inline]
    pub(super) fn to_body(self, size: usize) -> Vec<u8> {
        let sent_at = self.sent_at.map_or(u64::MAX, |time| time.as_nanos() as u64);
        let mut body = Vec::with_capacity(size);
        body.extend_from_slice(&(u128::from(sent_at) << 64 | u128::from(self.id())).to_le_bytes());
        body.resize(size, 0);
        body
    }

    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let bits = u128::from_le_bytes(*body.first_chunk()?);
        let (id, sent_at) = (bits as u64, (bits >> 64) as u64);
        let sent_at = (sent_at != u64::MAX).then(|| Duration::from_nanos(sent_at));
        Some(Self { producer: id as u16, sequence: id >> 16, sent_at })
    }

    fn id(self) -> u64 {
        self.sequence << 16 | u64::from(self.producer)
    }
}

/// A set of messages, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub(super) count: u64,
    sum: u64,
}

impl Tally {
    pub(super) fn add(&mut self, stamp: Stamp) {
        // Folding the halves of a product keeps the hash from being linear, where 1 + 4 would pass for 2 + 3.
        let product = u128::from(stamp.id() ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        self.merge(Self { count: 1, sum: product as u64 ^ (product >> 64) as u64 });
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum = self.sum.wrapping_add(other.sum);
    }
}

/// What one consumer has received.
pub(super) struct Receipts {
    pub(super) tally: Tally,
    size: usize,
    /// By producer, the lowest sequence number that may still come.
    next: Vec<u64>,
}

impl Receipts {
    pub(super) fn new(producers: u16, size: usize) -> Self {
        Self { tally: Tally::default(), size, next: vec![0; producers.into()] }
    }

    pub(super) fn check(&mut self, body: &[u8]) -> Result<Stamp, &'static str> {
        let stamp = Stamp::read(body).filter(|_| body.len() == self.size).ok_or("a body had another length")?;
        let next = self.next.get_mut(usize::from(stamp.producer)).ok_or("a message came from no known producer")?;
        if stamp.sequence < std::mem::replace(next, stamp.sequence + 1) {
            return Err("a message came twice, or out of order");
        }
        self.tally.add(stamp);
        Ok(stamp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(sequence: u64) -> Stamp {
        Stamp { producer: 1, sequence, sent_at: Some(Duration::from_micros(sequence)) }
    }

    fn tally(sequences: &[u64]) -> Tally {
        let mut tally = Tally::default();
        sequences.iter().for_each(|sequence| tally.add(stamp(*sequence)));
        tally
    }

    #[test]
    fn repeats_do_not_make_up_for_losses() {
        assert_eq!(tally(&[1, 2, 3, 4]), tally(&[4, 2, 1, 3]));
        assert_ne!(tally(&[1, 2, 3, 4]), tally(&[2, 2, 3, 3]));
    }

    #[test]
    fn a_consumer_may_skip_messages_but_not_go_back() {
        let mut receipts = Receipts::new(2, Stamp::BYTES);
        assert_eq!(receipts.check(&stamp(5).to_body(Stamp::BYTES)), Ok(stamp(5)));
        assert_eq!(receipts.check(&stamp(5).to_body(Stamp::BYTES)), Err("a message came twice, or out of order"));
        assert_eq!(receipts.check(&[0; 17]), Err("a body had another length"));
    }
}
