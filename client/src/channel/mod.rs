//! The state of one session, which the application and the connection's task share.
//!
//! It does no I/O and never waits. The application queues [`Op`]s; the task writes them in order and hands back the
//! broker's events, a batch under one lock. Every call takes effect whole when it is queued, which is why dropping a
//! future is safe. A channel's lock may be held while its link's is taken, and never the other way round.

mod answers;
mod fence;
mod op;
mod receiving;
mod recovery;
mod sending;
mod starting;
mod streaming;
mod transaction;
mod writing;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use crossdock_session::{Command, ConsumerId, ProducerId, Reply, SessionId};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

pub(crate) use op::{Answered, Outgoing, Repeat};
use op::{Call, Fence, Op};
use receiving::Inbox;
pub(crate) use receiving::{Duty, Handle};
pub(crate) use sending::CreditWait;
pub(crate) use starting::{Declaration, Plan, Purpose};
pub(crate) use streaming::Upload;
use transaction::Transactions;

use crate::confirmation::Confirmations;
use crate::link::Link;
use crate::{Error, Message, Mode, Result};

pub(crate) struct Channel {
    pub(crate) id: SessionId,
    pub(crate) link: Arc<Link>,
    pub(crate) state: Mutex<State>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Offline,
    /// Nothing of the application's is written until the broker has said which sends took effect.
    Resuming,
    Online,
}

pub(crate) struct State {
    pub(crate) mode: Mode,
    /// It may take part in XA branches.
    pub(crate) is_xa: bool,
    phase: Phase,
    /// Counts breaks. A delivery's id means something only in the epoch that it came in.
    epoch: u64,
    /// The link has been told that there is something to write.
    scheduled: bool,
    /// Why the application can do no more.
    closed: Option<Error>,
    close_sent: bool,
    /// Set once the broker has nothing of the session's left.
    ended: watch::Sender<Option<Result<()>>>,

    unwritten: VecDeque<Op>,
    unanswered: VecDeque<Op>,

    producer: ProducerId,
    identified: bool,
    last_sequence: u64,
    /// Of all the sends that have not been answered, written or not.
    queued_cost: usize,
    queued_sends: u64,
    written_cost: usize,
    waiting_for_credit: BTreeMap<u64, Waker>,
    last_credit_wait: u64,
    pub(crate) confirmations: Confirmations,
    last_upload: u32,

    inboxes: BTreeMap<ConsumerId, Inbox>,
    last_consumer: u32,
    /// How many fences have not been answered. Deliveries are paused until none is left.
    fences: usize,
    /// How many commits and rollbacks are under way. Nothing is handed over meanwhile, or it could overtake what
    /// they give back.
    deciding: usize,
    /// A break took deliveries that the application had not yet acknowledged.
    lost_deliveries: bool,
    transactions: Transactions,

    /// The consumer of replies, and the requests that await one by their correlation ids.
    pub(crate) reply_consumer: Option<ConsumerId>,
    pub(crate) requests: HashMap<String, oneshot::Sender<Result<Message>>>,
}

impl Channel {
    pub(crate) fn new(id: SessionId, link: Arc<Link>) -> Self {
        Self { id, link, state: Mutex::new(State::new()) }
    }

    /// For the application: changes the state, and tells the link if that leaves something to write.
    #[inline(always)]
    pub(crate) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        let must_schedule = !state.scheduled && !state.unwritten.is_empty();
        state.scheduled |= must_schedule;
        drop(state);
        if must_schedule {
            self.link.schedule(self.id);
        }
        result
    }

    pub(crate) async fn call(&self, repeat: Repeat, command: impl Fn() -> Command + Send + 'static) -> Result<Reply> {
        self.with(|state| state.call(repeat, command))?.await
    }

    /// The session closes once all that it has been asked to do is done.
    pub(crate) fn begin_closing(&self, cause: Error) {
        if self.with(|state| state.begin_closing(cause)) {
            self.link.vacate(self.id);
        }
    }

    pub(crate) async fn ended(&self) -> Option<Result<()>> {
        let mut ended = self.state.lock().ended.subscribe();
        ended.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone())
    }

    /// Waits for the end, and reports a failed send before anything else.
    pub(crate) async fn closed(&self) -> Result<()> {
        let outcome = self.ended().await;
        self.state.lock().confirmations.report().and(outcome.unwrap_or(Ok(())))
    }
}

impl State {
    fn new() -> Self {
        Self {
            mode: Mode::Auto,
            is_xa: false,
            phase: Phase::Offline,
            epoch: 0,
            scheduled: false,
            closed: None,
            close_sent: false,
            ended: watch::Sender::new(None),
            unwritten: VecDeque::new(),
            unanswered: VecDeque::new(),
            producer: ProducerId(uuid::Uuid::new_v4().as_u128()),
            identified: false,
            last_sequence: 0,
            queued_cost: 0,
            queued_sends: 0,
            written_cost: 0,
            waiting_for_credit: BTreeMap::new(),
            last_credit_wait: 0,
            confirmations: Confirmations::default(),
            last_upload: 0,
            inboxes: BTreeMap::new(),
            last_consumer: 0,
            fences: 0,
            deciding: 0,
            lost_deliveries: false,
            transactions: Transactions::default(),
            reply_consumer: None,
            requests: HashMap::new(),
        }
    }

    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        self.closed.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.closed.is_none()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended.borrow().is_some()
    }

    pub(crate) fn call(&mut self, repeat: Repeat, command: impl Fn() -> Command + Send + 'static) -> Result<Answered> {
        self.check_open()?;
        let (answer, answered) = Answered::pair();
        self.unwritten.push_back(Op::Call(Box::new(Call { command: Box::new(command), repeat, answer })));
        Ok(answered)
    }

    /// Queues a command that needs no answer, and means nothing on another connection.
    fn note(&mut self, command: Command) {
        self.unwritten.push_back(Op::Note(Box::new(command)));
    }

    /// Tells whether the session was open until now.
    fn begin_closing(&mut self, cause: Error) -> bool {
        if self.closed.is_some() {
            return false;
        }
        let received = self.abandon_transaction();
        if !self.inboxes.is_empty() {
            self.fence(Fence::GiveBack(received), None);
        }
        self.refuse_more(cause);
        self.end_if_nothing_is_owed();
        true
    }

    fn refuse_more(&mut self, cause: Error) {
        self.fail_requests(&cause);
        self.closed = Some(cause);
        self.wake_producers();
        self.wake_consumers();
    }

    fn fail_requests(&mut self, cause: &Error) {
        self.requests
            .drain()
            .for_each(|(_, reply)| _ = reply.send(Err(cause.with_retry(crate::Retry::OutcomeUnknown))));
    }
}
