//! How queues and the log reach a connection. It carries hints, never messages, so it is bounded by the number of
//! the connection's consumers.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker};

use atomic_waker::AtomicWaker;
use crossdock_session::{ConsumerId, SessionId};

use crate::locks::Mutex;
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
    /// The weight of the messages in batches that are not yet complete, and of uploads that are not yet written.
    pub(crate) weight_in_transit: AtomicUsize,
    /// That of unsettled deliveries' bodies on their way to the spool.
    pub(crate) weight_being_shed: AtomicUsize,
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

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.signal();
    }
}

/// Connections that wait for the same thing.
#[derive(Default)]
pub(crate) struct Waiters(Vec<Weak<Mailbox>>);

impl Waiters {
    pub(crate) fn add(&mut self, mailbox: &Arc<Mailbox>) {
        self.0.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(mailbox));
        self.0.push(Arc::downgrade(mailbox));
    }

    pub(crate) fn wake(&mut self) {
        self.0.drain(..).filter_map(|mailbox| mailbox.upgrade()).for_each(|mailbox| mailbox.signal());
    }
}

/// A result that another thread is working out.
pub(crate) struct Promise<T> {
    value: Arc<Mutex<Option<T>>>,
    mailbox: Arc<Mailbox>,
}

impl<T: Send> Promise<T> {
    /// Also gives the function that keeps it, which signals `mailbox`.
    pub(crate) fn new(mailbox: Arc<Mailbox>) -> (Self, impl FnOnce(T) + Send) {
        let promise = Self { value: Arc::default(), mailbox };
        let (value, mailbox) = (Arc::clone(&promise.value), Arc::clone(&promise.mailbox));
        (promise, move |result| {
            *value.lock() = Some(result);
            mailbox.signal();
        })
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.value.lock().take()
    }

    /// For one whose mailbox is its own.
    pub(crate) async fn wait(self) -> T {
        poll_fn(|cx| {
            self.mailbox.take_signal(cx.waker());
            self.take().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
