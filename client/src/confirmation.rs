//! Tells each send's future what became of it, with no allocation for each send.
//!
//! Sends are numbered, and each 64 share one block with a bit for each. A failure is recorded before its bit is set,
//! and one that no future has shown is reported by a flush, or else logged.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;

use crate::{Error, Result};

const BLOCK: u64 = u64::BITS as u64;

/// Resolves once the broker has the message: on disk, if it is persistent. In a transaction, that means only that it
/// is held for the commit.
///
/// Dropping it does not stop the send. A failure is then reported by [`Session::flush`](crate::Session::flush).
pub struct Confirmation {
    block: Arc<Block>,
    bit: u64,
}

#[derive(Default)]
struct Block {
    /// Written only under the session's lock.
    finished: AtomicU64,
    has_failures: AtomicBool,
    rare: Mutex<Rare>,
}

#[derive(Default)]
struct Rare {
    waiting: Vec<(u64, Waker)>,
    failures: Vec<Failure>,
}

struct Failure {
    bit: u64,
    error: Error,
    reported: bool,
}

impl Future for Confirmation {
    type Output = Result<()>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let is_finished = || self.block.finished.load(Ordering::Acquire) & self.bit != 0;
        if is_finished() && !self.block.has_failures.load(Ordering::Relaxed) {
            return Poll::Ready(Ok(()));
        }
        let mut rare = self.block.rare.lock();
        if let Some(failure) = rare.failures.iter_mut().find(|failure| failure.bit == self.bit) {
            failure.reported = true;
            return Poll::Ready(Err(failure.error.clone()));
        }
        if is_finished() {
            return Poll::Ready(Ok(()));
        }
        match rare.waiting.iter_mut().find(|(bit, _)| *bit == self.bit) {
            Some((_, waker)) => waker.clone_from(cx.waker()),
            None => rare.waiting.push((self.bit, cx.waker().clone())),
        }
        Poll::Pending
    }
}

impl fmt::Debug for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Confirmation").finish_non_exhaustive()
    }
}

impl Block {
    fn has_unreported(&self) -> bool {
        self.rare.lock().failures.iter().any(|failure| !failure.reported)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut unreported = self.rare.get_mut().failures.iter().filter(|failure| !failure.reported);
        if let Some(Failure { error, .. }) = unreported.next() {
            tracing::warn!(count = 1 + unreported.count(), %error, "sends failed, and nothing awaited their outcome");
        }
    }
}

/// A send's place among those of its session.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket(u64);

#[derive(Default)]
pub(crate) struct Confirmations {
    issued: u64,
    /// Those with unfinished sends, from the block numbered `first`.
    blocks: VecDeque<Arc<Block>>,
    first: u64,
    /// How many of `blocks` may have futures to wake.
    touched: usize,
    with_failures: Vec<Arc<Block>>,
}

impl Confirmations {
    #[inline]
    pub(crate) fn issue(&mut self) -> (Ticket, Confirmation) {
        let ticket = self.issued;
        self.issued += 1;
        if ticket.is_multiple_of(BLOCK) {
            self.blocks.push_back(Arc::default());
        }
        let block = Arc::clone(self.blocks.back().expect("a block stays until all its sends have finished"));
        (Ticket(ticket), Confirmation { block, bit: 1 << (ticket % BLOCK) })
    }

    /// Call [`Confirmations::wake`] afterwards.
    #[inline]
    pub(crate) fn finish(&mut self, Ticket(ticket): Ticket, outcome: Result<()>) {
        let (index, bit) = ((ticket / BLOCK - self.first) as usize, 1 << (ticket % BLOCK));
        if let Err(error) = outcome {
            self.record(index, Failure { bit, error, reported: false });
        }
        let finished = &self.blocks[index].finished;
        finished.store(finished.load(Ordering::Relaxed) | bit, Ordering::Release);
        self.touched = self.touched.max(index + 1);
    }

    /// For a send whose transaction will report the failure.
    pub(crate) fn fail_quietly(&mut self, Ticket(ticket): Ticket, error: Error) {
        let index = (ticket / BLOCK - self.first) as usize;
        self.record(index, Failure { bit: 1 << (ticket % BLOCK), error, reported: true });
        self.finish(Ticket(ticket), Ok(()));
    }

    fn record(&mut self, index: usize, failure: Failure) {
        let block = &self.blocks[index];
        block.rare.lock().failures.push(failure);
        block.has_failures.store(true, Ordering::Relaxed);
        if !self.with_failures.last().is_some_and(|last| Arc::ptr_eq(last, block)) {
            // Of the blocks that no future can report from, a flush needs only one.
            let mut has_orphan = false;
            self.with_failures.retain(|block| {
                block.has_unreported() && (Arc::strong_count(block) > 1 || !std::mem::replace(&mut has_orphan, true))
            });
            self.with_failures.push(Arc::clone(block));
        }
    }

    pub(crate) fn wake(&mut self) {
        for block in self.blocks.iter().take(std::mem::take(&mut self.touched)) {
            let finished = block.finished.load(Ordering::Relaxed);
            block
                .rare
                .lock()
                .waiting
                .extract_if(.., |(bit, _)| finished & *bit != 0)
                .for_each(|(_, waker)| waker.wake());
        }
        while self.blocks.pop_front_if(|block| block.finished.load(Ordering::Relaxed) == u64::MAX).is_some() {
            self.first += 1;
        }
    }

    /// Gives the first failure that has not been reported, and counts them all as reported.
    pub(crate) fn report(&mut self) -> Result<()> {
        let mut first = None;
        for block in self.with_failures.drain(..) {
            for failure in block.rare.lock().failures.iter_mut().filter(|failure| !failure.reported) {
                failure.reported = true;
                first.get_or_insert_with(|| failure.error.within("an earlier send failed"));
            }
        }
        first.map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn sends_finish_in_any_order_and_each_failure_is_reported_once() {
        let mut confirmations = Confirmations::default();
        let (tickets, mut futures): (Vec<_>, Vec<_>) = (0..200).map(|_| confirmations.issue()).unzip();
        for (index, ticket) in tickets.iter().enumerate().skip(1) {
            confirmations.finish(*ticket, if index % 70 == 0 { Err(Error::invalid(index)) } else { Ok(()) });
        }
        confirmations.wake();

        assert!((&mut futures[0]).now_or_never().is_none());
        assert!((&mut futures[71]).now_or_never().unwrap().is_ok());
        assert_eq!((&mut futures[70]).now_or_never().unwrap().unwrap_err().to_string(), "70");
        assert_eq!(confirmations.report().unwrap_err().to_string(), "an earlier send failed: 140");
        assert!(confirmations.report().is_ok());

        confirmations.finish(tickets[0], Ok(()));
        confirmations.wake();
        assert_eq!(confirmations.blocks.len(), 1);
    }
}
