//! How queues and the log reach a connection. It carries hints, never messages, so it is bounded by the number of
//! the connection's consumers.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::task::Waker;

use atomic_waker::AtomicWaker;
use crossdock_session::{ConsumerId, SessionId};
use parking_lot::Mutex;

use crate::store::ObjectId;

/// Numbers the batches that one connection has put in the log and waits for. They complete in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// A consumer, as its connection knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) session: SessionId,
    pub(crate) consumer: ConsumerId,
    /// The queue that has something for it, unless the news is about the consumer as a whole.
    pub(crate) queue: Option<ObjectId>,
}

#[derive(Default)]
pub(crate) struct Mailbox {
    /// Consumers for which their queue has something.
    ready: Mutex<Vec<Address>>,
    issued: AtomicU64,
    completed: AtomicU64,
    /// The weight of the messages in batches that are not yet complete.
    pub(crate) weight_in_log: AtomicUsize,
    signalled: AtomicBool,
    waker: AtomicWaker,
}

impl Mailbox {
    pub(crate) fn announce(&self, consumer: Address) {
        self.ready.lock().push(consumer);
        self.signal();
    }

    pub(crate) fn collect(&self, into: &mut impl Extend<Address>) {
        into.extend(self.ready.lock().drain(..));
    }

    pub(crate) fn issue(&self) -> Ticket {
        Ticket(self.issued.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub(crate) fn complete(&self, ticket: Ticket) {
        self.completed.store(ticket.0, Ordering::Release);
        self.signal();
    }

    pub(crate) fn completed(&self) -> Ticket {
        Ticket(self.completed.load(Ordering::Acquire))
    }

    pub(crate) fn signal(&self) {
        if !self.signalled.swap(true, Ordering::AcqRel) {
            self.waker.wake();
        }
    }

    /// Spares a connection that is about to look anyway from waking itself.
    pub(crate) fn signal_quietly(&self) {
        self.signalled.store(true, Ordering::Release);
    }

    /// Whether anything has happened since the last call. The next thing to happen wakes `waker`.
    pub(crate) fn take_signal(&self, waker: &Waker) -> bool {
        self.waker.register(waker);
        self.signalled.swap(false, Ordering::AcqRel)
    }
}
